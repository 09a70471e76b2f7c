import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

import pmlik

MOYAL = pmlik.Family("moyal", {"mu": "real", "sigma": "scale"}, pm.Moyal, location="mu")
RAYLEIGH = pmlik.Family(
    "rayleigh",
    {"sigma": "scale"},
    logp=lambda y, sigma: pt.log(y / sigma**2) - (y / sigma) ** 2 / 2,
    logsf=lambda y, sigma: -((y / sigma) ** 2) / 2,
    support="positive",
    location="sigma",
)
Y = stats.rayleigh(scale=3).rvs(150, random_state=0)


def maximum(log_likelihood, start):
    """The MLE and its standard errors, found without pmlik."""
    best = optimize.fmin(lambda values: -log_likelihood(values), start, xtol=1e-7, disp=False)
    return best, np.sqrt(np.diag(np.linalg.inv(-approx_hess(best, log_likelihood))))


def test_a_pymc_distribution_makes_a_family():
    y = stats.moyal(50, 4).rvs(300, random_state=0)
    model = pmlik.iid(y, MOYAL)
    assert model.find_MLE().params.to_numpy() == pytest.approx(stats.moyal.fit(y), rel=1e-6)
    assert model.washout(orderings=1, random_seed=0).enough().max() < 300
    assert pmlik.mixture(np.r_[y, y + 100], MOYAL, 2).find_MLE().params["w[0]"] == pytest.approx(0.5, abs=1e-3)


def test_a_logp_function_makes_a_family():
    event = Y < 5
    model = pmlik.iid(np.minimum(Y, 5), RAYLEIGH, event=event)
    expected = np.sqrt((np.minimum(Y, 5) ** 2).sum() / (2 * event.sum()))
    assert model.find_MLE().params["sigma"] == pytest.approx(expected)
    assert pmlik.wrap(model.pymc).find_MLE().params["sigma"] == pytest.approx(expected)
    fit = pmlik.regression("y ~ g", {"y": np.r_[Y, 2 * Y], "g": ["a"] * 150 + ["b"] * 150}, RAYLEIGH).find_MLE()
    assert fit.params["g[b]"] == pytest.approx(np.log(2))


def test_what_needs_a_missing_part_is_refused_by_name():
    model = pmlik.iid(Y, RAYLEIGH)
    with pytest.raises(pmlik.InputError, match="mean"):
        model.predict(model.find_MLE())
    with pytest.raises(pmlik.InputError, match="dist"):
        model.predictive(model.sample(random_seed=0))
    with pytest.raises(pmlik.InputError, match="logcdf"):
        pmlik.iid([0.1, 0.2], pmlik.Family("bare", {"mu": "real"}, logp=lambda y, mu: -((y - mu) ** 2)), event=[1, 0])


@pytest.mark.parametrize(
    ("dist", "parameters", "options", "scipy", "at"),
    [
        (
            pm.InverseGamma,
            {"alpha": "positive", "beta": "scale"},
            {"support": "positive"},
            lambda alpha, beta: stats.invgamma(alpha, scale=beta),
            [3, 2],
        ),
        (
            pm.ExGaussian,
            {"mu": "real", "sigma": "scale", "nu": "scale"},
            {},
            lambda mu, sigma, nu: stats.exponnorm(nu / sigma, mu, sigma),
            [1, 1.5, 3],
        ),
        (
            pm.Rice,
            {"nu": "scale", "sigma": "scale"},
            {"support": "positive"},
            lambda nu, sigma: stats.rice(nu / sigma, scale=sigma),
            [3, 1.5],
        ),
        (pm.HalfNormal, {"sigma": "scale"}, {"support": "nonnegative"}, lambda sigma: stats.halfnorm(scale=sigma), [2]),
    ],
)
def test_other_pymc_distributions(dist, parameters, options, scipy, at):
    y = scipy(*at).rvs(2000, random_state=0)
    model = pmlik.iid(y, pmlik.Family("own", parameters, dist, **options))
    assert model.log_likelihood(dict(zip(parameters, at, strict=True))) == pytest.approx(scipy(*at).logpdf(y).sum())
    fit = model.find_MLE()
    assert (abs(fit.params - at) < 4 * fit.se).all()
    best, se = maximum(lambda values: scipy(*values).logpdf(y).sum(), at)
    assert fit.params.to_numpy() == pytest.approx(best, rel=1e-5)
    assert fit.se.to_numpy() == pytest.approx(se, rel=1e-3)


def test_a_mixed_pymc_distribution():
    family = pmlik.Family("zib", {"psi": "unit", "p": "unit"}, pm.ZeroInflatedBinomial, support="count", trials=True)
    rng = np.random.default_rng(0)
    y = rng.binomial(12, 0.4, 2000) * (rng.random(2000) < 0.7)
    fit = pmlik.iid(y, family, trials=12).find_MLE()
    best, se = maximum(lambda v: np.log(v[0] * stats.binom.pmf(y, 12, v[1]) + (1 - v[0]) * (y == 0)).sum(), [0.7, 0.4])
    assert fit.params.to_numpy() == pytest.approx(best, rel=1e-5)
    assert fit.se.to_numpy() == pytest.approx(se, rel=1e-3)


def test_data_outside_a_familys_real_support_is_refused():
    family = pmlik.Family("half", {"sigma": "scale"}, pm.HalfNormal)
    with pytest.raises(pmlik.InputError, match=r"-2\.5 in row 1"):
        pmlik.iid([1.0, -2.5], family)
