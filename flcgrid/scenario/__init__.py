"""Scenario files: what a live run does, and when."""
