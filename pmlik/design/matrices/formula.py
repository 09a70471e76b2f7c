"""Splitting a formula into its response, its terms and its group terms."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pmlik.design.matrices.aliases import column_of
from pmlik.design.matrices.offsets import offsets_in
from pmlik.design.matrices.terms import (
    Factor,
    factors_of,
    holds_dot,
    is_column,
    is_intercept,
    parse_terms,
    plain_factor_of,
    term_text,
)
from pmlik.errors import InputError


class WrittenGroup(NamedTuple):
    effects: str
    grouping: str
    independent: bool


class WrittenFormula(NamedTuple):
    """A formula's parts, still as the text that was given."""

    response: str | None
    terms: str
    groups: tuple[WrittenGroup, ...]


@dataclass(frozen=True)
class Formula:
    """``groups`` pairs the terms that vary by group with the columns that define the group."""

    response: str | None
    terms: str
    groups: tuple[tuple[str, tuple[str, ...]], ...]

    def covariates(self) -> list[Factor]:
        return [factor for text in (self.terms, *(terms for terms, _ in self.groups)) for factor in factors_of(text)]

    def factors(self) -> list[Factor]:
        return self.covariates() + [Factor(columns, columns) for _, columns in self.groups]


@lru_cache(maxsize=1024)
def _split(text: str, separator: str) -> tuple[str, ...]:
    """Split where the separator stands outside all brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"`[^`]*`|\"[^\"]*\"|'[^']*'|.", text, re.DOTALL):
        depth += (token in "([{") - (token in ")]}")
        if token == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return tuple(part.strip() for part in parts)


def split_formula(text: Any) -> WrittenFormula:
    if not isinstance(text, str) or len(sides := _split(text, "~")) > 2:
        raise InputError(f"A formula is text with one ~, such as 'y ~ x', not {text!r}.")
    terms, groups = [], []
    for term in _split(sides[-1], "+"):
        term, *removed = _split(term, "-") if term.startswith("(") else [term]
        inside = _split(term[1:-1], "|") if term.startswith("(") and term.endswith(")") else ()
        if len(inside) == 2 or (len(inside) == 3 and not inside[1]):
            groups.append(WrittenGroup(inside[0], inside[-1], independent=len(inside) == 3))
            terms += [f"-{rest}" for rest in removed]
        else:
            terms.append(" - ".join([term, *removed]))
    if not all(terms):
        raise InputError(f"The formula {text!r} lacks a term. Write 'y ~ 1' for an intercept alone.")
    return WrittenFormula(sides[0] or None if len(sides) == 2 else None, " + ".join(terms) or "1", tuple(groups))


def _grouping_column(factor: Any) -> str:
    return column_of(factor.expr) if is_column(factor) else plain_factor_of(factor) or ""


def _group_terms(group: WrittenGroup) -> list[tuple[str, tuple[str, ...]]]:
    if holds_dot(group.effects) or holds_dot(group.grouping) or offsets_in(group.effects):
        raise InputError(f"A group term can hold neither . nor an offset, as ({group.effects}|{group.grouping}) does.")
    sides = [group.effects]
    if group.independent:
        sides = ["1" if is_intercept(term) else f"0 + {term_text(term)}" for term in parse_terms(group.effects)]
    groupings = parse_terms(f"0 + {group.grouping}")
    names = [[_grouping_column(factor) for factor in term.factors] for term in groupings]
    if not groupings or not all(map(all, names)):
        raise InputError(f"A group must be named by columns, as in (1|g) or (1|a/b), not by {group.grouping!r}.")
    return [(side, tuple(by)) for by in names for side in sides]


def parse_formula(text: Any) -> Formula:
    response, terms, groups = split_formula(text)
    offsets_in(terms)  # refuses what cannot be read
    return Formula(response, terms, tuple(term for group in groups for term in _group_terms(group)))
