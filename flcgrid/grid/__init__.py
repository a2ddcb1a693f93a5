"""The power system: its data, its operating point, and its motion through faults."""
