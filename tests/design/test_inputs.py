import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import pmlik

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": RNG.normal(size=90),
        "x": RNG.uniform(1, 5, 90),
        "k": RNG.integers(1, 4, 90),
        "party": RNG.choice(["red", "green", "blue"], 90),
        "sex": RNG.choice(["M", "F"], 90),
    }
)


def labels(formula, data=FRAME, **options):
    return list(pmlik.regression(formula, data, **options).find_MLE().params.index)


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda frame: {n: list(frame[n]) for n in frame}])
def test_other_containers_give_the_same_fit(convert):
    fits = [pmlik.regression("y ~ x + party", data).find_MLE().params for data in (FRAME, convert(FRAME))]
    pd.testing.assert_series_equal(*fits)


@pytest.mark.parametrize(
    "formula",
    ["y ~ x * party", "y ~ 0 + party:sex", "y ~ party:sex", "y ~ C(k) + I(x**2)", "y ~ x + x:sex", "y ~ np.log(x) - 1"],
)
def test_formulas_span_what_statsmodels_does(formula):
    ours, theirs = pmlik.regression(formula, FRAME).find_MLE(), smf.ols(formula, FRAME).fit()
    assert ours.log_likelihood == pytest.approx(theirs.llf)
    assert ours.n_params == len(theirs.params) + 1


def test_labels():
    assert labels("y ~ log(x) + party * sex", formulas={"sigma": "~ x"}) == [
        *("Intercept", "log(x)", "party[green]", "party[red]", "sex[M]"),
        *("party:sex[green, M]", "party:sex[red, M]", "sigma_Intercept", "sigma_x"),
    ]
    ordered = FRAME.assign(party=pd.Categorical(FRAME["party"], ["red", "unused", "blue", "green"]))
    assert labels("y ~ party", ordered)[1:3] == ["party[blue]", "party[green]"]
    assert labels("y ~ `a b` + I(k/2)", FRAME.rename(columns={"x": "a b"}))[1:3] == ["a b", "I(k ÷ 2)"]
    assert labels("party ~ x", family="categorical") == ["Intercept[green]", "Intercept[red]", "x[green]", "x[red]"]


def test_powers_of_integers_do_not_overflow():
    frame = {"k": np.arange(1, 30) * 1000, "y": (np.arange(1, 30) / 10.0) ** 5 + RNG.normal(size=29) * 1e-6}
    assert pmlik.regression("y ~ I(k**5)", frame).find_MLE().params.iloc[1] == pytest.approx(1e-20, rel=1e-6)


def test_yes_and_no_in_any_spelling_are_one_and_zero():
    assert pmlik.iid(["Yes", "no", "YES ", "yes"], "bernoulli").find_MLE().params["p"] == pytest.approx(0.75)
    assert pmlik.iid(["well", "ill", "ill", "ill"], "bernoulli").find_MLE().params["p"] == pytest.approx(0.25)


def test_a_fixed_coefficient_is_an_offset():
    fixed = pmlik.regression("y ~ x + k", FRAME, fixed={"k": 2}).find_MLE()
    offset = pmlik.regression("y ~ x", FRAME, offset=2 * FRAME["k"]).find_MLE()
    pd.testing.assert_series_equal(fixed.params, offset.params)


def test_with_data_keeps_priors_levels_and_transform_state():
    model = pmlik.regression("y ~ scale(x) + party", FRAME)
    moved = model.with_data(FRAME.assign(x=FRAME["x"] + FRAME["x"].std()))
    before, after = model.find_MLE().params, moved.find_MLE().params
    assert after["Intercept"] == pytest.approx(before["Intercept"] - before["scale(x)"])
    assert repr(moved.priors) == repr(model.priors)
    fewer = model.with_data(FRAME[FRAME["party"] != "red"])
    assert fewer.find_MAP().params["party[red]"] == pytest.approx(0, abs=0.2)


def test_a_model_does_not_see_later_changes_to_its_data():
    y, x = FRAME["y"].to_numpy().copy(), FRAME["x"].to_numpy().copy()
    models = pmlik.iid(y, "gumbel"), pmlik.regression("y ~ x", {"y": y, "x": x}, "gumbel")
    expected = [model.predict(model.find_MLE()) for model in models]
    y[:], x[:] = 0, 0
    for model, before in zip(models, expected, strict=True):
        pd.testing.assert_frame_equal(model.predict(model.find_MLE()), before)


def test_missing_rows_are_dropped_aloud():
    frame = FRAME.assign(x=FRAME["x"].mask(FRAME.index < 3), party=FRAME["party"].mask(FRAME.index == 50))
    with pytest.warns(pmlik.PmlikWarning, match="Dropped 4 of 90 rows .missing x: 3, missing party: 1"):
        model = pmlik.regression("y ~ x + party", frame)
    assert model.find_MLE().log_likelihood == pytest.approx(smf.ols("y ~ x + party", frame).fit().llf)


def test_a_transform_counts_weighted_rows_as_repeats():
    weighted = pmlik.regression("y ~ scale(x)", FRAME, weights="k").find_MLE()
    repeated = pmlik.regression("y ~ scale(x)", FRAME.loc[FRAME.index.repeat(FRAME["k"])]).find_MLE()
    pd.testing.assert_series_equal(weighted.params, repeated.params)


def test_only_a_polars_enum_has_its_own_order():
    frame, order = pl.from_pandas(FRAME.sort_values("party", ascending=False)), ["green", "red", "blue"]
    assert labels("y ~ party", frame.cast({"party": pl.Categorical}))[1:3] == ["party[green]", "party[red]"]
    assert labels("y ~ party", frame.cast({"party": pl.Enum(order)}))[1:3] == ["party[red]", "party[blue]"]


def test_later_edits_to_a_data_frame_are_not_seen():
    frame = FRAME.copy()
    model = pmlik.regression("y ~ x", frame)
    before = model.predict(model.find_MLE())
    frame.loc[:, "x"] = 0.0
    pd.testing.assert_frame_equal(model.predict(model.find_MLE()), before)


def regress(formula="y ~ x", family="normal", data=FRAME, **options):
    return lambda: pmlik.regression(formula, data, family, **options)


STRAY = FRAME.assign(x=FRAME["x"].astype(object).mask(FRAME.index == 7, "n/a"))
REFUSALS = [
    (regress("y ~ partyy"), "Did you mean 'party'"),
    (regress("y ~ x +"), "lacks a term"),
    (regress("~ x"), "one response"),
    (regress("y ~ log(x - 2)"), r"log\(x - 2\).* nan in row \d"),
    (regress("y ~ nope(x)"), "nope"),
    (regress(data=STRAY), "'x' has 'n/a' in row 7"),
    (regress(data=FRAME.assign(x=FRAME["x"].astype(str))), "stored as text"),
    (regress(data=FRAME.assign(x=pd.date_range("2020", periods=90))), "Convert it to numbers"),
    (regress(data=FRAME.iloc[:0]), "no usable rows"),
    (regress(data=FRAME.to_numpy()), "data frame"),
    (regress("y ~ mu", data=FRAME.rename(columns={"x": "mu"}), fixed={"mu": 1}), r"call the term I\(mu\)"),
    (regress("y ~ 0 + Intercept", data=FRAME.rename(columns={"x": "Intercept"})), r"write I\(Intercept\)"),
    (regress("y ~ Intercept", data=FRAME.rename(columns={"x": "Intercept"})), "named 'Intercept'"),
    (lambda: pmlik.iid([1.0, 2], "normal").sample(target_accept=2), "target_accept"),
    (lambda: pmlik.iid([1.0, 2], "normal").sample(random_seed=-1), "random_seed"),
    (lambda: pmlik.iid([0, 1], "bernoulli", weights=[7e9, 3e9]).washout(), "shuffle"),
    (regress("party ~ x", "bernoulli"), "two values"),
    (regress("k ~ x", "bernoulli"), "0 or 1"),
    (regress("k ~ x", "binomial"), "trials"),
    (regress("k ~ x", "binomial", trials=2), "more successes than trials"),
    (regress(weights="x"), "weights are whole numbers"),
    (regress(event="k"), "1 for observed"),
    (regress(truncation=(0, None)), "outside the truncation"),
    (regress(interval=("x", "y")), "above the interval's upper end"),
    (regress(link="logit"), "identity"),
    (regress(fixed={"sigma": -1}), "cannot be fixed at -1"),
    (regress(fixed={"sigm": 1}), "Did you mean 'sigma'"),
    (regress(formulas={"nu": "~ x"}), "sigma"),
    (regress(family="uniform"), "no meaning"),
    (regress("y ~ id", data={"y": np.ones(3000), "id": [f"a{at}" for at in range(3000)]}), r"limit.*\(1\|id\)"),
    (lambda: pmlik.iid([1, 2], "normal", weights=[1, 2, 3]), "3 values"),
    (lambda: pmlik.iid(np.ones((3, 2)), "normal"), "one value a row"),
    (lambda: pmlik.iid([1.0, 2], "normal", interval=([1, np.nan], [1, 3])), "open end"),
    (lambda: pmlik.iid(FRAME["y"], "normal", weights=FRAME["k"][::-1]), "different orders"),
    (lambda: pmlik.iid([1.0, 2], "normal", weights=[1, 2]).with_data([3.0]), "give weights="),
    (lambda: pmlik.iid([1.0, 2], "normal").sample(draws=10**9), "limit"),
    (lambda: pmlik.iid([1.0, 2], "normal").find_MLE(initvals={"sigma": -1}), "domains"),
    (lambda: pmlik.iid(RNG.normal(size=(99, 30)), "mv_normal"), "limit"),
]


@pytest.mark.parametrize(("call", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        call()
