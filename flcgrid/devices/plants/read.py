"""From the names of a grid's files to a `Case` with its full models."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from flcgrid.devices.library import built_in
from flcgrid.devices.machines.gencls import GENCLS
from flcgrid.devices.model import DRIVES, Model
from flcgrid.devices.plants.records import device_of, read_devices
from flcgrid.devices.plants.typical import DESCRIPTION, typical_unit
from flcgrid.devices.plants.units import with_units
from flcgrid.errors import InputError, at, some_of, suggest
from flcgrid.network.builtin import ieee39
from flcgrid.network.case import Case, Device, Unit
from flcgrid.network.files.dynamics import TYPICAL_DAMPING_PU, Dynamics, case_of, described
from flcgrid.network.files.dyr import records
from flcgrid.network.files.machine_table import read_table
from flcgrid.network.files.network import Network, read_network
from flcgrid.network.files.read import BUILT_IN, read_case, stamp, text_of
from flcgrid.network.powerflow import power_flow
from flcgrid.plugins.load import load, may_load

IEEE39_MVA = {39: 10_000, 31: 700, 32: 800, 33: 800, 34: 600, 35: 800, 36: 700, 37: 700}
IEEE39_MVA |= {38: 1000, 30: 1000}
_UNKNOWN = Dynamics(1.0, 1.0, 0.0)  # until `with_units` takes the figures from the unit


def read_detailed(
    case: Case | str | Path = BUILT_IN,
    machines: str | Path | None = None,
    typical: bool = False,
    frequency_hz: float | None = None,
    leave_out: Iterable[str] = (),
    models: Iterable[Model | str] = (),
) -> Case:
    """As `read_case`. The machines of a CSV are classical, and typical ones are full plants.

    `leave_out` names models whose records are skipped. `models` are the user's own, each as a
    `Model` or as `module:name`. One of them replaces a built-in model of its name.
    """
    if isinstance(case, Case):
        return case
    skipped = {
        x.strip().upper() for x in ([leave_out] if isinstance(leave_out, str) else leave_out)
    }
    named = [models] if isinstance(models, str) else list(models)
    own = {x.name.upper(): x for x in map(_own, named)} if may_load() or not named else None
    if str(case).strip().lower() == BUILT_IN:
        read_case(case, machines, typical, frequency_hz)  # which refuses what goes with a file
        if skipped or named:
            raise InputError(
                "leave_out and models go with a .dyr file. write_psse makes IEEE 39's."
            )
        return _ieee39()
    paths = [Path(each) for each in (case, machines) if each is not None]
    for path in paths:
        stamp(path)
    with at(paths[0].name):
        network = read_network(paths[0], text_of(paths[0]), frequency_hz)
    with at(paths[-1].name):
        if machines is None:
            return _joined(network, {}, {}, typical)
        if paths[-1].suffix.lower() != ".dyr":
            return _from_table(network, read_table(text_of(paths[-1]), network), typical)
        found = read_devices(text_of(paths[-1]), network, skipped, own)
        units = {i: _unit(network, i, devices) for i, devices in found.items()}
        return _joined(network, dict.fromkeys(units, _UNKNOWN), units, typical)


def _own(model: Model | str) -> Model:
    found = load(model) if isinstance(model, str) else model
    if not isinstance(found, Model):
        raise InputError(f"{model} is not a Model.")
    if found.kind not in (kinds := ("machine", "converter", *DRIVES)):
        raise InputError(f"{found.name} is of no kind of a unit. {suggest(found.kind, kinds)}")
    if found.kind == "machine" and "H" not in (each.name for each in found.fields):
        raise InputError(f"{found.name} is a machine, so its inertia must be a parameter named H.")
    return found


def _unit(network: Network, place: int, devices: tuple[Device, ...]) -> Unit:
    generator = network.generators[place]
    return Unit(generator.base_mva, devices, generator.source_pu or 0j, generator.step_up)


def _from_table(network: Network, given: dict[int, Dynamics], typical: bool) -> Case:
    units = {}
    for i, each in given.items():
        generator = network.generators[i]
        base_pu = generator.base_mva / network.base_mva
        damping_pu = TYPICAL_DAMPING_PU if math.isnan(each.damping_pu) else each.damping_pu
        machine = GENCLS(each.inertia_s / base_pu, damping_pu / base_pu)
        units[i] = replace(
            _unit(network, i, (machine,)), source_pu=1j * each.reactance_pu * base_pu
        )
    network.notes.append("The machines of a table are classical, without exciters or governors.")
    return _joined(network, given, units, typical)


def _joined(
    network: Network, given: dict[int, Dynamics], units: dict[int, Unit], typical: bool
) -> Case:
    generators = network.generators
    missing = [i for i, each in enumerate(generators) if each.running and i not in given]
    if missing and typical:
        where = some_of(described(generators[i]) for i in missing)
        network.notes.append(f"Typical plants for the machines at bus {where}: {DESCRIPTION}.")
        given = given | dict.fromkeys(missing, _UNKNOWN)
    case = case_of(network, given, typical=False)
    order = [i for i in given if generators[i].running]
    if missing:
        flow = power_flow(case)
        case = replace(case, voltage_pu=flow.voltage_pu, angle_rad=flow.angle_rad)
        for i, output_pu in zip(missing, flow.generated_pu[-len(missing) :].tolist(), strict=True):
            unit = typical_unit(generators[i].rating_pu * case.base_mva, output_pu * case.base_mva)
            step_up_pu, ratio = generators[i].step_up
            step_up = step_up_pu * unit.base_mva / generators[i].base_mva, ratio
            units = units | {i: replace(unit, step_up=step_up)}
    return with_units(case, [units[i] for i in order])


@cache
def _ieee39() -> Case:
    case, devices = ieee39(), {bus: list[Device]() for bus in IEEE39_MVA}
    for _, (bus, name, _, *words) in records(Path(__file__).with_name("ieee39.dyr").read_text()):
        devices[int(bus)].append(device_of(built_in(name), words))
    buses = case.buses[case.machines.at].tolist()
    return with_units(case, [Unit(IEEE39_MVA[bus], tuple(devices[bus])) for bus in buses])
