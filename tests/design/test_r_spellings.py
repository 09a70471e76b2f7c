"""offset(), factor(), cbind(), Surv(), the dot and cubic splines in formulas."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import pmlik
from pmlik import builders, storage

RNG, N = np.random.default_rng(0), 60
ROWS = pd.DataFrame({"x": RNG.normal(size=N), "z": RNG.uniform(1, 3, N), "k": np.arange(N) % 3})
ROWS["g"] = RNG.choice(["a", "b"], N)
ROWS["y"] = np.sin(ROWS.x) + ROWS.z + RNG.normal(0, 0.3, N)
ROWS["count"] = RNG.poisson(3 * ROWS.z)
ROWS["n"] = RNG.integers(5, 15, N)
ROWS["s"] = RNG.binomial(ROWS.n, 0.4)
ROWS["f"] = ROWS.n - ROWS.s
ROWS["time"], ROWS["status"] = 1 + RNG.weibull(1.5, N), RNG.choice([1, 2], N, p=[0.3, 0.7])
OBSERVED = ROWS.status - 1


def estimates(*arguments, **options):
    return pmlik.regression(*arguments, **options).find_MLE().params


def reloaded(model, tmp_path):
    pmlik.save(model, tmp_path / "m.nc")
    return pmlik.load(tmp_path / "m.nc").model


def from_recipe(model, data):
    exec(storage.recipe(model), names := {"data": data})
    return names["model"]


def test_offsets_add_up_and_follow_new_rows(tmp_path):
    expected = smf.poisson("count ~ g", ROWS, offset=np.log(ROWS.z) + ROWS.x / 9 + 1).fit(disp=0).params.to_numpy()
    model = pmlik.regression("count ~ g + offset(log(z)) + offset(x / 9)", ROWS, "poisson", offset=1)
    model = reloaded(model, tmp_path)
    fit = model.find_MLE()
    assert fit.params.to_numpy() == approx(expected)
    assert model.predict(fit, {"g": ["a"], "z": [50], "x": [0]})["mean"].item() == approx(50 * np.exp(expected[0] + 1))


def test_an_offset_in_another_parameters_formula():
    found = estimates("y ~ x", ROWS, formulas={"sigma": "~ offset(log(z))"})
    assert found.to_numpy()[:2] == approx(smf.wls("y ~ x", ROWS, weights=ROWS.z**-2).fit().params.to_numpy())


@pytest.mark.parametrize("maker", ["factor", "as.factor"])
def test_a_number_as_a_factor(maker, tmp_path):
    model = reloaded(pmlik.regression(f"y ~ {maker}(k)*x", ROWS), tmp_path)
    fit, expected = model.find_MLE(), smf.ols("y ~ C(k)*x", ROWS).fit()
    assert fit.params[f"{maker}(k)[2]"] == approx(expected.params["C(k)[T.2]"])
    assert model.predict(fit, ROWS.tail(1))["mean"].item() == approx(expected.fittedvalues.iloc[-1])
    with pytest.raises(pmlik.InputError, match="without this level"):
        model.predict(fit, {"k": [7], "x": [0]})


def test_factor_with_levels_as_a_group_and_as_a_response():
    assert estimates("y ~ factor(g, levels=c('b', 'a'))", ROWS).iloc[0] == approx(ROWS.y[ROWS.g == "b"].mean())
    assert "sd(k)" in pmlik.regression("y ~ (1|factor(k))", ROWS).variable_names
    assert estimates("factor(g) ~ x", ROWS, "bernoulli").equals(estimates("g ~ x", ROWS, "bernoulli"))


@pytest.mark.parametrize("left", ["cbind(s, f)", "cbind(s, n - s)", "cbind(n - f, f)"])
def test_successes_and_failures(left, tmp_path):
    expected = sm.GLM(ROWS[["s", "f"]], sm.add_constant(ROWS.x), sm.families.Binomial()).fit()
    model = reloaded(pmlik.regression(f"{left} ~ x", ROWS.head(20), "binomial"), tmp_path).with_data(ROWS)
    fit = model.find_MLE()
    assert (*fit.params, fit.log_likelihood) == approx((*expected.params, expected.llf))
    assert model.predict(fit, ROWS)["mean"].to_numpy() == approx(expected.fittedvalues * ROWS.n)
    assert model.predict(fit, ROWS[["x"]], trials=1)["mean"].to_numpy() == approx(expected.fittedvalues)
    assert from_recipe(model, ROWS).find_MLE().log_likelihood == approx(expected.llf)
    parts = dd.from_pandas(ROWS, npartitions=3)
    assert estimates(f"{left} ~ x", parts, "binomial").to_numpy() == approx(expected.params)


@pytest.mark.parametrize(
    "left",
    ["Surv(time, status)", "Surv(time, status == 2)", "Surv(event=dead, time=time)", "Surv(time, end == 'died')"],
)
def test_codings_of_events(left, tmp_path):
    rows = ROWS.assign(dead=OBSERVED == 1, end=np.where(OBSERVED, "died", "left"))
    for data in (rows, dd.from_pandas(rows.sort_values("status", ignore_index=True), npartitions=6)):
        assert estimates(f"{left} ~ 1", data, "exponential").item() == approx(np.log(ROWS.time.sum() / OBSERVED.sum()))
    model = reloaded(pmlik.regression(f"{left} ~ 1", rows, "exponential"), tmp_path)
    censored = rows[OBSERVED == 0]  # all 1s, which alone would be read as observed
    assert model.with_data(censored).log_likelihood({"Intercept": 0}) == approx(-censored.time.sum())
    assert from_recipe(model, rows).log_likelihood({"Intercept": 0}) == approx(-ROWS.time.sum())


def test_delayed_entry():
    found = estimates("Surv(z / 4, time, status) ~ 1", ROWS, "exponential").item()
    assert found == approx(np.log((ROWS.time - ROWS.z / 4).sum() / OBSERVED.sum()))


def test_a_missing_status_is_not_a_censored_row():
    with pytest.warns(pmlik.PmlikWarning, match="missing status: 1"):
        model = pmlik.regression("Surv(time, status == 2) ~ x", ROWS.assign(status=ROWS.status.shift()), "weibull")
    assert model.n == N - 1


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y ~ .", {}, ["Intercept", "x", "z", "g", "n", "sigma"]),
        ("log(z) ~ . - g - 1", {"weights": "n"}, ["x", "y", "sigma"]),
        ("y ~ (. - g - n)^2", {"weights": "n"}, ["Intercept", "x", "z", "x:z", "sigma"]),
        ("y ~ . + offset(z) + (1|g) - n", {}, ["Intercept", "x", "sd(g)", "sigma", "1|g"]),
        ("y ~ g * (. - n - z) + I(x**2)", {}, ["Intercept", "g", "x", "I(x ** 2)", "g:x", "sigma"]),
        ("y ~ 1", {"formulas": {"sigma": "~ . - z - g - n"}}, ["Intercept", "sigma_Intercept", "sigma_x"]),
    ],
)
def test_the_dot(formula, options, expected):
    assert pmlik.regression(formula, ROWS[["x", "y", "z", "g", "n"]], **options).variable_names == expected


def test_the_dot_leaves_out_row_names_and_takes_more_columns_than_python_can_recurse_over():
    wide = pd.DataFrame(columns=["Unnamed: 0", "y", *(f"x{at}" for at in range(1200))])
    design = builders.stated_design("y ~ .", "normal", None, None, None, wide, {})
    spelt = builders.stated_design(design.predictors[0].formula, "normal", None, None, None, None, {})
    assert spelt.columns() == list(wide.columns[1:])


def test_the_dot_is_spelt_out_once(tmp_path):
    rows = ROWS[["x", "y", "z"]].rename(columns={"x": "body mass", "z": "class"})
    model = reloaded(pmlik.regression("y ~ .", rows), tmp_path).with_data(rows.assign(later=ROWS.k))
    assert model.find_MLE().params.to_numpy()[:3] == approx(smf.ols("y ~ x + z", ROWS).fit().params.to_numpy())


@pytest.mark.parametrize(
    ("right", "same_space"),
    [
        ("cr(x, df=4)", "0 + cr(x, df=5)"),
        ("cs(x, df=4)", "0 + cr(x, df=5)"),
        ("cc(x, df=4)", "0 + cc(x, df=5)"),
        ("g * cr(x, df=3)", "0 + C(g):cr(x, df=4)"),
        ("0 + g + cr(x, df=3)", "g + cr(x, df=3, constraints='center')"),
        ("0 + cr(x, df=4) + cr(z, df=3)", "0 + cr(x, df=4) + cr(z, df=3, constraints='center')"),
        ("z:cr(x, df=4)", "z:cr(x, df=4)"),
    ],
)
def test_cubic_splines_beside_a_constant(right, same_space, tmp_path):
    model = reloaded(pmlik.regression(f"y ~ {right}", ROWS), tmp_path)
    expected = smf.ols(f"y ~ {same_space}", ROWS).fit().fittedvalues
    assert model.predict(model.find_MLE(), ROWS.head(5))["mean"].to_numpy() == approx(expected[:5])


def test_splines_are_centred_alike_for_weighted_and_partitioned_rows():
    expected = estimates("y ~ cr(x, df=3)", repeated := ROWS.loc[ROWS.index.repeat(ROWS.n)].reset_index()).to_numpy()
    assert estimates("y ~ cr(x, df=3)", ROWS, weights="n").to_numpy() == approx(expected)
    assert estimates("y ~ cr(x, df=3)", dd.from_pandas(repeated, npartitions=3)).to_numpy() == approx(expected)


def test_a_stored_spline_that_was_not_centred_stays_so(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pmlik.design.matrices.encoder.centring_state", lambda *_: {})
        pmlik.save(pmlik.regression("y ~ cr(x, df=4)", ROWS), tmp_path / "m.nc")
    model, point = pmlik.load(tmp_path / "m.nc").model, {"Intercept": 0, "cr(x, df=4)": 2, "sigma": 1}
    assert model.log_likelihood(point) == approx(model.log_likelihood(point | {"Intercept": 2, "cr(x, df=4)": 0}))


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("y ~ x:offset(z)", "normal", {}, "term of its own"),
        ("y ~ log(offset(z))", "normal", {}, "term of its own"),
        ("y ~ (offset(z)|g)", "normal", {}, "group term"),
        ("y ~ offset(g)", "normal", {}, "Cannot evaluate"),
        ("y ~ offset(poly(x, 2))", "normal", {}, "one column"),
        ("y ~ offset(x)", "normal", {"fixed": {"offset(x)": 2}}, "Unknown parameter"),
        ("k ~ offset(x)", "categorical", {}, "one linear predictor"),
        ("cbind(s, f) ~ x", "normal", {}, "'binomial'"),
        ("cbind(s, f, n) ~ x", "binomial", {}, "successes and then the failures"),
        ("cbind(s, f) ~ x", "binomial", {"trials": "n"}, "leave that option out"),
        ("cbind(s, f - 9) ~ x", "binomial", {}, "whole numbers of 0 or more"),
        ("cbind(s, g) ~ x", "binomial", {}, "not text"),
        ("Surv(time, k) ~ x", "weibull", {}, "status == 2"),
        ("Surv(time, z > z.mean()) ~ x", "weibull", {}, "other rows"),
        ("Surv(time, z, type='interval2') ~ x", "weibull", {}, "interval="),
        ("Surv(time, status, type='left') ~ x", "weibull", {}, "interval="),
        ("Surv(time, status) ~ x", "weibull", {"event": "k"}, "leave that option out"),
        ("Surv() ~ x", "weibull", {}, "The forms are"),
        ("y ~ . - xx", "normal", {}, "Unknown column 'xx'"),
        ("y ~ . + x^2", "normal", {}, r"I\(x\*\*2\)"),
        ("y ~ log(.)", "normal", {}, "Cannot read"),
        ("y ~ (.|g)", "normal", {}, "group term"),
    ],
)
def test_refusals(formula, family, options, message):
    with pytest.raises(pmlik.InputError, match=message):
        pmlik.regression(formula, ROWS, family, **options)
