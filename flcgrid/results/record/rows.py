"""The two halves of a row of the run's table, as they travel to the monitor: numbers only."""

import numpy as np
from numpy.typing import NDArray

from flcgrid.control.constants import MOST_INPUTS

type Rows = NDArray[np.void]

MODES = ("cpfl", "flc")

_TRUTH = (
    "frame t_s epoch faulted delta_rad omega_pu storage_pu charge pa_true_pu voltage_pu "
    "storage_reactive_pu"
)
_OF_COMMAND = "pa_in_force_pu near_switching command_pu command_reactive_pu source latency_ms"
_OF_FRAME = (
    "frame mode received_delta_rad received_omega_pu pa_observer_pu pa_terminal_pu pa_model_pu "
    "pa_untrained_pu model_version model_scale_pu agent_ms received_voltage_pu swing_rad washout_pu"
)
_OF_ANSWER = "pa_central_pu query_ms centre_ms lie_score_pm"

PLANT_ROW = np.dtype([(name, "<f8") for name in f"{_TRUTH} {_OF_COMMAND}".split()])
AGENT_ROW = np.dtype(
    [
        *((name, "<f8") for name in _OF_FRAME.split()),
        ("model_inputs", "<f8", MOST_INPUTS),
        *((name, "<f8") for name in _OF_ANSWER.split()),
    ]
)
