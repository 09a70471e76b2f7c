"""Every public name has a docstring with its arguments and an example, and the examples are true."""

import doctest
import inspect
import re
from functools import cache

import pytest

import pmlik
from pmlik.claims.robustness import Robustness
from pmlik.inference.comparison import Comparison
from pmlik.inference.evidence import Evidence
from pmlik.influence.influence import Influence
from pmlik.influence.washout import Washout
from pmlik.ranking import LikelihoodRatioTest

RESULTS = [pmlik.Model, pmlik.Estimate, Comparison, Robustness, Influence, Washout, Evidence, LikelihoodRatioTest]
# These have no underscore because pmlik's other modules use them.
INTERNAL = {"source", "definitions", "mode", "mode_for_errors", "adjustment", "location_degrees"}
OPTIONS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


def members(owner):
    found = {name: each for name, each in vars(owner).items() if not name.startswith("_") and name not in INTERNAL}
    return {f"{owner.__name__}.{name}": (each, owner) for name, each in found.items() if hasattr(each, "__get__")}


# Each with the class, if any, whose example comes first.
PUBLIC = {
    **{name: (getattr(home, name), None) for home in (pmlik, pmlik.plots, pmlik.report) for name in home.__all__},
    **{owner.__name__: (owner, None) for owner in RESULTS},
    **{name: member for owner in RESULTS for name, member in members(owner).items()},
}


def run_example(documented, names):
    """The names in use after it."""
    test = doctest.DocTestParser().get_doctest(documented.__doc__, dict(names), repr(documented), None, 0)
    failures = []
    doctest.DocTestRunner(verbose=False, optionflags=OPTIONS).run(test, out=failures.append, clear_globs=False)
    assert not failures, "".join(failures)
    return test.globs


@cache
def names_from(owner):
    return run_example(owner, {} if owner is pmlik.Model else names_from(pmlik.Model))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_its_arguments_and_a_true_example(name, tmp_path, monkeypatch):
    documented, owner = PUBLIC[name]
    text = inspect.cleandoc(documented.__doc__ or "")
    assert "\n\nExamples\n--------\n>>> " in text
    if inspect.isfunction(documented):
        section = re.search(r"^Parameters\n-+\n(.*?)\n\n", text, re.DOTALL | re.MULTILINE)
        listed = ", ".join(re.findall(r"^\w.*", section[1], re.MULTILINE)).split(", ") if section else []
        assert sorted(listed) == sorted(inspect.signature(documented).parameters.keys() - {"self"})
    monkeypatch.chdir(tmp_path)
    run_example(documented, names_from(owner or pmlik.Model))
