"""A plant that is given whole scenarios and orders by hand, without sockets."""

import json
import math
from contextlib import suppress
from types import SimpleNamespace

import drawn
import pytest
import tomli_w
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from testbed import NO_LEARNING, TRIANGLE, act, fault

from flcgrid.errors import InputError
from flcgrid.plant.orders import MAX_ORDERS, Orders
from flcgrid.results.record.by_hand import save_by_hand
from flcgrid.results.record.events import make_event
from flcgrid.results.record.folder import RunFolder
from flcgrid.scenario.inputs import inputs_of
from flcgrid.scenario.load import load_scenario
from flcgrid.scenario.timeline import Timeline
from flcgrid.sim.grids import grid_of
from flcgrid.sim.sampled_plant import SampledPlant
from flcgrid.wire.telemetry_pb2 import Beacon

SMALL = TRIANGLE | {"learning": NO_LEARNING, "rate": 10}
shared_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


class Running:
    """The plant's side of a run, with no storage commanded."""

    def __init__(self, scenario):
        self.scenario, self.events, self.frame = scenario, [], 0
        timeline = Timeline(scenario, self._event)
        service = SimpleNamespace(scenario=scenario, timeline=timeline, event=self._event)
        self.plant = SampledPlant(service, grid_of(scenario))
        self.orders = Orders(service, self.plant, "run")

    def _event(self, kind, message, t_s, **details):
        self.events.append(
            json.loads(json.dumps(make_event("plant", kind, message, t_s, **details)))
        )

    def until(self, t_s):
        while (now_s := self.frame / self.scenario.rate) < t_s:
            self.plant.sample(self.frame, now_s)
            list(self.orders.due(now_s))
            self.orders.fill(beacon := Beacon(t_s=now_s))
            self.beacon = Beacon.FromString(beacon.SerializeToString())
            self.frame += 1
        return self

    def order(self, event):
        text = event if isinstance(event, str) else json.dumps(event)
        receipt = self.orders.take(text, self.frame / self.scenario.rate)
        assert len(receipt.SerializeToString()) < 65_536
        assert bool(receipt.error) != bool(receipt.id)
        return receipt.error

    def end(self):
        self.plant.finish(self.frame / self.scenario.rate)
        self.plant.tell_end()
        return self.events[-1]

    def trips(self, kind):
        return [(x["t_s"], x["trip"]) for x in self.events if x["kind"] == kind]

    def replayed(self, folder):
        (record := RunFolder(folder)).create(inputs_of(self.scenario))
        for event in self.events:
            record.add_event(event)
        again = Running(load_scenario(save_by_hand(record)))
        return again.until((self.frame - 0.5) / self.scenario.rate)


@pytest.fixture
def start(scenario_from):
    return lambda **keys: Running(scenario_from(tomli_w.dumps(SMALL | keys)))


def test_a_recurring_fault_leaves_a_line_that_is_out_for_good(start):
    recurring = {"every_s": 5, "reclose_after_s": 2, "avoid": ["5-6", "4-6"]}
    run = start(recurring=recurring, events=[fault(0.5, bus=5, trip="4-5")]).until(10)
    assert (run.trips("clear"), run.trips("reclose")) == ([(0.65, "4-5")], [])
    assert run.trips("fault") == [(0.5, "4-5")]


def test_recurring_faults_go_round_the_lines_that_are_out_or_will_be(scenario_from):
    # With 16-17 out, 16-15 is all that joins buses 16 and 19 to 24 to the rest.
    keys = {"duration_s": 80, "rate": 5, "recurring": {"every_s": 1, "reclose_after_s": 0.9}}
    keys["events"] = [fault(1, bus=16, trip="16-17")]
    run = Running(scenario_from(tomli_w.dumps(keys))).until(80)
    assert len(run.trips("fault")) == 81
    assert not {trip for _, trip in run.trips("reclose")} & {"16-17", "15-16", "14-15"}


def test_recurring_faults_never_split_the_grid(start):
    recurring = {"every_s": 3, "reclose_after_s": 2}
    run = start(recurring=recurring, events=[fault(2, bus=5, trip="4-5", reclose_after_s=7)])
    assert [t_s for t_s, _ in run.until(15).trips("fault")] == [2, 10.5, 13.5]
    assert "islanded" not in [each.get("verdict") for each in run.events]


def test_a_second_order_on_one_line_is_refused(start):
    run = start().until(1)
    assert not run.order(fault(3, bus=5, trip="4-5"))
    for second in (fault(5, reclose_after_s=1), fault(2, reclose_after_s=1.5)):
        assert "takes line 4-5 out for good" in run.order(second | {"bus": 4, "trip": "5-4"})
    assert not run.order(fault(2, bus=4, trip="4-5", reclose_after_s=1))
    assert run.until(10).trips("reclose") == [(3, "4-5")]


def test_in_an_endless_run_a_line_stays_out_while_any_fault_holds_it(start):
    slight = {"bus": 5, "trip": "4-5", "reactance_pu": 100}
    events = [fault(0.5, reclose_after_s=2, **slight), fault(1, reclose_after_s=0.5, **slight)]
    assert start(duration_s=math.inf, events=events).until(3).trips("reclose") == [(2.5, "4-5")]


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ('{"action": "cut", "target": "agent-\udce9"}', "not valid text"),
        ('{"action": "end", "target": "\ud800"}', "not valid text"),
        ('{"action": "cut", "\ud800": 1}', "not valid text"),
        ({"action": "fault", "bus": 5, "clear_after_s": 1e-13}, "at least 0.000001 s"),
        ({"action": "cut", "target": "central," * 2000}, "at most 10,000 characters"),
        ({"action": "end", "target": "centrl"}, "nothing to end"),
        ({"action": "fault", "bus": 10**30}, "no bus"),
    ],
)
def test_a_malformed_order_is_refused(start, order, cause):
    assert cause in start().until(1).order(order)


def test_an_end_is_refused_until_an_attack_on_its_target_has_begun(start):
    run = start(events=[act(5, "cut", "central")]).until(1)
    assert "begins at 5 s" in run.order({"action": "end", "target": "central"})
    assert not run.order({"action": "cut", "target": "central"})
    assert not run.order({"action": "end", "target": "central"})


def test_orders_that_are_over_make_room_and_an_end_always_has_some(start):
    run = start(events=[act(0, "cut", "central")]).until(1)
    for _ in range(MAX_ORDERS):
        assert not run.order({"action": "storage-out", "target": "agent-1"})
    assert "which is the limit" in run.order({"action": "fault", "bus": 5})
    assert not run.order({"action": "end", "target": "agent-1"})
    assert not run.order({"action": "end", "target": "central", "at_s": 2})
    assert [json.loads(x)["target"] for x in run.until(8).beacon.orders.values()] == ["central"]
    assert not run.order({"action": "fault", "bus": 5})


JUNK = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=4),
    lambda x: st.lists(x, max_size=2) | st.dictionaries(st.text(st.characters(), max_size=3), x),
    max_leaves=3,
)


@st.composite
def orders(draw):
    event = draw(drawn.EVENTS)
    event["at_s"] += 0.5
    if draw(st.integers(0, 2)) == 2:
        event[draw(st.sampled_from(sorted(event)))] = draw(JUNK)
    return event


@shared_folder
@given(
    drawn.scenarios(drawn.ON_THE_GRID, st.just(NO_LEARNING)),
    st.lists(st.tuples(st.floats(0, 1.5), orders()), max_size=8),
)
def test_no_order_stops_the_plant_and_the_saved_file_replays_the_run(
    scenario_from, tmp_path_factory, keys, given_orders
):
    scenario = None
    with suppress(InputError):
        scenario = scenario_from(tomli_w.dumps(keys | {"duration_s": 3}))
    assume(scenario)
    run = Running(scenario)
    for t_s, order in sorted(given_orders, key=lambda each: each[0]):
        run.until(t_s).order(order)
    again = run.until(3).replayed(tmp_path_factory.mktemp("by-hand"))
    end = run.end()
    assert again.end()["trajectory"] == end["trajectory"]
    json.dumps(end["outcome"], allow_nan=False)


def test_an_attack_keeps_its_random_draws_when_an_earlier_order_is_left_out(start, tmp_path):
    run = start().until(1)
    assert not run.order({"action": "resume", "target": "central"})  # which is not frozen
    assert not run.order({"action": "spoof", "target": "*", "noise": 0.1})
    again = run.until(2).replayed(tmp_path / "run")
    assert len(again.scenario.events) == 1
    assert (again.plant.sample(20, 2.0).readings == run.plant.sample(20, 2.0).readings).all()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"events": [fault(1, bus=5, clear_after_s=1e-13)]}, "event 1: clear_after_s is 1e-13 s"),
        ({"recurring": {"clear_after_s": 1, "reclose_after_s": 1 + 1e-13}}, "until reclosing"),
        ({"learning": {"round_every_s": 5e-324}}, "round_every_s is"),
        ({"events": [act(0, "cut", "central"), act(1, "end", "centrl")]}, "mean 'central'"),
        ({"events": [act(1, "cut", "central"), act(1, "end", "central")]}, "begins at 1 s"),
        ({"events": [act(1, "cut", "central")] * 1001}, "more than 1,000 faults and attacks"),
    ],
)
def test_check_refuses_what_could_not_run(run, tmp_path, keys, cause):
    (tmp_path / "mine.toml").write_text(tomli_w.dumps(SMALL | keys))
    assert cause in run("check mine.toml", 2).err
