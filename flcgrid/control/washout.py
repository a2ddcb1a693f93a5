"""Makes a law hand its storage back: Pu = sT / (1 + sT) · (−P̂a − α·ω − β·Δδ).

No plant measures its rotor's angle, so Δδ is the integral of the shaft's speed, which forgets.
"""

import math
from typing import NamedTuple

from flcgrid.jit import kernel


class Washout(NamedTuple):
    """Time constants, as `benchmarks/terminal_control.py choose` finds them."""

    command_s: float = 2.0
    angle_s: float = 1.0


WASHOUT = Washout()


@kernel
def swing_rad(before_rad: float, speed_rad_s: float, elapsed_s: float, washout: Washout) -> float:
    """Δδ, after so much more time at this speed."""
    return washout.angle_s / (washout.angle_s + elapsed_s) * (before_rad + speed_rad_s * elapsed_s)


@kernel
def bounded_average(
    before: float, value: float, elapsed_s: float, lag_s: float, reach: float
) -> float:
    """A first-order filter that takes a value to be no further from it than `reach`."""
    difference = value - before
    if math.isnan(difference):
        return before
    return before + elapsed_s / (lag_s + elapsed_s) * min(max(difference, -reach), reach)


@kernel
def steady_part_pu(
    before_pu: float, command_pu: float, elapsed_s: float, washout: Washout, rating_pu: float
) -> float:
    """What the washout takes off this command. It follows only what storage can give.

    Otherwise a fault's large command, or one wild answer, would wind it up.
    """
    return bounded_average(before_pu, command_pu, elapsed_s, washout.command_s, rating_pu)
