"""`flc-policy` as a law, offline and in an agent."""

import math

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval
from testbed import NO_LEARNING, TRIANGLE, act, fault

import flcgrid
from flcgrid.control.chebykan import evaluate_pair
from flcgrid.control.estimates import Reading
from flcgrid.control.learned_policy import MEMORY, policy_command
from flcgrid.errors import InputError
from flcgrid.learning.branches import split
from flcgrid.learning.compiled import compiled, compiled_for
from flcgrid.learning.model import Model, load_model
from flcgrid.learning.untrained import untrained_model
from flcgrid.network.builtin import ieee39
from flcgrid.scenario.known import machines_of
from flcgrid.scenario.load import load_scenario

POLICY = {"controller": "flc-policy"}
UNTRAINED = untrained_model("flc-policy", "ieee39", "detailed", 60, 1)
F1 = {"bus": 17, "trip": "17-18"}


def drawn_model(seed, spread=0.05):
    random, layers = np.random.default_rng(seed), UNTRAINED.coefficients
    return UNTRAINED.updated(
        {k: (x + random.normal(0, spread, x.shape)).astype(np.float32) for k, x in layers.items()}
    )


def commands(model, readings):
    """G3's, for rows of (speed, power, voltage)."""
    machine = machines_of(load_scenario({}))["agent-3"]
    weights, memory, inputs = compiled_for([model], [machine]), np.zeros(MEMORY), np.zeros(9)
    seen = (Reading(0.0, 0.0, w, 0.0, p, 0.0, v, 0.0) for w, p, v in readings)
    return np.array([policy_command(memory, x, machine, 1 / 60, weights, 0, inputs) for x in seen])


def test_the_kernel_is_the_network_that_the_file_describes():
    model, inputs = drawn_model(1, 0.3), np.random.default_rng(2).normal(size=9)
    direct, hidden, output = (model.coefficients[x].astype(float) for x in model.shapes)

    def layer(coefficients, x):
        return sum(chebval(np.tanh(each), c.T) for each, c in zip(x, coefficients, strict=True))

    expected = layer(output, layer(hidden, inputs)) + np.tanh(inputs) @ direct
    np.testing.assert_allclose(evaluate_pair(compiled([model]), 0, inputs), expected, atol=1e-10)


def test_any_model_commands_nothing_at_rest_and_hands_back_in_a_new_steady_state():
    given = commands(drawn_model(3, 0.3), [(0.0, 6.5, 1.0)] * 5 + [(-0.001, 7.0, 0.97)] * 9000)
    assert abs(given[:5]).max() < 1e-12
    assert min(abs(given[6].real), abs(given[6].imag)) > 0.01
    assert abs(given[-1]) < 1e-5


def test_untrained_it_opposes_the_speed_and_gives_no_reactive_power():
    (given,) = commands(UNTRAINED, [(0.15 / 60, 6.5, 1.0)])
    assert given == pytest.approx(-0.25 * 6.5 * math.tanh(1), rel=0.002)


def test_a_fault_hardly_moves_the_speed_that_it_steers_to():
    given = commands(UNTRAINED, [(0.5 / 60, 6.5, 1.0)] * 30 + [(0.0, 6.5, 1.0)])
    assert abs(given[-1]) < 0.05 * abs(given[0])


def test_an_agent_decides_as_the_offline_loop_does(tmp_path):
    model = drawn_model(4)
    scenario = {
        "duration_s": 3,
        "control": POLICY,
        "learning": NO_LEARNING | {"model": model},
        "events": [fault(0.5, **F1)],
    }
    run = flcgrid.run(scenario, tmp_path / "run", report=False)
    offline = flcgrid.simulate(model=model, duration=3, every=1 / 60)
    assert abs(offline.storage_reactive_pu).max() > 0.1
    assert offline.pa_rmse_pu is None
    angles = run.table.delta_rad.to_numpy().reshape(-1, 10)
    np.testing.assert_allclose(angles, offline.delta_rad[:-1], atol=1e-9, rtol=0)


def test_as_the_fallback_it_acts_only_while_the_centre_is_away(tmp_path):
    scenario = {
        "duration_s": 4,
        "control": {"fallback": "flc-policy"},
        "learning": NO_LEARNING | {"model": drawn_model(5)},
        "events": [fault(0.2, **F1), act(0.6, "kill", "central") | {"for_s": 0.6}],
    }
    run = flcgrid.run(scenario, tmp_path / "run", report=False)
    reactive = run.table.groupby("t_s").storage_reactive_pu.agg(lambda x: abs(x).max())
    assert run.verdict == "stable"
    assert reactive.loc[0.7:1.2].mean() > 100 * reactive.loc[3.0:].max()


def test_a_tripped_machines_storage_is_left_idle():
    result = flcgrid.simulate(model=drawn_model(6), trip_generator="G3", duration=2)
    energies = [each.injected_pu_s + each.absorbed_pu_s for each in result.generators]
    assert energies[2] < 0.02 < 0.1 < energies[1]


def test_untrained_it_damps_every_swing_of_the_rotors():
    def least(**options):
        return flcgrid.modes(**options).query("rotor_share > 0.5").damping_ratio.min()

    assert least(**POLICY, model="untrained", delay=0.05) > 2 * least()


def test_its_file_names_its_own_controller(tmp_path, run):
    (tmp_path / "a.safetensors").write_bytes(drawn_model(7).to_bytes())
    assert load_model(tmp_path / "a.safetensors").shapes == UNTRAINED.shapes
    assert "100% on flc-policy" in run("simulate --model a.safetensors --duration 1").out


@pytest.mark.parametrize(
    "change",
    [{"direct": (9, 1)}, {"output": (8, 1, 4)}, {"hidden": (9, 7, 4)}, {"output": (8, 2, 7)}],
)
def test_tensors_that_make_no_policy_are_refused(change):
    layers = UNTRAINED.coefficients | {k: np.zeros(x, np.float32) for k, x in change.items()}
    with pytest.raises(InputError, match="are no chebykan for flc-policy"):
        Model(UNTRAINED.card, layers)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("simulate --controller flc-policy --preset physical", "needs the detailed preset"),
        ("train --controller flc-policy --preset paper", "needs the detailed preset"),
        ("train --controller flc-policy --network mlp", "is a chebykan, not mlp"),
        ("train --mode alone", "is for flc-policy"),
        ("train --controller flc-policy --mode pooled --strategy median", "leave out strategy"),
        ("simulate --controller flc-policy --set agents.agent-2.controller=flc", "one model"),
        ("explain --controller flc-policy untrained", "flc-policy estimates none"),
    ],
)
def test_what_cannot_take_it_says_so(run, line, cause):
    assert cause in run(line, status=2).err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_another_grids_model_runs_only_on_request_and_the_result_says_so():
    options = TRIANGLE | POLICY | {"duration": 2}
    with pytest.raises(InputError, match="for the grid ieee39"):
        flcgrid.simulate(**options, model=drawn_model(8))
    own, foreign = flcgrid.simulate(**options), flcgrid.simulate(**options, other_grid=True)
    assert (own.model, foreign.model) == ("untrained", "shipped, trained for the other grid ieee39")
    assert abs(foreign.storage_reactive_pu).max() > 10 * abs(own.storage_reactive_pu).max()
    assert flcgrid.sweep(**options, other_grid=True).unseen.all()


def test_a_scenario_refuses_what_it_cannot_do():
    with pytest.raises(InputError, match="cannot learn in real time"):
        load_scenario({"control": POLICY})
    backdoor = act(1, "poison", "agent-1") | {"kind": "backdoor"}
    with pytest.raises(InputError, match="flc-policy has none"):
        load_scenario({"control": POLICY, "lockstep": True, "events": [backdoor]})


def test_the_shipped_policy_beats_the_centre_on_faults_that_it_never_trained_on():
    def medians(controller):
        options = {"controller": controller, "delay": 1 / 60, "every": math.inf}
        runs = [flcgrid.simulate(fault_bus=bus, trip=line, **options) for bus, line in unseen]
        return np.median([(each.settling_s, each.energy_pu_s) for each in runs], axis=0)

    unseen = split(ieee39()).validation
    assert (medians("flc-policy") < [0.5, 0.7] * medians("cpfl")).all()


def test_the_shipped_policy_hands_storage_back_and_leaves_no_mode_poorly_damped():
    result = flcgrid.simulate(**POLICY, trip_generator="G3", duration=60, every=1)
    assert result.storage_left_on < 0.01
    assert abs(result.storage_reactive_pu[-1]).max() < 0.1 * abs(result.storage_reactive_pu).max()
    assert flcgrid.modes(**POLICY).damping_ratio.min() > 2 * flcgrid.modes().damping_ratio.min()
