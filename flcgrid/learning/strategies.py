"""The names of Flower's strategies, for code that must not load Flower."""

from typing import Literal, get_args

type StrategyName = Literal["fedavg", "median", "trimmed-mean", "krum", "multi-krum", "fedprox"]

STRATEGIES: tuple[str, ...] = get_args(StrategyName.__value__)
TOLERATED = 0.3  # the share of agents that the trimmed mean and Krum allow to be hostile
PROXIMAL_MU = 0.01
