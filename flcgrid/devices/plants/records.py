"""The devices of a .dyr file."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from flcgrid.devices.library import built_in, model_families
from flcgrid.devices.model import DRIVES, STARTING_ORDER, Kind, Model
from flcgrid.errors import InputError, at, in_words, some_of
from flcgrid.network.case import Device
from flcgrid.network.files.dynamics import described
from flcgrid.network.files.dyr import GeneratorFinder, records
from flcgrid.network.files.network import Network

ANDES_EVENTS = ("TOGGLE", "TOGGLER", "FAULT")  # these records switch something, and are no devices
_USER_WRITTEN = ("USRMDL", "USRLOD", "USRMSC", "USRBUS", "USRDCL", "USRFCT", "USRSWS")


def device_of(model: Model, words: list[str]) -> Device:
    if set(words) & model_families().keys():
        raise InputError("a slash is missing before the next record.")
    ids = {i for i, each in enumerate(model.fields) if each.unit == "id"}
    try:  # D is Fortran's exponent
        numbers = [0.0 if i in ids else float(x.replace("D", "E")) for i, x in enumerate(words)]
    except ValueError:
        listed = " ".join(words)
        raise InputError(f"{model.name} takes numbers up to its slash: {listed:.80}") from None
    return model(*numbers)


def read_devices(
    text: str, network: Network, leave_out: Collection[str], own: Mapping[str, Model] | None
) -> dict[int, tuple[Device, ...]]:
    """Those of each running generator that has a machine or a converter, by its position.

    `own` is None if the user's models may not be loaded, as when a run is only read. Any unknown
    model is then taken for one of those, and its generator keeps its place without it.
    """
    unread: set[int] = set()
    found = defaultdict[int, dict[Kind, Device]](dict)
    finder, unknown, left_out = GeneratorFinder(network), Counter[str](), Counter[str]()
    for line, words in records(text):
        with at(f"line {line}"):
            if len(words) < 2:
                raise InputError("a record begins with its bus, model and id, as in: 1 'GENROU' 1")
            name = "".join(words[3:4]) or words[1] if words[1] in _USER_WRITTEN else words[1]
            if name in leave_out or name in ANDES_EVENTS:
                left_out[name] += 1
                network.other_models.setdefault((words[0], "".join(words[2:3])), []).append(name)
            elif own is not None and words[1] not in own and words[1] not in model_families():
                unknown[name] += 1
            elif (i := finder.find(words)) is not None and network.generators[i].running:
                if own is None and name not in model_families():
                    unread.add(i)
                else:
                    device = device_of((own or {}).get(name) or built_in(name), words[3:])
                    _add(found[i], device, described(network.generators[i]))
    if unknown:
        raise InputError(
            f"flcgrid has no model {some_of(f'{x} ({n})' for x, n in unknown.items())}. To run "
            "without those records, name their models in leave_out. Or write each as a plug-in, "
            "or use the physical preset, which reads only the machines."
        )
    if left_out:
        counts = (f"{count} {name}" for name, count in left_out.items())
        network.notes.append(f"Dynamics records that are left out: {in_words(counts):.600}.")
    if absent := sorted(set(leave_out) - left_out.keys()):
        network.notes.append(f"There is no {some_of(absent)} to leave out.")
    finder.note_strays()
    idle = [
        f"{name} at bus {described(network.generators[i])}"
        for i, devices in found.items()
        for name in _without_effect(devices)
    ]
    if idle:
        network.notes.append(f"With nothing to act on, and so left out: {some_of(idle)}.")
    return {
        i: tuple(found[i].values()) for i in sorted({*found, *unread}) if found[i] or i in unread
    }


def _add(devices: dict[Kind, Device], device: Device, where: str) -> None:
    kind, sources = device.model.kind, ("machine", "converter")
    for other in devices.values():
        if other.model.kind == kind or (other.model.kind in sources and kind in sources):
            raise InputError(
                f"the unit at bus {where} has the {other.model.kind} {other.model.name} already."
            )
    devices[kind] = device


def _without_effect(devices: dict[Kind, Device]) -> list[str]:
    """Takes out the controls that drive nothing, and returns their names."""
    idle = []
    if "exciter" in devices and "machine" in devices and devices["machine"].model.name == "GENCLS":
        idle.append(devices.pop("exciter"))
    for kind in sorted(
        DRIVES, key=lambda each: (DRIVES[each] in DRIVES, STARTING_ORDER.index(each))
    ):
        if kind in devices and DRIVES[kind] not in devices:
            idle.append(devices.pop(kind))
    return [each.model.name for each in idle]
