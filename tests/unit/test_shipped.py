"""The shipped models, on the test faults."""

import math

import pytest

import flcgrid
from flcgrid.studies.evidence.trials import STRANGE
from flcgrid.studies.paper.experiments import mean_settling_s

TEST = {"preset": "physical", "clear_after": 0.25, "delay": 0.02, "noise": 0.001, "duration": 8}


def kept(table):
    return table.verdict == "stable"


def test_flc_is_as_good_as_the_centre():
    ours, centre = flcgrid.sweep(**TEST), flcgrid.sweep(controller="cpfl", **TEST)
    assert kept(ours).sum() == kept(centre).sum() == 70
    assert ours.settling_s.median() <= 1.05 * centre.settling_s.median()
    assert ours.energy_pu_s.median() <= 1.05 * centre.energy_pu_s.median()
    assert ours.unseen.sum() == 48
    assert ours.unseen[ours.trip.isin(["10-11", "21-22", "28-29", "5-8"])].all()


def test_with_full_models_flc_stands_in_for_the_centre_better_than_the_observer():
    ours, centre, observer = (flcgrid.sweep(controller=x) for x in ("flc", "cpfl", "observer"))
    assert list(kept(ours)) == list(kept(centre))
    held = kept(ours) & ours.unseen
    assert ours.settling_s[held].median() <= 1.05 * centre.settling_s[held].median()
    assert ours.pa_rmse_pu[held].median() <= observer.pa_rmse_pu[held].median() / 2


@pytest.mark.parametrize(("noise", "most"), [(0.001, 1 / 2), (0.0, 1 / 3)])
def test_flc_errs_less_than_the_observer_on_unseen_faults(noise, most):
    options = TEST | {"noise": noise}
    ours, observer = flcgrid.sweep(**options), flcgrid.sweep(controller="observer", **options)
    squares = [(each.pa_rmse_pu[ours.unseen] ** 2).mean() for each in (ours, observer)]
    assert math.sqrt(squares[0] / squares[1]) <= most


KNIFE_EDGE = pytest.mark.xfail(
    reason="flc, like CPFL, loses a fault by under 1 ms of clearing time", strict=True
)


@pytest.mark.parametrize(
    "change",
    [pytest.param(x, marks=[KNIFE_EDGE] * ("storage_lag" in x)) for x in STRANGE.values()],
    ids=str,
)
def test_flc_keeps_what_the_observer_keeps_under_conditions_that_it_never_saw(change):
    options = TEST | change | {"duration": 4}
    ours, observer = flcgrid.sweep(**options), flcgrid.sweep(controller="observer", **options)
    assert kept(ours).sum() >= kept(observer).sum() >= 60


@pytest.mark.parametrize("fault", ["F2", "F3", "F4", "F5"])
def test_in_the_paper_preset_flc_does_not_degrade_without_the_centre(fault):
    def settling_s(controller, percent):
        options = {"controller": controller, "penetration": percent, "every": math.inf}
        result = flcgrid.simulate(preset="paper", fault=fault, duration=190, **options)
        assert result.model == ("shipped" if controller == "flc" else None)
        return mean_settling_s(result, slice(percent // 10))

    assert settling_s("flc", 70) < 369.4 / 2  # the paper's best from 70% up
    assert settling_s("flc", 100) == pytest.approx(settling_s("cpfl", 100), rel=0.02)


def test_the_default_model_is_the_shipped_one_only_where_that_fits():
    assert flcgrid.simulate(preset="paper", controller="flc-paper", duration=1).model == "shipped"
    fast = flcgrid.simulate(rate=240, duration=2)
    assert fast.model == "untrained"
    assert (
        fast.pa_rmse_pu == flcgrid.simulate(controller="observer", rate=240, duration=2).pa_rmse_pu
    )
