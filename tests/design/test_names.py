"""A column's name never changes a result."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pmlik

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RNG.exponential(200, 60), "b": RNG.uniform(1, 2, 60), "y": RNG.normal(size=60)})
FRAME["k"], FRAME["kind"] = np.arange(60) % 3, RNG.choice(["p", "q", "r"], 60)
MICRO, MU = "\N{MICRO SIGN}g", "\N{GREEK SMALL LETTER MU}g"  # Python reads both as the second
PAIRS = [
    *[("CD4+", "CD4-"), ("class", "dose (µg)"), ("a b", "a_b"), ("a b", "a b c"), (MICRO, MU), ("x²", "x2")],
    *[("scale", "log"), ("np", "C"), ("I", "Q"), ("e", "p"), ("lambda", "None"), ("it's", 'a"b'), ("1", "0")],
    *[("a\\b", "a:b"), ("_bare_61_", "a"), (".", "~"), ("a|b", "{b}")],
]


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_in_code_on_new_rows_and_in_a_file(a, b, tmp_path):
    formula = "y ~ scale({a}) + scale({b}) + np.log({b}) + I({a} * {a} * {b}) + exp({b}):C(k)"
    expected = smf.ols(formula.format(a="a", b="b").replace("scale", "center").replace("exp", "np.exp"), FRAME).fit()
    named = FRAME.rename(columns={"a": a, "b": b})
    model = pmlik.regression(formula.format(a=f"`{a}`", b=f"`{b}`"), named)
    pmlik.save(model, tmp_path / "model.nc", fit=model.find_MLE())
    saved = pmlik.load(tmp_path / "model.nc")
    predicted = saved.model.predict(saved.results["fit"], named[:4])["mean"]
    assert predicted.to_numpy() == pytest.approx(expected.fittedvalues[:4], rel=1e-6)
    assert saved.results["fit"].params["Intercept"] == pytest.approx(expected.params["Intercept"], rel=1e-6)


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_as_a_term_and_as_the_response(a, b):
    fit = pmlik.regression(f"`{a}` ~ `{b}`", FRAME.rename(columns={"a": a, "b": b})).find_MLE()
    assert fit.params[["Intercept", b]].to_numpy() == pytest.approx(smf.ols("a ~ b", FRAME).fit().params)


@pytest.mark.parametrize("name", ["scale", "C", "log", "np", "Treatment", "class", "yield", MICRO, "Sepal.Length"])
def test_a_name_without_backticks(name):
    formula = "y ~ scale({0}) + np.log({0}) + C(k, Treatment(1))"
    plain = pmlik.regression(formula.format("a"), FRAME).find_MLE().params
    named = pmlik.regression(formula.format(name), FRAME.rename(columns={"a": name})).find_MLE().params
    assert named.to_numpy() == pytest.approx(plain.to_numpy())
    assert named.index[1] == f"scale({name})"


def test_labels_and_messages_keep_the_spelling():
    frame = FRAME.rename(columns={"a": "CD4+", "kind": "the kind"})
    model = pmlik.regression("y ~ scale(`CD4+`) + log(`b`) + scale(Q('b')):`the kind`", frame)
    assert list(model.priors)[1:4] == ["scale(`CD4+`)", "log(`b`)", "scale(Q('b')):the kind"]
    with pytest.raises(pmlik.InputError, match=r"factor `nope\(`CD4\+`\)`"):
        pmlik.regression("y ~ nope(`CD4+`)", frame)


@pytest.mark.parametrize(
    ("formula", "family", "name", "label"),
    [
        ("k ~ {}", "categorical", "outcome", "outcome[1]"),
        ("k ~ {}", "ordered_logistic", "cutpoint", "cutpoint"),
        ("k ~ {}", "ordered_logistic", "cutpoints", "cutpoints_coef"),
        ("k ~ {}", "poisson", "mu", "mu"),
        ("y ~ {} + kind", "normal", "kind_dim", "kind_dim"),
        ("y ~ {}", "normal", "sigma", "sigma_coef"),
        ("y ~ {}", "normal", "draw", "draw_coef"),
        ("y ~ {}", "normal", "row", "row"),
    ],
)
def test_a_predictor_named_as_a_dimension_or_a_parameter(formula, family, name, label, tmp_path):
    plain = pmlik.regression(formula.format("b"), FRAME, family)
    named = pmlik.regression(formula.format(name), FRAME.rename(columns={"b": name}), family)
    fit = named.find_MLE()
    assert label in fit.params
    assert fit.params.to_numpy() == pytest.approx(plain.find_MLE().params.to_numpy())
    assert len(named.pymc.free_RVs) == len(plain.pymc.free_RVs)
    pmlik.save(named, tmp_path / "model.nc", draws=named.sample(random_seed=0))
    saved = pmlik.load(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(
        saved.model.predict(saved.results["draws"]), plain.predict(plain.sample(random_seed=0))
    )


@pytest.mark.parametrize("name", ["component", "w", "mu", "row", "chain"])
def test_a_sample_named_as_a_dimension_or_a_parameter(name):
    values = FRAME["y"] + 8 * (FRAME["k"] == 0)
    plain, named = (pmlik.mixture(values.rename(each), "normal", 2) for each in ("y", name))
    assert named.sample(random_seed=0)["posterior"].equals(plain.sample(random_seed=0)["posterior"])
    assert len(named.pymc.observed_RVs) == 1


def test_a_column_named_as_another_formulas_coefficient():
    plain = pmlik.regression("y ~ a", FRAME, formulas={"sigma": "~ b"}).find_MLE().params
    named = pmlik.regression("y ~ sigma_b", FRAME.rename(columns={"a": "sigma_b"}), formulas={"sigma": "~ b"})
    pd.testing.assert_series_equal(named.find_MLE().params, plain.rename({"a": "sigma_b_coef"}))
