import dataclasses
import datetime
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal, assert_series_equal

import pmlik


def stored(model, path, **results):
    pmlik.save(model, path, **results)
    return pmlik.load(path)


@pytest.mark.filterwarnings("ignore::pmlik.PmlikWarning")  # a group's sd may be on the edge
def test_each_kind_of_model_comes_back(model, path):
    fit = model.find_MAP()
    saved = stored(model, path, fit=fit)
    assert repr(saved.model) == repr(model)
    assert saved.model.source.data_notes() == model.source.data_notes()
    assert_frame_equal(saved.model.source.data.frame, model.source.data.frame)
    assert_series_equal(saved.model.find_MAP().params, fit.params, rtol=1e-9)
    assert_series_equal(saved.results["fit"].se, fit.se, check_exact=True)


def test_a_model_from_with_data_keeps_what_the_first_data_taught(frame, path):
    first = pmlik.regression("y ~ scale(x) + poly(z, 2) + cr(life, df=3, constraints='center') + kind", frame)
    model = first.with_data(frame[frame["kind"] != "a"][:30])
    fit = model.find_MAP()
    saved = stored(model, path, fit=fit)
    assert {k: p.text() for k, p in saved.model.priors.items()} == {k: p.text() for k, p in first.priors.items()}
    assert saved.model.priors["Intercept"].centred
    assert_frame_equal(saved.model.predict(saved.results["fit"], frame[-9:]), model.predict(fit, frame[-9:]))


def test_only_the_rows_and_columns_used_are_kept(frame, path):
    with pytest.warns(pmlik.PmlikWarning, match="Dropped 2 of 120"):
        model = pmlik.regression("y ~ x", frame.assign(x=frame["x"].mask(frame.index < 4)))
    data = stored(model, path).model.source.data
    assert_frame_equal(data.frame, frame[["y", "x"]][2:])
    assert data.omission == "Dropped 2 of 120 rows (missing x: 2)."


@pytest.mark.parametrize(
    "levels",
    [
        ["a/b", "Ünï 漢", ""],
        [" ", "nan", "None"],
        ["$", "a\nb", "'\"\\"],
        [10, 2, -1],
        [0.5, 1.5, 2.5],
        [True, False],
        pd.Categorical(["z", "y", "x"], ["z", "unused", "y", "x"]),
        pd.cut([1, 5, 9], [0, 2, 6, np.inf]),
        pd.array([3, 1, 2], "Int64"),
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    ],
    ids=lambda levels: repr(list(levels)),
)
def test_odd_names_and_levels_survive(levels, frame, path):
    column = pd.Series(levels).iloc[np.arange(len(frame)) % len(levels)].array
    data = pd.DataFrame({"km/h": frame["y"], "größe $": frame["x"], "a/b c": column})
    model = pmlik.regression("`km/h` ~ scale(`größe $`) + C(`a/b c`)", data)
    fit, tree = model.find_MLE(), model.sample(500, random_seed=1, log_likelihood=False)
    saved = stored(model, path, fit=fit, tree=tree)
    assert_frame_equal(saved.model.source.data.frame, data)
    assert saved.results["tree"].identical(tree)
    assert_frame_equal(saved.model.predict(saved.results["fit"], data[:4]), model.predict(fit, data[:4]))


def test_estimates_work_after_loading(frame, path):
    model = pmlik.regression("yes ~ x", frame, "bernoulli")
    fit = model.find_MLE(initvals={"x": 3})
    again = stored(model, path, fit=fit).results["fit"]
    assert (again.kind, again.aic) == ("MLE", pytest.approx(fit.aic))
    assert_series_equal(again.params, fit.params, check_exact=True)
    assert again.interval("x") == pytest.approx(fit.interval("x"), rel=1e-5)


def test_an_estimate_on_the_edge(path):
    model = pmlik.iid([1, 1, 1], "bernoulli")
    with pytest.warns(pmlik.PmlikWarning, match="edge"):
        fit = model.find_MLE()
    again = stored(model, path, fit=fit).results["fit"]
    assert (again.boundary, again.params["p"]) == (("p",), 1)
    assert again.interval("p") == pytest.approx((np.exp(-3.841459 / 6), 1), rel=1e-4)


def test_arviz_opens_the_first_tree(frame, path):
    model = pmlik.regression("y ~ x + kind", frame)
    first, second = model.sample(500, random_seed=1), model.laplace(500, random_seed=1, log_likelihood=False)
    first.attrs |= {"none": None, "flag": True, "nested": {1: (2.0, np.inf)}}
    saved = stored(model, path, table=frame, first=first, second=second)
    assert list(saved.results) == ["table", "first", "second"]
    assert saved.results["first"].identical(first)
    assert saved.results["second"].identical(second)
    assert_frame_equal(az.summary(az.from_netcdf(path)), az.summary(first))


def test_tables_and_the_parts_of_a_washout(frame, path):
    model = pmlik.iid(frame["yes"], "bernoulli", priors={"p": "Beta(8, 2)"})
    influence, washout = model.influence(random_seed=1), model.washout([10, 120], 1, random_seed=1)
    summary, enough = model.find_MLE().summary(), washout.enough()
    results = stored(model, path, influence=influence, data=washout.data, enough=enough, summary=summary).results
    assert_frame_equal(results["influence"].table, influence.table)
    assert repr(results["influence"]) == repr(influence)
    assert repr(results["summary"]) == repr(summary)
    xr.testing.assert_identical(results["data"], washout.data)
    assert_series_equal(results["enough"], enough)
    assert results["enough"].attrs == enough.attrs != {}


@pytest.mark.parametrize("rows", [3, 0])
def test_a_table_keeps_its_types(rows, frame, path):
    times = pd.to_datetime(["2020-01-01", None, "2020-07-01"])
    columns = {
        "text": ["a", None, "nul\0"],
        0: pd.array([1, None, 3], "Int64"),
        ("a", 1): times,
        "zoned": times.tz_localize("Europe/Paris"),
        "span": times - times[0],
        "mixed": [1, "a", 2.5],
        "real": [np.nan, np.inf, 1e-300],
        "big": [2**62 + 1, 0, -1],
    }
    table = pd.DataFrame(columns, pd.MultiIndex.from_arrays([["a", "a", "b"], [1, 2, 1]], names=["k", None]))[:rows]
    again = stored(pmlik.iid(frame["y"], "normal"), path, **{"$": table}).results["$"]
    assert_frame_equal(again, table, check_exact=True)


def test_saving_over_the_file_just_loaded(frame, path):
    model = pmlik.iid(frame["y"], "normal")
    saved = stored(model, path, tree=model.laplace(500, random_seed=1, log_likelihood=False))
    again = stored(saved.model, path, **saved.results, fit=saved.model.find_MLE())
    assert again.results["tree"].identical(saved.results["tree"])
    assert again.results["fit"].params["mu"] == pytest.approx(frame["y"].mean())
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(dataclasses.FrozenInstanceError):
        again.model = model


def test_format_1_still_opens():
    """Never write this file again: it stands for the files that users already have."""
    saved = pmlik.load(Path(__file__).with_name("format_1.nc"))
    model, mle = saved.model, saved.results["mle"]
    assert model.n == 8
    assert model.source.data.omission == "Dropped 1 of 9 rows (missing y: 1)."
    assert repr(model.priors["center(x)"]) == "Normal(mu=0, sigma=2)"
    assert model.priors["Intercept"].default
    assert model.priors["Intercept"].centred
    # Least squares for y = 1 + 2x + 3[site = é/w] ± 0.5, with x centred at the first data's mean of 2.
    expected = {"Intercept": 5, "center(x)": 2, "site[é/w]": 3, "sigma": 0.5}
    assert mle.params.to_dict() == pytest.approx(expected)
    assert model.predict(mle, {"x": [10], "site": ["é/w"]})["mean"].item() == pytest.approx(24)
    assert mle.interval("center(x)", adjust=False) == pytest.approx(
        2 + np.array([-0.5, 0.5]) * np.expm1(3.841459 / 8) ** 0.5 * 2, 1e-4
    )
    assert saved.results["posterior"]["posterior"]["site"].shape == (2, 10, 1)
    assert saved.results["table"].to_dict("list") == {"name": ["a", "b"], "value": [1.5, np.inf]}
