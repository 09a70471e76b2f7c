"""Opening a file from release 0.1 with the design matrix that it was built with.

That release gave formulaic the columns' own names, and dropped the braces of code in a ``||`` term.
Where today's rules would read its formula otherwise, or refuse it, the terms that it had are spelt out.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import formulaic

from pmlik.design.design import Design
from pmlik.design.matrices.aliases import in_formula, written
from pmlik.design.matrices.arithmetic import refuse_misread_arithmetic
from pmlik.design.matrices.encoder import Encoder
from pmlik.design.matrices.formula import WrittenGroup, parse_formula, split_formula
from pmlik.design.matrices.terms import (
    UNREADABLE,
    inspect_factor,
    is_code,
    is_column,
    parse_terms,
    term_text,
    tokens_of,
    transforms_in,
    unreadable,
)
from pmlik.errors import InputError
from pmlik.internals import sanitize_variable_names
from pmlik.storage.tables import Description

FORMULA_RULES = 2  # release 0.1 wrote no such key


def with_formulas_as_built(stored: Description) -> Description:
    return stored | {"predictors": [p | {"formula": _formula_as_built(p["formula"])} for p in stored["predictors"]]}


def with_state_as_built(design: Design) -> Design:
    return design.with_encoders(lambda encoder: replace(encoder, state=_state_as_built(encoder)))


def with_fixed_as_built(stored: Description, design: Design) -> Description:
    """Fixing sigma also fixed the coefficient of a column called sigma, which now has a name of its own."""
    fixed = stored["fixed"]
    shared = {p.names.coefficient(t): fixed[t] for p in design.predictors[:1] for t in p.encoder.terms if t in fixed}
    return stored | {"fixed": fixed | shared}


def _formula_as_built(text: str) -> str:
    response, terms, groups = split_formula(text)
    left = " + ".join(map(_spelt, _old_terms(f"0 + {response}"))) if response else ""
    right = [_spelt_sum(terms), *(term for group in groups for term in _spelt_groups(group))]
    spelt = f"{left} ~ {' + '.join(right)}".strip()
    try:
        refuse_misread_arithmetic(text)
        return text if _reading(text) == _reading(spelt) else spelt
    except InputError:
        return spelt


def _reading(text: str) -> list[Any]:
    """What a formula means today."""
    formula = parse_formula(text)
    sides = [f"0 + {formula.response or 1}", formula.terms, *(effects for effects, _ in formula.groups)]
    return [[term_text(term) for term in parse_terms(side)] for side in sides] + [by for _, by in formula.groups]


def _old_terms(text: str) -> list[Any]:
    try:
        tokens_of(text)  # refuses what formulaic would evaluate
        return list(formulaic.Formula(text))
    except UNREADABLE as error:
        raise unreadable(text, error) from None


def _spelt(term: Any) -> str:
    return ":".join(
        in_formula(f.expr) if is_column(f) else f"{{{f.expr}}}" if is_code(f) else f.expr for f in term.factors
    )


def _spelt_sum(text: str) -> str:
    terms = [_spelt(term) for term in _old_terms(text)]
    return " + ".join(terms if "1" in terms else ["0", *terms])


def _spelt_groups(group: WrittenGroup) -> list[str]:
    sides = [group.effects]
    if group.independent:
        unbraced = [
            ":".join(f"`{f.expr}`" if is_column(f) else f.expr for f in t.factors) for t in _old_terms(group.effects)
        ]
        sides = [f"0 + {term}" for term in unbraced]
    return [f"({_spelt_sum(side)}|{_spelt(by)})" for by in _old_terms(f"0 + {group.grouping}") for side in sides]


def _state_as_built(encoder: Encoder) -> dict[str, Any]:
    """Each transform's state, from under its old key, in which every sign of a name was an underscore.

    Where that key clashed with a column it had a random ending, so the state was learnt anew from whatever
    rows came. Such a transform is left without one, and learns it from the file's rows.
    """
    factors = [factor for term in parse_terms(encoder.text) for factor in term.factors]
    uses = Counter(factors)
    lone_numbers = [
        f for f in factors if is_column(f) and uses[f] == 1 and encoder.terms.get(written(f.expr), ()) is None
    ]
    seen_by_formulaic = [name for f in factors if f not in lone_numbers for name in inspect_factor(f).columns]
    state = {}
    for factor in filter(is_code, factors):
        old_code = sanitize_variable_names(written(factor.expr), dict.fromkeys(seen_by_formulaic), {})
        for old_key, call in zip(transforms_in(old_code), inspect_factor(factor).transforms, strict=True):
            if old_key in encoder.state:
                state[written(call)] = encoder.state[old_key]
    return state
