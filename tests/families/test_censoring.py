"""Censoring and truncation of ordered categories, angles and mixtures, and draws within far limits."""

import numpy as np
import pytest
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pmlik
from pmlik.families import FAMILIES
from pmlik.families.simulation import simulate


def test_an_ordered_probit_is_statsmodels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = np.digitize(x + rng.normal(size=200), [-1, 0, 1])
    theirs = OrderedModel(y, x[:, None]).fit(method="newton", disp=False)
    fit = pmlik.regression("y ~ x", {"y": y, "x": x}, "ordered_probit").find_MLE()
    assert (fit.params["x"], fit.se["x"]) == pytest.approx((theirs.params[0], theirs.bse[0]), rel=1e-4)


def test_the_probit_keeps_its_far_tails():
    rows = {"y": [0, 1, 1, 2], "x": [60.0, 60, -60, -60]}
    model = pmlik.regression("y ~ x", rows, "ordered_probit")
    found = model.log_likelihood({"x": 1, "cutpoints": [-1, 1]}, pointwise=True)
    assert found == pytest.approx(special.log_ndtr([-61, -59, -59, -61]), rel=1e-12)


def test_an_ordinal_interval_is_given_in_its_labels():
    levels, cuts = ["low", "mid", "high"], [-0.5, 1]
    ends = (["low", "-inf", "high"], ["inf", "mid", "high"])
    model = pmlik.iid(["mid", "low", "high"], "ordered_logistic", levels=levels, interval=ends)
    found = model.log_likelihood({"cutpoints": cuts}, pointwise=True)
    assert np.exp(found) == pytest.approx(special.expit([0.5, 1, -1]))


@pytest.mark.parametrize(("mu", "kappa"), [(2.8, 2), (-3.1, 30), (0.3, 0.01)])
def test_compass_sectors_may_pass_the_end_of_the_range(mu, kappa):
    centres = np.arange(-4, 5) * np.pi / 4
    lower, upper = centres - np.pi / 8, centres + np.pi / 8
    model = pmlik.iid(centres, "von_mises", interval=(lower, upper))
    expected = [stats.vonmises.expect(np.ones_like, (kappa,), lb=a - mu, ub=b - mu) for a, b in np.c_[lower, upper]]
    found = model.log_likelihood({"mu": mu, "kappa": kappa}, pointwise=True)
    assert found == pytest.approx(np.log(expected), rel=1e-7)


def test_arcs_in_degrees_are_refused():
    with pytest.raises(pmlik.InputError, match="radians"):
        pmlik.iid([0.0, 1], "von_mises", interval=([0, 45], [45, 90]))


def test_a_mixture_is_censored_and_truncated_as_a_whole():
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(0, 1, 150), rng.normal(4, 1, 150)]
    y = np.minimum(y[y > -1], 4.5)
    model = pmlik.mixture(y, "normal", 2, event=y < 4.5, truncation=(-1, None))
    fit = model.find_MLE()
    w, mu, sigma = fit.params.to_numpy().reshape(3, 2)
    parts = stats.norm(mu, sigma)
    joint = w * np.where(y[:, None] < 4.5, parts.pdf(y[:, None]), parts.sf(4.5)) / (w @ parts.sf(-1))
    assert mu == pytest.approx([0, 4], abs=0.3)
    assert fit.log_likelihood == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert model.membership(fit)["probability"].values == pytest.approx(joint / joint.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("family", "parameters", "low", "high", "mean"),
    [
        ("normal", {"mu": 0, "sigma": 1}, 8, np.inf, stats.truncnorm.mean(8, np.inf)),
        ("normal", {"mu": 0, "sigma": 1}, -51, -50, stats.truncnorm.mean(-51, -50)),
        ("poisson", {"mu": 100}, -np.inf, 3, np.average(range(4), weights=stats.poisson.pmf(range(4), 100))),
        ("geometric", {"p": 0.5}, 30, np.inf, 32),
    ],
)
def test_draws_reach_limits_that_rejection_cannot(family, parameters, low, high, mean):
    arrays = {name: np.full(2000, value, dtype=float) for name, value in parameters.items()}
    y = simulate(FAMILIES[family], arrays, np.random.default_rng(0), low, high)
    assert low < y.min() < y.max() <= high
    assert y.mean() == pytest.approx(mean, abs=4 * stats.sem(y))
