"""Checks of data that no one histogram can show."""

import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.duration.survfunc import SurvfuncRight

import pmlik
from pmlik import plots
from tests import cases

FITTED = "fitted at the MLE"


@pytest.fixture
def lives():
    return 5 * np.random.default_rng(1).weibull(2.5, 300)


def test_turnbulls_curve_of_single_inspections_is_the_isotonic_regression(lives, line):
    visit = np.random.default_rng(2).integers(1, 9, len(lives))
    ends = np.where(lives > visit, (visit, np.inf + visit), (0 * visit, visit))
    times, shares = line(plots.plot_fit(pmlik.iid(lives, "weibull", interval=tuple(ends))).axes[0], "Turnbull")
    counts = np.bincount(visit)[1:]
    alive = np.bincount(visit, lives > visit)[1:] / counts
    assert list(times) == list(range(1, 9))
    assert shares == pytest.approx(optimize.isotonic_regression(alive, weights=counts, increasing=False).x, abs=1e-3)


def test_delayed_entry_is_allowed_for_in_the_data_and_in_the_simulations(lives, line):
    entry = np.random.default_rng(2).uniform(0, 5, len(lives))
    lives, entry = lives[lives > entry], entry[lives > entry]
    y, event = np.minimum(lives, entry + 4), lives < entry + 4
    model = pmlik.iid(y, "weibull", event=event, truncation=(entry, None))
    fit, theirs = model.find_MLE(), SurvfuncRight(y, event, entry=entry)
    truth = stats.weibull_min(fit.params["alpha"], scale=fit.params["beta"])
    [axes] = plots.plot_fit(model, fit).axes
    assert np.interp(theirs.surv_times, *line(axes, "Kaplan-Meier")[:, 1:]) == pytest.approx(theirs.surv_prob)
    x, fitted = line(axes, FITTED)
    assert fitted == pytest.approx(truth.sf(x) / truth.sf(entry.min()))
    x, middle = line(plots.plot_predictive(model, fit).axes[0], "their median")
    assert middle == pytest.approx(truth.sf(x), abs=0.03)
    assert line(plots.plot_predictive(model, fit, prior=True).axes[0], "their median")[1, -1] < 0.5


def test_turnbull_allows_for_delayed_entry_as_kaplan_meier_does(lives, line):
    entry = np.random.default_rng(2).integers(0, 4, len(lives))
    ends, entry = np.ceil(lives[lives > entry]), entry[lives > entry]
    model = pmlik.iid(ends, "weibull", interval=(ends - 1, ends), truncation=(entry, None))
    times, shares = line(plots.plot_fit(model).axes[0], "Turnbull")
    hazards = [(ends == t).sum() / ((ends >= t) & (entry < t)).sum() for t in times]
    assert shares == pytest.approx(np.cumprod(1 - np.array(hazards)), abs=1e-3)


def test_a_sector_that_passes_the_end_of_the_range_is_counted_once(line):
    centres = np.array([np.pi, -np.pi / 2, 0, np.pi / 2])
    sectors = (centres - np.pi / 4, centres + np.pi / 4)
    model = pmlik.iid(centres, "von_mises", weights=[40, 30, 20, 10], interval=sectors)
    assert -np.diff(line(plots.plot_fit(model).axes[0], "Turnbull")[1]) == pytest.approx([0.3, 0.2, 0.1], abs=1e-4)


def test_quantile_residuals_tell_a_right_family_from_a_wrong_one(lives, line):
    gaps = {}
    for family in ("weibull", "exponential"):
        model = pmlik.iid(lives, family, interval=(np.floor(lives), np.ceil(lives)))
        gaps[family] = np.abs(np.subtract(*line(plots.plot_qq(model).axes[0], "data"))).mean()
    assert gaps["weibull"] < 0.1 < 0.3 < gaps["exponential"]


def test_an_ordinal_regressions_residuals_are_normal_in_every_category(line):
    expected, seen = line(plots.plot_qq(cases.regression("ordered_probit")).axes[0], "data")
    assert np.abs(expected - seen).mean() < 0.12


def test_rows_that_differ_in_trials_are_averaged(line):
    model = pmlik.iid([2, 3, 5, 10], "binomial", trials=[10, 10, 10, 20])
    x, above = line(plots.plot_fit(model).axes[0], FITTED)
    assert above == pytest.approx(0.75 * stats.binom.sf(x, 10, 0.4) + 0.25 * stats.binom.sf(x, 20, 0.4))


def test_rows_that_differ_in_exposure_are_averaged(line):
    x, above = line(plots.plot_fit(pmlik.iid([1, 3, 8], "poisson", exposure=[1, 1, 4])).axes[0], FITTED)
    assert above == pytest.approx((2 * stats.poisson.sf(x, 2) + stats.poisson.sf(x, 8)) / 3)


def test_an_atom_is_a_step_and_not_a_bar(line):
    model = cases.iid("hurdle_gamma")
    fit = model.find_MLE()
    x, above = line(plots.plot_fit(model, fit).axes[0], FITTED)
    psi, alpha, beta = fit.params
    assert above == pytest.approx(psi * stats.gamma.sf(beta * x, alpha))
    assert line(plots.plot_predictive(model, fit).axes[0], "their median")[1, 0] == pytest.approx(psi, abs=0.02)


def test_a_truncated_ordinal_sample_shows_only_its_possible_outcomes(line):
    levels, y = ["low", "mid", "high"], ["mid", "mid", "high"]
    with pytest.warns(pmlik.PmlikWarning, match="No row"):
        model = pmlik.iid(y, "ordered_probit", levels=levels, truncation=(["mid"] * 3, None))
    x, mass = line(plots.plot_fit(model, model.find_MAP()).axes[0], "fitted at the MAP")
    assert (list(x), mass.sum()) == ([1, 2], pytest.approx(1))
