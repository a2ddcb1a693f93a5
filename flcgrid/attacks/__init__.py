"""Attacks: whom they name, when they are in force, and ordering one on a running testbed."""
