"""The Flower server app and its checkpoints."""
