"""The terms of a formula that are offsets: ``offset(x)`` adds x, with no coefficient."""

from functools import lru_cache
from typing import Any

from pmlik.design.matrices.terms import inspect_factor, outer_call, parse_terms, term_name
from pmlik.errors import InputError


def _calls_to_offset(term: Any) -> int:
    return sum(inspect_factor(factor).functions.count("offset") for factor in term.factors)


@lru_cache(maxsize=256)
def offsets_in(text: str) -> tuple[Any, ...]:
    """Of a formula's right side. Anywhere but as a term of its own, an offset would get a coefficient."""
    terms = tuple(term for term in parse_terms(text) if _calls_to_offset(term))
    for term in terms:
        if len(term.factors) > 1 or _calls_to_offset(term) > 1 or not outer_call(term.factors[0], ["offset"]):
            raise InputError(f"An offset is a term of its own, as in y ~ x + offset(log(t)), not {term_name(term)}.")
    return terms
