"""Spelling out the ``.`` of a formula, once, so that it means the same columns whatever data comes later."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from pmlik import limits
from pmlik.design.matrices.aliases import in_formula
from pmlik.design.matrices.formula import WrittenFormula, parse_formula, split_formula
from pmlik.design.matrices.offsets import offsets_in
from pmlik.design.matrices.terms import (
    DOT,
    columns_in,
    holds_dot,
    inspect_factor,
    is_intercept,
    parse_terms,
    term_text,
    with_dot_as,
)
from pmlik.errors import InputError, unknown

_NO_HEADING = re.compile(r"(Unnamed: \d+)?")  # as over the row names that R and pandas write


def has_dot(formula: str) -> bool:
    return holds_dot(split_formula(formula).terms)


def _with_other_uses(formula: str) -> set[str]:
    """The columns of its offsets and its groupings."""
    parsed = parse_formula(formula)
    in_offsets = (inspect_factor(term.factors[0]).columns for term in offsets_in(parsed.terms))
    return set[str]().union(*in_offsets, *(by for _, by in parsed.groups))


def _spelt(name: Any) -> str:
    if not isinstance(name, str) or "`" in name:
        raise InputError(f"A formula cannot name the column {name!r}, so . cannot stand for it. Rename or drop it.")
    return in_formula(name)


def _joined(formula: WrittenFormula) -> str:
    groups = [f"({group.effects}{'||' if group.independent else '|'}{group.grouping})" for group in formula.groups]
    return f"{formula.response or ''} ~ {' + '.join([formula.terms, *groups])}".strip()


def without_dot(formula: str, columns: Sequence[Any], taken: Collection[str]) -> str:
    """With the terms that its dot makes from the data's ``columns``, of which some are ``taken`` for other uses."""
    if not has_dot(formula):
        return formula
    parts, taken = split_formula(formula), {*taken, *_with_other_uses(formula)}
    for name in columns_in(parts.terms) - {DOT, *columns}:  # else a mistyped ". - x" would remove nothing
        raise unknown("column", name, columns)
    others = [_spelt(name) for name in columns if name not in taken and not _NO_HEADING.fullmatch(str(name))]
    if not others:
        raise InputError(f"The data has no other columns for the . of {formula!r} to stand for.")
    limits.require(len(others), limits.DESIGN_COLUMNS, "columns for the formula's .", "Use fewer.")
    terms = parse_terms(with_dot_as(parts.terms, " + ".join(others)))
    texts = [term_text(term) for term in terms if not is_intercept(term)]
    limits.require(len(texts), limits.DESIGN_COLUMNS, "terms", "Use fewer.")
    has_intercept = len(texts) < len(terms)
    return _joined(parts._replace(terms=" + ".join(texts if has_intercept else ["0", *texts]) or "1"))
