import _thread
import signal
import threading

import arviz as az
import numpy as np
import pytest
from scipy import special, stats

import pmlik
from pmlik.inference.sampling import choice, independence, nuts, weights
from tests import cases
from tests.lengths import long_except

PROBS = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
ROWS = cases.logistic_rows(300, [0.8, -0.5])


def assert_quantiles(draws, quantiles, effective=5000):
    below = (np.ravel(draws)[:, None] < quantiles).mean(axis=0)
    assert (abs(below - PROBS) < 4 * np.sqrt(PROBS * (1 - PROBS) / effective)).all(), below


def grid_quantiles(grid, log_mass):
    cumulative = np.cumsum(special.softmax(log_mass))
    return np.interp(PROBS, cumulative, grid + np.gradient(grid) / 2)


@pytest.mark.parametrize("method", long_except(["auto", "nuts"], "auto"))
def test_a_skewed_conjugate_posterior(method):
    tree = pmlik.iid([0, 0, 1], "poisson", priors={"mu": "Gamma(0.5, 1)"}).sample(4000, random_seed=1, method=method)
    assert tree.attrs["method"] == {"auto": "independence", "nuts": "nuts"}[method]
    assert_quantiles(tree["posterior"]["mu"], stats.gamma(1.5, scale=0.25).ppf(PROBS), 3000)


def test_a_small_model_falls_back_to_compiled_nuts(monkeypatch):
    monkeypatch.setattr(choice, "_near_the_modes", lambda *_: None)
    monkeypatch.setattr(nuts, "_python_model", lambda *_: pytest.fail("NUTS called Python"))
    tree = pmlik.iid([0, 0, 1], "poisson", priors={"mu": "Gamma(0.5, 1)"}).sample(random_seed=1)
    assert tree.attrs["method"] == "nuts"
    assert_quantiles(tree["posterior"]["mu"], stats.gamma(1.5, scale=0.25).ppf(PROBS), 2000)


def test_a_flat_linear_posterior_is_students_t():
    x, y = ROWS["x0"][:8], ROWS["x1"][:8]
    fit = stats.linregress(x, y)
    exact = stats.t(5, fit.slope, fit.stderr * np.sqrt(6 / 5))
    tree = pmlik.regression("y ~ x", {"x": x, "y": y}, priors="flat").sample(4000, random_seed=1)
    assert_quantiles(tree["posterior"]["x"], exact.ppf(PROBS))


def test_a_separated_logit_keeps_its_long_tail():
    x = np.array([-2.0, -1, -0.5, 0.5, 1, 3])
    model = pmlik.regression("y ~ 0 + x", {"x": x, "y": x > 0}, "bernoulli", priors={"x": "Cauchy(0, 2.5)"})
    grid = np.sinh(np.linspace(-5, 16, 40_001))
    log_mass = (
        special.log_expit(np.outer(grid, abs(x))).sum(axis=1)
        + stats.cauchy.logpdf(grid, 0, 2.5)
        + np.log(np.gradient(grid))
    )
    assert_quantiles(model.sample(4000, random_seed=1)["posterior"]["x"], grid_quantiles(grid, log_mass), 1500)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_conflict_between_heavy_tails_makes_two_modes(wrapped):
    model = pmlik.iid([5.5], "normal", fixed={"sigma": 1}, priors={"mu": "StudentT(nu=3, mu=0, sigma=0.05)"})
    grid = 0.05 * np.sinh(np.linspace(-8, 8, 40_001))
    log_mass = stats.norm.logpdf(5.5, grid) + stats.t.logpdf(grid, 3, 0, 0.05) + np.log(np.gradient(grid))
    tree = (pmlik.wrap(model.pymc) if wrapped else model).sample(4000, random_seed=1)
    assert_quantiles(tree["posterior"]["mu"], grid_quantiles(grid, log_mass))


def test_modes_that_cannot_be_weighed_are_refused(monkeypatch):
    monkeypatch.setattr(independence, "sample", lambda *_, **__: None)
    with pytest.raises(pmlik.FitError, match=r"several modes.*alpha = -4\.8"):
        pmlik.iid([-5.0, 5], "cauchy", fixed={"beta": 1}).sample()


def test_a_bounded_posterior():
    tree = pmlik.iid([1, 3, 2], "uniform", fixed={"lower": 0}, priors={"upper": "Pareto(2, 1)"}).sample(
        4000, random_seed=1
    )
    assert_quantiles(tree["posterior"]["upper"], stats.pareto(5, scale=3).ppf(PROBS))


@pytest.mark.parametrize("method", long_except(["auto", "nuts"], "auto"))
def test_a_seed_fixes_the_draws(method):
    def draws(seed):
        model = pmlik.regression("y ~ x0", ROWS, "bernoulli")
        return model.sample(chains=2, random_seed=seed, method=method)["posterior"]["x0"].values

    assert np.array_equal(draws(1), draws(1))
    assert not np.array_equal(draws(1), draws(2))


def test_arviz_reads_the_result():
    rows = ROWS | {"g": np.tile(list("abc"), 100), "w": np.tile([1, 2], 150)}
    model = pmlik.regression("y ~ x0 + g", rows, "bernoulli", weights="w")
    tree, fit = model.sample(random_seed=1), model.find_MLE()
    assert list(az.summary(tree).index) == list(fit.params.index)
    assert tree["log_likelihood"]["y"].shape == (4, 1000, 450)
    assert az.loo(tree).elpd == pytest.approx(-fit.aic / 2, abs=0.5)
    assert (az.psense_summary(tree)["prior"] < 0.05).all()
    assert list(az.plot_rank(tree, backend="none").data.data_vars) == ["Intercept", "x0", "g"]


def test_a_large_pointwise_array_is_made_only_on_request():
    model = pmlik.iid(np.tile([0, 1], 3000), "bernoulli")
    assert "log_likelihood" not in model.sample(random_seed=1)
    assert "log_likelihood" in model.sample(random_seed=1, log_likelihood=True)


def test_too_few_draws_warn_with_a_remedy():
    with pytest.warns(pmlik.PmlikWarning, match="Use more draws"):
        pmlik.iid([1, 0, 1], "bernoulli").sample(draws=30, random_seed=1)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: pmlik.iid(ROWS["x0"], "student_t", priors={"nu": "Flat()"}), "improper in nu"),
        (lambda: pmlik.iid([1.0, 2.0], "normal", priors="flat"), "improper in sigma"),
        (lambda: pmlik.iid(abs(ROWS["x0"]), "normal", truncation=(0, None), priors="flat"), "levels off"),
        (
            lambda: pmlik.regression("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, "bernoulli", priors="flat"),
            "separates",
        ),
        (lambda: pmlik.regression("y ~ x0 + I(2 * x0)", ROWS, "bernoulli", priors="flat"), "improper.*collinear"),
        (
            lambda: pmlik.regression("x1 ~ (1|g)", ROWS | {"g": np.arange(300) % 2}, priors="flat"),
            r"improper in sd\(g\)",
        ),
    ],
)
def test_improper_posteriors_are_refused(model, cause):
    for method in ("sample", "laplace"):
        with pytest.raises(pmlik.FitError, match=cause):
            getattr(model(), method)()


def test_laplace_is_the_gaussian_on_the_unconstrained_scale():
    tree = pmlik.iid([1] * 30 + [0] * 70, "bernoulli", priors={"p": "Beta(2, 3)"}).laplace(5000, random_seed=1)
    exact = stats.norm(np.log(32 / 73), np.sqrt(1 / 32 + 1 / 73))
    assert_quantiles(special.logit(tree["posterior"]["p"].values), exact.ppf(PROBS), 20_000)
    assert tree.attrs["pareto_k"] < 0.7


@pytest.mark.long
def test_pymcs_own_sampler_can_be_named():
    tree = pmlik.iid([1, 1, 0], "bernoulli").sample(random_seed=1, method="pymc", chains=2, progressbar=False, tune=300)
    assert tree["posterior"]["p"].mean() == pytest.approx(0.6, abs=0.03)
    assert {"log_prior", "log_likelihood"} <= set(tree.children)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_ctrl_c_stops_sampling_and_leaves_the_model_usable(method):
    model = pmlik.regression("y ~ x0", cases.logistic_rows(20_000, [1.0]), "bernoulli")
    model.laplace(random_seed=1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a run in the background starts with it ignored
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.sample(draws=500_000, method=method)
    assert model.find_MLE().params["x0"] == pytest.approx(1, abs=0.1)


def test_compare_says_where_the_map_misleads():
    comparison = pmlik.iid([0, 0, 1], "poisson", priors={"mu": "Gamma(1, 1)"}).compare(random_seed=1)
    row = comparison.table.loc["mu"]
    assert (row["mle"], row["map"], row["mean"]) == pytest.approx((1 / 3, 1 / 4, 1 / 2), rel=0.03)
    assert "The MAP misleads as a summary of mu" in repr(comparison)


def test_one_huge_weight_among_ties_is_not_reliable():
    log_weights = np.r_[np.zeros(3999), 50]
    assert not weights.are_reliable(log_weights, weights.pareto_k(log_weights))
    assert weights.are_reliable(log_weights[:-1], weights.pareto_k(log_weights[:-1]))


def test_the_fewest_draws():
    tree = pmlik.iid([1.0, 2, 4], "normal", fixed={"sigma": 1}).laplace(4, chains=1, random_seed=0)
    assert tree["posterior"]["mu"].shape == (1, 4)


def test_one_chain_that_drifts_has_a_high_rhat():
    draws = np.random.default_rng(0).normal(size=(501, 2)) + np.outer(np.linspace(0, 3, 501), [0, 1])
    assert (weights.convergence(draws, chains=1)[0] > 1.05).tolist() == [False, True]


def test_metropolis_keeps_its_target():
    """Proposals are uniform on three states, and the target's masses are in the ratio 1 : 3 : 6."""
    rng, masses = np.random.default_rng(0), np.array([0.1, 0.3, 0.6])
    proposed = rng.integers(3, size=100_000)
    visited = proposed[independence.metropolis(np.log(masses)[proposed], -np.inf, rng)]
    assert np.bincount(visited) / len(visited) == pytest.approx(masses, abs=0.01)
