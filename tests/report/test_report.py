import base64
import html
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pmlik
from pmlik import plots
from pmlik.report import loo, write_report
from pmlik.report.provenance import without_paths
from tests.lengths import long_except

SECTIONS = ["verdicts", "model", "estimates", "likelihood", "influence", "convergence", "fit", "reproduce"]
COIN = [1] * 9 + [0] * 3


def words(path):
    return html.unescape(re.sub(r"<[^>]*>", "", path.read_text(encoding="utf-8")))


def skipped(path):
    return re.findall(r"<strong>(.*?) is not shown", path.read_text(encoding="utf-8"))


def test_the_verdict_comes_first_and_names_the_prior_that_matters(written):
    report, path = written
    assert re.findall(r'<section id="(\w+)"', path.read_text(encoding="utf-8")) == SECTIONS
    assert report.answer.verdicts[0].label == "<b>"
    assert "Prior and data disagree about <b>." in words(path)
    assert "Dropped 1 of 300 rows" in words(path)
    assert report.washout.size == report.comparison.posterior.posterior.likelihood.n == 299
    assert skipped(path) == []


def test_the_page_is_small_offline_and_free_of_local_paths(written):
    path = written[1]
    page = path.read_text(encoding="utf-8")
    assert path.stat().st_size < 3e6
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    images = "".join(base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]*)"', page))
    for place in (path.parent, Path(pmlik.__file__).parent):
        assert str(place) not in page + images
    assert ">&lt;b&gt;</text>" in images
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.long
def test_the_code_shown_writes_the_same_page(written, survey, tmp_path, monkeypatch):
    report, path = written
    monkeypatch.chdir(tmp_path)
    with pytest.warns(pmlik.PmlikWarning, match="Dropped 1"):
        exec(report.sections[-1].blocks[0].text, {"data": survey})
    assert words(tmp_path / path.name) == words(path)


def _wrapped(frame):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=frame["y"].to_numpy())
    return pmlik.wrap(model)


KINDS = {
    "iid": (lambda f: pmlik.iid(f["y"], "normal"), []),
    "censored": (lambda f: pmlik.iid(f["y"].clip(upper=1), "normal", event=f["y"] < 1), []),
    "mixture": (lambda f: pmlik.mixture(f["x"] + 9 * (f["g"] % 2), "normal", 2), []),
    "mv_normal": (lambda f: pmlik.iid(f[["x", "y"]], "mv_normal"), []),
    "multilevel": (lambda f: pmlik.regression("y ~ x + (1|g)", f), []),
    "wrapped": (_wrapped, ["The fit over the data"]),
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=300), np.arange(300) % 20
    return pd.DataFrame({"x": x, "g": g, "y": x + rng.normal(size=20)[g] + rng.normal(size=300)})


@pytest.mark.parametrize("kind", long_except(KINDS, "censored", "multilevel", "wrapped"))
def test_every_kind_of_model_has_a_report(kind, frame, tmp_path):
    (build, missing), path = KINDS[kind], tmp_path / "report.html"
    report = write_report(build(frame), path, washout=False)
    assert skipped(path) == ["The washout", *missing]
    assert report.washout is None
    assert {verdict.label for verdict in report.answer.verdicts} == set(report.comparison.table.index)
    assert path.stat().st_size < 3e6


def test_dask_data_gets_verdicts_and_says_what_needs_memory(frame, tmp_path):
    path = tmp_path / "report.html"
    report = write_report(pmlik.regression("y ~ x", dd.from_pandas(frame, 2)), path)
    assert report.washout is None
    assert report.answer.headline.startswith("No.")
    assert {"The washout", "Leave-one-out cross-validation"} <= set(skipped(path))
    assert "needs the data in memory" in words(path)


def test_warnings_reach_both_the_page_and_the_caller(tmp_path):
    model, path = pmlik.iid([1] * 8, "bernoulli"), tmp_path / "report.html"
    with pytest.warns(pmlik.PmlikWarning, match="edge of the domain") as caught:
        report = write_report(model, path)
    assert report.warnings == [str(each.message) for each in caught if each.category is pmlik.PmlikWarning]
    assert report.warnings[0] in words(path).split("Model, priors and data")[0]


def test_a_flat_prior_has_no_prior_predictive_check(frame, tmp_path):
    path = pmlik.iid(frame["y"], "normal", priors="flat").report(tmp_path / "report.html", washout=False)
    assert "The prior predictive check" in skipped(path)
    assert "improper" in words(path)


def test_a_bug_is_not_hidden_and_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.setattr(plots, "plot_forest", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pmlik.iid(COIN, "bernoulli").report(path)
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("name", "seed", "message"),
    [("no/report.html", 0, "no folder"), (".", 0, "is a folder"), ("a.html", None, "whole number")],
)
def test_bad_arguments_are_refused(tmp_path, name, seed, message):
    with pytest.raises(pmlik.InputError, match=message):
        pmlik.iid(COIN, "bernoulli").report(tmp_path / name, seed)


def test_a_command_replaces_the_code_and_loses_its_paths(tmp_path):
    path, command = tmp_path / "a.html", f"pmlik report /home/ann/coin.csv y --output={tmp_path}/a.html"
    write_report(pmlik.iid(COIN, "bernoulli"), path, washout=False, command=command)
    assert "pmlik report coin.csv y --output=a.html" in words(path)
    assert "import pmlik" not in words(path)


def test_a_command_with_only_local_paths_is_kept_as_typed():
    command = 'pmlik report data/votes.csv "y ~ I(a / b)" -o out.html'
    assert without_paths(command) == command


def test_loo_matches_arviz_and_its_sampled_form_stays_close(frame, monkeypatch):
    draws = pmlik.regression("y ~ x", frame).compare(random_seed=0).posterior
    expected, found = az.loo(draws.tree()), loo.cross_validate(draws, 0)
    assert (found.elpd, found.se, found.p) == pytest.approx((expected.elpd, expected.se, expected.p), abs=0.02)
    monkeypatch.setattr(loo, "MOST_ROWS", 150)
    sampled = loo.cross_validate(draws, 0)
    assert (sampled.checked, sampled.n) == (150, 300)
    assert (sampled.elpd, sampled.se) == pytest.approx((expected.elpd, expected.se), abs=2)
    # The penalty, about 3, is all that the sample estimates. Left unscaled, it would be half as large.
    assert sampled.p == pytest.approx(expected.p, rel=0.2)
    assert sampled.elpd + sampled.p == pytest.approx(expected.elpd + expected.p)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_memory_does_not_grow_as_draws_times_rows(tmp_path):
    """Even 1,000 draws of these rows would take 800 MB."""
    script = f"""
import numpy as np, pmlik, pmlik.report, arviz
peak = lambda: int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
model = pmlik.iid(np.random.default_rng(0).normal(size=100_000), "normal")
before = peak()
model.report({str(tmp_path / "report.html")!r}, washout=False)
print(peak() - before)
"""
    kilobytes = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert 0 < kilobytes < 350_000
    assert skipped(tmp_path / "report.html") == ["The washout"]


def test_a_quantity_with_no_posterior_summary_is_not_held_against_the_map(tmp_path):
    model = pmlik.iid([-1.0, 1.0] * 20, "normal", fixed={"sigma": 1}).derive(k="log(mu + 0.1)")
    with warnings.catch_warnings(action="ignore", category=pmlik.PmlikWarning):
        report = write_report(model, tmp_path / "report.html", washout=False)
    assert "The MAP is a fair summary" in report.answer.remarks[0]
