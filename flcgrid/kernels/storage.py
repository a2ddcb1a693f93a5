"""A fast storage unit at a generator's bus. Positive power discharges into the bus."""

import math

from flcgrid.kernels.jit import kernel

TAPER = 0.1  # the power limit falls to zero over this share of the capacity, at either end
IDLE = 0.02  # below this share of its power limit, a unit counts as idle
RECHARGE = 0.02  # an idle unit heads for half full at this share of its power limit


@kernel
def delivered_power(command: float, limit: float, charge: float) -> float:
    """What the unit gives of `command`, in pu. `charge` runs from 0 (empty) to 1 (full)."""
    room = charge if command > 0 else 1 - charge
    available = limit * min(1.0, room / TAPER) if room > 0 else 0.0
    return min(max(command, -available), available)


@kernel
def next_charge(charge: float, power: float, limit: float, capacity: float, step_s: float) -> float:
    """The charge after one step.

    Recharging draws on a supply outside the model. With governors off the machines have no
    energy to spare, so power taken from the bus would only come out of the other units.
    """
    charge -= power * step_s / capacity
    if charge != 0.5 and abs(power) < IDLE * limit and capacity < math.inf:
        most = RECHARGE * limit * step_s / capacity
        charge += min(max(0.5 - charge, -most), most)
    return charge
