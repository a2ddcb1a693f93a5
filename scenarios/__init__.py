"""The scenarios that ship with flcgrid."""
