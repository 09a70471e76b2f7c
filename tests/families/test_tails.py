"""Log-survival far beyond where the plain functions underflow, against quadrature."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from statsmodels.tools.numdiff import approx_hess

import pmlik


def log_tail(logpdf, limit, side=1):
    """Integrate the density relative to its value at the limit, in steps of its local decay length."""
    step = 1e-6 * abs(limit)
    length = side * step / (logpdf(limit) - logpdf(limit + side * step))
    relative = lambda t: np.exp(logpdf(limit + length * t) - logpdf(limit))  # noqa: E731
    return logpdf(limit) + np.log(abs(length) * integrate.quad(relative, 0, np.inf, epsrel=1e-11)[0])


def censored_at(family, at, lower, upper, exact):
    model = pmlik.iid([exact, exact], family, interval=([exact, lower], [exact, upper]))
    return model, model.log_likelihood(at, pointwise=True)[1]


FAR = [
    ("gamma", {"alpha": 2.5, "beta": 1}, stats.gamma(2.5), 900),
    ("gamma", {"alpha": 3000, "beta": 1}, stats.gamma(3000), 5400),
    ("student_t", {"nu": 300, "mu": 0, "sigma": 1}, stats.t(300), 400),
    ("student_t", {"nu": 3, "mu": 0, "sigma": 1}, stats.t(3), 1e9),
    ("weibull", {"alpha": 2, "beta": 1}, stats.weibull_min(2), 60),
    ("lognormal", {"mu": 0, "sigma": 0.1}, stats.lognorm(0.1), 200),
    ("wald", {"mu": 1, "lam": 2}, stats.invgauss(0.5, scale=2), 2000),
    ("gumbel", {"mu": 0, "beta": 1}, stats.gumbel_r(), 900),
    ("cauchy", {"alpha": 0, "beta": 1}, stats.cauchy(), 1e18),
    ("logistic", {"mu": 0, "s": 1}, stats.logistic(), 900),
    ("skew_normal", {"mu": 0, "sigma": 1, "alpha": -2}, stats.skewnorm(-2), 25),
    ("skew_normal", {"mu": 0, "sigma": 1, "alpha": 2}, stats.skewnorm(2), 3.2),
]


@pytest.mark.parametrize(("family", "at", "scipy", "limit"), FAR)
def test_right_tails(family, at, scipy, limit):
    model, found = censored_at(family, at, limit, np.inf, scipy.median())
    assert found == pytest.approx(log_tail(scipy.logpdf, limit), rel=1e-7)
    flat = model.source.mle.posterior
    assert np.isfinite(flat.curvature(flat.space.locate(at), flat.basis).precision).all()


@pytest.mark.parametrize(("family", "at", "scipy", "limit"), [FAR[0], FAR[2], FAR[4]])
def test_the_pymc_model_has_the_same_tails(family, at, scipy, limit):
    exported = censored_at(family, at, limit, np.inf, scipy.median())[0].pymc
    graph = exported.logp(exported.observed_RVs, sum=False)[0]
    point = {
        exported.rvs_to_values[rv]: float(np.log(at[rv.name]) if rv.name != "mu" else at["mu"])
        for rv in exported.free_RVs
    }
    assert graph.eval(point, mode="FAST_COMPILE")[1] == pytest.approx(log_tail(scipy.logpdf, limit), rel=1e-7)


def test_left_tails():
    found = censored_at("gamma", {"alpha": 400, "beta": 1}, 0, 20, 400)[1]
    assert found == pytest.approx(special.logsumexp(stats.poisson.logpmf(np.arange(400, 500), 20)), rel=1e-10)


@pytest.mark.parametrize(
    ("family", "at", "scipy"),
    [("poisson", {"mu": 2}, stats.poisson(2)), ("negative_binomial", {"mu": 2, "alpha": 3}, stats.nbinom(3, 0.6))],
)
def test_count_tails(family, at, scipy):
    expected = special.logsumexp(scipy.logpmf(np.arange(901, 1200)))
    assert censored_at(family, at, 900, np.inf, 2)[1] == pytest.approx(expected, rel=1e-10)


def test_a_narrow_interval_in_the_tail_does_not_cancel():
    found = censored_at("normal", {"mu": 0, "sigma": 1}, 40, 40.001, 0)[1]
    assert found == pytest.approx(stats.norm.logpdf(40.0005) + np.log(0.001), abs=1e-4)


def test_late_entry_gives_the_exposure_rate():
    rng = np.random.default_rng(0)
    entry = rng.uniform(0, 5, 300)
    exit_, event = entry + rng.exponential(2, 300), rng.random(300) < 0.7
    fit = pmlik.iid(exit_, "exponential", event=event, truncation=(entry, None)).find_MLE()
    assert fit.params["lam"] == pytest.approx(event.sum() / (exit_ - entry).sum())
    assert fit.se["lam"] == pytest.approx(fit.params["lam"] / np.sqrt(event.sum()))


def test_a_censored_gamma_matches_scipy():
    y = stats.gamma(3, scale=2).rvs(200, random_state=1)
    shape, _, scale = stats.gamma.fit(stats.CensoredData(y[y < 8], right=np.full((y >= 8).sum(), 8)), floc=0)
    fit = pmlik.iid(np.minimum(y, 8), "gamma", event=y < 8).find_MLE()
    assert fit.params.to_numpy() == pytest.approx([shape, 1 / scale], rel=1e-3)

    def log_likelihood(values):
        gamma = stats.gamma(values[0], scale=1 / values[1])
        return gamma.logpdf(y[y < 8]).sum() + (y >= 8).sum() * gamma.logsf(8)

    covariance = np.linalg.inv(-approx_hess(np.array([shape, 1 / scale]), log_likelihood))
    assert fit.se.to_numpy() == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-3)
