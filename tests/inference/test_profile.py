import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import pmlik
from pmlik.inference.modes import search
from pmlik.inference.modes.exploration import Exploration
from tests import cases

CUT = stats.chi2.ppf(0.95, 1)
Y = np.random.default_rng(0).normal(5, 2, 25)


def test_normal_intervals_have_closed_forms():
    fit, n = pmlik.iid(Y, "normal").find_MLE(), len(Y)
    half = Y.std() * np.sqrt(np.expm1(CUT / n))
    assert fit.interval("mu", adjust=False) == pytest.approx((Y.mean() - half, Y.mean() + half), rel=1e-6)
    for end in fit.interval("sigma", adjust=False):
        ratio = Y.var() / end**2
        assert n * (ratio - 1 - np.log(ratio)) == pytest.approx(CUT, rel=1e-4)
    curve = fit.profile("mu")
    expected = fit.log_likelihood - n / 2 * np.log1p((curve.index - Y.mean()) ** 2 / Y.var())
    assert curve.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_a_regression_interval_is_where_an_offset_model_loses_the_cut():
    rows = cases.logistic_rows(60, [1.5, -1])
    fit = pmlik.regression("y ~ x0 + x1", rows, "bernoulli").find_MLE()
    for end in fit.interval("x0"):
        held = sm.GLM(rows["y"], sm.add_constant(rows["x1"]), sm.families.Binomial(), offset=end * rows["x0"]).fit()
        assert 2 * (fit.log_likelihood - held.llf) == pytest.approx(CUT, rel=1e-4)


def test_a_label_of_several_coordinates():
    fit = pmlik.iid(list("a" * 3 + "b" * 9 + "c" * 8), "categorical").find_MLE()
    for level, count in zip("abc", (3, 9, 8), strict=True):
        binomial = pmlik.iid([count], "binomial", trials=20).find_MLE()
        assert fit.interval(f"p[{level}]") == pytest.approx(binomial.interval("p"), rel=1e-4)


def test_an_edge_gives_a_one_sided_interval():
    with pytest.warns(pmlik.PmlikWarning):
        assert pmlik.iid([0] * 10, "poisson").find_MLE().interval("mu") == pytest.approx((0, CUT / 20), rel=1e-5)
    fit = pmlik.iid([1, 3, 2], "uniform", fixed={"lower": 0}).find_MLE()
    assert fit.interval("upper") == pytest.approx((3, 3 * np.exp(CUT / 6)), rel=1e-5)


def test_a_likelihood_that_levels_off_sets_no_upper_limit():
    fit = pmlik.iid([1, 2, 7, 3, 4, 0, 5, 3], "negative_binomial").find_MLE()
    assert np.isfinite(fit.params["alpha"])
    assert fit.interval("alpha")[1] == np.inf


def test_a_nuisance_parameter_comes_back_from_its_limit():
    y = np.array([3, 4, 4, 5, 5, 5, 6, 6, 4, 5])
    with pytest.warns(pmlik.PmlikWarning):
        fit = pmlik.iid(y, "negative_binomial").find_MLE()
    end = fit.interval("mu", 0.99999, adjust=False)[1]
    best = optimize.minimize_scalar(
        lambda a: -stats.nbinom.logpmf(y, np.exp(a), 1 / (1 + end / np.exp(a))).sum(), bounds=(-3, 12)
    )
    assert best.x < 8
    assert 2 * (fit.log_likelihood + best.fun) == pytest.approx(stats.chi2.ppf(0.99999, 1), rel=1e-4)


def test_a_kinked_profile():
    fit = pmlik.iid(Y, "laplace").find_MLE()
    for end in fit.interval("mu", adjust=False):
        assert 2 * len(Y) * np.log(abs(Y - end).mean() / fit.params["b"]) == pytest.approx(CUT, rel=1e-3)


def test_a_second_maximum_within_the_cut_widens_the_interval():
    low, high = pmlik.iid([-5, -5.1, 5, 5.2], "cauchy", fixed={"beta": 1}).find_MLE().interval("alpha")
    assert low < -5
    assert high > 5


def test_a_better_maximum_is_noticed(monkeypatch):
    def from_the_hint_alone(posterior, hints):
        found = Exploration(posterior)
        found.climb_from(hints)
        return found

    monkeypatch.setattr(search, "explore", from_the_hint_alone)
    fit = pmlik.iid([-2, -2.1, 2, 2.1, 2.2], "cauchy", fixed={"beta": 1}).find_MLE(initvals={"alpha": -2})
    with pytest.raises(pmlik.FitError, match="better maximum"):
        fit.interval("alpha", 0.9999)


def test_the_summary_is_a_data_frame_that_shows_its_checks():
    frame = pd.DataFrame({"y": Y, "<b>": np.arange(25.0)})
    summary = pmlik.regression("y ~ `<b>`", frame).find_MLE().summary()
    assert list(summary.columns) == ["estimate", "se", "low", "high"]
    assert "Verified maximum" in repr(summary)
    assert "&lt;b&gt;" in summary._repr_html_()


def test_an_interval_spans_maxima_of_one_height():
    with pytest.warns(pmlik.PmlikWarning, match="as high as this one"):
        fit = pmlik.iid([-5, -5.1, 5, 5.1], "cauchy", fixed={"beta": 0.5}).find_MLE()
    low, high = fit.interval("alpha")
    assert low == pytest.approx(-high)
