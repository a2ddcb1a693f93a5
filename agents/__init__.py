"""One generator's control loop, its failover, and its Flower client."""
