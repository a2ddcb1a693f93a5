"""Loads and runs the user's own controllers, attacks, detectors, networks and strategies."""
