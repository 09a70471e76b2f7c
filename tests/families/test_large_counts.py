"""Counts in the billions, against SciPy where it is exact and against the continuous limits where it is not."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats

import pmlik

RNG = np.random.default_rng(0)
X, GAMMAS = RNG.normal(size=200), RNG.gamma(4, 1 / 4, 200)
COUNTS = RNG.poisson(1e11 * GAMMAS)


@pytest.mark.parametrize("scale", [1e9, 1e11, 1e14])
def test_a_negative_binomial_regression_is_a_gamma_regression(scale, tmp_path):
    rows = {"x": X, "y": np.round(scale * np.exp(0.3 * X) * GAMMAS)}
    expected = sm.GLM(rows["y"], sm.add_constant(X), sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-12)
    pmlik.save(pmlik.regression("y ~ x", rows, "negative_binomial"), tmp_path / "model.nc")
    fit = pickle.loads(pickle.dumps(pmlik.load(tmp_path / "model.nc").model)).find_MLE()
    assert fit.params[:2].tolist() == approx(expected.params, abs=1e-6)
    alpha = fit.params["alpha"]
    assert fit.log_likelihood == approx(stats.gamma.logpdf(rows["y"], alpha, scale=expected.mu / alpha).sum(), abs=1e-5)


@pytest.mark.parametrize(("mu", "alpha"), [(3, 0.01), (3, 1e6), (1e11, 0.05), (1e-6, 2), (50, 40)])
def test_small_counts_beside_a_large_one(mu, alpha):
    small = [0, 1, 2, 30, 31, 500]
    found = pmlik.iid([*small, 1e11], "negative_binomial").log_likelihood({"mu": mu, "alpha": alpha}, pointwise=True)
    assert found[:-1] == approx(stats.nbinom.logpmf(small, alpha, alpha / (alpha + mu)), rel=1e-8, abs=1e-8)


def test_counts_that_are_nearly_poisson():
    mu, alpha, y = 1e12, 1e13, 1e12 + np.array([-1e6, 0, 2e6])
    found = pmlik.iid(y, "negative_binomial").log_likelihood({"mu": mu, "alpha": alpha}, pointwise=True)
    assert found == approx(stats.norm.logpdf(y, mu, np.sqrt(mu + mu**2 / alpha)), abs=1e-6)


def test_censored_counts():
    data = stats.CensoredData.right_censored(COUNTS.clip(max=1.3e11) / 1e11, COUNTS > 1.3e11)
    alpha, _, scale = stats.gamma.fit(data, floc=0)
    fit = pmlik.iid(COUNTS.clip(max=1.3e11), "negative_binomial", event=COUNTS <= 1.3e11).find_MLE()
    assert fit.params.tolist() == approx([1e11 * alpha * scale, alpha], rel=1e-4)


def test_with_zeros_in_a_mixture_and_as_new_data():
    alpha = stats.gamma.fit(COUNTS / 1e11, floc=0)[0]
    inflated = pmlik.iid(np.r_[COUNTS, np.zeros(50)], "zero_inflated_negative_binomial").find_MLE()
    assert inflated.params.tolist() == approx([0.8, COUNTS.mean(), alpha], rel=1e-6)
    mixed = pmlik.mixture(np.r_[COUNTS, 1000 * COUNTS], "negative_binomial", 2).find_MLE()
    assert mixed.params[["alpha[0]", "alpha[1]"]].tolist() == approx([alpha, alpha], rel=1e-5)
    assert pmlik.iid([1, 5, 9], "negative_binomial").with_data(COUNTS).find_MLE().params["alpha"] == approx(alpha)


def test_a_beta_binomial_of_many_trials_is_a_beta():
    shares = np.random.default_rng(1).beta(3, 5, 200)
    alpha, beta, *_ = stats.beta.fit(shares, floc=0, fscale=1)
    fit = pmlik.regression("y ~ 1", {"y": np.round(1e11 * shares)}, "beta_binomial", trials=1e11).find_MLE()
    assert fit.params.tolist() == approx([np.log(alpha / beta), alpha + beta], rel=1e-6)
    model = pmlik.iid([0, 0, 3, 7, 5e10], "beta_binomial", trials=[0, 7, 7, 7, 1e11])
    found = model.log_likelihood({"alpha": 2, "beta": 0.5}, pointwise=True)
    assert found[:-1] == approx(stats.betabinom.logpmf([0, 0, 3, 7], [0, 7, 7, 7], 2, 0.5))
