"""Rows on their way to the monitor, and the limit on an endless run's folder."""

import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from flcgrid.control.constants import FROM_CENTRE, LOCAL
from flcgrid.results.record.frames import FrameTable
from flcgrid.results.record.packing import MOST_BYTES, pack, unpack
from flcgrid.results.record.room import Room
from flcgrid.results.record.rows import AGENT_ROW, PLANT_ROW
from flcgrid.scenario.timeline import Timeline

DOCUMENTED = {"omega_pu": 1.2e-7, "delta_rad": 6.2e-5, "command_pu": 2.5e-4, "latency_ms": 0.032}
DOCUMENTED |= {"voltage_pu": 6.2e-5, "charge": 8e-6}


def rows_of(kind, **floats):
    shapes = st.integers(1, 9).map(lambda count: count * kind.itemsize // 8)
    return arrays(float, shapes, elements=st.floats(**floats)).map(lambda x: x.view(kind))


@given(rows_of(PLANT_ROW) | rows_of(AGENT_ROW, width=32))
def test_rows_arrive_as_they_left(rows):
    arrived = unpack(pack(rows.tobytes(), rows.dtype, rounded=False), rows.dtype)
    np.testing.assert_array_equal(arrived.view(float), rows.view(float))


@given(rows_of(PLANT_ROW, min_value=-1e6, max_value=1e6))
def test_rounding_keeps_within_its_bounds_and_leaves_times_and_gaps_alone(rows):
    rows["latency_ms"][0] = np.nan
    arrived = unpack(pack(rows.tobytes(), PLANT_ROW, rounded=True), PLANT_ROW)
    for name, bound in (DOCUMENTED | dict.fromkeys(("frame", "t_s", "source"), 0)).items():
        np.testing.assert_allclose(arrived[name], rows[name], rtol=0, atol=bound)


@pytest.mark.parametrize("size", [0, AGENT_ROW.itemsize + 1, 2 * MOST_BYTES // 192 * 192])
def test_broken_rows_and_too_many_are_refused(size):
    packed = zlib.compress(bytes(size), 1)
    assert [unpack(x, AGENT_ROW) for x in (packed, packed[:-3], b"rows")] == [None] * 3


@pytest.mark.parametrize(("duration", "stops"), [("inf", True), ("60", False)])
def test_only_an_endless_run_stops_at_its_size(scenario_from, tmp_path, duration, stops):
    scenario = scenario_from(f"duration_s = {duration}\nmax_size_mb = 1\nkeep_free_mb = 0")
    (tmp_path / "models").mkdir()
    assert not Room(tmp_path, scenario).lack()
    (tmp_path / "models/1").write_bytes(bytes(1_000_000))
    assert ("raise max_size_mb" in (Room(tmp_path, scenario).lack() or "")) == stops


@pytest.mark.parametrize(("duration", "kept"), [("inf", [0, 10, 17, 18, 19]), ("60", range(20))])
def test_only_an_endless_run_thins_the_inputs_and_only_on_the_centre(
    scenario_from, tmp_path, duration, kept
):
    scenario = scenario_from(f"duration_s = {duration}")
    table, plant = FrameTable(tmp_path, scenario), np.zeros((20, 10), PLANT_ROW)
    plant["frame"] = np.arange(20)[:, None]
    plant["source"] = np.where(plant["frame"] < 17, FROM_CENTRE, LOCAL)
    own = np.zeros(20, AGENT_ROW)
    own["frame"], own["model_inputs"] = np.arange(20), np.arange(20)[:, None]
    table.add_plant(plant, 0.0)
    table.add_agent(0, own, 0.0)
    table.write(10.0, [], Timeline(scenario, print))
    rows = pd.read_parquet(tmp_path / "000000000000.parquet").dropna(subset="mode")
    assert len(rows) == 20
    assert [each[0] for each in rows["model_inputs"].dropna()] == list(kept)
