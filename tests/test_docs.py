"""The code on every page runs, and what the pages list is what exists."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize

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
    "tutorial.md": ("smaller", "conservatism", lambda _: voters_logit("vote ~ party + conservatism").params.iloc[-1]),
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
    "tutorial.md": r"Not identified: age, I\(12 \* age\) are collinear",
}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_pages_code_gives_what_it_should(page, scratch, capsys):
    assert page.name in FACTS | PRINTS
    names = {}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), names)
    if page.name in PRINTS:
        assert re.search(PRINTS[page.name], capsys.readouterr().out)
    if page.name in FACTS:
        model, label, expected = FACTS[page.name]
        assert names[model].find_MLE().params[label] == pytest.approx(expected(names), rel=1e-5)


def test_the_readmes_first_command(scratch):
    arguments = shlex.split(blocks(ROOT / "README.md", "sh")[0].split("uv run pmlik")[1])
    command = [sys.executable, "-c", "from pmlik.cli import main; raise SystemExit(main())", *arguments]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"conservatism +0\.7597 ", printed)  # statsmodels' Logit gives 0.75972
    assert "The claim odds &gt; 1.5 holds" in (scratch / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_family_table_is_complete():
    listed = re.findall(r"^\| `(\w+)\(", (ROOT / "docs/families.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(FAMILIES)
    assert f"{len(FAMILIES)} families" in (ROOT / "README.md").read_text(encoding="utf-8")
