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
def steady_part_pu(
    before_pu: float, command_pu: float, elapsed_s: float, washout: Washout, rating_pu: float
) -> float:
    """What the washout takes off this command. It follows only what storage can give.

    Otherwise a fault's large command, or one wild answer, would wind it up.
    """
    passing_pu = command_pu - before_pu
    if math.isnan(passing_pu):
        return before_pu
    share = elapsed_s / (washout.command_s + elapsed_s)
    return before_pu + share * min(max(passing_pu, -rating_pu), rating_pu)
