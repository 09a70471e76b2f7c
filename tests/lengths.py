"""Marks for the long tests, which `pytest -m long` runs. Each kind keeps some cases in the usual run."""

import pytest


def long_except(cases, *usual):
    """Cases are names, or parameters with an id."""
    params = [pytest.param(each, id=each) if isinstance(each, str) else each for each in cases]
    assert set(usual) <= {each.id for each in params}
    return [
        each if each.id in usual else pytest.param(*each.values, id=each.id, marks=pytest.mark.long) for each in params
    ]
