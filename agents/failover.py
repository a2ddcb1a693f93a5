"""When an agent leaves the centre, and when it returns."""

from dataclasses import dataclass, replace
from typing import Literal

BLEND_S = 0.25  # a hand-back fades from the local estimate to the centre's over this long


@dataclass(frozen=True)
class Rules:
    misses: int  # in a row, to leave
    recovery_frames: int  # of timely answers in a row, to return
    period_s: float


@dataclass(frozen=True)
class Failover:
    mode: Literal["cpfl", "flc"]
    streak: int = 0  # misses while in CPFL, timely answers while in FLC
    local_share: float = 0.0  # of the estimate in CPFL; it fades after a hand-back


def after_frame(state: Failover, answered: bool, suspect: bool, rules: Rules) -> Failover:
    """`answered`: in time. `suspect`: the latest answers do not agree with the agent's own Pa."""
    if suspect:
        return Failover("flc")
    if state.mode == "cpfl":
        if answered:
            fading = state.local_share - rules.period_s / BLEND_S
            return Failover("cpfl", local_share=max(fading, 0.0))
        if state.streak + 1 < rules.misses:
            return replace(state, streak=state.streak + 1)
        return Failover("flc")

    if not answered:
        return Failover("flc")
    if state.streak + 1 < rules.recovery_frames:
        return Failover("flc", state.streak + 1)
    return Failover("cpfl", local_share=max(1 - rules.period_s / BLEND_S, 0.0))
