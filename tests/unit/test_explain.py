import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flcgrid
from flcgrid.learning.compiled import outputs
from flcgrid.learning.untrained import untrained_model
from flcgrid.studies.explain.formula import as_latex, as_text, prune
from flcgrid.studies.explain.parts import shapley_values


def formula(kind, terms, powers):
    tensors = {"terms": np.float32(terms), "powers": np.float32(powers)}
    return untrained_model(kind, "ieee39", "physical", 60, 0).updated(tensors, form="formula")


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    out = tmp_path_factory.mktemp("explained")
    return flcgrid.explain_model(out=out, delay=0.02, clear_after=0.08)


@given(st.integers(0, 2**32))
def test_shapley_values_are_the_mean_gain_over_all_orders(seed):
    model = untrained_model("flc-paper", "ieee39", "paper", 60, seed)
    x, expected = np.random.default_rng(seed).normal(size=3), np.zeros(3)
    for order in itertools.permutations(range(3)):
        path = np.array([x * np.isin(range(3), order[:k]) for k in range(4)])
        expected[list(order)] += np.diff(outputs(model, path)) / 6
    np.testing.assert_allclose(shapley_values(model, x[None])[0], expected, atol=1e-12)


def test_pruning_finds_a_short_formula_again():
    known = formula("flc-paper", [0.5, -2, 1.25], [[0, 0, 0], [1, 0, 0], [0, 2, 1]])
    found = prune(known, np.random.default_rng(0).normal(size=(2000, 3)))
    assert (
        as_text(found) == "f = (\n    - 2 * speed\n    + 0.5\n    + 1.25 * angle_error**2 * time\n)"
    )
    assert r"+ 1.25\,u_{\mathrm{angle\ error}}^2\,u_{\mathrm{time}}" in as_latex(found)


def test_the_printed_formula_is_the_one_that_runs(explained):
    model, x = explained.formula, np.random.default_rng(0).normal(size=(50, 9))
    names = dict(zip(model.card.inputs, np.tanh(x).T, strict=True))
    exec((explained.folder / "formula.txt").read_text(), names)
    np.testing.assert_allclose(outputs(model, x), names["f"], atol=1e-5)
    assert 1 <= explained.summary()["terms"] <= 20


def test_the_formula_controls_with_the_error_that_is_stated(explained):
    options = {"delay": 0.02, "clear_after": 0.08, "duration": 8}
    path = explained.folder / "formula.safetensors"
    results = [flcgrid.simulate(fault=f"F{n}", model=path, **options) for n in range(2, 6)]
    error = math.sqrt(np.mean([each.pa_rmse_pu**2 for each in results]))
    assert error == pytest.approx(explained.pa_rmse_pu["formula"])
    assert error < explained.pa_rmse_pu["observer"]
    assert {each.verdict for each in results} == {"stable"}
    assert sum(explained.ranking.values()) == pytest.approx(1)
    assert (explained.folder / "report.html").read_text().count("<svg") == 2


def test_an_untrained_model_has_nothing_to_explain(tmp_path):
    done = flcgrid.explain_model("untrained", tmp_path)
    assert (done.text, set(done.ranking.values())) == ("f = (\n    0\n)", {0})
    assert done.pa_rmse_pu["formula"] == done.pa_rmse_pu["observer"]


@pytest.mark.parametrize("at_s", [0.0, 0.52, 0.7, 2.0])
@pytest.mark.parametrize(
    "options",
    [
        {"preset": "physical", "noise": 0.001},
        {"preset": "paper", "controller": "flc-paper", "clear_after": 0.01},
    ],
    ids=["flc", "flc-paper"],
)
def test_the_parts_add_up_to_the_command_that_was_given(options, at_s):
    options = options | {"fault": "F3", "storage": 1000, "rate": 50}
    split = flcgrid.split_commands(at_s, **options)
    total = split.loc[:, :"t_s"].drop(columns="t_s").sum(axis=1)
    np.testing.assert_allclose(total, split.command_pu, atol=1e-9)
    if at_s > 0.51:  # the paper preset's storage idles until the clearing
        given = flcgrid.simulate(duration=at_s + 0.01, **options).storage_pu[-1]
        np.testing.assert_allclose(total, given, atol=1e-9)
