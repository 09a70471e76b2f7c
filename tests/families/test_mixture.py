import numpy as np
import pytest
from scipy import special, stats

import pmlik
from tests.contracts import assert_is_a_target, assert_same_height_in_pymc

RNG = np.random.default_rng(0)
Y = np.r_[RNG.normal(10, 1, 150), RNG.normal(0, 2, 100), RNG.normal(16, 0.5, 30)]


def em(y, mu, sigma):
    w = np.ones(len(mu)) / len(mu)
    for _ in range(2000):
        shares = special.softmax(np.log(w) + stats.norm.logpdf(y[:, None], mu, sigma), axis=1)
        w, mu = shares.mean(axis=0), y @ shares / shares.sum(axis=0)
        sigma = np.sqrt((shares * (y[:, None] - mu) ** 2).sum(axis=0) / shares.sum(axis=0))
    return np.r_[w, mu, sigma]


@pytest.mark.parametrize("start", [None, {"mu": [20, 21, 22]}, {"mu": [16, 10, 0]}])
def test_the_maximum_is_ems_and_is_in_order(start):
    fit = pmlik.mixture(Y, "normal", 3).find_MLE(initvals=start)
    assert fit.params.to_numpy() == pytest.approx(em(Y, np.array([0.0, 10, 16]), np.ones(3)), rel=1e-6)
    assert fit.n_params == 8


def test_a_spike_on_two_close_rows_is_not_the_maximum():
    y = np.r_[RNG.normal(0, 1, 40), RNG.normal(3, 1, 40), 1.5, 1.5 + 1e-7]
    model = pmlik.mixture(y, "normal", 2)
    spike = {"w": [0.98, 0.02], "mu": [1.4, 1.5], "sigma": [1.8, 1e-7]}
    fit = model.find_MLE(initvals=spike)
    assert model.log_likelihood(spike) > fit.log_likelihood
    assert fit.params[["sigma[0]", "sigma[1]"]].min() > 0.3


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_draws_are_in_order_even_where_components_overlap(method):
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(0, 1, 60), rng.normal(0.3, 4, 60)]
    priors = {"w": "Dirichlet([2, 2])", "mu": "Normal(0, 5)", "sigma": "LogNormal(0.5, 1)"}
    draws = pmlik.mixture(y, "normal", 2, priors=priors).sample(600, 2, random_seed=0, method=method)["posterior"]
    assert (draws["mu"].diff("component") > 0).all()
    # Whatever the labels, twice the drop from the peak is roughly chi-square, with five degrees of freedom.
    w, mu, sigma = (draws[name].values.reshape(-1, 1, 2) for name in ("w", "mu", "sigma"))
    best = em(y, np.zeros(2), np.array([1.0, 4])).reshape(3, 2)
    peak = np.log(stats.norm.pdf(y[:, None], *best[1:]) @ best[0]).sum()
    heights = np.log((w * stats.norm.pdf(y[:, None], mu, sigma)).sum(axis=2)).sum(axis=1)
    assert 2 * (peak - heights.mean()) == pytest.approx(5, abs=0.6)


def test_a_prior_for_each_component_applies_to_the_ordered_ones():
    model = pmlik.mixture(Y[:250], "normal", 2, priors={"mu": "Normal([1, 9], 0.01)"})
    assert model.find_MAP().params[["mu[0]", "mu[1]"]].to_numpy() == pytest.approx([1, 9], abs=0.02)


def test_a_gaussian_cloud_in_two_parts():
    parts = (
        RNG.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 200),
        RNG.multivariate_normal([30, -9], np.eye(2), 100),
    )
    model = pmlik.mixture(np.vstack(parts[::-1]), "mv_normal", 2)
    fit = model.find_MLE()
    assert fit.params["cov[0, 0, 1]"] == pytest.approx(np.cov(parts[0].T, bias=True)[0, 1])
    assert fit.params["mu[1, 1]"] == pytest.approx(parts[1][:, 1].mean())
    for found in (fit, model.sample(random_seed=0)):
        assert model.membership(found)["probability"].sum("row").values == pytest.approx([200, 100])
    assert_same_height_in_pymc(model)


@pytest.mark.parametrize(
    ("family", "parts", "options"),
    [
        ("poisson", (stats.poisson(2), stats.poisson(15)), {}),
        ("gamma", (stats.gamma(5), stats.gamma(60)), {}),
        ("binomial", (stats.binom(30, 0.1), stats.binom(30, 0.7)), {"trials": 30}),
        ("student_t", (stats.t(3), stats.t(3, 25)), {"fixed": {"nu": 3}}),
    ],
)
def test_other_families(family, parts, options):
    model = pmlik.mixture(
        np.r_[parts[1].rvs(100, random_state=0), parts[0].rvs(300, random_state=1)], family, 2, **options
    )
    assert model.find_MLE().params["w[0]"] == pytest.approx(0.75, abs=0.01)
    assert model.sample(random_seed=0)["posterior"]["w"].mean(["chain", "draw"]).values == pytest.approx(
        [0.75, 0.25], abs=0.015
    )


def test_a_flat_prior_on_components_is_improper():
    with pytest.raises(pmlik.FitError, match="improper in mu, sigma"):
        pmlik.mixture(Y, "normal", 2, priors="flat").sample()


def test_laplace_components_sit_on_their_medians():
    parts = np.random.default_rng(0).laplace([[0], [60]], 1, (2, 21))
    fit = pmlik.mixture(parts.ravel(), "laplace", 2).find_MLE()
    assert fit.params[["mu[0]", "mu[1]"]].to_numpy() == pytest.approx(np.median(parts, axis=1), abs=1e-8)


def test_components_whose_means_cross_keep_all_of_their_mass():
    """The narrow component has the lower mean in about half of the posterior, which NUTS finds by walking there."""
    rng = np.random.default_rng(3)
    priors = {"w": "Dirichlet([2, 2])", "mu": "Normal(0, 5)", "sigma": "LogNormal(0.5, 1)"}
    model = pmlik.mixture(np.r_[rng.normal(0, 1, 60), rng.normal(0.3, 4, 60)], "normal", 2, priors=priors)
    tree = model.sample(random_seed=0)
    sigma = tree["posterior"]["sigma"].values
    assert tree.attrs["method"] == "independence"
    assert (sigma[..., 0] < sigma[..., 1]).mean() == pytest.approx(0.455, abs=0.04)


@pytest.mark.parametrize(
    ("family", "shape", "count", "options"),
    [
        ("mv_normal", (90, 3), 2, {"weights": 1 + np.arange(90) % 3}),
        ("mv_normal", (5000, 2), 3, {"fixed": {"w": [0.2, 0.3, 0.5]}}),
        ("lognormal", (90,), 5, {}),
        ("normal", (90,), 5, {"event": np.arange(90) % 4 > 0}),
    ],
)
def test_the_curvature_of_many_parameters_matches_differences(family, shape, count, options):
    model = pmlik.mixture(np.random.default_rng(0).gamma(5, size=shape), family, count, **options)
    assert_is_a_target(model.source.mle.posterior)
