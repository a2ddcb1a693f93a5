"""When an agent leaves the centre, and when it returns."""

from dataclasses import dataclass, replace
from typing import Literal

PLAUSIBLE_PM = 0.15  # the most by which the answers may differ from the observer, on average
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
    mismatch_pm: float = 0.0  # answer less observer, summed over the streak
    local_share: float = 0.0  # of the estimate in CPFL; it fades after a hand-back


def after_frame(state: Failover, mismatch_pm: float | None, rules: Rules) -> Failover:
    """`mismatch_pm` is the answer less the observer's estimate, or None without a timely answer."""
    if state.mode == "cpfl":
        if mismatch_pm is not None:
            fading = state.local_share - rules.period_s / BLEND_S
            return Failover("cpfl", local_share=max(fading, 0.0))
        if state.streak + 1 < rules.misses:
            return replace(state, streak=state.streak + 1)
        return Failover("flc")

    if mismatch_pm is None:
        return Failover("flc")
    streak, total = state.streak + 1, state.mismatch_pm + mismatch_pm
    if streak < rules.recovery_frames:
        return Failover("flc", streak, total)
    # The mean, because honest answers differ hugely from the observer for a frame at a switching.
    if abs(total) / streak <= PLAUSIBLE_PM:
        return Failover("cpfl", local_share=max(1 - rules.period_s / BLEND_S, 0.0))
    return Failover("flc")
