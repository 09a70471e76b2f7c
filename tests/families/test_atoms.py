"""Families with a probability of their own at 0 or at 1."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from statsmodels.othermod.betareg import BetaModel

import pmlik

RNG = np.random.default_rng(0)
AMOUNTS, SHARES = RNG.gamma(2, 1, 60), RNG.beta(2, 3, 60)
X = RNG.normal(size=100)
COLUMNS = sm.add_constant(X)


def test_a_hurdle_regression_is_a_logistic_one_and_a_gamma_one():
    y = np.r_[np.zeros(40), AMOUNTS]
    fit = pmlik.regression("y ~ x", {"y": y, "x": X}, "hurdle_gamma", formulas={"psi": "~ x"}).find_MLE()
    positive = sm.GLM(AMOUNTS, COLUMNS[40:], sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-12)
    expected = np.r_[positive.params, sm.Logit(y > 0, COLUMNS).fit(disp=False).params]
    assert fit.params[["Intercept", "x", "psi_Intercept", "psi_x"]].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_an_inflated_regression_is_a_beta_one_between_the_ends():
    y = np.r_[np.zeros(30), np.ones(10), SHARES]
    model = pmlik.regression("y ~ x", {"y": y, "x": X}, "zero_one_inflated_beta")
    fit, theirs = model.find_MLE(), BetaModel(SHARES, COLUMNS[40:]).fit(disp=False, method="newton").params
    expected = [*theirs[:2], 0.4, 0.25, np.exp(theirs[2])]
    assert fit.params[["Intercept", "x", "zoi", "coi", "nu"]].to_numpy() == pytest.approx(expected, abs=1e-4)
    mean = model.predict(fit, pd.DataFrame({"x": [0.0]})).iloc[0, 0]
    assert mean == pytest.approx(0.1 + 0.6 * special.expit(theirs[0]), abs=1e-4)


def test_an_atom_is_the_quantile_of_its_whole_step():
    asked = {"low": "quantile(0.29)", "middle": "quantile(0.6)", "high": "quantile(0.91)"}
    asked |= {"over_zero": "survival(0)", "over_one": "survival(1)"}
    fit = pmlik.iid(np.r_[np.zeros(30), np.ones(10), SHARES], "zero_one_inflated_beta").derive(**asked).find_MLE()
    middle = stats.beta.median(*fit.params[["alpha", "beta"]])
    assert fit.derived["estimate"].to_numpy() == pytest.approx([0, middle, 1, 0.7, 0])


@pytest.mark.parametrize("p", [0.35, 0.45])
def test_a_quantiles_interval_reaches_onto_and_off_the_atom(p):
    fit = pmlik.iid(np.r_[np.zeros(40), AMOUNTS], "hurdle_gamma").derive(q=f"quantile({p})").find_MLE()
    a, b, psi = np.meshgrid(np.linspace(1.8, 4, 80), np.linspace(0.8, 2.2, 80), np.linspace(0.48, 0.72, 240))
    heights = 40 * np.log1p(-psi) + 60 * (np.log(psi) + a * np.log(b) - special.gammaln(a))
    kept = heights + (a - 1) * np.log(AMOUNTS).sum() - b * AMOUNTS.sum() > fit.log_likelihood - 1.9207
    quantiles = special.gammaincinv(a[kept], (1 - (1 - p) / psi[kept]).clip(0)) / b[kept]
    assert fit.interval("q") == pytest.approx((0, quantiles.max()), rel=0.01)


@pytest.mark.parametrize(
    ("family", "y", "name", "expected"),
    [
        ("hurdle_gamma", AMOUNTS, "psi", (np.exp(-1.9207 / 60), 1)),
        ("zero_one_inflated_beta", np.r_[SHARES, 0, 0, 0], "coi", (0, -np.expm1(-1.9207 / 3))),
    ],
)
def test_an_atom_that_no_row_has_gets_a_one_sided_interval(family, y, name, expected):
    with pytest.warns(pmlik.PmlikWarning, match="edge"):
        fit = pmlik.iid(y, family).find_MLE()
    assert fit.interval(name) == pytest.approx(expected, abs=1e-4)


def test_a_hurdle_is_not_tested_against_its_own_positive_part():
    with pytest.raises(pmlik.InputError, match="nothing to test"):
        pmlik.likelihood_ratio_test(pmlik.iid(AMOUNTS, "gamma"), pmlik.iid(AMOUNTS, "hurdle_gamma"))


def test_the_probability_of_a_zero_is_not_ranked_against_a_density_there():
    with pytest.raises(pmlik.InputError, match="mass at 0"):
        pmlik.rank(np.r_[0, AMOUNTS], ["hurdle_gamma", "exponential"])
    assert pmlik.rank(AMOUNTS, ["hurdle_gamma", "gamma"])["delta_aic"].max() == pytest.approx(2, abs=1e-4)
