import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pmlik
from pmlik.cli import main, methods

VOTERS = Path(__file__).parents[1] / "examples" / "data" / "anes96.csv"


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Simulated rows, which are also data.csv in the working directory."""
    rng, n = np.random.default_rng(0), 80
    x, life = rng.normal(size=n), rng.weibull(2, n) * 5
    columns = {
        "x": x,
        "y": 1 + 2 * x + rng.normal(size=n),
        "two": rng.normal(size=n) + np.arange(n) % 2 * 8,
        "won": np.where(x + rng.logistic(size=n) > 0, "yes", "no"),
        "k": rng.poisson(3, n),
        "tries": rng.integers(12, 20, n),
        "life": life,
        "failed": (rng.random(n) < 0.7).astype(int),
        "lo": np.floor(life),
        "hi": np.ceil(life),
    }
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(columns).to_csv("data.csv", index=False)
    return pd.DataFrame(columns)


@pytest.fixture
def run(capsys):
    def run(line):
        status, (out, err) = main(shlex.split(line)), capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def answer(run):
    def answer(line):
        result = run(f"{line} --json")
        assert result.status == 0, result.err
        return json.loads(result.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))

    return answer


def column(document, name):
    return {label: row[name] for label, row in document["table"].items()}


def test_reml_and_quadrature(data, answer, run):
    for option, keywords in (("--reml", {"reml": True}), ("--quadrature 1", {"quadrature": 1})):
        found = answer(f"fit data.csv 'k ~ x + (1|lo)' --family poisson --fixed 'sd(lo)=1' --method mle {option}")
        fit = pmlik.regression("k ~ x + (1|lo)", data, "poisson", fixed={"sd(lo)": 1}).find_MLE(**keywords)
        assert found["log_likelihood"] == approx(fit.log_likelihood, abs=1e-8)
    assert "--method mle" in run("fit data.csv 'y ~ x' --reml").err


SAME_MODELS = {
    "y": lambda d: pmlik.iid(d["y"], "normal"),
    "y --prior 'mu=StudentT(nu=3, sigma=0.1)' --fixed sigma=2": lambda d: pmlik.iid(
        d["y"], "normal", priors={"mu": "StudentT(nu=3, sigma=0.1)"}, fixed={"sigma": 2}
    ),
    "y --truncation -6 none": lambda d: pmlik.iid(d["y"], "normal", truncation=(-6, None)),
    "k --family binomial --trials 20 --weights tries": lambda d: pmlik.iid(
        d["k"], "binomial", trials=20, weights=d["tries"]
    ),
    "life --family gamma --interval lo hi": lambda d: pmlik.iid(d["life"], "gamma", interval=(d["lo"], d["hi"])),
    "x y --family mv_normal": lambda d: pmlik.iid(d[["x", "y"]], "mv_normal"),
    "two --components 2 --fixed 'w=[0.4, 0.6]'": lambda d: pmlik.mixture(
        d["two"], "normal", 2, fixed={"w": [0.4, 0.6]}
    ),
    "'y ~ I(k == 3)' --prior flat --prior 'I(k == 3)=Normal(mu=1, sigma=1)'": lambda d: pmlik.regression(
        "y ~ I(k == 3)", d, priors="flat"
    ).with_priors({"I(k == 3)": "Normal(1, 1)"}),
    "'y ~ x' --formula 'sigma ~ two'": lambda d: pmlik.regression("y ~ x", d, formulas={"sigma": "~ two"}),
    "'won ~ x' --family bernoulli --link probit --offset failed": lambda d: pmlik.regression(
        "won ~ x", d, "bernoulli", link="probit", offset="failed"
    ),
    "'k ~ x' --family binomial --trials tries": lambda d: pmlik.regression("k ~ x", d, "binomial", trials="tries"),
    "'life ~ x' --family weibull --event failed": lambda d: pmlik.regression("life ~ x", d, "weibull", event="failed"),
    "'unseen ~ x' --family weibull --interval lo hi": lambda d: pmlik.regression(
        "unseen ~ x", d, "weibull", interval=("lo", "hi")
    ),
}


@pytest.mark.parametrize("words", SAME_MODELS)
def test_options_reach_the_builders(words, data, answer):
    expected = SAME_MODELS[words](data).find_MAP().params.to_dict()
    assert column(answer(f"fit data.csv {words} --method map"), "estimate") == approx(expected)


def test_the_mle_is_statsmodels(data, answer):
    found, theirs = answer("fit data.csv 'y ~ x' --method mle"), smf.ols("y ~ x", data).fit()
    assert found["table"]["x"]["estimate"] == approx(theirs.params["x"])
    assert (found["log_likelihood"], found["n_params"], found["model"]["n"]) == (approx(theirs.llf), 3, 80)


@pytest.mark.parametrize("method", ["compare", "laplace", "posterior"])
def test_draws_follow_the_seed_and_are_saved(method, data, answer):
    line = f"fit data.csv y --fixed sigma=1 --prior flat --method {method} --draws 1500 --chains 2 --prob 0.5"
    found = answer(f"{line} --save fit.nc")
    row, mean, sd = found["table"]["mu"], data["y"].mean(), 80**-0.5
    expected = [mean, sd, mean - 0.6745 * sd, mean + 0.6745 * sd]
    assert [row[name] for name in ("mean", "sd", "low", "high")] == approx(expected, abs=0.015)
    assert answer(line) == found != answer(f"{line} --seed 1")
    draws = next(iter(pmlik.load("fit.nc").results.values()))["posterior"]["mu"]
    assert (draws.shape, float(draws.mean())) == ((2, 1500), approx(row["mean"]))


def test_json_has_words_for_infinity_and_warnings_stay_on_stderr(data, run):
    Path("split.csv").write_text("x,y\n-2,0\n-1,0\n1,1\n2,1\n,1\n")
    result = run("fit split.csv 'y ~ 0 + x' --family bernoulli --method mle --json")
    row = json.loads(result.out)["table"]["x"]
    assert (result.status, row["estimate"], row["se"]) == (0, "Infinity", None)
    dropped, edge = result.err.splitlines()
    assert dropped == "pmlik: warning: Dropped 1 of 5 rows (missing x: 1)."
    assert edge.startswith("pmlik: warning: The MLE is a limit")


def test_decimal_and_sheet(data, run, answer):
    Path("marks.csv").write_text("v;w\n1,250;a\n3,750;b\n")
    assert "--decimal" in run("fit marks.csv v").err
    assert column(answer("fit marks.csv v --decimal , --method mle"), "estimate")["mu"] == approx(2.5)
    with pd.ExcelWriter("book.xlsx") as book:
        data.to_excel(book, sheet_name="all", index=False)
        data[:9].to_excel(book, sheet_name="few", index=False)
    assert answer("fit book.xlsx y --sheet few --method mle")["model"]["n"] == 9


def test_text_from_a_file_is_neither_markup_nor_control(data, run):
    data.assign(g=["a", "[/bold]", "b\x1b[2J", "c\x9b"] * 20).to_csv("odd.csv", index=False)
    result = run("fit odd.csv 'y ~ g' --method mle")
    assert result.status == 0
    assert "b\\x1b[2J" in result.out
    failure = run("fit odd.csv g --family bernoulli")
    assert "[/bold]" in failure.err
    assert not re.search("[\x1b\x9b]", result.out + result.err + failure.err)


def test_rank(data, run, answer):
    found = answer("rank data.csv 'y ~ 1' 'y ~ x' --family normal --family laplace")
    assert (found["best"], len(found["table"])) == ("normal: y ~ x", 4)
    aic = smf.ols("y ~ x", data).fit().aic + 2  # statsmodels does not count sigma
    assert found["table"]["normal: y ~ x"]["aic"] == approx(aic)
    assert f"{aic:.2f}" in run("rank data.csv 'y ~ 1' 'y ~ x'").out
    assert answer("rank data.csv two --components 1 --components 2")["best"] == "normal mixture of 2"
    assert column(answer("rank data.csv 'y ~ 1' 'y ~ x' --loo"), "elpd_loo")["normal: y ~ x"] == approx(-aic / 2, abs=1)


def test_families(run, answer):
    assert answer("families")["poisson"]["links"][0] == "log"
    assert re.search(r"weibull\(alpha, beta\) +numbers above 0 +log", run("families").out)


@pytest.mark.long
def test_the_main_job(data, run):
    words = "'vote ~ party + conservatism + age' --family bernoulli --prior 'conservatism=Normal(0, 0.5)'"
    page = Path("page.html").resolve()
    result = run(f"report {shlex.quote(str(VOTERS))} {words} -o {shlex.quote(str(page))} --save all.nc")
    assert (result.status, result.err) == (0, "")
    assert "- conservatism: the prior is worth 35 observations" in result.out
    voters = pd.read_csv(VOTERS).assign(dole=lambda d: (d["vote"] == "Dole") * 1)
    mle = smf.logit("dole ~ party + conservatism + age", voters).fit(disp=0).params["conservatism"]
    assert re.search(rf"\nconservatism +{mle:.4g} ", result.out)
    html = page.read_text(encoding="utf-8")
    assert "pmlik report anes96.csv" in html
    assert str(VOTERS.parent) not in html
    assert str(page.parent) not in html
    assert list(pmlik.load("all.nc").results) == ["posterior", "mle", "map", "summary", "influence", "washout"]


def test_a_report_without_washout_as_json(data, answer):
    found = answer("report data.csv won --family bernoulli --prior 'p=Beta(10, 10)' --no-washout --title Wins")
    assert found["influence"]["p"]["worth"] == approx(20)
    assert "worth 20 observations" in found["verdicts"]["p"]
    assert "<title>Wins" in Path(found["report"]).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit absent.csv y", 1, "Cannot read absent.csv"),
        ("fit data.csv lief", 1, "Did you mean 'life'"),
        ("fit data.csv y --family normall", 1, "Did you mean 'normal'"),
        ("fit data.csv y --family gamma", 1, "in line "),
        ("fit data.csv y ~ x", 1, "one formula in quotes"),
        ("fit data.csv 'y ~ x +'", 1, "lacks a term"),
        ("fit data.csv 'y ~ x' --components 2", 1, "takes a column"),
        ("fit data.csv y --components 2 --exposure x", 1, "cannot take --exposure"),
        ("fit data.csv y --link log", 1, "--link needs a regression"),
        ("fit data.csv y --weights absent", 1, "Unknown column 'absent'"),
        ("fit data.csv y --prior 'Normal(mu=0, sigma=1)'", 1, "Cannot read --prior"),
        ("fit data.csv y --prior mu=flat --prior mu=flat", 1, "twice for mu"),
        ("fit data.csv y --fixed sigma=1,5", 1, "fixed at a number"),
        ("fit data.csv y --prob 95", 1, "between 0 and 1"),
        ("fit data.csv 'y ~ x + I(2 * x)' --method mle", 1, "dentified"),
        ("fit data.csv y --draws 0", 2, "--draws"),
        ("fit data.csv y --method best", 2, "--method"),
        ("fit data.csv", 2, "MODEL"),
        ("fitt", 2, "No such command"),
    ],
)
def test_an_error_is_one_line(line, status, message, data, run):
    result = run(line)
    assert (result.status, result.out) == (status, "")
    assert re.fullmatch(f"pmlik: error: .*{re.escape(message)}.*\n", result.err)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv y --save ./data.csv", "it is the data file"),
        ("report data.csv y -o link.csv", "it is the data file"),
        ("report data.csv y -o absent/page.html", "no folder absent"),
        ("report data.csv y -o .", "folder"),
        ("report data.csv y -o same --save same", "Two outputs"),
        ("fit data.csv 'y ~ np.tanh(x)' --save fit.nc", "documented transforms"),
    ],
)
def test_outputs_are_checked_before_the_work(line, message, data, run, monkeypatch):
    Path("link.csv").hardlink_to("data.csv")
    monkeypatch.setattr(pmlik.Model, "compare", lambda *_, **__: pytest.fail("the work began"))
    result = run(line)
    assert result.status == 1
    assert message in result.err


@pytest.mark.parametrize(
    ("error", "status", "err"),
    [(KeyboardInterrupt(), 130, ""), (OSError(28, "No\nspace"), 1, "pmlik: error: [Errno 28] No space\n")],
)
def test_interruptions(error, status, err, data, run, monkeypatch):
    def interrupt(*_, **__):
        raise error

    monkeypatch.setattr(methods, "run", interrupt)
    assert vars(run("fit data.csv y")) == {"status": status, "out": "", "err": err}


@pytest.mark.parametrize("library", ["typer", "numpy", "pandas"])
def test_ctrl_c_during_imports_is_quiet(library):
    code = f"""
import signal, sys
def press(event, details):
    if event == "import" and details[0] == {library!r}:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(press)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
from pmlik.cli import main
sys.exit(main(["families"]))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


def test_help(run):
    assert "families" in run("").out
    assert re.fullmatch(r"pmlik \d\S+\n", run("--version").out)
    assert all("'w=[0.3," in run(f"{command} --help").out for command in ("fit", "rank", "report"))


def test_the_installed_command(data):
    program = shutil.which("pmlik", path=Path(sys.executable).parent)
    done = subprocess.run([program, "fit", "data.csv", "lief"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)


@pytest.mark.parametrize(
    ("levels", "typed"), [(["low", "so, so", "high"], 'low, "so, so", high'), ([10, 5, 1], "10,5,1")]
)
def test_levels_order_a_response(data, answer, levels, typed):
    codes = np.digitize(data["y"], [0, 2])
    data.assign(grade=np.array(levels)[codes]).to_csv("data.csv", index=False)
    fit = answer(f"fit data.csv 'grade ~ x' --family ordered_logistic --method mle --levels '{typed}'")
    expected = OrderedModel(codes, data[["x"]], distr="logit").fit(method="newton", disp=False).params["x"]
    assert column(fit, "estimate")["x"] == approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["summary", "class", "sigma", "draw", "dose (µg)"])
def test_a_columns_name_changes_nothing(data, answer, name):
    data.assign(**{name: data["x"]}).to_csv("data.csv", index=False)
    plain, named = (answer(f"fit data.csv 'y ~ `{each}` + won' --method posterior") for each in ("x", name))
    assert list(named["table"].values()) == list(plain["table"].values())
    assert "won[yes]" in named["table"]


def test_outputs_keep_their_modes(data, run):
    for name in ("page.html", "model.nc"):
        Path(name).touch(0o600)
    assert run("report data.csv y --no-washout -o page.html --save model.nc").status == 0
    assert [Path(name).stat().st_mode & 0o777 for name in ("page.html", "model.nc")] == [0o600, 0o600]


@pytest.mark.parametrize(
    "words",
    [
        "\"y ~ I(x + (x.to_csv('marker') is None))\"",
        "\"y ~ . + offset(x.to_csv('marker'))\"",
        "\"y ~ (x.to_csv('marker')|k)\"",
        "\"Surv(life, np.save('marker', x)) ~ 1\"",
        '"y ~ x" --formula "sigma ~ x.to_csv(\'marker\')"',
    ],
)
@pytest.mark.parametrize("command", ["fit", "rank", "report"])
def test_a_formula_runs_no_code(command, words, data, run):
    result = run(f"{command} data.csv {words}")
    assert result.status == 1 and not list(Path().glob("marker*"))
    assert "only the documented transforms" in result.err or "Compute it as a column" in result.err


def test_the_dot_precision_and_exposure(data, answer):
    data[["x", "y", "tries", "k"]].to_csv("few.csv", index=False)
    table = answer('fit few.csv "y ~ . - k" --precision tries --method mle')["table"]
    expected = smf.wls("y ~ x", data, weights=data.tries).fit().params["x"]
    assert list(table) == ["Intercept", "x", "sigma"] and table["x"]["estimate"] == approx(expected)
    rate = answer("fit few.csv k --family poisson --exposure tries --method mle")["table"]["mu"]["estimate"]
    assert rate == approx(data.k.sum() / data.tries.sum())
    assert answer("fit few.csv y --se 2 --method mle")["table"]["mu"]["se"] == approx(2 / np.sqrt(len(data)))


def test_priors_by_label_with_hyperparameters_and_jeffreys(data, answer, run):
    found = answer(
        'fit data.csv "y ~ won*C(failed) + x + two" --method map --prior "won:C(failed)[yes, 1]=Normal(5, 0.0001)" '
        '--prior "x=Normal(0, tau)" --prior "two=Normal(0, tau)" --prior "tau=HalfNormal(1)" --prior flat'
    )["table"]
    assert found["won:C(failed)[yes, 1]"]["estimate"] == approx(5, abs=1e-3) and "tau" in found
    line = "fit data.csv k --family poisson --method map"
    found = answer(f"{line} --prior Jeffreys --under 'other: jeffreys'")
    assert found["table"]["mu"]["estimate"] == approx((data.k.sum() - 0.5) / len(data))
    assert "other" in found["priors"]["tables"]
    assert "Choose one" in run(f"{line} --prior flat --prior jeffreys").err


def test_the_evidence(data, answer, run):
    wins, prior = data.failed.sum(), "--prior 'p=Beta(1, 1)' --evidence"
    expected, line = special.betaln(wins + 1, len(data) - wins + 1), "data.csv failed --family bernoulli"
    assert answer(f"fit {line} {prior} --method mle --save m.nc")["evidence"]["log"] == approx(expected, abs=0.02)
    assert pmlik.load("m.nc").results["evidence"]["log"].item() == approx(expected, abs=0.02)
    assert answer(f"rank {line} {prior}")["table"]["bernoulli"]["log_evidence"] == approx(expected, abs=0.02)
    assert "Log evidence" in run(f"fit {line} {prior} --method mle").out
    assert "State a prior for p" in run(f"fit {line} --evidence").err


def test_a_ranking_gives_each_model_the_priors_that_it_has_parameters_for(data, run):
    line = "rank data.csv 'y ~ 1' 'y ~ x' --fixed sigma=1 --evidence --prior 'Intercept=Normal(0, 2)'"
    result = run(f"{line} --prior 'x=Normal(0, tau)' --prior 'tau=HalfNormal(1)'")
    assert "by the evidence" in result.out and result.out.index("y ~ x") < result.out.index("y ~ 1")
    assert "Unknown parameter 'xx'" in run(f"{line} --prior 'x=Normal(0, 1)' --prior 'xx=Normal(0, 1)'").err
