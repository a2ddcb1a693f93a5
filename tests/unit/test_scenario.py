import contextlib
import re
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from flcgrid.errors import InputError
from flcgrid.scenario.load import find_scenario, load_scenario

ROOT = Path(__file__).parents[2]
FAULT = '[[events]]\nat_s = 2\naction = "fault"\nbus = 17\ntrip = "17-18"\n'
KILL = '[[events]]\nat_s = 3\naction = "kill"\ntarget = "central"\n'
CLEAN = "duration_s = 10\n" + FAULT + KILL


def test_defaults_follow_the_preset_and_the_rate(scenario_from):
    scenario = scenario_from(
        CLEAN + '[agents.agent-2]\ncontroller = "dpfl"', preset="paper", rate=30
    )
    control = scenario.control
    assert (control.fallback, control.deadline_s, control.silence_s) == (
        "flc-paper",
        0.025,
        0.1,
    )
    assert scenario.events[0].clear_after_s == 0.25
    assert [scenario.local_controller(f"agent-{n}") for n in (1, 2)] == ["flc-paper", "dpfl"]


@pytest.mark.parametrize("name", ["demo", "endless"])
def test_a_saved_scenario_reads_back_the_same(scenario_from, name):
    scenario = load_scenario(find_scenario(name))
    assert scenario_from(scenario.to_toml()) == scenario


def test_the_scenarios_in_the_docs_are_valid(scenario_from):
    pages = "".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    examples = re.findall(r"```toml\n(.*?)```", pages, re.DOTALL)
    assert len([scenario_from(text) for text in examples]) >= 2


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        "# A title\n\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("= 17", '= "17"').replace('"central"', '" Central "'),
    ],
)
def test_a_file_as_people_save_it_means_the_same(scenario_from, text):
    assert scenario_from(text) == scenario_from(CLEAN)


def test_a_shorter_duration_drops_later_events(scenario_from):
    assert [event.action for event in scenario_from(CLEAN, duration_s=2.5).events] == ["fault"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            KILL + FAULT.replace("17-18", "17-19"),
            "attack.toml, event 2: no line joins buses 17 and 19. "
            "Bus 17 connects to 16, 18 and 27.",
        ),
        (FAULT.replace("= 17", "= 40"), "event 1: there is no bus 40. Buses run from 1 to 39."),
        (FAULT.replace("17-18", "line 4"), "'line 4' is not a line"),
        (FAULT.replace("= 2", "= -2"), "at_s is -2, but must be from 0 to"),
        (FAULT.replace("= 2", "= nan"), "at_s should be a finite number, not nan."),
        (FAULT.replace("= 2", "= true"), "at_s should be a valid number"),
        (FAULT.replace("= 2", "= 2,5"), "(at line 2, column 9): 'at_s = 2,5'."),
        (FAULT.replace("= 2", "= 60"), "at_s is 60, but the run ends at 60 s."),
        (FAULT.replace("bus", "buss"), "event 1: unknown key 'buss'. Did you mean 'bus'?"),
        (FAULT.replace("bus = 17", ""), "event 1: bus is missing."),
        (FAULT.replace("[[events]]", "[events]"), "in double brackets"),
        (FAULT + "reclose_after_s = 0.1", "the line opens only after 0.15 s"),
        (FAULT + FAULT.replace("= 2", "= 5"), "event 2: line 17-18 is still out"),
        (KILL.replace("kill", "kil"), "unknown action 'kil'. Did you mean 'kill'?"),
        (KILL.replace('action = "kill"', ""), "event 1: action is missing."),
        (KILL.replace("central", "centre"), "no service 'centre'. Did you mean 'central'?"),
        (KILL.replace("kill", "resume"), "cannot resume central, which is running at 3 s."),
        (KILL + KILL, "event 2: cannot kill central, which is dead"),
        (KILL.replace("central", "plant") + KILL, "event 2: it comes after the plant is killed"),
        (KILL.replace("central", "plant").replace("kill", "freeze"), "never resumed"),
        ("duration = 5", "unknown key 'duration'. Did you mean 'duration_s'?"),
        ("duration_s = nan", "duration_s should be greater than 0, not nan."),
        ("seed = 1\nSeed = 2", "'seed' is given twice"),
        ("rate = 1e6", "rate is 1000000, but must be from 5 to 1000"),
        ("control = 3", "control should be a table, not 3."),
        ("events = [1]", "event 1: it should be a table"),
        ("[control]\ndeadline_s = 0.02", "[control]: deadline_s is 0.02, but must be less than"),
        ('[control]\nfallback = "cpfl"', "[control]: there is no fallback 'cpfl'"),
        ("[agents.agent-11]", "there is no 'agent-11'"),
        ('[agents.agent-1]\nfallback = "flc-paper"', "a run has one model"),
        ("[recurring]\nevery_s = 3", "must reclose before the next fault"),
        ("[realism]\ndelay_s = nan", "[realism]: delay_s is nan, but must be from 0 to 5."),
        ("[realism]\nnoise = 1", "[realism]: unknown key 'noise'. Did you mean 'noise_hz'?"),
        ("", "it is empty"),
        (CLEAN.encode("utf-16"), "it is not UTF-8 text"),
        pytest.param("#" * 9_000_000, "larger than the limit", id="large"),
        pytest.param("a = " + "[" * 9999, "nested too deeply", id="deep"),
        pytest.param("seed = " + "9" * 9999, "it is not valid TOML", id="digits"),
        pytest.param(KILL * 10_001, "there are 10001 events, and the limit is 10000", id="many"),
    ],
)
def test_a_bad_scenario_names_the_place_and_the_cause(scenario_from, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        scenario_from(text)


WORDS = st.sampled_from(
    [
        *("events", "control", "agents", "agent-1", "learning", "recurring", "on_failover"),
        *("avoid", "action", "fault", "kill", "at_s", "bus", "trip", "17-18", "target", "rate"),
        *("fallback", "duration_s", "preset"),
    ]
)
VALUES = st.recursive(
    WORDS | st.integers() | st.floats() | st.booleans() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
)


@given(st.lists(st.dictionaries(WORDS, VALUES, min_size=1, max_size=1), min_size=8, max_size=8))
def test_any_file_is_refused_in_words_or_reads_back(tmp_path_factory, documents):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    for keys in documents:
        path.write_text(tomli_w.dumps(keys))
        scenario = None
        with contextlib.suppress(InputError):
            scenario = load_scenario(path)
        if scenario:
            path.write_text(scenario.to_toml())
            assert load_scenario(path) == scenario
