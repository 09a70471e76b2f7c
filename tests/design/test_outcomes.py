"""The outcomes of a labelled response, and their order."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pmlik
from pmlik.storage import recipe

RNG = np.random.default_rng(0)
X = RNG.normal(size=150)
CODES = np.digitize(X + RNG.logistic(size=150), [-0.7, 0.8])
SLOPE = OrderedModel(CODES, X[:, None], distr="logit").fit(method="newton", disp=False).params[0]
WORDS = ["low", "medium", "high"]


def rows(levels):
    return pd.DataFrame({"x": X, "y": np.array(levels)[CODES]})


def as_categorical(levels, categories, ordered=False):
    return rows(levels).astype({"y": pd.CategoricalDtype(categories, ordered)})


def slope(model):
    return model.find_MLE().params["x"]


IN_ORDER = {
    "words": (rows(WORDS), WORDS),
    "words in partitions": (dd.from_pandas(rows(WORDS).sort_values("y"), 3, sort=False), WORDS),
    "levels over a Categorical's order": (as_categorical(WORDS, WORDS[::-1], ordered=True), WORDS),
    "descending numbers, listed as text": (rows([3, 2, 1]), ["3", "2", "1"]),
    "numbers as text": (rows(["5", "10", "20"]), None),
    "negative numbers as text": (rows(["-2", "-1", "0.5"]), None),
    "a Categorical of numbers as text": (rows(["5", "10", "20"]).astype({"y": "category"}), None),
    "an unused lowest level": (as_categorical(WORDS, ["none", *WORDS], ordered=True), None),
    "an unused middle level": (as_categorical(WORDS, ["low", "fair", "medium", "high"], ordered=True), None),
    "bands": (pd.DataFrame({"x": X, "y": pd.cut(CODES, [-1, 0, 1, 2, 3])}), None),
}


@pytest.mark.parametrize(("data", "levels"), IN_ORDER.values(), ids=IN_ORDER)
def test_an_ordinal_response_is_fitted_in_its_order_and_so_is_its_recipe(data, levels):
    model, names = pmlik.regression("y ~ x", data, "ordered_logistic", levels=levels), {"data": data}
    exec(recipe(model), names)
    assert [slope(model), slope(names["model"])] == pytest.approx([SLOPE, SLOPE], rel=1e-4)


def test_the_order_survives_a_file_and_new_data(tmp_path):
    pmlik.save(pmlik.regression("y ~ x", rows(WORDS)[:40], "ordered_logistic", levels=WORDS), tmp_path / "model.nc")
    assert slope(pmlik.load(tmp_path / "model.nc").model.with_data(rows(WORDS))) == pytest.approx(SLOPE, rel=1e-4)


@pytest.mark.parametrize(
    "data", [rows(WORDS), as_categorical(WORDS, WORDS), rows(["1", "2", "3+"]), as_categorical([3, 2, 1], [3, 2, 1])]
)
def test_an_order_is_never_guessed(data):
    with pytest.raises(pmlik.InputError, match="levels="):
        pmlik.regression("y ~ x", data, "ordered_logistic")
    with pytest.raises(pmlik.InputError, match="levels="):
        pmlik.iid(data["y"], "ordered_logistic")


@pytest.mark.parametrize(
    ("family", "levels", "cause"),
    [
        ("ordered_logistic", ["low", "Medium", "high"], "has 'medium' in row"),
        ("ordered_logistic", "low,medium,high", "in order"),
        ("ordered_logistic", set(WORDS), "in order"),
        ("ordered_logistic", [*WORDS, "low"], "once each"),
        ("ordered_logistic", [*WORDS, None], "once each"),
        ("bernoulli", WORDS, "two levels"),
        ("poisson", WORDS, "takes numbers"),
    ],
)
def test_bad_levels(family, levels, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        pmlik.iid(rows(WORDS)["y"], family, levels=levels)


def test_levels_name_the_success_and_the_reference():
    assert pmlik.iid(["yes", "no", "no", "no"], "bernoulli", levels=["yes", "no"]).find_MLE().params[
        "p"
    ] == pytest.approx(0.75)
    expected = sm.MNLogit(CODES, sm.add_constant(X)).fit(disp=False).params[1]
    fit = pmlik.regression("y ~ x", rows(WORDS), "categorical", levels=WORDS).find_MLE()
    assert fit.params[["x[medium]", "x[high]"]].tolist() == pytest.approx(expected)


def test_a_categoricals_unused_level_is_left_out():
    expected = sm.MNLogit(CODES, sm.add_constant(X)).fit(disp=False).params.ravel()
    fit = pmlik.regression("y ~ x", as_categorical(WORDS, ["none", *WORDS]), "categorical").find_MLE()
    assert fit.params.tolist() == pytest.approx(expected)
    two = as_categorical(WORDS, WORDS)[CODES > 0]
    assert pmlik.iid(two["y"], "bernoulli").find_MLE().params["p"] == pytest.approx(np.mean(two["y"] == "high"))


def test_a_stated_level_is_kept_though_no_row_has_it():
    with pytest.warns(pmlik.PmlikWarning, match="No row of 'y' is 'top'"):
        model = pmlik.regression("y ~ x", rows(WORDS), "ordered_logistic", levels=[*WORDS, "top"])
    predicted = model.predict(model.sample(random_seed=0), {"x": [0]})["mean"][0]
    assert predicted.index.tolist() == [*WORDS, "top"]
    assert 0 < predicted["top"] < 3 / len(X)  # the rule of three


@pytest.mark.parametrize("coding", [[0, 1], [0.0, 1.0], [False, True], [1, 2], [-1, 1], ["dead", "alive"]], ids=str)
def test_the_logistic_distribution_is_not_logistic_regression(coding):
    with pytest.raises(pmlik.InputError, match="'bernoulli'"):
        pmlik.regression("y ~ x", rows([*coding, coding[1]]), "logistic")


def test_a_partitions_first_rows_do_not_make_a_response_binary():
    values = pd.Series(np.r_[np.arange(60) % 2, X])
    assert pmlik.iid(dd.from_pandas(values, 1), "logistic").n == len(values)
