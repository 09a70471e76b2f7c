"""Quantiles, survival and slopes of the response, against SciPy and statsmodels."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import optimize, special, stats

import pmlik
from tests import cases

UNORDERED = ("von_mises", "mv_normal", "categorical")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=120), "z": RNG.lognormal(size=120), "g": np.arange(120) % 12})
FRAME["arm"] = np.where(np.arange(120) % 5 < 2, "new", "old")
FRAME["y"] = FRAME["x"] + RNG.normal(size=12)[FRAME["g"]] + RNG.normal(size=120)
FRAME["won"], FRAME["life"] = (FRAME["y"] > 0) * 1, np.exp(FRAME["y"] / 2)


def at(model, point, count=1):
    values = {name: np.array([value] * count, dtype=float) for name, value in point.items()}
    return model.definitions.evaluate(values, count)


@pytest.mark.parametrize("name", [name for name in cases.CASES if name not in UNORDERED])
def test_every_ordered_family_has_scipys_quantiles_and_survival(name):
    case, chances = cases.CASES[name], (1e-6, 0.013, 0.43, 0.97, 1 - 1e-7)
    limits = (-1e3, -0.5, 0, 0.4, 1, 2.5, 10, 1e3)
    texts = [f"quantile({p})" for p in chances] + [f"survival({t})" for t in limits]
    found = at(cases.iid(name).derive(**{f"q{k}": text for k, text in enumerate(texts)}), case.truth)
    assert np.ravel(list(found.values())) == approx([*case.scipy.ppf(chances), *case.scipy.sf(limits)], rel=1e-6)


@pytest.mark.parametrize("name", UNORDERED)
def test_a_family_with_no_order_has_none(name):
    with pytest.raises(pmlik.InputError, match="no order"):
        cases.iid(name).derive(q="quantile(0.5)")


@pytest.mark.parametrize(
    ("name", "point", "parts"),
    [
        ("normal", {"mu": [0, 9], "sigma": [1, 2]}, [stats.norm(0, 1), stats.norm(9, 2)]),
        ("poisson", {"mu": [2, 30]}, [stats.poisson(2), stats.poisson(30)]),
    ],
)
def test_a_mixtures_quantile_inverts_its_survival(name, point, parts):
    model = pmlik.mixture(cases.sample(name), name, 2).derive(q="quantile(0.6)", s="survival(7)")
    found = at(model, point | {"w": [0.3, 0.7]}, count=300)
    root = optimize.brentq(lambda t: 0.3 * parts[0].cdf(t) + 0.7 * parts[1].cdf(t) - 0.6, 0, 99)
    assert (found["q"], found["s"]) == (approx(root), approx(0.3 * parts[0].sf(7) + 0.7 * parts[1].sf(7)))


def test_a_regressions_distribution_is_averaged_over_rows_and_groups():
    model = pmlik.regression("y ~ x + arm + (1|g)", FRAME).derive(q="quantile(0.9, arm='old')", s="survival(1, x=2)")
    found, sd = at(model, {"Intercept": 0.2, "arm": [-0.5], "x": 1.5, "sd(g)": 0.8, "sigma": 0.6}), np.hypot(0.8, 0.6)
    assert stats.norm.cdf(found["q"], 0.2 + 1.5 * FRAME["x"] - 0.5, sd).mean() == approx(0.9)
    assert found["s"] == approx(stats.norm.sf(1, 0.2 + 3 - 0.5 * (FRAME["arm"] == "old"), sd).mean())


def test_a_quantiles_profile_interval_is_its_range_over_the_likelihood_region():
    seen = FRAME["life"] < 1.5
    times = FRAME["life"].clip(upper=1.5)
    fit = pmlik.iid(times, "exponential", event=seen).derive(b10="quantile(1/10)").find_MLE()
    rate = seen.sum() / times.sum()

    def deviance(lam):
        return 2 * seen.sum() * (np.log(rate / lam) + lam / rate - 1) - stats.chi2.ppf(0.95, 1)

    ends = [-np.log(0.9) / optimize.brentq(deviance, rate, far) for far in (9, 0.01)]
    assert fit.interval("b10", adjust=False) == approx(ends, rel=1e-4)


def test_a_quantile_of_counts_has_an_interval_but_no_error():
    fit = pmlik.iid([3, 9, 4, 7, 5], "poisson").derive(top="quantile(0.9)", spread="top - quantile(0.1)").find_MLE()
    table = fit.summary()
    assert table.loc["top", ["low", "high"]].tolist() == stats.poisson.ppf(0.9, fit.interval("mu")).tolist()
    assert table.loc[["top", "spread"], "se"].isna().all()
    assert "top moves in steps" in repr(table)


def test_ordered_outcomes_go_by_their_names_or_numbers():
    answers = ["low"] * 5 + ["mid"] * 3 + ["high"] * 2
    named = pmlik.iid(answers, "ordered_logistic", levels=["low", "mid", "high"])
    assert named.derive(s="survival('mid')", q="quantile(0.6)").find_MLE().derived["estimate"].tolist() == approx(
        [0.2, 1]
    )
    numbered = pmlik.iid([5] * 5 + [10] * 3 + [20] * 2, "ordered_logistic").derive(s="survival(7)", q="quantile(0.6)")
    assert numbered.find_MLE().derived["estimate"].tolist() == approx([0.5, 10])


def test_a_slope_is_the_average_marginal_effect():
    theirs = smf.logit("won ~ x + z", FRAME).fit(disp=False).get_margeff()
    found = pmlik.regression("won ~ x + z", FRAME, "bernoulli").derive(a="slope(x)", b="slope('z')").find_MLE().derived
    assert found.to_numpy() == approx(np.c_[theirs.margeff, theirs.margeff_se], rel=1e-4)


def test_a_slope_follows_its_column_through_every_term():
    model = pmlik.regression("y ~ log(z) + I(z**2) + z:arm + bs(x, df=4)", FRAME)
    fit = model.derive(
        everywhere="slope(z, arm='new')", at_two="slope(z, z=2, arm='new')", spline="slope(x)"
    ).find_MLE()
    a, b, c = fit.params[["log(z)", "I(z ** 2)", "z:arm[new]"]]
    expected = [(a / FRAME["z"] + 2 * b * FRAME["z"] + c).mean(), a / 2 + 4 * b + c]
    assert fit.derived["estimate"].iloc[:2].tolist() == approx(expected, rel=1e-5)
    assert fit.derived.loc["spline", "estimate"] == approx(1, abs=0.4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("slope(arm)", "separate values"),
        ("slope(xx)", "Did you mean 'x'"),
        ("slope()", "name the column"),
        ("slope(g)", "jumps"),
        ("quantile(99)", "between 0 and 1"),
        ("quantile()", "takes one value"),
        ("survival(x)", "a number"),
        ("survival(1, arm='neu')", "'new'"),
        ("quantile(0.5, xx=1)", "Did you mean 'x'"),
    ],
)
def test_a_bad_call_is_refused_with_the_place(text, cause):
    with pytest.raises(pmlik.InputError, match=f"character 5: .*{cause}"):
        pmlik.regression("y ~ x + arm + I(g > 5)", FRAME).derive(q=f"1 + {text}")


def test_an_undefined_quantity_says_so():
    model = pmlik.iid([-0.9, 0.3, -0.2, 0.4], "normal").derive(q="log(mu)")
    with pytest.warns(pmlik.PmlikWarning, match="q is not defined at the MLE"):
        assert model.find_MLE().summary().loc["q"].isna().all()
    with pytest.warns(pmlik.PmlikWarning, match=r"q is not defined.* on [56]\d\.\d+% of the draws"):
        model.sample(random_seed=0)
    assert model.compare(random_seed=0).table.loc["q", ["mean", "median", "low", "laplace"]].isna().all()


def test_an_average_over_rows_never_holds_draws_by_rows():
    model = pmlik.regression("y ~ x0", cases.logistic_rows(10_000, [1.0]), "bernoulli").derive(q="slope(x0)")
    tracemalloc.start()
    found = at(pickle.loads(pickle.dumps(model)), {"Intercept": 0, "x0": 1}, count=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["q"] == approx(stats.logistic.pdf(model.source.data.frame["x0"]).mean())
    assert peak < 8 * 10_000 * 1000 / 4


def test_predict_gives_each_rows_quantile_survival_and_draws():
    model, rows = pmlik.regression("life ~ x", FRAME, "lognormal"), {"x": [-1, 2]}
    tree, fit = model.sample(random_seed=0), model.find_MLE()
    a, b, sd = (tree["posterior"][name].values[..., None] for name in ("Intercept", "x", "sigma"))
    centres = a + b * np.array(rows["x"])
    drawn = model.predict(tree, rows, quantile=0.1, draws=True)
    assert drawn.dims == ("chain", "draw", "row")
    assert drawn.values == approx(np.exp(centres + sd * special.ndtri(0.1)))
    chances = stats.norm.sf(np.log(2), centres, sd)
    expected = np.c_[chances.mean(axis=(0, 1)), np.quantile(chances, [0.025, 0.975], axis=(0, 1)).T]
    assert model.predict(tree, rows, survival=2).to_numpy() == approx(expected, rel=0.01)
    median = np.exp(fit.params["Intercept"] + fit.params["x"] * np.array(rows["x"]))
    assert model.predict(fit, rows, quantile=0.5)["mean"].to_numpy() == approx(median)
    for options in ({"quantile": 0.5, "survival": 1}, {"quantile": 50}, {"draws": True}):
        with pytest.raises(pmlik.InputError):
            model.predict(fit, rows, **options)


def test_a_wrapped_model_predicts_them_too():
    with pm.Model() as written:
        pm.Normal("y", pm.Normal("b") * pm.Data("x", FRAME["x"].to_numpy()), 2, observed=FRAME["y"])
    model = pmlik.wrap(written)
    tree, rows = model.sample(random_seed=0), {"x": [1.0, 3.0]}
    centres = tree["posterior"]["b"].values[..., None] * rows["x"]
    assert model.predict(tree, rows, quantile=0.9, draws=True).values == approx(stats.norm.ppf(0.9, centres, 2))
    assert model.predict(tree, rows, survival=1, draws=True).values == approx(stats.norm.sf(1, centres, 2))
    with pytest.raises(pmlik.InputError, match="wrapped model has none"):
        model.derive(q="quantile(0.5)")


def test_compare_is_exact_for_laplace_and_has_the_profile_interval():
    counts = [3, 9, 4, 7, 5]
    table = pmlik.iid(counts, "poisson", priors={"mu": "Gamma(2, 1)"}).compare(random_seed=0).table.loc["mu"]
    gaussian = stats.lognorm(30**-0.5, scale=30 / 6)
    assert (table["laplace"], table["laplace_sd"]) == approx((gaussian.mean(), gaussian.std()))
    assert table["median"] == approx(stats.gamma.median(30, scale=1 / 6), abs=0.08)
    drops = [stats.poisson.logpmf(counts, mu).sum() for mu in table[["mle", "mle_low", "mle_high"]]]
    assert 2 * (drops[0] - np.array(drops[1:])) == approx(stats.chi2.ppf(0.95, 1), rel=1e-4)


def test_laplace_is_exact_for_a_function_of_a_contrast():
    model = pmlik.regression("y ~ 0 + x + z", FRAME, fixed={"sigma": 1}, priors="flat").derive(q="exp(x - z)")
    x, contrast = FRAME[["x", "z"]].to_numpy(), np.array([1, -1])
    centre, sd = contrast @ np.linalg.lstsq(x, FRAME["y"])[0], np.sqrt(contrast @ np.linalg.inv(x.T @ x) @ contrast)
    found, exact = model.compare(random_seed=0).intervals["Laplace"], stats.lognorm(sd, scale=np.exp(centre))
    assert found.loc["q"].tolist() == approx([*exact.interval(0.95), exact.mean()])


def test_functions_of_a_normal_scale_have_its_exact_interval():
    y = np.random.default_rng(0).normal(3, 2, 12)
    mle = pmlik.iid(y, "normal").derive(variance="sigma**2", precision="1/sigma**2").find_MLE()
    variances = 11 * y.var(ddof=1) / stats.chi2(11).ppf([0.975, 0.025])
    assert mle.interval("variance") == pytest.approx(variances)
    assert mle.interval("precision") == pytest.approx(1 / variances[::-1])


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_a_normal_quantile_has_nearly_the_noncentral_t_interval(share):
    y = np.random.default_rng(0).normal(3, 2, 30)
    exact = y.mean() + stats.sem(y) * stats.nct(29, stats.norm.ppf(share) * 30**0.5).ppf([0.025, 0.975])
    mle = pmlik.iid(y, "normal").derive(q=f"quantile({share})").find_MLE()
    adjusted, plain = (np.abs(mle.interval("q", adjust=adjust) - exact).max() for adjust in (True, False))
    assert adjusted < min(plain, 0.05 * np.ptp(exact))


def test_a_quantity_that_the_supports_edges_hold_has_no_error():
    mle = pmlik.iid(np.linspace(2, 5, 40), "uniform").derive(q="quantile(0.9)").find_MLE()
    assert mle.table.loc["q"].tolist() == pytest.approx([4.7, np.nan], nan_ok=True)


def test_a_washout_plot_says_where_a_quantity_is_undefined():
    model = pmlik.iid(np.linspace(-1, 1.1, 20), "normal").derive(q="log(mu)")
    figure = model.washout([10, 20], 1, random_seed=0).plot("q", kind="densities")
    assert [text.get_text() for axes in figure.axes for text in axes.texts] == ["undefined on some draws"] * 2
