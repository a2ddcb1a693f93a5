"""The run's table: a row for each agent and frame. docs/results.md explains each column."""

import pyarrow as pa

PLANT_COLUMNS = {
    "frame": pa.int64(),
    "t_s": pa.float64(),
    "agent": pa.string(),
    "epoch": pa.int32(),
    "delta_rad": pa.float64(),
    "omega_pu": pa.float64(),
    "storage_pu": pa.float64(),
    "charge": pa.float64(),
    "pa_true_pu": pa.float64(),
    "pa_in_force_pu": pa.float64(),
    "faulted": pa.bool_(),
    "near_switching": pa.bool_(),
    "command_pu": pa.float64(),
    "source": pa.string(),
    "latency_ms": pa.float64(),
    "voltage_pu": pa.float64(),
    "storage_reactive_pu": pa.float64(),
    "command_reactive_pu": pa.float64(),
}
AGENT_COLUMNS = {
    "mode": pa.string(),
    "received_delta_rad": pa.float64(),
    "received_omega_pu": pa.float64(),
    "pa_central_pu": pa.float64(),
    "pa_observer_pu": pa.float64(),
    "pa_terminal_pu": pa.float64(),
    "pa_model_pu": pa.float64(),
    "pa_untrained_pu": pa.float64(),
    "model_version": pa.int64(),
    "model_inputs": pa.list_(pa.float32()),
    "model_scale_pu": pa.float64(),
    "query_ms": pa.float64(),
    "agent_ms": pa.float64(),
    "centre_ms": pa.float64(),
    "lie_score_pm": pa.float64(),
    "received_voltage_pu": pa.float64(),
    "swing_rad": pa.float64(),
    "washout_pu": pa.float64(),
}
# Release 0.1 wrote none of these, and its tables are read with them empty.
ADDED = (*list(PLANT_COLUMNS)[-3:], *list(AGENT_COLUMNS)[-3:])
SCHEMA = pa.schema(PLANT_COLUMNS | AGENT_COLUMNS | {"attack": pa.string(), "attacked": pa.bool_()})
