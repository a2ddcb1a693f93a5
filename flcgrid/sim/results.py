"""What an offline run comes to."""

import math
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.dynamics.outcome import (
    Outcome,
    Verdict,
    frequency_remark,
    loss_remarks,
    storage_remarks,
)
from flcgrid.plugins.names import is_plugin
from flcgrid.results.notebook import as_html
from flcgrid.sim.hooks import Fallback
from flcgrid.sim.loops import Loop

if TYPE_CHECKING:  # each takes longer to load than most runs take
    import pandas as pd
    from matplotlib.figure import Figure


def _root_mean(total: float, count: float) -> float | None:
    return math.sqrt(total / count) if count else None


@dataclass(frozen=True)
class Generator:
    name: str
    bus: int
    label: str  # in the names of its columns: its bus, and a number after the first there
    controller: str
    settling_s: float | None
    injected_pu_s: float
    absorbed_pu_s: float
    recharged_pu_s: float  # the net energy from the supply outside the model
    variation_pu: float  # ∫|dPu|: the less, the smoother
    charge: float  # at the end
    pa_rmse_pu: float | None


@dataclass(frozen=True)
class Result(Outcome):
    """Each array but `t_s` has a row for each sample, and a column for each generator."""

    verdict: Verdict
    model: str | None  # a file, "shipped" or "untrained"
    simulated_s: float
    solve_cpu_s: float
    settling_s: float | None  # the slowest machine's
    variation_pu: float
    pa_rmse_pu: float | None
    pa_rmse_all_pu: float | None
    generators: tuple[Generator, ...]
    fallbacks: tuple[Fallback, ...]
    notes: tuple[str, ...]  # on the grid's files
    t_s: FloatArray = field(repr=False)
    delta_rad: FloatArray = field(repr=False)
    omega_pu: FloatArray = field(repr=False)
    storage_pu: FloatArray = field(repr=False)
    charge: FloatArray = field(repr=False)
    # Only the detailed preset has the rest.
    voltage_pu: FloatArray | None = field(repr=False)
    storage_reactive_pu: FloatArray | None = field(repr=False)
    load_lost_mw: float | None = None
    generation_lost_mw: float | None = None
    unsolved_s: float | None = None

    @classmethod
    def of(cls, run: Loop, model: str | None = None) -> Self:
        case, state, trace = run.grid.case, run.state, run.loop.trace
        settling_s = [
            None if math.isnan(x) else round(x, 9) for x in run.settling_s(run.fault).tolist()
        ]
        injected = np.maximum(state.throughput_pu_s + state.storage_energy_pu_s, 0) / 2
        errors = run.loop.errors * [not is_plugin(x) for x in run.controllers]  # they show no Pa
        whole, causal = (_root_mean(*scope.sum(axis=1)) for scope in errors)
        slowest_s = run.grid_settling_s(run.fault)
        return cls(
            **vars(run.outcome()),
            verdict=run.verdict,
            model=model,
            simulated_s=run.t_s,
            solve_cpu_s=run.solve_cpu_s,
            settling_s=slowest_s and round(slowest_s, 9),
            variation_pu=float(state.variation_pu.sum()),
            pa_rmse_pu=causal,
            pa_rmse_all_pu=whole,
            generators=tuple(
                Generator(
                    name=name,
                    bus=int(case.buses[case.machines.at[i]]),
                    label=case.machine_labels[i],
                    controller=str(run.controllers[i]),
                    settling_s=settling_s[i],
                    injected_pu_s=float(injected[i]),
                    absorbed_pu_s=max(float(state.throughput_pu_s[i] - injected[i]), 0.0),
                    recharged_pu_s=float(state.recharged_pu_s[i]),
                    variation_pu=float(state.variation_pu[i]),
                    charge=float(state.charge[i]),
                    pa_rmse_pu=_root_mean(*errors[1, :, i]),
                )
                for i, name in enumerate(case.machines.names)
            ),
            fallbacks=run.hooks.fallbacks,
            notes=run.grid.notes,
            t_s=np.round(np.arange(len(trace)) * run.loop.every_s, 9),
            delta_rad=trace[:, 0],
            omega_pu=trace[:, 1],
            storage_pu=trace[:, 2],
            charge=trace[:, 3],
            voltage_pu=trace[:, 4] if trace.shape[1] > 4 else None,
            storage_reactive_pu=trace[:, 5] if trace.shape[1] > 4 else None,
        )

    def summary(self) -> dict[str, Any]:
        """Everything but the arrays, as `--json` prints it."""
        scalars = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return scalars | {
            key: list(map(asdict, scalars[key])) for key in ("generators", "fallbacks")
        }

    def columns(self) -> dict[str, FloatArray]:
        """The samples, as `--csv` writes them."""
        arrays = {"delta": self.delta_rad, "omega": self.omega_pu, "pu": self.storage_pu}
        if self.voltage_pu is not None and self.storage_reactive_pu is not None:
            arrays |= {"v": self.voltage_pu, "qu": self.storage_reactive_pu}
        return {"t": self.t_s} | {
            f"{name}_{generator.label}": array[:, i]
            for name, array in arrays.items()
            for i, generator in enumerate(self.generators)
        }

    def trajectory(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns())

    def by_generator(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.summary()["generators"]).set_index("name")

    def plot(self) -> "Figure":
        """Storage power, speed and angle over time."""
        from flcgrid.sim.plots import side_by_side

        names = [generator.name for generator in self.generators]
        return side_by_side({self.generators[0].controller: self}, names)

    def _repr_html_(self) -> str:
        storage = (f"{self.energy_pu_s:.2f} pu·s moved", *storage_remarks(vars(self)))
        lines = (
            ("Verdict", f"{self.verdict}, over {self.simulated_s:g} s"),
            ("Settling", "never" if self.settling_s is None else f"{self.settling_s:.3f} s"),
            ("Frequency", frequency_remark(self.frequency_hz)),
            ("Storage", "; ".join(storage)),
            *(("Warning", each) for each in loss_remarks(vars(self))),
            *(("Given up", f"{x.plugin} on {x.generator}: {x.cause}") for x in self.fallbacks),
            *(("Note", each) for each in self.notes),
        )
        return as_html(lines, self.by_generator().drop(columns="label").rename_axis(None))
