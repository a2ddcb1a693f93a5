"""`flcgrid evidence`: runs the comparison, and writes it up."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from flcgrid import release
from flcgrid.claims import results_folder
from flcgrid.files import write_files
from flcgrid.progress import progress_bar
from flcgrid.results.notebook import as_html
from flcgrid.results.report.style import render
from flcgrid.scenario.options import Comparison
from flcgrid.studies.evidence import tables, trials
from flcgrid.tables import check_range


@dataclass(frozen=True)
class Evidence:
    folder: Path
    cases: pd.DataFrame  # a row for each controller, seed, condition and fault
    by_seed: pd.DataFrame  # the same, over all faults and over the unseen ones
    comparison: pd.DataFrame  # in words, with the spread over seeds
    robustness: pd.DataFrame
    findings: list[str]
    tuning: list[dict[str, Any]]

    def summary(self) -> dict[str, Any]:
        return {
            "format": 1,
            "version": release.VERSION,
            "findings": self.findings,
            "rows": json.loads(self.by_seed.reset_index().to_json(orient="records")),
            "tuning": self.tuning,
        }

    def _repr_html_(self) -> str:
        lines = (*(("Finding", x) for x in self.findings), ("Folder", self.folder))
        return as_html(lines, self.comparison, self.robustness)


def compare(
    out: Path | str | None = None, seeds: int = 5, jobs: int | None = None, **grid: Any
) -> Evidence:
    """Train `flc` and tune its rivals once for each seed, and try them all on the test faults."""
    check_range("seeds", seeds, 1, 100)
    check_range("jobs", 1 if jobs is None else jobs, 1, 1024)
    with results_folder(out, "evidence") as folder:
        return _compare(folder, Comparison(**grid), seeds, jobs)


def _compare(folder: Path, grid: Comparison, seeds: int, jobs: int | None) -> Evidence:
    with progress_bar() as progress:
        cases, made = trials.run_all(grid, seeds, jobs, progress)
    by_seed = tables.by_seed(cases)
    tuning = [
        {"controller": name, "seed": seed, "condition": condition} | each.tuning
        for (name, seed), contenders in made.items()
        for condition, each in contenders.items()
        if name.endswith("tuned")
    ]
    worded = tables.comparison(by_seed), tables.robustness(by_seed)
    done = Evidence(folder, cases, by_seed, *worded, tables.findings(cases, by_seed), tuning)

    files = {
        "cases.csv": cases.to_csv(index=False).encode(),
        "by_seed.csv": by_seed.to_csv().encode(),
        "results.json": (json.dumps(done.summary()) + "\n").encode(),
    }
    for (name, seed), contenders in made.items():
        if len(models := contenders[trials.USUAL].models) == 1:
            files[f"{name.replace(', ', '-')}-seed{seed}.safetensors"] = models[0].to_bytes()
    page = render(
        "evidence.html",
        done=done,
        seeds=seeds,
        grid=f"{grid.unloaded_case.name}, {grid.preset} preset",
        version=release.VERSION,
    )
    write_files(folder, files | {"report.html": page.encode()})
    return done
