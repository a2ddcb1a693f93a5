"""Compiled numerics. Every equation of the plant and of the controllers stands here, once."""
