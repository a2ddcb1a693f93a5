"""What one generator can work out from its own PMU."""
