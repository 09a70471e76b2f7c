"""Each example runs as a script, and shows what it says that it shows."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import optimize, special, stats

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(request, tmp_path, monkeypatch, capsys):
    """The variables of the script that the test is named for."""
    script = EXAMPLES / f"{request.node.name.removeprefix('test_')}.py"
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(script), run_name="__main__")
    printed, source = capsys.readouterr().out, script.read_text(encoding="utf-8")
    assert printed
    assert ("simulated" in printed.lower()) == ("default_rng" in source)
    assert [path.stem for path in tmp_path.glob("*.png")] == [script.stem] * ("savefig" in source)
    return SimpleNamespace(**names, printed=printed)


def test_every_example_is_listed_and_tested():
    scripts = {script.stem for script in EXAMPLES.glob("*.py")}
    listed = re.findall(r"\((\w+)\.py\)", (EXAMPLES / "README.md").read_text(encoding="utf-8"))
    tested = {name.removeprefix("test_") for name in globals() if name.startswith("test_")}
    assert scripts == set(listed) == tested - {"every_example_is_listed_and_tested"}


def test_coin(example):
    assert example.likelihoods == approx([0, 0.25, 0.36, 1])
    assert (example.mle.params["p"], example.mode.params["p"]) == approx((2 / 3, 6 / 11))


def test_support(example):
    assert (example.impossible, example.possible, example.above_one) == approx((0, 1 / 16, 4))
    assert example.fit.params["upper"] == approx(3)


def test_why_logs(example):
    logs = [stats.norm.logpdf(example.heights, mu, 8).sum() for mu in (170, 175)]
    assert example.table.loc[1000].tolist() == approx([0, 0, *logs], abs=0, rel=1e-10)


def test_ridge_and_lasso(example):
    table, x, y = example.table, example.x, example.data["y"]
    assert table["normal MAP"].tolist() == approx(table["ridge formula"].tolist())
    lasso = sm.OLS(y, x).fit_regularized(alpha=20 / len(y), L1_wt=1, cnvrg_tol=1e-12).params
    assert table["Laplace MAP"].tolist() == approx(lasso.tolist(), abs=1e-5)
    assert table["Laplace MAP"][["c", "d"]].tolist() == approx([0, 0], abs=1e-8)


def test_far_start(example):
    assert example.sigma > 1000
    assert example.mle.params.tolist() == approx([example.heights.mean(), example.heights.std()])
    mu, sigma = example.mode.params
    assert mu == approx(np.average([example.heights.mean(), 165], weights=[300 / sigma**2, 1]))


def test_ellipse(example):
    assert example.fit.params.tolist() == approx([*example.cloud.mean(), *example.cloud.cov(ddof=0).values.flat])


def test_gaussian_mixture(example):
    assert example.ranking.index[0] == "two normals"
    assert example.fit.params[["w[0]", "mu[0]", "mu[1]"]].tolist() == approx([0.35, 55, 80], rel=0.05)
    w, mu, sigma = example.fit.params.to_numpy().reshape(3, 2)
    joint = w * stats.norm.pdf(example.waits[example.between], mu, sigma)
    assert example.membership["joint"].tolist() == approx(joint.tolist())
    assert example.membership["probability"].tolist() == approx((joint / joint.sum()).tolist())


def test_map_or_posterior(example):
    row = example.comparison.table.loc["mu"]
    assert (row["mle"], row["map"], row["mean"]) == (approx(1 / 5), approx(1 / 6), approx(1 / 3, abs=0.02))
    assert example.above == approx(2 / np.e, abs=0.04)
    assert "The MAP misleads" in example.printed


def test_washout(example):
    weight, shift = example.fading["weight"].values, example.fading["shift"].values
    assert weight[0] > 0.5
    assert (np.diff(weight) < 0).all()
    voters = sm.datasets.anes96.load_pandas().data
    assert (example.voters["vote"] == "Dole").tolist() == (voters["vote"] == 1).tolist()
    # By the normal approximation, from the MLE and its error.
    fit = example.model.find_MLE()
    mle, se = fit.params["conservatism"], fit.se["conservatism"]
    share = se**2 / (se**2 + 0.5**2)
    assert (weight[-1], shift[-1]) == approx((share, -share * mle / se), rel=0.15)


def test_reliability(example):
    data = stats.CensoredData.right_censored(example.hours, ~example.failed)
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    assert example.fit.params.tolist() == approx([shape, scale], rel=1e-3)
    assert example.ranking.index[0] == "weibull"
    assert example.naive.params["beta"] < 0.85 * scale


def test_wrap_your_own(example):
    best = optimize.curve_fit(lambda x, top, half: top * x / (half + x), example.dose, example.response)[0]
    table = example.comparison.table
    assert table.loc[["top", "half"], "mle"].tolist() == approx(best.tolist(), rel=1e-5)
    assert example.influence.table.loc["half", "shift"] > 0.5


def test_trial(example):
    deaths = [example.died[example.arm == arm].sum() for arm in ("control", "drug")]
    base, effect = np.meshgrid(np.linspace(-2.5, -0.5, 200), (np.arange(-300, 150) + 0.5) / 200)
    logs = sum(stats.binom.logpmf(k, 400, special.expit(base + x * effect)) for x, k in enumerate(deaths))

    def chance(sd):
        return special.softmax(logs - (effect / sd) ** 2 / 2 - base**2 / 200)[effect < 0].sum()

    assert example.answer.table.loc["stated", "probability"] == approx(chance(0.354), abs=0.003)
    tipping = optimize.brentq(lambda sd: chance(sd) - 0.975, 0.03, 0.354)
    assert example.answer.tipping.loc["arm.sigma", "below"] == approx(tipping, rel=0.06)
    assert example.printed.splitlines()[-1].startswith("odds_ratio is")


def test_risk_difference(example):
    voters = example.voters.assign(vote=(example.voters["vote"] == "Dole") * 1)
    theirs = smf.logit("vote ~ party + conservatism + age", voters).fit(disp=False)
    low, high = (theirs.predict(voters.assign(conservatism=at)).mean() for at in (3, 5))
    assert example.fit.derived.loc["difference", "estimate"] == approx(high - low)
    assert "stays above 0.95 unless" in example.printed


def test_return_level(example):
    theirs = stats.genextreme(*stats.genextreme.fit(example.levels, 0, loc=3, scale=0.4))
    assert example.fit.derived.loc["flood", "estimate"] == approx(theirs.ppf(0.99), rel=1e-3)
    assert "unless the prior on xi" in example.printed


def test_b10_life(example):
    theirs = stats.weibull_min.fit(stats.CensoredData.right_censored(example.hours, ~example.failed), floc=0)
    found = example.model.find_MLE().derived["estimate"]
    assert found.tolist() == approx([stats.weibull_min.ppf(0.1, *theirs), stats.weibull_min.sf(400, *theirs)], rel=1e-3)
    assert "unless the prior on alpha" in example.printed
