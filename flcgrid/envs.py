"""Environments for reinforcement learning. docs/environments.md explains them."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Space
from pettingzoo import ParallelEnv

from flcgrid.control.policy import FEATURES, LARGEST_FEATURE, Observation, PolicyController
from flcgrid.errors import InputError
from flcgrid.sim.episodes import Episodes, Truth, steadiness

__all__ = ["GridEnv", "ParallelGridEnv", "PolicyController", "Truth", "parallel_env", "steadiness"]

type Info = dict[str, Any]
type ByAgent[T] = dict[str, T]


def _spaces(machines: int) -> tuple[Space[Observation], Space[Observation]]:
    seen: Any = Box(-LARGEST_FEATURE, LARGEST_FEATURE, (machines * FEATURES,), np.float32)
    given: Any = Box(-1.0, 1.0, (machines,), np.float32)
    return seen, given


class GridEnv(gymnasium.Env[Observation, Observation]):
    """One learner commands every machine, and gets the mean of their rewards."""

    def __init__(self, render_mode: None = None, **options: Any) -> None:
        self._episodes = Episodes(**options)
        self.observation_space, self.action_space = _spaces(len(self._episodes.agents))
        super().reset(seed=self._episodes.seed)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        observations, drawn = self._episodes.reset(self.np_random)
        return observations.ravel(), drawn

    def step(self, action: Observation) -> tuple[Observation, float, bool, bool, Info]:
        observations, rewards, lost, time_is_up, result = self._episodes.step(action)
        return observations.ravel(), sum(rewards.tolist()) / len(rewards), lost, time_is_up, result


class ParallelGridEnv(ParallelEnv):  # type: ignore[misc]
    """A learner at each machine, which sees only what that machine's agent measures."""

    metadata: ClassVar[Info] = {"name": "flcgrid_v0", "render_modes": []}
    render_mode = None

    def __init__(self, **options: Any) -> None:
        self._episodes = Episodes(**options)
        self._random = np.random.default_rng(self._episodes.seed)
        self.possible_agents, self.agents = list(self._episodes.agents), list[str]()
        self._spaces = {name: _spaces(1) for name in self.possible_agents}

    def observation_space(self, agent: str) -> Space[Observation]:
        return self._spaces[agent][0]

    def action_space(self, agent: str) -> Space[Observation]:
        return self._spaces[agent][1]

    def reset(
        self, seed: int | None = None, options: Info | None = None
    ) -> tuple[ByAgent[Observation], ByAgent[Info]]:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self.agents = names = list(self.possible_agents)
        observations, drawn = self._episodes.reset(self._random)
        return dict(zip(names, observations, strict=True)), {name: drawn.copy() for name in names}

    def step(
        self, actions: ByAgent[Observation]
    ) -> tuple[ByAgent[Observation], ByAgent[float], ByAgent[bool], ByAgent[bool], ByAgent[Info]]:
        names = self.possible_agents
        try:
            given = np.array([actions[name] for name in names])
        except KeyError as error:
            raise InputError(
                f"{error} has no action. Every agent needs one in each step."
            ) from None
        observations, rewards, lost, time_is_up, result = self._episodes.step(given)
        if lost or time_is_up:
            self.agents = []
        return (
            dict(zip(names, observations, strict=True)),
            dict(zip(names, rewards.tolist(), strict=True)),
            dict.fromkeys(names, lost),
            dict.fromkeys(names, time_is_up),
            {name: {**result} for name in names},
        )


def parallel_env(**options: Any) -> ParallelGridEnv:
    """A PettingZoo environment. It takes `simulate`'s options, `faults`, `attacks` and `reward`."""
    return ParallelGridEnv(**options)


gymnasium.register("Grid-v0", "flcgrid.envs:GridEnv")
