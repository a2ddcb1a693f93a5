"""A summary in a few sentences, for the terminal and for the top of the report."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from flcgrid import roster
from flcgrid.dynamics.outcome import frequency_remark, loss_remarks, storage_remarks
from flcgrid.errors import in_words
from flcgrid.results.record.provenance import ONE_PROCESS
from flcgrid.results.record.reactions import outage_in_words
from flcgrid.results.report.summary import Summary
from flcgrid.results.report.usage import by_link

MOST_OUTAGES = 6
NOTABLE_STEAL = 0.02  # of one processor

_VERDICTS = {
    "stable": "The grid stayed in step",
    "off-frequency": "The grid stayed in step, but went off frequency",
    "unstable": "The grid went out of step",
    "islanded": "The grid split into islands",
    None: "No verdict",
}
_STATUSES = {"stopped": "was stopped", "failed": "failed", "unfinished": "was cut short or goes on"}
_GUARDS = {
    "finite": "not finite",
    "shape": "misshapen",
    "error": "worse than the observer",
    "untested": "not yet testable",
    "trial": "unsafe in the twin",
}
_NOTES = {
    "flc": "flc (observer plus federated ChebyKAN: flcgrid's extension of the paper's method)",
    "flc-paper": "flc-paper (the paper's own network)",
    "flc-policy": "flc-policy (a federated ChebyKAN that commands active and reactive power)",
}


def verdict(summary: Summary) -> str:
    return _VERDICTS[summary["verdict"]]


def hardware(summary: Summary) -> str:
    form = "{processor}, {cores} cores, {memory_gb:.0f} GB, {system}, as {runtime}"
    return form.format(**summary["hardware"]) if summary["hardware"] else "not recorded"


def fault_name(fault: dict[str, Any]) -> str:
    return f"{fault['name']} (bus {fault['bus']})" if fault["name"] else f"bus {fault['bus']}"


def lasting(summary: Summary) -> list[dict[str, Any]]:
    """The attacks that are neither faults, trips nor outages."""
    others = (*roster.SERVICE_ACTIONS, "fault", "trip", "end")
    return [each for each in summary["events"] if each["action"] not in others]


def showcase(summary: Summary) -> dict[str, Any] | None:
    """The fault that says most about local control: the first without the centre, or the last."""
    faults: list[dict[str, Any]] = [
        fault
        for fault in summary["faults"]
        if None not in (*fault["pa_rmse_pu"].values(), *fault["pa_rmse_all_pu"].values())
    ]
    local = [fault for fault in faults if fault["central_share"] == 0]
    unseen = [fault for fault in local if fault["unseen"]]
    return next(iter(unseen or local or faults[-1:]), None)


def as_text(summary: Summary, last: tuple[str, object]) -> str:
    """The headlines and one more line, in two columns."""
    return "\n".join(f"{name:<10} {text}" for name, text in (*headlines(summary), last))


def headlines(summary: Summary) -> Iterator[tuple[str, str]]:
    yield "Grid", _grid(summary)
    if frequency := summary["frequency_hz"]:
        yield "Frequency", frequency_remark(frequency)
    for text in summary["notes"]:
        yield "Note", text.rstrip(".")
    controllers = dict.fromkeys(summary["local_controllers"].values())
    yield "Local law", in_words(_NOTES.get(name, name) for name in controllers)
    for name, count in Counter(each["plugin"] for each in summary["fallbacks"]).items():
        first = next(each for each in summary["fallbacks"] if each["plugin"] == name)
        text = "{plugin} was given up in {service} at {t_s:.2f} s, because {cause}".format(**first)
        yield "Fell back", text + f", and {count - 1} more times" * (count > 1)
    for name, count in summary["overruns"].items():
        yield "Overruns", f"{name} missed its deadline in {count} frames, which fell back"
    for outage in summary["outages"][:MOST_OUTAGES]:
        yield "Outage", outage_in_words(outage)
    if len(summary["outages"]) > MOST_OUTAGES:
        yield "Outage", f"and {len(summary['outages']) - MOST_OUTAGES} more"
    attacks = [each for each in lasting(summary) if each["confirmed"]]
    for attack in attacks[:MOST_OUTAGES]:
        yield "Attack", _attack(attack)
    if len(attacks) > MOST_OUTAGES:
        yield "Attack", f"and {len(attacks) - MOST_OUTAGES} more"
    idle = [
        x for x in summary["events"] if not x["confirmed"] and x["at_s"] < summary["duration_s"]
    ]
    for event in idle[:MOST_OUTAGES]:
        yield "No effect", f"{event['action']} {event['target']} at {event['at_s']:g} s"
    if len(idle) > MOST_OUTAGES:
        yield "No effect", f"and {len(idle) - MOST_OUTAGES} more"
    yield "Learning", _learning(summary["learning"]["rounds"])
    if refusals := summary["learning"]["refusals"]:
        counts = (f"{count} as {_GUARDS[guard]}" for guard, count in refusals.items())
        yield "Refused", f"Of the models offered to agents, {in_words(counts)}"
    for trip in summary.get("trips", ())[:MOST_OUTAGES]:  # release 0.1.0 had none
        unit = trip["generator"] or f"Line {trip['line']}"
        yield "Trip", f"{unit} at {trip['at_s']:g} s: {_settled(trip['settling_s'])}"
    if fault := showcase(summary):
        yield "Fault", _fault(fault)
        if summary["learning"]["model"] != "flc-policy":  # which estimates no Pa
            yield "Pa error", _error(fault)
    yield "Frames", _frames(summary)
    if stalls := _machine(summary):
        yield "Machine", stalls
    if summary.get("rounded"):
        yield (
            "Record",
            "The table has every frame, but rounded and thinned, since the run had no set end",
        )
    dropped = sum((Counter(each["dropped"]) for each in summary["services"].values()), Counter())
    if dropped:
        yield (
            "Dropped",
            in_words(f"{n} {reason.replace('_', '-')}" for reason, n in dropped.items()),
        )
    if summary["lockstep"] and summary["wall_s"] and summary["trajectory_sha256"]:
        speed = summary["duration_s"] / summary["wall_s"]
        alone = (summary["hardware"] or {}).get("runtime") == ONE_PROCESS
        yield (
            "Speed" if alone else "Lockstep",
            f"{speed:.1f} times real time, trajectory {summary['trajectory_sha256']:.12}",
        )
    if summary["duration_s"]:
        yield "Cost", _cost(summary)
    latency = summary["latency_ms"]["pmu_to_command"]
    if latency["p99"]:
        text = "PMU to command {p50:.1f} ms median, {p99:.1f} ms at p99" + ", {lost} lost" * bool(
            latency["lost"]
        )
        text += ", over the recorded frames alone" * bool(summary["gaps"])
        yield "Latency", text.format(**latency) + ", simulated" * summary["lockstep"]


def _grid(summary: Summary) -> str:
    count, losses = len(summary["faults"]), summary["losses"]
    first = next((each for each in losses if each["verdict"] == summary["verdict"]), None)
    text = verdict(summary) + (f" at {first['t_s']:.2f} s" if first else "")
    text += f": {count} fault{'s' * (count != 1)} in {summary['duration_s']:.0f} s"
    if len(losses) > 1:
        text += f", lost {len(losses)} times"
    text += "".join(
        f"; {remark}" for of in (loss_remarks, storage_remarks) for remark in of(summary)
    )
    if summary["status"] != "finished":
        text += f". The run {_STATUSES[summary['status']]}"
    return text


def _attack(attack: dict[str, Any]) -> str:
    text = "{action} {target} from {at_s:g} s: {effect}".format(**attack)
    if count := attack["switched"]:
        text += (
            f"; {count} agent{'s' * (count > 1)} on FLC within {1000 * attack['failover_s']:.0f} ms"
        )
    if attack["recovery_s"] is not None:
        text += f", and back {attack['recovery_s']:.1f} s after its end"
    return text


def _settled(settling_s: float | None) -> str:
    return "did not settle" if settling_s is None else f"settled in {settling_s:.2f} s"


def _fault(fault: dict[str, Any]) -> str:
    share, outcome = fault["central_share"], _settled(fault["settling_s"])
    control = {0: "without the centre", 1: "under CPFL"}.get(share, f"{share:.1%} on CPFL")
    unseen = ", unseen" if fault["unseen"] else ""
    return f"{fault_name(fault)} at {fault['at_s']:g} s{unseen}, {control}: {outcome}"


def _error(fault: dict[str, Any]) -> str:
    causal = "{model:.4f} pu learned, {untrained:.4f} pu untrained".format(**fault["pa_rmse_pu"])
    whole = "{model:.3f} and {untrained:.3f}".format(**fault["pa_rmse_all_pu"])
    return f"{causal} ({whole} with the frames at switchings)"


def _cost(summary: Summary) -> str:
    key, what = ("bytes", "of payload") if summary["lockstep"] else ("wire_bytes", "on the wire")
    counts = [each for each in by_link(summary, key) if each is not None]
    what += " without SuperLink's" * (0 < len(counts) < len(by_link(summary, key)))
    rate = sum(counts) / summary["duration_s"] / 1000 if counts else None
    return ", ".join(
        f"{name} not recorded" if value is None else form.format(value)
        for name, value, form in (
            ("storage energy", summary["energy_pu_s"], "{:.1f} pu·s of storage energy"),
            ("CPU time", summary["cpu_s"], "{:.1f} s of CPU"),
            ("traffic", rate, f"{{:.0f}} kB/s {what}"),
        )
    )


def _learning(rounds: list[dict[str, Any]]) -> str:
    if not rounds:
        return "no federated rounds"
    clients, count = Counter(each["clients"] for each in rounds).most_common(1)[0]
    return f"{len(rounds)} federated rounds, {count} of them with {clients} agents"


def _machine(summary: Summary) -> str:
    stalls, said = summary.get("machine_stalls", {}), []  # release 0.1.0 did not tell
    if stalls.get("count") == 1:
        said.append("It stalled for {longest_s:.2f} s at {longest_at_s:.2f} s")
    elif stalls.get("count"):
        said.append(
            "It stalled {count} times, for {total_s:.2f} s in all "
            "and longest for {longest_s:.2f} s at {longest_at_s:.2f} s"
        )
    if stalls.get("stolen_s", 0) > NOTABLE_STEAL * summary["duration_s"]:
        said.append("Its host took {stolen_s:.1f} s of processor time from it")
    return ". ".join([*said, "The figures include that"]).format(**stalls) if said else ""


def _frames(summary: Summary) -> str:
    frames = summary["frames"]
    text = "{sent} sent, {from_central} from the centre, {late} late, {uncommanded} uncommanded"
    text += ", {agent_down} while an agent was down" * bool(frames["agent_down"])
    text += ", {unrecorded} not recorded" * bool(frames["unrecorded"])
    if summary["plant_stalled_s"]:
        text += f". The plant stood still for {summary['plant_stalled_s']:.2f} s"
    return text.format(**frames)
