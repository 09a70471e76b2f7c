"""The generalised Pareto family, on data that is awkward for it."""

import numpy as np
import pytest
from scipy import stats

import pmlik

FAMILY = "generalized_pareto"


def excesses(xi, n=150):
    return stats.genpareto(xi, scale=2).rvs(n, random_state=1)


@pytest.mark.parametrize("xi", [-0.7, 0, 0.2, 4])
def test_the_mle_and_a_return_level_are_scipys(xi):
    y = np.r_[0, excesses(xi)]
    fit = pmlik.iid(y, FAMILY).derive(level="quantile(0.999)").find_MLE()
    shape, _, scale = stats.genpareto.fit(y, floc=0)
    assert fit.params.to_numpy() == pytest.approx([scale, shape], abs=2e-4)
    expected = stats.genpareto.ppf(0.999, fit.params["xi"], scale=fit.params["sigma"])
    assert fit.derived.loc["level", "estimate"] == pytest.approx(expected)


@pytest.mark.parametrize("xi", [0, 1e-12, -1e-7, 1e-4, -1e-3])
def test_the_likelihood_keeps_its_digits_near_the_exponential(xi):
    y = excesses(0)
    found = pmlik.iid(y, FAMILY).log_likelihood({"sigma": 2, "xi": xi})
    assert found == pytest.approx(stats.genpareto.logpdf(y, xi, scale=2).sum(), rel=1e-13)


def test_an_abrupt_end_has_no_mle_and_the_default_prior_stops_short_of_it():
    y = excesses(-1.5)
    model = pmlik.iid(y, FAMILY)
    with pytest.raises(pmlik.FitError, match="xi is under -1"):
        model.find_MLE()
    with pytest.warns(pmlik.PmlikWarning, match="xi = -1"):
        assert model.find_MAP().params["sigma"] == pytest.approx(y.max(), rel=1e-4)  # a uniform distribution's


def test_many_zeros_never_give_a_spike_as_the_answer():
    model = pmlik.iid(np.r_[np.zeros(40), excesses(0.2, 60)], FAMILY)
    assert "lower=-1, upper=1.5)" in str(model)
    with pytest.raises(pmlik.FitError, match="exact zeros"):
        model.with_priors({"xi": "Normal(0, 0.5)"}).find_MAP()


def test_it_is_tested_against_the_exponential():
    y = excesses(0.2)
    test = pmlik.likelihood_ratio_test(pmlik.iid(y, "exponential"), pmlik.iid(y, FAMILY))
    gain = stats.genpareto.logpdf(y, *stats.genpareto.fit(y, floc=0)) - stats.expon.logpdf(y, scale=y.mean())
    assert test.p_value == pytest.approx(stats.chi2.sf(2 * gain.sum(), 1), rel=1e-4)


def test_a_value_past_the_fitted_end_is_not_certainly_impossible():
    y = excesses(-0.3)
    fit = pmlik.iid(y, FAMILY).derive(past="survival(7)").find_MLE()
    sigma, xi = np.meshgrid(np.linspace(1.6, 2.2, 150), np.linspace(-0.25, -0.1, 150))
    is_plausible = stats.genpareto.logpdf(y[:, None, None], xi, 0, sigma).sum(axis=0) > fit.log_likelihood - 1.9207
    greatest = stats.genpareto.sf(7, xi, 0, sigma)[is_plausible].max()
    assert fit.derived.loc["past", "estimate"] == 0
    assert fit.interval("past") == pytest.approx((0, greatest), rel=0.01)
