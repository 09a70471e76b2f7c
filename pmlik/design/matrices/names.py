"""Keeping a regression's names apart, whatever its columns are called."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pmlik.parameters import Variable, safe_name

SAMPLE_DIMENSIONS = frozenset({"chain", "draw"})


def names_taken_by(variables: Iterable[Variable]) -> set[str]:
    """In a posterior of these variables: their own, their dimensions', and chain and draw."""
    return {*SAMPLE_DIMENSIONS, *(name for variable in variables for name in (variable.name, *variable.coords))}


def apart_from(taken: Collection[str], name: str, ending: str) -> str:
    while name in taken:
        name += ending
    return name


@dataclass(frozen=True)
class Namespace:
    """In xarray and PyMC, variables and dimensions share one set of names.

    ``reserved`` are those that cannot change, such as a family's parameters, and ``terms`` those of all the terms.
    """

    reserved: frozenset[str] = frozenset()
    terms: frozenset[str] = frozenset()

    def coefficient(self, term: str) -> str:
        name = safe_name(term)
        return apart_from(self.reserved | self.terms, name, "_coef") if name in self.reserved else name

    def dimension(self, name: str) -> str:
        return apart_from(self.terms, name, "_")
