"""What every family must do."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import pmlik
from pmlik.families import FAMILIES
from pmlik.parameters import flatten, read_point
from tests import cases
from tests.cases import CASES, CENSORABLE, REGRESSIONS
from tests.contracts import assert_is_a_target, assert_is_pymcs_density, assert_same_height_in_pymc
from tests.lengths import long_except

every_family = pytest.mark.parametrize("name", CASES)


def test_every_family_has_a_case():
    assert CASES.keys() == FAMILIES.keys()


@every_family
def test_the_log_likelihood_is_scipys(name):
    model, expected = cases.iid(name), CASES[name].logp(cases.sample(name))
    assert model.log_likelihood(CASES[name].truth, pointwise=True) == pytest.approx(expected, rel=1e-10)
    assert model.log_likelihood(CASES[name].truth) == pytest.approx(expected.sum(), rel=1e-10)
    flat = model.source.mle.posterior
    assert flat.value(flat.space.locate(CASES[name].truth)[None])[0] == pytest.approx(expected.sum(), rel=1e-10)


@pytest.mark.parametrize("name", CENSORABLE)
def test_censoring_and_truncation_are_scipys(name):
    case, y, (lower, upper) = CASES[name], cases.sample(name), cases.intervals(name)
    low, high = y.min(), y.max()
    below = case.scipy.cdf(low - 1e-12)
    masses = case.scipy.cdf(np.minimum(upper, high)) - case.scipy.cdf(np.maximum(lower, low - 1e-12))
    expected = np.where(lower == upper, case.logp(y), np.log(masses + (lower == upper)))
    model = cases.iid(name, interval=(lower, upper), truncation=(low, high))
    found = model.log_likelihood(case.truth, pointwise=True)
    assert found == pytest.approx(expected - np.log(case.scipy.cdf(high) - below), rel=1e-7)


def models():
    yield from (pytest.param(lambda name=name: cases.iid(name), id=name) for name in CASES)
    yield from (pytest.param(lambda name=name: cases.regression(name), id=f"{name}-regression") for name in REGRESSIONS)
    for name in CENSORABLE:
        weights = 1 + np.arange(201) % 3
        yield pytest.param(
            lambda name=name, weights=weights: cases.iid(name, interval=cases.intervals(name), weights=weights),
            id=f"{name}-censored-weighted",
        )


USUAL = [
    each.id for each in models() if "censored" not in each.id or each.id.startswith(("gamma", "poisson", "normal"))
]


@pytest.mark.parametrize("build", long_except(models(), *USUAL))
def test_derivatives_match_differences(build):
    assert_is_a_target(replace(build().source.posterior, jacobian=True))


@pytest.mark.parametrize(
    "build", [each for each in long_except(models(), *USUAL) if not each.id.startswith(("uniform", "pareto"))]
)
def test_the_pymc_model_has_the_same_posterior(build):
    """The data bounds those two, so they have initial values, and PyMC will not take their transforms off."""
    assert_same_height_in_pymc(build())


@pytest.mark.parametrize(
    "build", long_except(models(), "uniform", "pareto", "gev", "gamma-censored-weighted", "ordered_logistic-regression")
)
def test_the_pymc_model_wrapped_has_the_same_map(build):
    model = build()
    wrapped = pmlik.wrap(model.pymc)
    assert_is_pymcs_density(wrapped)
    ours, theirs = model.find_MAP(), wrapped.find_MAP()
    assert theirs.log_likelihood == pytest.approx(ours.log_likelihood, abs=1e-5)
    assert theirs.mode.value == pytest.approx(ours.mode.value, abs=1e-6)
    found = theirs.derived["estimate"].combine_first(theirs.params)[ours.params.index]
    assert found.to_numpy() == pytest.approx(ours.params.to_numpy(), rel=1e-5, abs=1e-6)
    errors = theirs.derived["se"].combine_first(theirs.se)[ours.params.index]
    assert errors.to_numpy() == pytest.approx(ours.se.to_numpy(), rel=1e-3, nan_ok=True)
    assert wrapped.n == model.n


@every_family
def test_simulated_parameters_are_recovered(name):
    model = cases.iid(name, 3001)
    fit, variables = model.find_MLE(), model.source.posterior.space.variables
    truth = flatten(variables, read_point(CASES[name].truth, variables)[0])[0]
    for label, value in zip(fit.params.index, truth, strict=True):
        low, high = fit.interval(label, prob=0.9999)
        assert low <= value <= high, label
        assert high - low < 1.2 * max(abs(value), 1), label


@every_family
def test_replicated_data_is_like_the_data(name):
    model, y = cases.iid(name), cases.sample(name)
    tree = model.predictive(model.sample(random_seed=1), draws=50, random_seed=1)
    replicas = tree["posterior_predictive"]["y"].values.reshape(-1, *y.shape[1:])
    for cut in np.quantile(y, [0.25, 0.6], axis=0):
        assert (replicas <= cut).mean(axis=0) == pytest.approx((y <= cut).mean(axis=0), abs=0.08)


UNCENSORED = [each for each in models() if "censored" not in each.id]


@pytest.mark.parametrize("build", long_except(UNCENSORED, *CASES))
def test_a_posterior_is_the_likelihood_times_the_prior(build):
    """Importance sampling with SciPy's Student-t, which shares only the log density with the sampler."""
    model, rng = build(), np.random.default_rng(1)
    comparison, posterior = model.compare(random_seed=1), replace(model.source.posterior, jacobian=True)
    draws = comparison.posterior.points
    proposal = stats.multivariate_t(draws.mean(axis=0), 1.3 * np.cov(draws.T), df=4)
    points = proposal.rvs(20_000, rng).reshape(20_000, -1)
    weights = special.softmax(posterior.value(points) - proposal.logpdf(points))
    mean = weights @ points
    sd = np.sqrt(weights @ (points - mean) ** 2)
    assert (draws.mean(axis=0) - mean) / sd == pytest.approx(0, abs=0.1)
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.12)
    assert (abs(comparison.table["map_gap"]) < 1.3).all()


def well_determined(model):
    """The MLE, and where Gaussian theory holds: the slope, and scalars known within a fifth of their size."""
    fit = model.source.mle.find()
    scalars = [variable.name for variable in model.source.posterior.space.variables if not variable.shape]
    return fit, [name for name in scalars if name == "x" or fit.se[name] < abs(fit.params[name]) / 5]


# Their likelihoods are far from Gaussian at this size, or they have no scalar with an error.
IRREGULAR = ("student_t", "laplace", "skew_normal", "uniform", "mv_normal", "categorical")
IRREGULAR += ("ordered_logistic", "ordered_probit")
REGULAR = [each for each in UNCENSORED if each.id.removesuffix("-regression") not in IRREGULAR]


@pytest.mark.parametrize("build", long_except(REGULAR, *(each.id for each in REGULAR if each.id in CASES)))
def test_a_prior_as_precise_as_the_data_has_half_the_weight(build):
    model = build()
    fit, [*_, name] = well_determined(model)
    prior = f"Normal({fit.params[name]}, {fit.se[name]})"
    row = model.with_priors({name: prior}).influence(random_seed=1).table.loc[name]
    assert row["weight"] == pytest.approx(0.5, abs=0.06)
    assert row["width"] == pytest.approx(0.5**0.5, abs=0.08)
