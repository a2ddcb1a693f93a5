"""What the services used, added up over their lives."""

from collections import Counter
from typing import Any

from flcgrid.report.run import Run

LINKS = ("pmu", "command", "pa_query", "learning", "breakers")
_COUNTS = ("messages", "bytes", "lost", "wire_bytes")


def usage(run: Run) -> dict[str, Any]:
    lives = run.folder.read_usage()

    def traffic(link: str) -> dict[str, int | None]:
        counts = [life["links"].get(link, (0,) * len(_COUNTS)) for life in lives.values()]
        totals = {name: sum(each[i] for each in counts) for i, name in enumerate(_COUNTS)}
        if link == "learning" and run.scenario.on_superlink:
            return dict.fromkeys(_COUNTS)  # they pass between Flower's own processes
        # In lockstep the wire also carries the turns that hold the services together.
        return totals | ({"wire_bytes": None} if run.scenario.lockstep else {})

    def service(name: str) -> dict[str, Any]:
        own = [life for key, life in lives.items() if key.startswith(f"{name}/")]
        return {
            "cpu_s": round(sum(life["cpu_s"] for life in own), 3),
            "memory_mb": round(max((life["memory_mb"] for life in own), default=0), 1),
            "dropped": dict(sum((Counter(life["dropped"]) for life in own), Counter())),
        }

    return {
        "cpu_s": round(sum(life["cpu_s"] for life in lives.values()), 3),
        "services": {name: service(name) for name in run.scenario.service_names},
        "links": {link: traffic(link) for link in LINKS},
        "telemetry_wire_bytes": traffic("telemetry")["wire_bytes"],
    }
