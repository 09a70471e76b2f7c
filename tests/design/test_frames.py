"""Any library's frame or column gives what the same data gives in pandas."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import pmlik
from pmlik.design.columns import frames

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"y": RNG.normal(size=60), "x": RNG.normal(size=60), "w": RNG.integers(1, 4, 60), "g": ["z", "a", "m"] * 20}
)


def encoded(frame):
    table = pa.table({name: pa.array(frame[name]) for name in frame})
    return table.drop_columns("g").append_column("g", table["g"].dictionary_encode())


KINDS = {
    "Polars": pl.from_pandas,
    "Polars, lazy": lambda frame: pl.from_pandas(frame).lazy().cast({"g": pl.Categorical}),
    "Polars, as Arrow": lambda frame: pl.from_pandas(frame).cast({"g": pl.Categorical}).to_arrow(),
    "Arrow": pa.table,
    "Arrow batch": pa.record_batch,
    "Arrow dictionary": encoded,
    "Arrow chunks": lambda frame: pa.concat_tables([encoded(frame[:1]), encoded(frame[1:])]),
    "Arrow in pandas": lambda frame: encoded(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow in a dict": lambda frame: {name: encoded(frame)[name].combine_chunks() for name in frame},
}


@pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)
def test_regression_new_data_and_prediction(convert):
    model = pmlik.regression("y ~ x + g", convert(FRAME))
    fit, theirs = model.find_MLE(), smf.ols("y ~ x + g", FRAME).fit()
    assert fit.params[["x", "g[m]", "g[z]"]].to_numpy() == approx(theirs.params[["x", "g[T.m]", "g[T.z]"]].to_numpy())
    new = FRAME[1:3].reset_index(drop=True)
    assert model.predict(fit, convert(new))["mean"].to_numpy() == approx(theirs.predict(new).to_numpy())
    half = model.with_data(convert(FRAME[:30]))
    assert half.find_MLE().log_likelihood == approx(smf.ols("y ~ x + g", FRAME[:30]).fit().llf)
    assert frames.row_count(convert(FRAME)) == 60


COLUMNS = {
    "Polars": pl.from_pandas,
    "Polars frame": lambda column: pl.from_pandas(column.to_frame()),
    "Arrow": pa.array,
    "Arrow chunks": lambda column: pa.chunked_array([pa.array(column[:7]), pa.array(column[7:])]),
    "Arrow table": lambda column: pa.table(column.to_frame()),
}


@pytest.mark.parametrize("convert", COLUMNS.values(), ids=COLUMNS)
def test_samples_and_options(convert):
    fit = pmlik.iid(convert(FRAME.y), "normal", weights=convert(FRAME.w)).find_MLE()
    assert fit.params["mu"] == approx(np.average(FRAME.y, weights=FRAME.w))
    mixed = pmlik.mixture(convert(FRAME.y), "normal", 2)
    np.testing.assert_array_equal(mixed.source.data.frame["y"], FRAME.y)


def test_a_table_of_several_responses():
    fit = pmlik.iid(pa.table(FRAME[["y", "x"]]), "mv_normal").find_MLE()
    assert fit.params.to_numpy()[:2] == approx(FRAME[["y", "x"]].mean().to_numpy())


def test_a_lazy_frame_computes_only_the_models_columns():
    lazy = pl.from_pandas(FRAME).lazy().with_columns(fails=pl.col("g").cast(pl.Int64))
    assert pmlik.regression("y ~ 1", lazy).find_MLE().params["Intercept"] == approx(FRAME.y.mean())


@pytest.mark.parametrize("kind", ["Polars, lazy", "Arrow dictionary", "Arrow in pandas"])
def test_nulls_are_dropped_aloud(kind):
    holed = FRAME.assign(g=FRAME.g.mask(FRAME.index == 4), x=FRAME.x.mask(FRAME.index == 9))
    with pytest.warns(pmlik.PmlikWarning, match="Dropped 2 of 60"):
        model = pmlik.regression("y ~ x + g", KINDS[kind](holed))
    assert model.find_MLE().log_likelihood == approx(smf.ols("y ~ x + g", holed).fit().llf)


ORDER = ["z", "m", "a"]


@pytest.mark.parametrize(
    ("data", "levels", "is_ordered"),
    [
        (pl.LazyFrame({"g": ORDER}, {"g": pl.Enum(ORDER)}), ORDER, True),
        (pl.DataFrame({"g": ORDER}, {"g": pl.Categorical}), sorted(ORDER), False),
        (pa.table({"g": pa.DictionaryArray.from_arrays([2, 0, 1], ORDER, ordered=True)}), ORDER, True),
        (pa.table({"g": pa.array([3, None, 1]).dictionary_encode(null_encoding="encode")}), [1, 3], False),
        (pa.table(pd.DataFrame({"g": pd.Categorical(sorted(ORDER), ORDER)})), ORDER, False),
    ],
)
def test_levels_keep_only_an_order_that_was_stated(data, levels, is_ordered):
    column = frames.assemble(frames.select(data, ["g"]))["g"]
    assert (frames.levels_of(column), column.cat.ordered) == (levels, is_ordered)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pl.LazyFrame({"y": [1.0], "xx": [2.0]}), "Did you mean 'xx'"),
        (pa.table([[1.0], [2.0], [3.0]], names=["y", "x", "x"]), "same name.*'x'"),
        (pl.Series([1.0]), "data frame"),
        (pl.DataFrame({"y": [1.0, 2.0, 4.0], "x": [[1], [2, 3], [4]]}), "'x' must be one value a row"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(pmlik.InputError, match=message):
        pmlik.regression("y ~ x", data)
