"""The code on every page runs, and what the pages list is what exists."""

import re
import shlex
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize

import pmlik
from pmlik.families import FAMILIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/data", tmp_path / "examples/data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def voters_logit(formula):
    voters = pd.read_csv(ROOT / "examples/data/anes96.csv")
    return smf.logit(formula, voters.assign(vote=(voters["vote"] == "Dole") * 1)).fit(disp=False)


def anova_sd(rows):
    """The MLE of a balanced design's group sd."""
    groups = rows["score"].reshape(12, 10)
    return np.sqrt(groups.mean(axis=1).var() - groups.var(axis=1, ddof=1).mean() / 10)


def decay_rate(names):
    observed = names["decay"].rvs_to_values[names["decay"]["y"]].data
    return optimize.curve_fit(lambda t, a, rate: a * np.exp(-rate * t), names["hours"], observed)[0][1]


# For each page, a parameter of a model that its code builds, and that parameter's MLE from elsewhere.
FACTS = {
    "README.md": ("model", "age", lambda _: voters_logit("vote ~ party + conservatism + age").params["age"]),
    "tutorial.md": ("model", "age", lambda _: voters_logit("vote ~ party + conservatism + age").params["age"]),
    "ideas.md": ("coin", "p", lambda _: 0.8),
    "dask.md": ("model", "scale(age)", lambda _: voters_logit("vote ~ party + I(age / age.std())").params.iloc[-1]),
    "storage.md": ("model", "scale(age)", lambda _: voters_logit("vote ~ party + I(age / age.std())").params.iloc[-1]),
    "quantities.md": ("model", "arm[drug]", lambda _: np.log(33 / 307 * 290 / 60)),
    "multilevel.md": ("model", "sd(school)", lambda names: anova_sd(names["rows"])),
    "influence.md": ("model", "p", lambda _: 0.6),
    "plots.md": ("model", "x", lambda names: np.polyfit(names["data"]["x"], names["data"]["y"], 1)[0]),
    "report.md": ("model", "p", lambda _: 0.75),
    "wrap.md": ("model", "rate", decay_rate),
}
# What a page's code must print.
PRINTS = {
    "families.md": r"sigma +1\.795",  # the root of the sum of squares over twice the events
    "influence.md": "is worth 10 observations",
    "quantities.md": r"odds is 0\.64 .* narrower than sd 0\.2[012] or is centred above 0\.(29|3[01])",
    "priors.md": r"x0, x1, .* are integrated out by Laplace's method",
    "report.md": r"The prior matters for p\.",
}
# Code, and any output that is shown for it. Output from random draws states its Monte Carlo error in a comment.
STEP = re.compile(
    r"^```python\n(.*?)^```\n(?:\n(?:<!-- within (\d+)% -->\n)?```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d*)?(?:e[-+]\d+)?)")
NEGLIGIBLE = 1e-7  # a Newton decrement under this is rounding error


def differences(shown, printed, share=0.0):
    """Words must match. A decimal may be one off in its last place, and any number off by ``share`` besides."""
    # A probability near 0.9995 prints as that or as "over 0.999", by chance.
    ours, theirs = (NUMBER.split(text.replace("over 0.999", "0.999")) for text in (shown, printed))
    if [words.split() for words in ours[::2]] != [words.split() for words in theirs[::2]]:
        return [(shown, printed)]

    def is_close(a, b):
        a, b = (Decimal(text.replace(",", "")) for text in (a, b))
        rounding = 1.001 * 10.0 ** min(a.as_tuple().exponent, b.as_tuple().exponent)
        return abs(a - b) <= share * abs(float(a)) + (rounding if rounding < 1 else 0) + NEGLIGIBLE

    return [pair for pair in zip(ours[1::2], theirs[1::2], strict=True) if not is_close(*pair)]


@pytest.mark.parametrize(
    ("printed", "share", "passes"),
    [
        ("p  is 0.62 of\n1,000", 0, True),
        ("p is 0.63 of 1,000", 0, False),
        ("p is 0.61 of 1,001", 0, False),
        ("p is 0.63 of 1,040", 0.05, True),
        ("p is -0.61 of 1,000", 0.05, False),
        ("q is 0.61 of 1,000", 0.05, False),
    ],
)
def test_shown_output_is_compared_within_its_error(printed, share, passes):
    assert (differences("p is 0.61 of 1,000", printed, share) == []) == passes


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_pages_code_gives_what_it_should(page, scratch, capsys):
    assert page.name in FACTS | PRINTS
    names, everything = {}, ""
    for code, percent, shown in STEP.findall(page.read_text(encoding="utf-8")):
        exec(compile(code, page.name, "exec"), names)
        everything += (printed := capsys.readouterr().out)
        if shown:
            assert differences(shown, printed, int(percent or 0) / 100) == []
    if page.name in PRINTS:
        assert re.search(PRINTS[page.name], everything)
    if page.name in FACTS:
        model, label, expected = FACTS[page.name]
        assert names[model].find_MLE().params[label] == pytest.approx(expected(names), rel=1e-5)


def calls_beside_ours(heading):
    """The rows of one table of docs/coming-from.md, as lists of their calls and ours."""
    section = (ROOT / "docs/coming-from.md").read_text(encoding="utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [line.replace("\\|", "|").split(" | ") for line in section.splitlines() if line.startswith("| `")]
    return [[re.findall("`(.*?)`", cell) for cell in row] for row in rows]


@pytest.fixture(scope="module")
def newcomer():
    """The names that the page takes for granted."""
    rng, site = np.random.default_rng(0), np.arange(120) // 12
    x, effect = rng.normal(size=120), rng.normal(0, 0.7, 10)[site]
    columns = {
        "y": x + effect + rng.normal(size=120),
        "won": (x + effect + rng.logistic(size=120) > 0) * 1,
        "count": rng.poisson(np.exp(1 + x / 2 + effect)),
        "k": rng.integers(0, 6, 120),
        "n": rng.integers(5, 9, 120),
        "t": rng.gamma(4, size=120),
        "died": rng.integers(0, 2, 120),
        "g": rng.choice(["a", "b"], 120),
        "grade": rng.choice(["low", "mid", "high"], 120),
    }
    d = pd.DataFrame({"x": x, "site": site} | columns)
    model, smaller = pmlik.regression("y ~ x", d), pmlik.regression("y ~ 1", d)
    fits = {"model": model, "smaller": smaller, "fit": model.find_MLE(), "posterior": model.sample(random_seed=0)}
    return {name: getattr(pmlik, name) for name in pmlik.__all__} | fits | {"d": d, "new": d[:2], "smf": smf}


@pytest.mark.parametrize("calls", [ours for _, ours in calls_beside_ours("R") + calls_beside_ours("Bambi")], ids=str)
def test_our_calls_for_newcomers_run(calls, newcomer):
    for call in calls:
        result = eval(call, newcomer)
        if isinstance(result, pmlik.Model):
            assert result.find_MLE().boundary == ()


@pytest.mark.parametrize(("theirs", "ours"), calls_beside_ours("statsmodels"), ids=str)
def test_our_calls_agree_with_those_of_statsmodels(theirs, ours, newcomer):
    if theirs[0].startswith("smf."):
        assert eval(ours[0], newcomer).log_likelihood == pytest.approx(eval(theirs[0], newcomer).llf, abs=1e-4)
        return
    their_fit = smf.logit("won ~ x", newcomer["d"]).fit(disp=False)
    our_fit = pmlik.regression("won ~ x", newcomer["d"], "bernoulli").find_MLE()
    for their_call, our_call in zip(theirs, ours, strict=True):
        np.testing.assert_allclose(eval(our_call, {"fit": our_fit}), eval(their_call, {"fit": their_fit}), rtol=1e-6)


def test_the_readmes_first_command(scratch):
    arguments = shlex.split(blocks(ROOT / "README.md", "sh")[0].split("uv run pmlik")[1])
    command = [sys.executable, "-c", "from pmlik.cli import main; raise SystemExit(main())", *arguments]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"conservatism +0\.7597 ", printed)  # statsmodels' Logit gives 0.75972
    assert "The claim odds &gt; 1.5 holds" in (scratch / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_family_table_is_complete():
    listed = re.findall(r"^\| `(\w+)\(", (ROOT / "docs/families.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(FAMILIES)
    assert f"{len(FAMILIES)} families" in (ROOT / "README.md").read_text(encoding="utf-8")
