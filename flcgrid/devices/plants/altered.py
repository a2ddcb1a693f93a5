"""Gives full models a damping or a droop that the user has set."""

import math
from collections.abc import Sequence
from dataclasses import replace

from flcgrid.devices.governors.tgov1 import TGOV1
from flcgrid.devices.model import named
from flcgrid.devices.plants.units import with_units
from flcgrid.errors import InputError
from flcgrid.network.case import Case, Device, Unit
from flcgrid.network.powerflow import power_flow

NO_LIMIT_PU = 1e6


def with_damping(case: Case, damping_pu: Sequence[float]) -> Case:
    """Each machine's D, on the system base. NaN keeps its own."""

    def changed(device: Device, own_pu: float) -> Device:
        if device.model.kind != "machine" or math.isnan(own_pu):
            return device
        if "D" not in (numbers := named(device)):
            raise InputError(f"{device.model.name} has no parameter D for the damping to replace.")
        return replace(device, numbers=tuple((numbers | {"D": own_pu}).values()))

    units = [
        replace(
            x, devices=tuple(changed(each, pu * case.base_mva / x.base_mva) for each in x.devices)
        )
        for x, pu in zip(case.units, damping_pu, strict=True)
    ]
    return with_units(case, units)


def with_droop(case: Case, droop: float, lag_s: float) -> Case:
    """In place of its own, each machine that generates gets T·dPm/dt = Pm*·(1 − ω/R) − Pm."""

    def governed(unit: Unit, dispatch_pu: float) -> Unit:
        own_pu = dispatch_pu * case.base_mva / unit.base_mva
        if own_pu <= 0 or all(each.model.kind != "machine" for each in unit.devices):
            return unit
        kept = (each for each in unit.devices if each.model.kind != "governor")
        return replace(unit, devices=(*kept, TGOV1(droop / own_pu, lag_s, NO_LIMIT_PU, 0, 0, 0, 0)))

    dispatch_pu = power_flow(case).generated_pu.real.tolist()
    return with_units(case, list(map(governed, case.units, dispatch_pu)))
