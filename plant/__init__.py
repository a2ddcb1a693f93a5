"""Steps the grid in real time, publishes PMU frames and applies storage commands."""
