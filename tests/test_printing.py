"""Results print whole, and messages name only causes that can apply."""

import html
import pickle
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pmlik
from pmlik.inference import progress


def words(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def coin():
    return pmlik.iid([1, 0, 1, 1] * 5, "bernoulli", priors={"p": "Beta(2, 8)"})


def test_verdicts_print_whole(coin):
    for verdicts in (coin.influence(random_seed=0).verdicts, coin.washout([10], 1, random_seed=0).verdicts()):
        assert isinstance(verdicts, pd.Series)
        assert len(verdicts["p"]) > 100
        assert verdicts["p"] in words(str(verdicts))
        assert html.escape(verdicts["p"]) in verdicts._repr_html_()
        assert repr(pickle.loads(pickle.dumps(verdicts))) == repr(verdicts)


def test_a_prior_that_matters_by_its_weight_alone_says_so():
    fair = pmlik.iid([1, 0] * 20, "bernoulli", priors={"p": "Beta(5, 5)"})
    assert "supplies 20% of the precision" in fair.influence(random_seed=0).verdicts["p"]  # 10 in 50


def test_a_ranking_prints_every_column_and_whole_notes(tmp_path, coin):
    table = pmlik.rank([1, 1, 2, 2, 1, 2, 1], ["poisson", "negative_binomial"])
    note = table.loc["negative_binomial", "note"]
    assert len(note) > 100
    assert all(name in repr(table) for name in table.columns.drop("note"))
    assert f"{table.loc['poisson', 'aic']:.2f} " in repr(table)
    assert html.escape(note) in table._repr_html_()
    pmlik.save(coin, tmp_path / "a.nc", table=table)
    for each in (table, pmlik.load(tmp_path / "a.nc").results["table"]):
        assert words(repr(each)).count(f"negative_binomial: {note}") == 1


def test_a_loaded_file_lists_its_results(tmp_path, coin):
    pmlik.save(coin, tmp_path / "a.nc", mle=coin.find_MLE())
    assert repr(pmlik.load(tmp_path / "a.nc")) == f"{coin!r}\nResults: mle"


def test_progress_is_silent_in_a_notebook_without_widgets(monkeypatch, recwarn, capsys):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    with progress.Progress("Working", enabled=True, total=2) as bar:
        bar.advance()
    assert not recwarn.list
    assert capsys.readouterr() == ("", "")


def centred():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, pm.HalfNormal("tau", 5), shape=4), 2, observed=[1.0, -1, 2, 0])
    return pmlik.wrap(model, latent=[]).find_MAP()


def heads():
    return pmlik.iid([1] * 5, "bernoulli", priors={"p": "Beta(0.5, 0.5)"})


def joint_mode():
    rows = {"g": np.arange(12) // 3, "y": [1.0, 2, 3, 2, 1, 3.2, 3, 2, 1.1, 1, 3, 2]}
    raise pmlik.regression("y ~ 1 + (1|g)", rows).compare(random_seed=0).estimates["joint_mode"]


CAUSES = ["prior's own density is infinite", "hierarchy collapses", "fit some rows exactly"]


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda: heads().find_MAP(), 0),
        (lambda: pmlik.wrap(heads().pymc).find_MAP(), 0),
        (centred, 1),
        (joint_mode, 1),
        (lambda: pmlik.iid([2.0] * 5, "normal").find_MLE(), 2),
        (lambda: pmlik.iid([2.0] * 5, "normal").find_MAP(), 2),
    ],
)
def test_an_unbounded_density_is_given_its_one_cause(fit, cause):
    with pytest.raises(pmlik.FitError, match="unbounded") as raised:
        fit()
    assert [each for each in CAUSES if each in str(raised.value)] == [CAUSES[cause]]
    assert ("latent=" in str(raised.value)) == (fit is centred)
