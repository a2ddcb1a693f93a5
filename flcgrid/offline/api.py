"""The Python API. Each function takes its command's options as keywords."""

from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING

from flcgrid.offline import studies, training
from flcgrid.offline.bar import progress_bar
from flcgrid.offline.loop import Progress
from flcgrid.offline.options import Study, Sweep, Training

if TYPE_CHECKING:
    import pandas as pd


def _taking[**P, O, R](options: Callable[P, O], job: Callable[[O, Progress], R]) -> Callable[P, R]:
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        with progress_bar() as progress:
            return job(options(*arguments, **keywords), progress)

    vars(call)["__signature__"] = signature(options).replace(
        return_annotation=signature(job).return_annotation
    )
    call.__name__, call.__doc__ = job.__name__.lstrip("_"), job.__doc__
    return call


def _sweep(options: Sweep, progress: Progress) -> "pd.DataFrame":
    """Fault both ends of every branch whose loss leaves the grid in one piece: a row for each."""
    import pandas as pd

    table = pd.DataFrame(studies.sweep(options, progress))
    return table.astype(dict.fromkeys(("settling_s", "pa_rmse_pu", "pa_rmse_all_pu"), float))


simulate = _taking(Study, studies.simulate)
critical_clearing = _taking(Study, studies.critical_clearing)
sweep = _taking(Sweep, _sweep)
train = _taking(Training, training.train)
