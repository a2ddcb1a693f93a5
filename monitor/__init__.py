"""Writes the run's folder as the run goes."""
