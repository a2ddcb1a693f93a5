"""The names of Flower's strategies, for code that must not load Flower."""

STRATEGIES = ("fedavg", "median", "trimmed-mean", "krum", "multi-krum", "fedprox")
TOLERATED = 0.3  # the share of agents that the trimmed mean and Krum allow to be hostile
PROXIMAL_MU = 0.01
