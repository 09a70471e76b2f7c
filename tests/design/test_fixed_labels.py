"""One label of a term held at a value."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import pmlik
from pmlik.cli import main

EMPTY_CELL = pd.DataFrame(
    {"a": list("ppqqqqrrpp"), "b": list("uuuuvvuuvv"), "y": [0.3, 0.9, 2.2, 1.4, 4.4, 5.0, 2.9, 3.5, 1.0, 1.8]}
)
CELL_MEANS = EMPTY_CELL.groupby(["a", "b"]).y.transform("mean").to_numpy()


def test_an_empty_cell_is_fitted_and_its_value_is_used_in_predictions():
    model = pmlik.regression("y ~ a*b", EMPTY_CELL, fixed={"a:b[r,v]": 2})
    fit = model.find_MLE()
    assert list(fit.params.index) == ["Intercept", "a[q]", "a[r]", "b[v]", "a:b[q, v]", "sigma"]
    assert model.predict(fit)["mean"].to_numpy() == approx(CELL_MEANS)
    assert model.predict(fit, {"a": ["r"], "b": ["v"]})["mean"].item() == approx(3.2 + (1.4 - 0.6) + 2)


def test_a_label_wins_over_its_term_in_either_order():
    for fixed in ({"a": 1, "a[r]": 3}, {"a[r]": 3, "a": 1}, {"a[q]": 1, "a[r]": 3}):
        fit = pmlik.regression("y ~ a", EMPTY_CELL, fixed=fixed).find_MLE()
        assert list(fit.params.index) == ["Intercept", "sigma"]
        assert fit.params["Intercept"] == approx((EMPTY_CELL.y - EMPTY_CELL.a.map({"p": 0, "q": 1, "r": 3})).mean())


def test_it_reaches_pymc_and_saved_files(tmp_path):
    model = pmlik.regression("y ~ a", EMPTY_CELL, fixed={"a[q]": 2.5})
    pmlik.save(model, tmp_path / "m.nc")
    exported = pmlik.load(tmp_path / "m.nc").model.pymc
    logp = exported.compile_logp(exported.observed_RVs, mode="FAST_COMPILE")
    means = EMPTY_CELL.a.map({"p": 1, "q": 3.5, "r": 3})
    point = {"Intercept": 1.0, "a": np.array([2.0]), "sigma_log__": 0.0}
    assert logp(point) == approx(stats.norm.logpdf(EMPTY_CELL.y, means).sum())


@pytest.mark.parametrize("level", ["r", ">=65", "(20, 40]", "[20, 40)"])
def test_on_the_command_line(level, tmp_path, capsys):
    EMPTY_CELL.replace("r", level).assign(a=lambda rows: rows.a.replace("p", "!")).to_csv(tmp_path / "d.csv")
    words = ["fit", str(tmp_path / "d.csv"), "y ~ a*b", "--fixed", f"a:b[{level}, v]=0", "--method", "mle", "--json"]
    assert main(words) == 0
    assert json.loads(capsys.readouterr().out)["table"][f"a[{level}]"]["estimate"] == approx(2.6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"a[s]": 0}}, "Unknown parameter"),
        ({"fixed": {"a[q]": [0, 1]}}, "shape"),
        ({"fixed": {"a": [0, 1, 2]}}, "shape"),
        ({"fixed": {"a[q]": np.nan}}, "cannot be fixed"),
        ({"fixed": {"a[q]": 0, "a[ q ]": 1}}, "twice"),
        ({"fixed": {"a[q]": 0}, "priors": {"a[q]": "Normal(0, 1)"}}, "is fixed"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pmlik.InputError, match=message):
        pmlik.regression("y ~ a", EMPTY_CELL, **options)


def test_other_arrays_are_fixed_whole():
    with pytest.raises(pmlik.InputError, match=r"mu\[0\] cannot be fixed alone"):
        pmlik.mixture(EMPTY_CELL.y, "normal", 2, fixed={"mu[0]": 1})
    point = {"w": [0.5, 0.5], "sigma": [1, 1]}
    model = pmlik.mixture(EMPTY_CELL.y, "normal", 2, fixed={"mu[0]": 1, "mu[1]": 4})
    assert model.log_likelihood(point) == approx(np.log(stats.norm.pdf(EMPTY_CELL.y, [[1], [4]]).mean(axis=0)).sum())
