"""The measures against conjugate closed forms."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pmlik
from tests import cases

Y = np.tile([1.0, 3.0], 40)


def normal(prior="Normal(1, 0.25)", wrapped=False, data=Y):
    model = pmlik.iid(data, "normal", fixed={"sigma": 1}, priors={"mu": prior})
    return pmlik.wrap(model.pymc) if wrapped else model


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_normal_mean(wrapped):
    row = normal(wrapped=wrapped).influence(random_seed=0).table.loc["mu"]
    assert (row["worth"], row["weight"]) == pytest.approx((16, 1 / 6))
    assert row["shift"] == pytest.approx(-16 / np.sqrt(96), abs=4 * row["shift_mcse"])
    assert row["contraction"] == pytest.approx(5 / 6, abs=4 * row["contraction_mcse"])
    assert row["conflict_p"] == pytest.approx(2 * stats.norm.sf(1 / np.sqrt(1 / 16 + 1 / 80)), rel=0.02)


def test_monte_carlo_errors_are_honest():
    model = normal("Normal(1.8, 0.5)")
    rows = [model.influence(random_seed=seed).table.loc["mu"] for seed in range(40)]
    for name in ("shift", "sensitivity", "contraction"):
        ratio = np.std([row[name] for row in rows]) / np.mean([row[f"{name}_mcse"] for row in rows])
        assert 0.6 < ratio < 1.5, name


def test_a_binomial_prior_is_worth_trials():
    model = pmlik.iid([3, 9, 5], "binomial", trials=[10, 20, 10], priors={"p": "Beta(4, 2)"})
    assert model.influence(random_seed=0).table.loc["p", "worth"] == pytest.approx(6)


def test_a_ridge_prior_on_correlated_slopes():
    rng = np.random.default_rng(0)
    x = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 100)
    y = x @ [1, 1] + rng.normal(size=100)
    priors = {"a": "Normal(0, 0.3)", "b": "Flat()"}
    model = pmlik.regression("y ~ 0 + a + b", {"a": x[:, 0], "b": x[:, 1], "y": y}, fixed={"sigma": 1}, priors=priors)
    result, prior = model.influence(random_seed=0), np.diag([1 / 0.09, 0])
    cov = np.linalg.inv(x.T @ x + prior)
    assert result.table["weight"].to_numpy() == pytest.approx(np.diag(cov @ prior @ cov) / np.diag(cov))
    shift = (cov @ x.T @ y - np.linalg.lstsq(x, y)[0]) / np.sqrt(np.diag(cov))
    assert result.table["shift"].to_numpy() == pytest.approx(shift, abs=0.1)
    assert "through the prior on a" in result.verdicts["b"]


@pytest.mark.parametrize("wrapped", [False, True])
def test_any_two_priors_can_be_compared(wrapped):
    row = normal(wrapped=wrapped).influence(random_seed=0, reference={"mu": "Normal(1.2, 0.25)"}).table.loc["mu"]
    assert row["shift"] == pytest.approx(-0.2 * 16 / np.sqrt(96), rel=0.08)


def test_each_nan_has_its_reason():
    assert "kink" in normal("Laplace(0, 1)").influence(random_seed=0).table.loc["mu", "note"]
    assert "wrong way" in normal("Cauchy(0, 0.1)").influence(random_seed=0).table.loc["mu", "note"]
    table = cases.iid("negative_binomial").influence(random_seed=0).table
    assert "already seen the data" in table.loc["mu", "note"]
    assert table["reference"].tolist() == ["flat", "widened"]
    assert table["conflict_p"].isna().all()
    few = pmlik.iid([1.0, 2, 4], "normal").influence(random_seed=0).table
    assert few["reference"].tolist() == ["flat", "widened"]
    given = pmlik.iid([1.0, 2, 4], "normal").influence(random_seed=0, reference={"mu": "flat", "sigma": "flat"}).table
    assert given["shift"].isna().all()
    assert "mean to exist" in given.loc["sigma", "note"]


def test_a_prior_that_excludes_the_answer_never_fades():
    washout = normal("Uniform(0, 1.7)").washout(orderings=1, random_seed=0)
    cut = stats.truncnorm(-np.inf, -0.3 * np.sqrt(80), 2, 80**-0.5)
    assert washout.influence.loc["mu", "shift"] == pytest.approx((cut.mean() - 2) / cut.std(), rel=0.05)
    assert washout.enough()["mu"] == np.inf
    assert "excludes" in washout.verdicts()["mu"]


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_washout_follows_the_closed_form_and_forecasts_its_end(wrapped):
    sizes = np.array([4, 20, 80])
    washout = normal(wrapped=wrapped).washout(sizes, shuffle=False, random_seed=0)
    curve = washout.data.sel(parameter="mu", ordering=0)
    assert curve["weight"].values == pytest.approx(16 / (16 + sizes))
    assert curve["shift"].values == pytest.approx(-16 / np.sqrt(16 + sizes), rel=0.06)
    assert washout.posteriors[20]["log_likelihood"]["y"].shape[-1] == 20
    assert curve["sensitivity"].sel(n=20).item() == pytest.approx(az.psense(washout.posteriors[20])["mu"].item())
    assert washout.enough()["mu"] == pytest.approx(160**2 - 16, rel=0.01)
    assert washout.enough(shift=5, weight=0.5)["mu"] == pytest.approx(16, rel=0.1)
    assert "It would take about 26,000 rows (you have 80" in washout.verdicts()["mu"]
    assert washout.estimates["map"].values.ravel() == pytest.approx((16 + 2 * sizes) / (16 + sizes))
    curves = washout.densities("mu")[20]
    assert curves["prior"].to_numpy() == pytest.approx(stats.norm.pdf(curves.index, 1, 0.25), abs=0.01)
    assert curves["likelihood"].to_numpy() == pytest.approx(stats.norm.pdf(curves.index, 2, 20**-0.5), abs=0.02)


def test_weighted_rows_count_as_their_frequencies():
    model = pmlik.iid([0, 1], "bernoulli", weights=[600, 400], priors={"p": "Beta(3, 7)"})
    data = model.washout(random_seed=0).data.sel(parameter="p")
    assert data["n"].values[[0, -1]].tolist() == [5, 1000]
    assert data["worth"].values == pytest.approx(10)
    assert data["mean"].isel(n=2).std() > 0.01


def test_small_prefixes_are_explained_and_never_stop_the_run():
    rows = cases.logistic_rows(200, [1.0]) | {"g": ["a"] * 100 + ["b"] * 100}
    data = pmlik.regression("y ~ x0 + g", rows, "bernoulli").washout([1, 50, 200], shuffle=False, random_seed=0).data
    assert np.isfinite(data["shift"].sel(n=[50, 200])).all()
    assert "widened 10 times" in data["reason"].sel(n=50, parameter="g[b]").item()
    assert data["weight"].sel(n=50, parameter="g[b]").item() > 0.95


@pytest.mark.long
def test_only_more_groups_wash_out_a_prior_on_their_scale():
    rng = np.random.default_rng(0)
    g = np.arange(240) // 20
    rows = {"g": g, "y": rng.normal(size=12)[g] + rng.normal(size=240)}
    model = pmlik.regression("y ~ (1|g)", rows, priors={"sd(g)": "HalfNormal(0.4)", "sigma": "HalfNormal(0.4)"})
    by_groups, by_rows = (model.washout(orderings=1, random_seed=0, by=by) for by in ("groups", "rows"))
    assert by_groups.data["n"].values[-1] == 12
    assert 12 < by_groups.enough()["sd(g)"] < np.inf
    assert by_rows.enough()["sd(g)"] == np.inf
    assert np.isfinite(by_rows.enough()["sigma"])
    assert "only more groups" in by_rows.verdicts()["sd(g)"]
    assert set(by_rows.posteriors[240]["log_prior"].data_vars) == {"Intercept", "sd(g)", "sigma"}


def test_the_dimension_that_grows_can_be_named():
    with pm.Model(coords={"site": "ab", "day": range(40)}) as model:
        mu = pm.Normal("mu", 0, 0.5, dims="site")
        pm.Normal("y", mu[:, None], 1, observed=Y.reshape(2, 40), dims=("site", "day"))
    washout = pmlik.wrap(model).washout([10, 40], dim="day", shuffle=False, random_seed=0)
    assert washout.data["weight"].values.ravel() == pytest.approx([4 / 14, 4 / 14, 4 / 44, 4 / 44])


def logistic_study(rng, n):
    x = rng.normal(size=n)
    rows = {"x": x, "y": rng.binomial(1, special.expit(0.2 + 0.7 * x))}
    return "x", lambda size: pmlik.regression(
        "y ~ x",
        {name: column[:size] for name, column in rows.items()},
        "bernoulli",
        priors={"Intercept": "Normal(0, 3)", "x": "Normal(0, 0.55)"},
    )


def gamma_study(rng, n):
    y = rng.gamma(3, 0.5, n)
    return "alpha", lambda size: pmlik.iid(
        y[:size], "gamma", priors={"alpha": "LogNormal(0.3, 0.5)", "beta": "HalfNormal(10)"}
    )


@pytest.mark.long
@pytest.mark.parametrize("study", [logistic_study, gamma_study])
def test_the_forecasts_range_covers_the_real_crossing(study):
    """The range claims 90%. Of 40 studies, fewer than 31 would be covered by chance once in 200."""
    rng, covered, widths = np.random.default_rng(0), [], []
    for _ in range(40):
        label, build = study(rng, 8000)
        forecast = build(200).washout([200], random_seed=rng).forecast().loc[label]
        sizes = np.geomspace(200, 8000, 7).astype(int)
        real = build(8000).washout(sizes, shuffle=False, random_seed=rng).enough()[label]
        covered.append(forecast["low"] <= real <= forecast["high"])
        widths.append(forecast["high"] / forecast["low"])
    assert sum(covered) >= 31
    assert np.median(widths) < 40  # the span of the sizes tried, so that the range says something


@pytest.mark.long
def test_a_washout_does_not_wait_for_nuts_on_the_reference_of_a_few_groups():
    """Three of the first five groups have one outcome only, so a flat prior leaves their sd a tail of powers of ten."""
    successes = [6, 6, 3, 5, 0] + [2, 3, 4, 1, 5, 3] * 4
    rows = {"g": np.repeat(np.arange(29), 6), "y": (np.arange(6) < np.array(successes)[:, None]).ravel()}
    washout = pmlik.regression("y ~ (1|g)", rows, "bernoulli").washout([5, 29], shuffle=False, random_seed=0)
    first, last = washout.points[0]
    assert "NUTS would take too long" in " ".join(first.reasons["sd(g)"])
    assert np.isfinite([first.columns["weight"], last.columns["shift"]]).all()


def test_a_shifts_error_is_honest_where_the_reference_has_the_longer_tail():
    """Six waiting times say little against a long mean, which the prior alone rules out."""
    grid = np.linspace(-4, 14, 20_000)
    flat = np.exp(-6 * grid - 6 * np.exp(-grid))
    stated = flat * stats.norm.pdf(grid, 0, 0.5)
    mean = np.average(grid, weights=stated)
    exact = (mean - np.average(grid, weights=flat)) / np.sqrt(np.average((grid - mean) ** 2, weights=stated))
    with pm.Model() as waits:
        pm.Exponential("y", pm.math.exp(-pm.Normal("log_mean", 0, 0.5)), observed=np.ones(6))
    model = pmlik.wrap(waits)
    rows = [model.influence(seed).table.loc["log_mean"] for seed in range(12)]
    assert np.mean([((row["shift"] - exact) / row["shift_mcse"]) ** 2 for row in rows]) < 2.75  # chi-squared's 99.9%


def test_orderings_may_be_a_numpy_integer():
    assert normal().washout([20], orderings=np.int64(2), random_seed=0).data.sizes["ordering"] == 2
