"""Choosing which parameters a plot shows."""

from collections.abc import Iterable, Sequence

import pandas as pd

from pmlik.errors import InputError
from pmlik.influence.verdict import LIMITS
from pmlik.parameters import match

type Names = str | Sequence[str] | None


def named(var_names: str | Sequence[str], labels: Iterable[str]) -> list[str]:
    """The labels meant by names of scalars (``party[red]``) or of whole variables (``party``)."""
    members = {label: [label] for label in labels}
    for label in [label for label in members if label.endswith("]")]:
        for at in (at for at, letter in enumerate(label) if letter == "["):
            members.setdefault(label[:at], []).append(label)
    names = [var_names] if isinstance(var_names, str) else var_names
    if not len(names):
        raise InputError("var_names is empty. Leave it out for the default choice.")
    return list(dict.fromkeys(label for name in names for label in members[match(name, members)]))


def ranked(scores: pd.Series) -> list[str]:
    """Labels from the largest score in size to the smallest, and then those that have none."""
    return list(scores.abs().sort_values(ascending=False, kind="stable").index)


def choose(var_names: Names, scores: pd.Series, most: int, why: str) -> tuple[list[str], str]:
    """The labels asked for, or else the ``most`` that score highest with a note that says so."""
    if var_names is not None:
        return named(var_names, scores.index), ""
    if len(scores) <= most:
        return list(scores.index), ""
    return ranked(scores)[:most], f"Showing {most} of {len(scores)} parameters: {why}."


def affected(influence: pd.DataFrame) -> pd.Series:
    """How far each label's measures are over their limits."""
    return pd.Series(LIMITS.excess_of(influence), influence.index)
