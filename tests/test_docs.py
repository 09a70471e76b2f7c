"""The code on every page runs, and what the pages list is what exists."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_pages_code_runs(page, scratch):
    names = {}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), names)
    assert "pmlik" in names or "read_table" in names


def test_the_readmes_first_command(scratch):
    arguments = shlex.split(blocks(ROOT / "README.md", "sh")[0].split("uv run pmlik")[1])
    command = [sys.executable, "-c", "from pmlik.cli import main; main()", *arguments]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"conservatism +0\.7597 ", printed)  # statsmodels' Logit gives 0.75972
    assert "Did the prior drive this?" in (scratch / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_family_table_is_complete():
    listed = re.findall(r"^\| `(\w+)\(", (ROOT / "docs/families.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(FAMILIES)
    assert f"{len(FAMILIES)} families" in (ROOT / "README.md").read_text(encoding="utf-8")
