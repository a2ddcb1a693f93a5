"""Outages by hand, from the reports and rows that the monitor would get."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flcgrid.live.links.addresses import Addresses
from flcgrid.live.service.context import Service
from flcgrid.live.service.settings import Settings
from flcgrid.monitor.liveness import Liveness
from flcgrid.results.record.events import make_event
from flcgrid.results.record.outages import Outages
from flcgrid.results.record.reactions import Reactions, outage_in_words
from flcgrid.wire.telemetry_pb2 import Beacon

RATE = 60


def changes(last, first_again, backlog=False, serves_until=None, busy=(), lost=()):
    """The centre serves frames up to `last`, and again from `first_again`, with a backlog.

    The monitor judges nothing in the `busy` frames, and no report of the `lost` ones reaches it.
    """
    liveness, told, held = Liveness(0.0, RATE), [], []
    for frame in range(0, 20 * RATE, 12):
        if frame in lost:
            continue
        t_s = frame / RATE
        liveness.heard("plant", t_s, False, t_s)
        if last < frame < first_again:
            held += [t_s] * backlog
        else:
            for made_s in (*held, t_s):
                liveness.heard("central", made_s, False, t_s)
            held = []
        frames = np.arange(frame - 48.0, frame - 36)  # rows come late
        served = (frames <= (serves_until or last)) | (frames >= first_again)
        waited = (first_again - RATE / 2 < frames) & (frames < first_again - 1) & (frames > last)
        delays_ms = np.where(waited, 1000 * (first_again - 0.25 - frames) / RATE + 3, 3)
        liveness.served("central", frames, np.where(served | waited, delays_ms, np.nan))
        if frame not in busy:
            told += [*liveness.returns(), *liveness.silences(t_s)]
    return told


@given(st.integers(3 * RATE, 5 * RATE), st.integers(90, 600), st.booleans())
def test_an_outage_lies_between_the_frames_served_and_those_missed(last, missed, cut_off):
    silent, back = changes(last, last + missed, backlog=cut_off)
    assert (silent.kind, silent.dated_by, back.kind) == ("silent", "frames", "back")
    assert last < silent.since_s * RATE < last + 1
    assert last + missed - 1 < back.since_s * RATE < last + missed


@given(st.integers(3 * RATE, 5 * RATE), st.integers(90, 300), st.integers(0, 12 * RATE))
def test_a_busy_monitor_tells_the_same_outage_once(last, missed, busy_from):
    told = changes(last, last + missed, busy=range(busy_from, busy_from + 5 * RATE))
    assert [x.kind for x in told] == ["silent", "back"]
    assert [x.since_s * RATE for x in told] == pytest.approx(
        [last + 0.5, last + missed - 0.5], abs=0.5
    )


def test_reports_that_were_lost_on_their_way_are_no_outage():
    assert not changes(20 * RATE, 20 * RATE, lost=range(5 * RATE, 9 * RATE))


def test_a_centre_that_had_stopped_answering_is_dated_by_its_last_heartbeat():
    silent, _ = changes(305, 600, serves_until=200)
    assert (silent.since_s, silent.dated_by) == (5.0, "heartbeats")


def test_a_centre_that_reports_once_more_while_a_command_holds_up_the_frames_is_dated_by_them():
    silent, _ = changes(305, 600, serves_until=292)
    assert (silent.since_s * RATE, silent.dated_by) == (pytest.approx(292.5), "frames")


def row(*lines):
    events = [
        make_event("agent-1", "switch", "", 5.05, to="flc"),
        make_event("agent-2", "switch", "", 5.06, to="flc"),
        make_event("central", "ready", "", 9.0),
        make_event("agent-1", "switch", "", 10.0, to="cpfl"),
        make_event("agent-2", "switch", "", 10.25, to="cpfl"),
    ]
    for kind, t_s, details in lines:
        events.append(make_event("monitor", kind, "", t_s, target="central", **details))
    events.sort(key=lambda each: each["t_s"])
    (outage,) = Outages(events).all()
    return Reactions([x for x in events if x["kind"] == "switch"], [], [outage]).row_of(outage)


@pytest.mark.parametrize(("seen", "word"), [([], "silent"), ([("exit", 5.4, {})], "ended")])
def test_failover_and_recovery_count_from_the_frames_even_if_word_of_the_exit_is_late(seen, word):
    outage = row(("silent", 6.2, {"since_s": 5.01, "dated_by": "frames"}), *seen)
    assert outage_in_words(outage) == (
        f"central {word} at 5.01 s; 2 agents on FLC within 50 ms. "
        "Back at 9.00 s; 2 on CPFL within 1.2 s"
    )


def test_agents_that_had_left_before_an_outage_are_counted_apart():
    outage = row(("silent", 6.2, {"since_s": 5.055, "dated_by": "frames"}))
    assert (outage["switched"], outage["already_on_flc"]) == (1, 1)
    assert outage_in_words(outage).endswith("1 had left the centre before it")


def test_an_outage_that_only_heartbeats_date_has_no_failover_time():
    outage = row(("silent", 6.2, {"since_s": 4.9}))
    assert (outage["switched"], outage["failover_s"], outage["recovery_s"]) == (2, None, 1.25)


def test_a_service_whose_loop_stops_says_so_once(monkeypatch, scenario_from, tmp_path):
    monkeypatch.setattr(Service, "_keep_house", lambda _: None)
    monkeypatch.setattr(os, "sched_setscheduler", lambda *_: None)
    service = Service(
        "central", Settings(scenario_from("security = false"), Addresses(), tmp_path, False)
    )
    service._ready = True
    for beacon in range(200):
        if beacon < 100:
            service.healthy()
        service._follow(Beacon(run_id="run", phase=Beacon.RUNNING, t_s=beacon / 5))
    (event,) = service._events
    assert (event["kind"], event["t_s"]) == ("unhealthy", pytest.approx(20 + 10, abs=0.5))
