import numpy as np
import preliz as pz
import pymc as pm
import pytest
from scipy import optimize, special, stats

import pmlik
from tests.cases import logistic_rows

Y = np.array([1.0, 2, 4, 3, 2.5])


def best_sigma(log_prior):
    def objective(sigma):
        return -stats.norm.logpdf(Y, 2, sigma).sum() - log_prior(sigma)

    return optimize.minimize_scalar(objective, bounds=(0.2, 5), method="bounded", options={"xatol": 1e-10}).x


@pytest.mark.parametrize(
    ("prior", "scipy"),
    [
        (lambda: "Gamma(4, 2)", stats.gamma(4, scale=0.5)),
        (lambda: "Gamma(mu=2, sigma=1)", stats.gamma(4, scale=0.5)),
        (lambda: pm.Gamma.dist(4, 2), stats.gamma(4, scale=0.5)),
        (lambda: pz.Gamma(4, 2), stats.gamma(4, scale=0.5)),
        (lambda: pm.Exponential.dist(2), stats.expon(scale=0.5)),
        (lambda: pm.HalfNormal.dist(0.5), stats.halfnorm(scale=0.5)),
        (lambda: "Normal(0, 0.5)", stats.halfnorm(scale=0.5)),
        (lambda: "Cauchy(0, 1)", stats.halfcauchy()),
        (lambda: pm.Truncated.dist(pm.Cauchy.dist(0, 1), lower=0), stats.halfcauchy()),
        (lambda: "TruncatedNormal(1, 3, lower=0, upper=inf)", stats.truncnorm(-1 / 3, np.inf, 1, 3)),
        (lambda: "Uniform(-1, 9)", stats.uniform(0, 9)),
        (lambda: "InverseGamma(2, 3)", stats.invgamma(2, scale=3)),
    ],
)
def test_every_form_of_prior_means_what_scipy_says(prior, scipy):
    model = pmlik.iid(Y, "normal", fixed={"mu": 2}, priors={"sigma": prior()})
    assert model.find_MAP().params["sigma"] == pytest.approx(best_sigma(scipy.logpdf), rel=1e-6)
    tree = model.sample(random_seed=0)
    assert tree["log_prior"]["sigma"].values == pytest.approx(scipy.logpdf(tree["posterior"]["sigma"].values))


def test_a_mixture_prior_has_both_modes_searched():
    prior = pm.NormalMixture.dist([0.5, 0.5], [0, 3], [0.01, 1])
    model = pmlik.iid([0.9], "normal", fixed={"sigma": 1}, priors={"mu": prior})
    evidence = stats.norm.pdf(0.9, [0, 3], np.hypot(1, [0.01, 1]))
    in_spike = (abs(model.sample(4000, random_seed=0)["posterior"]["mu"]) < 0.04).mean()
    assert in_spike == pytest.approx(evidence[0] / evidence.sum(), abs=0.015)


def test_a_bounded_prior_bounds_the_map_but_not_the_mle():
    model = pmlik.iid([1, 1, 1, 0], "bernoulli", priors={"p": "Uniform(0, 0.5)"})
    assert model.find_MLE().params["p"] == pytest.approx(0.75)
    with pytest.warns(pmlik.PmlikWarning, match="edge"):
        assert model.find_MAP().params["p"] == 0.5


def test_a_dirichlet_prior_adds_counts():
    fit = pmlik.iid(list("aabbbc"), "categorical", priors={"p": "Dirichlet([3, 2, 4])"}).find_MAP()
    assert fit.params.to_numpy() == pytest.approx(np.array([4, 4, 4]) / 12)


def test_a_users_intercept_prior_is_on_the_intercept_itself():
    rows = {"x": np.arange(100.0, 105), "y": Y}
    priors = {"Intercept": "Normal(0, 0.5)", "x": "Normal(0, 1)"}
    design = np.c_[np.ones(5), rows["x"]]
    fit = pmlik.regression("y ~ x", rows, fixed={"sigma": 1}, priors=priors).find_MAP()
    assert fit.params.to_numpy() == pytest.approx(np.linalg.solve(design.T @ design + np.diag([4, 1]), design.T @ Y))


def test_default_priors_are_marked_and_follow_the_units():
    rows = logistic_rows(60, [1.0])
    first = pmlik.regression("x0 ~ y", rows)
    second = pmlik.regression("x0 ~ y", rows | {"x0": 7 + 1e6 * rows["x0"]})
    assert repr(first).count("[default]") == 3
    assert second.find_MAP().params["y"] == pytest.approx(1e6 * first.find_MAP().params["y"])


def test_default_priors_leave_an_interaction_with_calendar_years_alone():
    rng = np.random.default_rng(0)
    year, group = rng.integers(2000, 2025, 2000), rng.integers(0, 2, 2000)
    rows = {"year": year, "group": group, "y": rng.binomial(1, special.expit(0.15 * group * (year - 2012)))}
    model = pmlik.regression("y ~ year * group", rows, "bernoulli")
    mle = model.find_MLE()
    assert (abs(model.find_MAP().params - mle.params) < 0.25 * mle.se).all()


@pytest.mark.parametrize("family", ["normal", "gamma", "poisson", "weibull", "negative_binomial"])
def test_data_with_no_spread_still_gets_proper_priors(family):
    model = pmlik.iid([3.0], family)
    draws = model.source.prior_draws(np.random.default_rng(0))
    assert len(draws) == (1 if family == "poisson" else 2)
    for name, values in draws.items():
        assert np.isfinite(values).all(), name
        assert stats.iqr(values) > 0.5, name  # a prior scaled by a spread of zero would be a spike
    if family == "normal":  # the size of the value stands in for the spread
        assert stats.kstest(draws["mu"], stats.norm(3, 2.5 * 3).cdf).statistic < 0.015
        assert stats.kstest(draws["sigma"], stats.halfnorm(0, 2.5 * 3).cdf).statistic < 0.015


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        ("Normal(0, -1)", "out of range"),
        ("Normall(0, 1)", "Did you mean 'Normal'"),
        ("Normal(0, sd=1)", "sigma"),
        ("Normal(0, 1, 2, 3)", "too many"),
        ("Normal(0, __import__('os').getpid())", "Cannot read"),
        ("Normal([1, 2], 1)", "shape"),
        ("Uniform(-3, -1)", "no mass"),
        ("Dirichlet([1, 1])", "does not suit"),
        (3, "must be text"),
    ],
)
def test_unusable_priors_are_refused(prior, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        pmlik.iid(Y, "normal", priors={"sigma": prior})


def test_a_word_for_all_can_go_with_priors_by_keyword():
    priors = pmlik.iid(Y, "normal").with_priors("flat", mu="Normal(0, 1)").priors
    assert (priors["mu"].name, priors["sigma"].name) == ("Normal", "Flat")
