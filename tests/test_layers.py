"""The package's structure, read from its import statements."""

import ast
from pathlib import Path

import pytest

import pmlik

PACKAGE = Path(pmlik.__file__).parent
LEVELS = [
    *("errors", "limits", "parallel", "pickling", "writing", "marks", "internals", "algebra", "domains", "parameters"),
    *(
        "language",
        "families",
        "priors",
        "design",
        "density",
        "inference",
        "influence",
        "claims",
        "sources",
        "workings",
        "model",
    ),
    *("builders", "ranking", "landscape", "storage", "plots", "report", "cli"),
]
# A result's .plot() and Model.report() import what draws them when they are called.
CALLED_LATE = {"plots", "report"}


def levels_imported(source):
    """Each level that the source imports, in any spelling, and whether it does so inside a function."""
    tree = ast.parse(source)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    late = {inner for function in functions for inner in ast.walk(function)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, _, rest in (name.partition(".") for name in names):
            if package == "pmlik":
                yield rest.partition(".")[0], node in late


def upward_imports(source, level):
    allowed = LEVELS[: LEVELS.index(level) + 1]
    return [
        name for name, late in levels_imported(source) if name not in allowed and not (late and name in CALLED_LATE)
    ]


def test_each_level_imports_only_from_those_above_it():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        level = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        assert upward_imports(path.read_text(encoding="utf-8"), level) == [], path


@pytest.mark.parametrize(
    "source",
    [
        "from pmlik.model import Model",
        "from pmlik import model",
        "from pmlik import Model",
        "import pmlik.model",
        "import pmlik",
        "from pmlik.plots import plot_fit",
        "def late():\n    from pmlik.model import Model",
    ],
)
def test_an_upward_import_is_seen_in_any_spelling(source):
    assert len(upward_imports(source, "density")) == 1
