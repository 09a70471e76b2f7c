"""The integral over group effects, against sums over dense grids."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import pmlik
from pmlik.density.marginal import LAPLACE, MAXIMUM, Rule, expand, with_rule
from pmlik.inference.integration import sampled_error
from tests import cases
from tests.contracts import assert_is_a_target

Z = np.linspace(-9, 9, 1801)
LOG_WEIGHTS = stats.norm.logpdf(Z) + np.log(Z[1] - Z[0])


def on_a_grid(log_densities, groups):
    """From each row's log density, over (value of Z, row)."""
    by_group = np.nan_to_num(log_densities, nan=-1e300, neginf=-1e300) @ np.eye(groups.max() + 1)[groups]
    return special.logsumexp(by_group + LOG_WEIGHTS[:, None], axis=0).sum()


def binary(groups, size, sd, seed=0):
    rng, g = np.random.default_rng(seed), np.arange(groups * size) // size
    x = rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "x": x, "y": rng.binomial(1, special.expit(x - 1 + sd * rng.normal(size=groups)[g]))})


PAIRS = binary(80, 2, 2.5)


def of_pairs(intercept, slope, sd):
    eta = intercept + slope * PAIRS["x"].to_numpy() + sd * Z[:, None]
    return on_a_grid(special.log_expit(np.where(PAIRS["y"], eta, -eta)), PAIRS["g"].to_numpy())


@cache
def pairs():
    return pmlik.regression("y ~ x + (1|g)", PAIRS, "bernoulli")


def test_pairs_get_the_true_maximum_and_its_interval():
    fit, exact = pairs().find_MLE(), optimize.minimize(lambda at: -of_pairs(*at), [-1, 1, 2], method="BFGS")
    assert fit.params.to_numpy() == pytest.approx(exact.x, abs=2e-3)
    assert fit.log_likelihood == pytest.approx(-exact.fun, abs=1e-3)
    for end in fit.interval("sd(g)", adjust=False):
        held = optimize.minimize(lambda at, end=end: -of_pairs(*at, end), exact.x[:2])
        assert held.fun - exact.fun == pytest.approx(1.9207, abs=5e-3)


def test_everything_uses_the_estimates_likelihood_and_names_it():
    model, fit = pairs(), pairs().find_MLE()
    assert model.log_likelihood(fit.params) == pytest.approx(fit.log_likelihood, abs=1e-9)
    assert model.with_priors("flat").find_MAP().params.to_numpy() == pytest.approx(fit.params.to_numpy(), rel=1e-6)
    assert model.find_MAP().log_likelihood == pytest.approx(of_pairs(*model.find_MAP().params), abs=1e-3)
    ranked = pmlik.rank({"pairs": model}).iloc[0]
    assert ranked["log_likelihood"] == fit.log_likelihood
    for text in (repr(fit), ranked["note"], " ".join(model.compare(random_seed=0).notes)):
        assert "Gauss-Hermite" in text


def test_one_node_is_laplaces_method():
    fit, total = pairs().find_MLE(quadrature=1), 0
    intercept, slope, sd = fit.params
    for _, rows in PAIRS.groupby("g"):
        eta, y = intercept + slope * rows["x"], rows["y"]
        mode = optimize.brentq(lambda u, eta=eta, y=y: (y - special.expit(eta + u)).sum() - u / sd**2, -50, 50)
        p = special.expit(eta + mode)
        total += stats.bernoulli.logpmf(y, p).sum() - (mode / sd) ** 2 / 2 - np.log1p(sd**2 * (p * (1 - p)).sum()) / 2
    assert fit.log_likelihood == pytest.approx(total, abs=1e-8)
    assert "Laplace's method. Its error was not measured" in fit.integration


@pytest.mark.parametrize(
    "name", [name for name in cases.REGRESSIONS if name not in ("laplace", "categorical", "geometric")]
)
@pytest.mark.filterwarnings("ignore:The MLE is a limit")
def test_every_family_matches_a_dense_grid(name):
    model = cases.regression(name, "y ~ x + (1|site)")
    fit, rows = model.find_MLE(), model.source.data.given_effects
    groups = rows.data.rows.table[f"group:{model.source.design.groups[0].key}"]
    effects = np.outer(Z * fit.params["sd(site)"], np.ones(groups.max() + 1))
    [by_row] = rows.pointwise(np.tile(fit.mode.point, (len(Z), 1)), effects).values()
    assert fit.log_likelihood == pytest.approx(on_a_grid(by_row, groups), abs=1e-3)


@pytest.mark.parametrize(
    ("family", "noise", "density"),
    [
        ("gev", stats.genextreme(-0.4), lambda r, p: stats.genextreme.logpdf(r, -p["xi"], scale=p["sigma"])),
        ("cauchy", stats.cauchy(), lambda r, p: stats.cauchy.logpdf(r, scale=p["beta"])),
    ],
)
def test_effects_far_larger_than_an_awkward_noise(family, noise, density):
    """With no effects the GEV's rows are outside its support, and a Cauchy's effects have several modes."""
    rng, g = np.random.default_rng(0), np.arange(200) // 5
    y = 5 * rng.normal(size=40)[g] + noise.rvs(200, random_state=rng)
    fit = pmlik.regression("y ~ (1|g)", {"y": y, "g": g}, family).find_MLE()
    residuals = y - fit.params["Intercept"] - fit.params["sd(g)"] * Z[:, None]
    assert fit.log_likelihood == pytest.approx(on_a_grid(density(residuals, fit.params), g), abs=0.01)


def test_two_effects_a_group():
    rng, frame = np.random.default_rng(0), binary(50, 8, 1.5)
    frame["y"] = np.where(rng.random(50)[frame["g"]] < 0.25, frame["x"] < 0, frame["y"]).astype(int)
    fit = pmlik.regression("y ~ x + (1 + x|g)", frame, "bernoulli").find_MLE()
    intercept, slope, sd, slope_sd, corr = fit.params
    z, x = np.linspace(-6, 6, 61), frame["x"].to_numpy()
    first, second = (each.reshape(-1, 1) for each in np.meshgrid(z, z))
    eta = intercept + sd * first + (slope + slope_sd * (corr * first + np.sqrt(1 - corr**2) * second)) * x
    by_group = special.log_expit(np.where(frame["y"], eta, -eta)).reshape(len(eta), 50, 8).sum(axis=2)
    log_weights = stats.norm.logpdf(first) + stats.norm.logpdf(second) + 2 * np.log(z[1] - z[0])
    assert fit.log_likelihood == pytest.approx(special.logsumexp(by_group + log_weights, axis=0).sum(), abs=0.01)


SHAPES = {
    "slopes, crossed": ("y ~ x + (1 + x||g) + (1 + x|h)", "bernoulli", {}),
    "a scale's effects": ("t ~ x + (1|g)", "normal", {"formulas": {"sigma": "~ (1|g)"}}),
    "categories": ("h ~ x + (1|g)", "categorical", {}),
    "censored": ("t ~ x + (1|g) + (1|h)", "weibull", {"event": "y"}),
    "a fixed sd": ("y ~ x + (1 + x|g)", "bernoulli", {"fixed": {"sd(g)": [1, 0.5]}}),
}


@pytest.mark.parametrize("name", SHAPES)
def test_each_rules_gradient_is_that_of_its_value(name):
    formula, family, options = SHAPES[name]
    rng = np.random.default_rng(0)
    frame = binary(20, 6, 1).assign(h=rng.integers(0, 3, 120), t=rng.gamma(3, size=120))
    flat = pmlik.regression(formula, frame, family, **options).source.mle.posterior
    for rule in (MAXIMUM, LAPLACE, Rule(4)):
        assert_is_a_target(with_rule(flat, rule))
    assert_is_a_target(expand(flat, flat.start).target)


def test_the_sampled_error_is_the_move_that_quadrature_makes():
    model = pmlik.regression("y ~ x + (1|g)", binary(150, 10, 1.3), "bernoulli")
    rough, exact = model.find_MLE(quadrature=1), model.find_MLE()
    moved = ((exact.params - rough.params) / rough.se).abs().max()
    assert moved > 0.1
    assert sampled_error(rough.posterior, rough.mode) == pytest.approx(moved, abs=0.06)
    assert sampled_error(exact.posterior, exact.mode) < 0.1


def test_crossed_effects_are_corrected_where_laplaces_method_is_off():
    """The second grouping's sd is too small to matter, so one grouping gives the answer."""
    frame = binary(300, 3, 2).assign(h=np.arange(900) % 3)
    exact = pmlik.regression("y ~ x + (1|g)", frame, "bernoulli").find_MLE()
    crossed = pmlik.regression("y ~ x + (1|g) + (1|h)", frame, "bernoulli", fixed={"sd(h)": 1e-3})
    assert crossed.find_MLE().params.to_numpy() == pytest.approx(exact.params.to_numpy(), abs=2e-3)
    assert abs(crossed.find_MLE(quadrature=1).params - exact.params)["sd(g)"] > exact.se["sd(g)"] / 2


def test_an_error_that_cannot_be_corrected_refuses_the_estimates_but_not_the_posterior():
    rng, g, h = np.random.default_rng(0), np.arange(600) // 4, np.random.default_rng(1).permutation(600) // 4
    y = rng.binomial(1, special.expit(2 * rng.normal(size=150)[g] + 2 * rng.normal(size=150)[h]))
    model = pmlik.regression("y ~ (1|g) + (1|h)", {"y": y, "g": g, "h": h}, "bernoulli")
    for find in (model.find_MLE, model.find_MAP):
        with pytest.raises(pmlik.FitError, match="Use sample"):
            find()
    rough = model.find_MLE(quadrature=1).params
    with pytest.warns(pmlik.PmlikWarning, match="only approximate"):
        model.log_likelihood(rough)
    assert model.sample(random_seed=0)["posterior"]["sd(g)"].mean() > 1.2 * rough["sd(g)"]


@pytest.mark.parametrize("size", [1, 2])
def test_groups_that_never_disagree_leave_the_sd_unlimited(size):
    rows = {"g": np.arange(40).repeat(size), "y": (np.arange(40) % 3 == 0).repeat(size)}
    with pytest.raises(pmlik.FitError, match=r"nothing limits sd\(g\)"):
        pmlik.regression("y ~ (1|g)", rows, "bernoulli").find_MLE()


@pytest.mark.parametrize(
    ("formula", "nodes", "cause"),
    [
        ("y ~ x", 5, "has none"),
        ("y ~ (1|g)", 0, "from 1 to"),
        ("y ~ (1|g)", 2.5, "from 1 to"),
        ("y ~ (1|g)", True, "from 1 to"),
        ("y ~ (1 + x|g)", 101, "limit"),
    ],
)
def test_nodes_that_cannot_be_used_are_refused(formula, nodes, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        pmlik.regression(formula, PAIRS, "bernoulli").find_MLE(quadrature=nodes)


def test_each_rule_is_saved_with_its_estimate(tmp_path):
    model = pairs()
    fits = {"auto": model.find_MLE(), "rough": model.find_MLE(quadrature=1), "reml": model.find_MLE(reml=True)}
    pmlik.save(model, tmp_path / "fits.nc", **fits)
    for name, loaded in pmlik.load(tmp_path / "fits.nc").results.items():
        assert repr(loaded) == repr(fits[name])
        assert loaded.derived.to_numpy() == pytest.approx(fits[name].derived.to_numpy(), rel=1e-4)


def test_hamiltonian_lanes_give_the_exact_posterior():
    frame = binary(250, 2, 2.5)
    priors = {"Intercept": "Normal(0, 2)", "sd(g)": "HalfNormal(3)"}
    tree = pmlik.regression("y ~ (1|g)", frame, "bernoulli", priors=priors).sample(random_seed=0)
    counts = np.bincount(frame.groupby("g")["y"].sum())
    intercept, sd = np.meshgrid(np.linspace(-3, 1, 121), np.linspace(0.5, 6, 161))
    p = special.expit(intercept[..., None] + sd[..., None] * Z[::10])
    logs = sum(n * np.log(stats.binom.pmf(k, 2, p) @ np.exp(LOG_WEIGHTS[::10])) for k, n in enumerate(counts))
    mass = special.softmax(logs + stats.norm.logpdf(intercept, 0, 2) + stats.halfnorm.logpdf(sd, 0, 3))
    assert tree.attrs["method"] == "hamiltonian"
    for name, grid in (("Intercept", intercept), ("sd(g)", sd)):
        mean, draws = (mass * grid).sum(), tree["posterior"][name].values
        spread = np.sqrt((mass * (grid - mean) ** 2).sum())
        assert draws.mean() == pytest.approx(mean, abs=0.1 * spread)
        assert draws.std() == pytest.approx(spread, rel=0.07)
