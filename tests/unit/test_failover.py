from functools import cache
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flcgrid.control import agent
from flcgrid.control.estimates import Reading
from flcgrid.control.failover import Failover, after_frame
from flcgrid.errors import InputError
from flcgrid.live.service.pacer import rest_and_work
from flcgrid.scenario.failover import failover_rules
from flcgrid.scenario.load import load_scenario
from flcgrid.sim.agents import AgentGroup
from flcgrid.sim.local_service import LocalService

# Whether the frame's answer was in time, whether any came, and whether they are suspect.
MISS, LATE, GOOD, LIE = (0, 0, 0), (0, 1, 0), (1, 1, 0), (1, 1, 1)
OLD = {"misses": 3, "recovery_frames": 60}


def modes(start, frames, rate=60, **keys):
    """After each frame."""
    rules = rules_for(rate, **keys)
    states = accumulate(
        frames,
        lambda state, each: after_frame(state, *map(bool, each), rules),
        initial=Failover(start == "cpfl"),
    )
    return ["cpfl" if each.on_centre else "flc" for each in states][1:]


@cache
def rules_for(rate, **keys):
    return failover_rules(load_scenario({"rate": rate, "control": keys}).control, rate)


@pytest.mark.parametrize(("rate", "frames"), [(20, 3), (60, 4), (120, 8), (240, 16), (1000, 70)])
def test_silence_is_measured_in_time(rate, frames):
    assert modes("cpfl", [MISS] * 99, rate).index("flc") + 1 == frames
    assert rate < 60 or (frames + 0.75) / rate < 0.08


def test_a_late_answer_breaks_the_silence_but_half_a_second_of_them_leaves():
    assert "flc" not in modes("cpfl", [MISS, MISS, MISS, LATE] * 7 + [GOOD] * 99)
    assert modes("cpfl", [LATE] * 99).index("flc") + 1 == 30
    assert modes("cpfl", [LATE] * 99, miss_share=0.1, miss_window_s=2).index("flc") + 1 == 12


def test_a_steady_second_hands_back_though_a_tenth_of_it_is_missed():
    assert modes("flc", [MISS] * 9 + [GOOD] * 99).index("cpfl") + 1 == 9 + 60
    assert modes("flc", ([GOOD] * 9 + [MISS]) * 9).index("cpfl") + 1 == 61
    assert "cpfl" not in modes("flc", ([GOOD] * 5 + [LATE]) * 99)
    assert "cpfl" not in modes("flc", ([GOOD] * 55 + [MISS] * 4) * 9)
    assert modes("flc", [GOOD] * 99, recovery_s=0.5).index("cpfl") + 1 == 30


def test_suspect_answers_leave_the_centre_at_once_and_do_not_hand_back():
    assert modes("cpfl", [LIE]) == ["flc"]
    assert "cpfl" not in modes("flc", [GOOD] * 59 + [LIE] + [GOOD] * 59)


@given(st.lists(st.sampled_from([LATE, GOOD]), min_size=1, max_size=60), st.integers(0, 60))
def test_an_agent_stays_while_no_second_has_half_its_answers_late(second, shift):
    second = second + [GOOD] * (60 - len(second))
    left = "flc" in modes("cpfl", (second * 5)[shift:])
    assert left == (second.count(LATE) >= 30)


@given(st.lists(st.sampled_from([MISS, LATE, GOOD, GOOD]), max_size=200))
def test_the_keys_for_unbroken_runs_count_just_those(frames):
    mode, run, expected = "cpfl", 0, []
    for timely, *_ in frames:
        run = run + 1 if timely == (mode == "flc") else 0
        if run == {"cpfl": 3, "flc": 5}[mode]:
            mode, run = {"cpfl": "flc", "flc": "cpfl"}[mode], 0
        expected.append(mode)
    assert modes("cpfl", frames, misses=3, recovery_frames=5) == expected


def test_one_way_to_state_a_rule_replaces_the_other():
    with pytest.raises(InputError, match="misses takes the place of silence_s"):
        load_scenario({"control": {"misses": 3, "silence_s": 0.1}})
    control = load_scenario({"control": OLD}, silence=0.2).control
    assert (control.misses, control.miss_share, control.recovery_frames) == (None, 0.5, 60)


@pytest.fixture
def commands(scenario_from, grid):
    """An agent's commands at its rest angle, for frames of (speed, the centre's Pa or None)."""

    def given_frames(fallback, frames):
        text = f'[control]\nfallback = "{fallback}"\n[guards]\nlies = false'
        scenario = scenario_from(text, preset="physical")
        group, given = AgentGroup([LocalService("agent-1", scenario)]), []
        for k, (speed_pu, answer_pu) in enumerate(frames):
            reading = Reading(k / 60, grid.rest_angle_rad[0], speed_pu, 0.0, 0.0, 0.0)
            agent.begin(group.arrays, group.models, 0, agent.Stamp(k, 0), reading, 0.0)
            if answered := answer_pu is not None:
                answer = agent.Answer(float(k), answer_pu, 0.0, 0.0, 0.0)
                assert agent.take_answer(group.arrays, 0, answer)
            given.append(agent.conclude(group.arrays, 0, answered, 0.0)[0].real)
        return given

    return given_frames


@pytest.mark.parametrize(("missed", "last_local"), [(3, 3), (4, 63)])
def test_a_hand_back_has_no_jolt(commands, missed, last_local):
    given = commands("zero", [(0.0, None)] * missed + [(0.0, -3.0)] * 80)
    assert (given[last_local], given[last_local + 1], given[-1]) == (0, pytest.approx(0.2), 3)
    assert max(b - a for a, b in pairwise(given)) == pytest.approx(0.2)


def test_hold_repeats_a_command_and_late_reuses_an_answer(commands):
    frames = [(0.0, 2.0), (0.001, None)]
    assert commands("hold", frames) == [-2.0, -2.0]
    feedback_pu = commands("dpfl", frames)[1]
    assert feedback_pu < -0.01
    assert commands("late", frames) == pytest.approx([-2.0, feedback_pu - 2.0])


@given(st.floats(1, 1e5), st.sampled_from([30, 60, 240]), st.sampled_from([(0, 1), (0, 5), (3, 5)]))
def test_background_work_keeps_to_the_quiet_part_of_its_own_frames(t_s, rate, share):
    (turn, turns), (rest_s, work_s) = share, rest_and_work(t_s, rate, *share)
    assert rest_s <= turns / rate
    assert 0.5 - 1e-6 <= (t_s + rest_s) * rate % turns - turn <= 0.9 + 1e-6
    assert (t_s + rest_s + work_s) * rate % turns - turn == pytest.approx(0.9, abs=1e-6)
