"""Claims and their tipping points, against closed forms and dense grids."""

import html
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pytest import approx
from scipy import optimize, special, stats

import pmlik
from pmlik.cli import main
from pmlik.plots import plot_fit
from pmlik.report import write_report

N = 100
SPREAD = stats.norm.ppf((np.arange(N) + 0.5) / N)


def normal_mean(z, prior):
    return pmlik.iid(z / N**0.5 + SPREAD, "normal", fixed={"sigma": 1}, priors={"mu": prior})


def chance_above_zero(z, mu, sigma):
    return special.ndtr((z * N**0.5 + mu / sigma**2) / np.sqrt(N + 1 / sigma**2))


def root(function, level, low, high):
    return optimize.brentq(lambda value: function(value) - level, low, high)


def tipped(answer, argument):
    """The one tipping point, and its error."""
    row = answer.tipping.loc[argument]
    [side] = row[["below", "above"]].dropna().index
    return row[side], row[f"{side}_mcse"]


def assert_is_near(found, truth, tolerance):
    value, error = found
    assert abs(value - truth) < 4 * error < 4 * tolerance


def assert_are_honest(found, truths):
    """Over (seed, figure, value and error): the errors are neither too small nor far too large."""
    values, errors = np.moveaxis(found, -1, 0)
    scores = (values - truths) / errors
    assert 0.5 < np.sqrt(np.mean(scores**2)) < 1.4
    assert np.abs(scores).max() < 4


@pytest.mark.parametrize(("z", "sigma"), [(2.6, 0.2), (8, 1), (3, 0.001)], ids=["near", "far", "prior in charge"])
def test_errors_are_honest(z, sigma):
    model, found = normal_mean(z, f"Normal(0, {sigma})"), []
    for seed in range(5):
        answer = model.robustness("mu > 0", 0.95, random_seed=seed)
        found.append(
            [answer.table.loc["stated", ["probability", "mcse"]], *(tipped(answer, f"mu.{k}") for k in ("mu", "sigma"))]
        )
    truths = [
        chance_above_zero(z, 0, sigma),
        root(lambda mu: chance_above_zero(z, mu, sigma), 0.95, -1e3, 1e3),
        root(lambda sd: chance_above_zero(z, 0, sd), 0.95, 1e-6, 1e3),
    ]
    found = np.array(found, dtype=float)
    assert_are_honest(found, truths)
    assert (found[..., 1] <= [0.002, max(0.03 * sigma, 0.02 * abs(truths[1])), 0.021 * truths[2]]).all()


def test_errors_from_stratified_points_are_honest():
    rng = np.random.default_rng(0)
    x = rng.normal(size=700) + 0.5
    y = rng.binomial(1, special.expit(0.3 * x - 0.2))
    model = pmlik.regression(
        "y ~ x", {"x": x, "y": y}, "bernoulli", priors={"x": "Normal(0, 0.5)", "Intercept": "flat"}
    )
    slopes = (np.arange(-200, 400) + 0.5) / 500
    predictors = (a + np.outer(slopes, x) for a in np.linspace(-0.9, 0.6, 40))
    logs = special.logsumexp([(y * eta - np.logaddexp(0, eta)).sum(axis=1) for eta in predictors], axis=0)

    def chance(mu, sigma):
        return special.softmax(logs - ((slopes - mu) / sigma) ** 2 / 2)[slopes > 0.1].sum()

    answers = [model.robustness("x > 0.1", 0.9, random_seed=seed) for seed in range(8)]
    found = [[a.table.loc["stated", ["probability", "mcse"]], tipped(a, "x.mu"), tipped(a, "x.sigma")] for a in answers]
    truths = [
        chance(0, 0.5),
        root(lambda mu: chance(mu, 0.5), 0.9, -9, 0),
        root(lambda s: chance(0, s), 0.9, 0.02, 0.5),
    ]
    assert_are_honest(np.array(found, dtype=float), truths)


def test_a_spike_that_no_draw_has_visited():
    """As a Cauchy prior narrows, its weights on the stated draws stay even while its mass moves to the centre."""

    def chance(scale):
        mu = scale * np.sinh(np.linspace(-12, 12, 20_000))
        return special.softmax(np.log(np.gradient(mu) / (1 + (mu / scale) ** 2)) - N * (mu - 0.4) ** 2 / 2)[
            mu > 0
        ].sum()

    answer = normal_mean(4, "Cauchy(0, 1)").robustness("mu > 0", vary="mu.beta", random_seed=0)
    assert_is_near(tipped(answer, "mu.beta"), truth := root(chance, 0.95, 1e-4, 1), 0.021 * truth)


def test_a_bound_is_moved_both_ways():
    answer = normal_mean(1, "Uniform(-0.02, 50)").robustness("mu > 0", 0.9, random_seed=0)
    truth = root(lambda low: stats.norm.sf(0, 0.1, 0.1) / stats.norm.sf(low, 0.1, 0.1), 0.9, -1, 0)
    assert_is_near(answer.tipping.loc["mu.lower", ["below", "below_mcse"]], truth, 0.002)
    mass = stats.norm(0.1, 0.1).cdf
    truth = root(lambda high: (mass(high) - mass(0)) / (mass(high) - mass(-0.02)), 0.9, 0.01, 1)
    assert_is_near(tipped(answer, "mu.upper"), truth, 0.002)


def test_a_mixtures_weight_and_parts(tmp_path):
    text = "Mixture([0.6, 0.3, 0.1], [Normal(0.3, 0.1), Normal(0, 0.05), Normal(0, 1)])"
    means, sds = np.array([0.3, 0, 0]), np.array([0.1, 0.05, 1])

    def chance(w):
        shares = np.r_[w, (1 - w) * np.array([0.75, 0.25])] * stats.norm.pdf(0.2, means, np.hypot(sds, 0.1))
        return shares @ chance_above_zero(2, means, sds) / shares.sum()

    model = normal_mean(2, text)
    answer = model.robustness("mu > 0", vary=["mu.w[0]"], random_seed=0)
    assert_is_near(tipped(answer, "mu.w[0]"), root(chance, 0.95, 0, 1), 0.012)
    pmlik.save(model, tmp_path / "m.nc", answer=answer)
    saved = pmlik.load(tmp_path / "m.nc")
    assert repr(saved.results["answer"]) == repr(answer)
    assert saved.model.priors["mu"].text() == model.priors["mu"].text()


def test_a_claim_of_equivalence_tips_on_both_sides():
    answer = normal_mean(0.5, "Normal(0, 0.2)").robustness("-0.3 < mu < 0.3", vary="mu.mu", random_seed=0)

    def chance(mu):
        return np.diff(stats.norm.cdf([-0.3, 0.3], (5 + 25 * mu) / 125, 125**-0.5))[0]

    row = answer.tipping.loc["mu.mu"]
    assert_is_near(row[["below", "below_mcse"]], root(chance, 0.95, -5, 0), 0.02)
    assert_is_near(row[["above", "above_mcse"]], root(chance, 0.95, 0, 5), 0.012)
    assert answer.table.loc["stated", ["mean", "low"]].tolist() == approx([0.04, 0.04 - 1.96 / 125**0.5], abs=0.006)


def test_the_table_the_verdict_and_the_plot():
    priors = {"<b>$cynic$": {"mu": pm.Normal.dist(0, 0.05)}, "none": "flat"}
    answer = (
        normal_mean(3, "Normal(0, 0.2)").derive(ratio="exp(mu)").robustness("1 < ratio", priors=priors, random_seed=0)
    )
    truths = chance_above_zero(3, 0, np.array([0.2, 1e9, 0.05, 1e9]))
    assert answer.table["probability"].to_numpy() == approx(truths, abs=0.006)
    assert answer.table["holds"].to_dict() == {"stated": True, "reference": True, "<b>$cynic$": False, "none": True}
    assert answer.verdict.startswith("ratio is 1.28 (1.07 to 1.5")
    assert "stays above 0.95 unless the prior on mu is narrower than sd 0.06" in answer.verdict
    assert "<b>$" not in answer._repr_html_()
    marks = [
        line.get_xydata()[0] for axes in answer.plot().axes for line in axes.lines if "tipping" in line.get_label()
    ]
    assert np.array(marks) == approx(np.c_[answer.tipping["below"].loc[["mu.sigma", "mu.mu"]], [0.95] * 2])
    assert pickle.loads(pickle.dumps(answer)).verdict == answer.verdict


def test_a_prior_with_no_posterior_leaves_the_rest():
    rows = {"x": [0, 0, 0, 0, 1, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1, 1, 1]}
    model = pmlik.regression("y ~ x", rows, "bernoulli", priors={"x": "Normal(0, 2)"})
    answer = model.robustness("x > 0", priors={"flat": "flat"}, vary=[], random_seed=0)
    assert answer.table["holds"].tolist() == [False, True, None]
    assert "improper" in answer.notes[-1]


def test_with_no_stated_prior_those_of_the_claims_parameters_are_varied():
    model = pmlik.regression("y ~ x + z", {"x": SPREAD, "z": SPREAD**2, "y": SPREAD + np.tile([-1, 1], 50)})
    answer = model.derive(twice="2 * x").robustness("twice > 1", random_seed=0)
    assert list(answer.tipping.index) == ["x.mu", "x.sigma"]


def test_a_wrapped_hierarchy_and_a_posterior_in_hand():
    y = np.array([2.1, -0.4, 1.3, 0.9, 3.0, 0.2])
    with pm.Model() as written:
        pm.Normal("y", pm.Normal("theta", pm.Normal("mu", 0, 2), 1, shape=6), 1, observed=y)
    model = pmlik.wrap(written)
    fit = model.sample(random_seed=0)

    def chance(sigma):
        precision = 3 + sigma**-2
        return stats.norm.sf(0, (y[3] + y.sum() / 2 / precision) / 2, np.sqrt(1 / 2 + 1 / 4 / precision))

    answer = model.robustness("theta[3] > 0", 0.85, vary="mu.sigma", fit=fit, random_seed=0)
    assert answer.table.loc["stated", "probability"] == approx(float((fit["posterior"]["theta"][..., 3] > 0).mean()))
    assert_is_near(tipped(answer, "mu.sigma"), root(chance, 0.85, 0.01, 2), 0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"claim": "mu"}, "not a comparison"),
        ({"claim": "mu = 0"}, "character 4: a claim cannot be an equality"),
        ({"claim": "mu == 0"}, "equality"),
        ({"claim": "0 < mu > 1"}, "cannot be made"),
        ({"claim": "1 < 2"}, "only numbers"),
        ({"claim": "muu > 0"}, "character 1: .*Did you mean 'mu'"),
        ({"claim": "mu > 0 and mu < 1"}, "does not parse"),
        ({"claim": "__import__('os').getcwd() > 0"}, "is not a number"),
        ({"claim": ""}, "does not parse"),
        ({"claim": 3}, "as text"),
        ({"prob": 95}, "between 0 and 1"),
        ({"priors": {"mu": "Normal(0, 1)"}}, "gives each set a name"),
        ({"priors": {"a": {"nu": "Normal(0, 1)"}}}, "named 'a'.*Unknown parameter"),
        ({"priors": {"stated": "flat"}}, "another name"),
        ({"vary": "mu.sd"}, "Did you mean"),
    ],
)
def test_a_bad_question_is_refused(options, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        normal_mean(1, "Normal(0, 1)").robustness(**{"claim": "mu > 0"} | options)


def test_an_undefined_claim_has_no_probability():
    with pytest.raises(pmlik.FitError, match=r"not defined on 1\d\.\d+% of the draws"):
        normal_mean(1, "Normal(0, 1)").robustness("log(mu) < 0", random_seed=0)


def test_a_claim_along_a_washout():
    model = pmlik.iid([1, 1, 0] * 20, "bernoulli", priors={"p": "Beta(2, 2)"})
    with ThreadPoolExecutor(1) as pool:
        options = {"shuffle": False, "claim": "p > 0.5", "priors": {"doubter": {"p": "Beta(5, 15)"}}, "executor": pool}
        washout = model.washout([6, 30, 60], random_seed=0, **options)
    found, n = washout.data.isel(ordering=0), np.array([[6], [30], [60]])
    truths = stats.beta.sf(0.5, 2 * n / 3 + [2, 1, 5], n / 3 + [2, 1, 15])
    assert list(found["prior"].values) == ["stated", "reference", "doubter"]
    assert (np.abs(found["probability"] - truths) < 4 * found["probability_mcse"]).all()
    assert washout.plot(kind="claim").axes[0].lines[2].get_ydata() == approx(truths[:, 2], abs=0.02)
    with pytest.raises(pmlik.InputError, match="give claim="):
        model.washout(priors=options["priors"])


def test_the_report_opens_with_the_claim_and_the_quantities(tmp_path):
    model, name = normal_mean(3, "Normal(0, 0.2)").derive(ratio="exp(mu)"), "<i>doubter</i>"
    priors = {name: {"mu": "Normal(0, 0.05)"}}
    report = write_report(model, tmp_path / "r.html", claim="ratio > 1", priors=priors, washout=False)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    parts = ["ratio &gt; 1 holds", "narrower than sd", "Your quantities", "Priors side by side", "Did the prior drive"]
    assert [page.index(part) for part in parts] == sorted(page.index(part) for part in parts)
    assert name not in page
    assert f"priors={priors}" in html.unescape(page)
    assert report.answer.verdicts[0].label == "ratio"
    assert report.side_by_side.loc["mu", (name, "mean")] == approx(30 / 500, abs=0.004)


def test_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"y": 0.3 + SPREAD}).to_csv("d.csv", index=False)
    words = ["d.csv", "y", "--fixed", "sigma=1", "--prior", "mu=Normal(0, 0.2)", "--derive", "ratio=exp(mu)"]
    words += ["--claim", "ratio > 1", "--prob", "0.9", "--under", "doubter: mu=Normal(0, 0.03)"]
    assert main(["fit", *words, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["claim"]["table"]["doubter"]["probability"] == approx(chance_above_zero(3, 0, 0.03), abs=0.008)
    truth = root(lambda sd: chance_above_zero(3, 0, sd), 0.9, 1e-3, 1)
    assert found["claim"]["tipping"]["mu.sigma"]["below"] == approx(truth, rel=0.08)
    assert (found["prob"], list(found["priors"]["tables"]["doubter"])) == (0.95, ["mu", "ratio"])
    assert main(["fit", *words, "--method", "mle"]) == 0
    assert "stays above 0.9 unless" in " ".join(capsys.readouterr().out.split())
    assert main(["fit", *words[:-1], "mu=Normal(0, 1)"]) == 1
    assert "Name it" in capsys.readouterr().err


def test_a_censored_regression_is_drawn_as_survival_curves():
    arm = np.tile(["new", "old"], 40)
    life = np.random.default_rng(0).exponential(np.where(arm == "new", 2, 1))
    rows = pd.DataFrame({"arm": arm, "t": life.clip(0, 2), "died": life < 2})
    fitted, steps = plot_fit(pmlik.regression("t ~ arm", rows, "exponential", event="died")).axes[0].lines[:2]
    new = rows[arm == "new"]
    assert fitted.get_ydata() == approx(np.exp(-fitted.get_xdata() * new["died"].sum() / new["t"].sum()))
    kaplan_meier = stats.ecdf(stats.CensoredData.right_censored(new["t"], ~new["died"])).sf
    assert steps.get_ydata() == approx(kaplan_meier.evaluate(steps.get_xdata()))


@pytest.mark.long
def test_a_scan_does_not_wait_for_nuts_where_the_stated_priors_did_not(monkeypatch):
    monkeypatch.setattr("nutpie.sample", lambda *_, **__: pytest.fail("NUTS was run"))
    rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.25], [0.25, 1]], 150)
    model = pmlik.iid(rows, "mv_normal").derive(r="cov[0,1] / sqrt(cov[0,0] * cov[1,1])")
    assert model.robustness("r > 0", vary="mu.mu[0]", random_seed=0).tipping["lowest"].item() < -100
