import re
from pathlib import Path

import pmlik

LEVELS = [
    *("errors", "limits", "parallel", "writing", "algebra", "domains", "parameters", "families", "priors", "design"),
    *(
        "density",
        "inference",
        "influence",
        "sources",
        "model",
        "builders",
        "ranking",
        "storage",
        "plots",
        "report",
        "cli",
    ),
]


def test_each_level_imports_only_from_those_above_it():
    package, upward = Path(pmlik.__file__).parent, []
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        level = LEVELS.index(path.relative_to(package).parts[0].removesuffix(".py"))
        imported = re.findall(r"^from pmlik\.(\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
        upward += [(path.name, name) for name in imported if LEVELS.index(name) > level]
    assert upward == []
