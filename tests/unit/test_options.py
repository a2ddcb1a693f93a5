"""Every option is a key, a flag and a keyword, and means the same in each."""

import json
import tomllib
from functools import reduce
from inspect import signature

import numpy as np
import pytest
import tomli_w
from testbed import EXAMPLES, NO_LEARNING, TRIANGLE, fault

import flcgrid
from flcgrid.errors import InputError
from flcgrid.scenario import keys
from flcgrid.scenario.load import load_scenario

FIELDS = {
    field.alias or name: (*place, name)
    for table, place in keys.TABLES.items()
    for name, field in table.model_fields.items()
}
FILES = ("case", "machines", "model")  # their own tests follow them to the folder that they name
ORDINARY = 0.4
VALUES = {
    "agents_per_process": 5,
    "typical": True,
    "agents_at": "north",
    "leave_out": "pss4b",
    "devices": "own_device:PIEXC",
    "relays": True,
    "frequency": 50.0,
    "preset": "paper",
    "seed": 7,
    "duration": 9.0,
    "rate": 30.0,
    "lockstep": True,
    "security": False,
    "pmu_port": 4712,
    "controller": "dpfl",
    "neighbours": "east",
    "fallback": "hold",
    "detector": "own_detector:Cusum",
    "deadline": 0.01,
    "misses": 5,
    "recovery_frames": 9,
    "lie_threshold": 0.2,
    "pmu_filter": True,
    "load": 0.9,
    "steps": 4,
    "network": "mlp",
    "strategy": "median",
    "learning": False,
    "learning_runtime": "superlink",
}
BASE = tomli_w.dumps(TRIANGLE | {"control": {"alpha": 9, "beta": 9}})
FAULTED = {"duration_s": 3, "learning": NO_LEARNING, "events": [fault(0.5, bus=17, trip="17-18")]}


@pytest.mark.parametrize("keyword", sorted(FIELDS.keys() - {*FILES, "options"}))
def test_a_flag_a_keyword_and_a_key_give_one_scenario(run, tmp_path, examples, keyword):
    value, place, word = VALUES.get(keyword, ORDINARY), FIELDS[keyword], keyword.replace("_", "-")
    flag = {True: f"--{word}", False: f"--no-{word}"}.get(value) if type(value) is bool else None
    (path := tmp_path / "a.toml").write_text(BASE)
    printed = [
        run(f"check a.toml {words}").out
        for words in (flag or f"--{word} {value}", f"--set {'.'.join(place)}={json.dumps(value)!r}")
    ]
    by_keyword = load_scenario(path, **{keyword: value}).to_toml()
    assert tomllib.loads(printed[0]) == tomllib.loads(printed[1]) == tomllib.loads(by_keyword)
    assert reduce(dict.get, place, tomllib.loads(by_keyword)) == value
    assert by_keyword != load_scenario(path).to_toml()
    path.write_text(by_keyword)
    assert load_scenario(path).to_toml() == by_keyword


@pytest.fixture
def examples(monkeypatch):
    monkeypatch.syspath_prepend(str(EXAMPLES))


def test_simulate_takes_every_option_that_needs_no_links():
    tables = keys.Grid, keys.Conventions, keys.Equipment, keys.Gains, keys.SharedLaw, keys.Realism
    tables += (keys.FullModels,)
    wanted = {field.alias or name for x in tables for name, field in x.model_fields.items()}
    assert wanted | {"agents", "rate", "duration"} <= signature(flcgrid.simulate).parameters.keys()


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": 2},
        {"alpha": 200, "beta": 1},
        {"storage": 0.1, "storage_energy": 0.2, "charge": 0.8, "damping": 2},
        {"controller": "dpfl", "penetration": 40},
        {
            "agents": {
                "agent-2": {"noise": 0.002, "inertia_error": 0.3, "controller": "observer"},
                "agent-5": {"storage": 0.05, "charge": 0.9, "bandwidth": 2, "damping": 9},
            }
        },
    ],
    ids=str,
)
def test_an_option_does_the_same_in_a_run_and_offline(tmp_path, options):
    offline, plain = (
        flcgrid.simulate(**{"controller": "cpfl"} | each, duration=3, every=1 / 60)
        for each in (options, {})
    )
    run = flcgrid.run(FAULTED, tmp_path / "run", report=False, guards={"lies": False}, **options)
    angles = run.table.delta_rad.to_numpy().reshape(-1, 10)
    np.testing.assert_allclose(angles, offline.delta_rad[:-1], atol=1e-9, rtol=0)
    assert np.abs(offline.delta_rad - plain.delta_rad).max() > 1e-3


@pytest.mark.parametrize("bandwidth", [2.0, 4.0])
def test_the_bandwidth_gives_a_critically_damped_swing(bandwidth):
    """With Pa cancelled, an angle's error is (a + b·t)·exp(-ωn·t)."""
    ideal = {
        "preset": "physical",
        "storage": np.inf,
        "damping": 0,
        "rate": 5000,
        "controller": "cpfl",
    }
    kicked = flcgrid.simulate(bandwidth=bandwidth, duration=2, centre_lag=0.05, **ideal)
    after = kicked.t_s >= 0.8
    t_s, error_rad = kicked.t_s[after], (kicked.delta_rad - kicked.delta_rad[0])[after, 3]
    line = error_rad * np.exp(bandwidth * t_s)
    np.testing.assert_allclose(
        np.polyval(np.polyfit(t_s, line, 1), t_s), line, atol=0.01 * np.ptp(line)
    )


def test_one_agents_noise_and_storage_are_its_own(tmp_path):
    agents = {"agent-2": {"noise_hz": 0.01}, "agent-3": {"storage_power_pm": 0}}
    table = flcgrid.run(
        FAULTED, tmp_path / "run", report=False, agents=agents, preset="physical"
    ).table
    at_rest = table[table.t_s < 0.5].groupby("agent", observed=True).command_pu.std()
    assert list(at_rest[at_rest > 0.1 * at_rest.max()].index) == ["agent-2"]
    used = table.groupby("agent", observed=True).storage_pu.std()
    assert list(used[used == 0].index) == ["agent-3"]


def test_each_agent_trains_as_it_is_told():
    def weights(**options):
        model = flcgrid.train(rounds=1, **TRIANGLE, **options).model
        return np.concatenate([each.ravel() for each in model.coefficients.values()])

    usual = weights(steps=2)
    each_told = {f"agent-{n}": {"steps": 2} for n in (1, 2, 3)}
    np.testing.assert_array_equal(weights(steps=5, agents=each_told), usual)
    for own in ({"steps": 5}, {"learning_rate": 0.5}, {"trains": False}):
        assert not np.allclose(weights(steps=2, agents={"agent-2": own}), usual)


def test_an_agent_that_does_not_train_still_takes_the_others_models(tmp_path):
    scenario = {"duration_s": 4, "events": [fault(0.3, bus=5)], **TRIANGLE}
    run = flcgrid.run(scenario, tmp_path / "a", report=False, agents={"agent-2": {"trains": False}})
    assert {each["clients"] for each in run.summary["learning"]["rounds"]} == {2}
    assert run.table.query("agent == 'agent-2'").model_version.max() >= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 3, "alpha": 1, "beta": 1}, "give either it or them"),
        ({"agents": {"agent-2": {"alpha": 1}}}, "agent-2: this preset has gains for each machine"),
        ({"agents": {"agent-11": {"noise": 0.1}}}, "there is no 'agent-11'"),
        ({"agents": {"agent-1": {"noize": 0.1}}}, "Did you mean 'noise_hz'"),
        ({"options": {"gain": 1}}, "options are for your own controller"),
        ({"storage": -1}, "is -1, but must be from 0 to inf"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused_alike_in_a_run_and_offline(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        flcgrid.simulate(**options)
    with pytest.raises(InputError, match=message):
        flcgrid.run(FAULTED, tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


def test_two_spellings_of_one_option_are_refused(tmp_path):
    with pytest.raises(InputError, match="noise and noise_hz are one option"):
        flcgrid.simulate(noise=0.001, noise_hz=0.002)
    with pytest.raises(InputError, match="noise and noise_hz are one option"):
        flcgrid.run(FAULTED, tmp_path / "run", noise=0.001, noise_hz=0.002)
