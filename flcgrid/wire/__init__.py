"""The messages of protos/, as Python. `make protos` generates the modules here."""
