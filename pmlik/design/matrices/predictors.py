"""Linear predictors: their coefficients, their group terms, and the arrays that they add to a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from pmlik.design.columns import frames
from pmlik.design.columns.response import Table
from pmlik.design.fixed import addressed_to, entries_of, settled
from pmlik.design.matrices.encoder import Encoder
from pmlik.design.matrices.names import Namespace
from pmlik.design.matrices.offsets import offsets_in
from pmlik.design.matrices.terms import term_name
from pmlik.domains import POSITIVE, Correlations
from pmlik.errors import InputError
from pmlik.families.links import Link
from pmlik.families.multivariate import pair_labels
from pmlik.parameters import Values, Variable, batch_size, safe_name


@dataclass(frozen=True)
class GroupTerm:
    """Coefficients that vary between groups, around zero, with their own sds and correlations."""

    key: str
    encoder: Encoder
    by: tuple[str, ...]
    name: str = ""
    outcomes: tuple[Any, ...] = ()
    levels: tuple[Any, ...] = ()
    names: Namespace = field(default_factory=Namespace)

    @property
    def effects(self) -> list[str]:
        columns = self.encoder.columns
        return [f"{column}:{outcome}" for outcome in self.outcomes for column in columns] or columns

    @cached_property
    def _along(self) -> dict[str, list[str]]:
        return {self.names.dimension(f"{self.name}_effect"): self.effects} if len(self.effects) > 1 else {}

    @cached_property
    def sd(self) -> Variable:
        return Variable(f"sd({self.name})", self._along, POSITIVE)

    @cached_property
    def corr(self) -> Variable | None:
        pairs = {self.names.dimension(f"{self.name}_pair"): pair_labels(self.effects)}
        return Variable(f"corr({self.name})", pairs, Correlations()) if self._along else None

    @cached_property
    def variable(self) -> Variable:
        """The effects themselves."""
        group = safe_name(":".join(self.by))
        name = self.name if "|" in self.name else f"{'effects' if self._along else 1}|{self.name}"
        return Variable(name, {self.names.dimension(f"{group}_group"): self.levels, **self._along})

    @cached_property
    def offsets(self) -> Variable:
        """The standard normals that ``model.pymc`` makes them from."""
        return replace(self.variable, name=f"{self.variable.name}_offset")

    def roots(self, fixed: Mapping[str, Any], natural: Values) -> np.ndarray:
        """The Cholesky factor of a group's covariance at each of a batch of values."""
        known, count = {**fixed, **natural}, len(self.effects)
        roots = np.reshape(known[self.sd.name], (-1, count, 1))
        if self.corr:
            roots = roots * Correlations().cholesky(Correlations().unconstrain(known[self.corr.name]))
        return np.broadcast_to(roots, (batch_size(natural), count, count))

    def labels(self, frame: pd.DataFrame) -> pd.Series:
        if len(self.by) == 1:
            return frame[self.by[0]]
        parts = [frame[name].astype(object).map(_plain) for name in self.by]
        return parts[0].str.cat(parts[1:], sep=":").rename(":".join(self.by))

    def encode(self, frame: pd.DataFrame, learn_levels: bool) -> tuple[GroupTerm, Table]:
        """A group that the term does not know gets the code -1."""
        encoder, matrix = self.encoder.encode(frame)
        labels = self.labels(frame)
        levels = tuple(frames.levels_of(labels)) if learn_levels else self.levels
        arrays = {f"Z:{self.key}": matrix, f"group:{self.key}": pd.Index(levels).get_indexer(labels)}
        return replace(self, encoder=encoder, levels=levels), arrays


def _plain(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True)
class Predictor:
    """The linear predictor of one of a family's parameters.

    A categorical response has one for each of its ``outcomes`` but the first, on the same columns.
    ``fixed`` coefficients, by their term's name or their own label, are folded into the offset.
    """

    parameter: str
    formula: str
    link_name: str
    link: Link
    encoder: Encoder
    prefix: str = ""
    outcomes: tuple[Any, ...] = ()
    has_intercept: bool = True
    fixed: Mapping[str, Any] = field(default_factory=dict)
    groups: tuple[GroupTerm, ...] = ()
    names: Namespace = field(default_factory=Namespace)

    @property
    def width(self) -> int:
        return len(self.outcomes) or 1

    @cached_property
    def terms(self) -> list[Variable]:
        """A variable for each term, whether free, fixed or an offset, in the order of the encoder's columns."""
        variables = []
        by_outcome = {self.names.dimension("outcome"): self.outcomes} if self.outcomes else {}
        for term, labels in self.encoder.terms.items():
            name = self.names.coefficient(self.prefix + term)
            coords: dict[str, Sequence[Any]] = {self.names.dimension(f"{name}_dim"): labels} if labels else {}
            variables.append(Variable(name, coords | by_outcome))
        return variables

    @property
    def intercept(self) -> str:
        return f"{self.prefix}Intercept"

    @cached_property
    def offsets(self) -> list[str]:
        """Those of its `terms` that have no coefficient, by name."""
        return [self.names.coefficient(self.prefix + term_name(term)) for term in offsets_in(self.encoder.text)]

    @property
    def fixable(self) -> list[Variable]:
        return [term for term in self.terms if term.name not in self.offsets]

    @cached_property
    def _held(self) -> dict[str, np.ndarray]:
        """For each term, the fixed coefficient of each of its columns; NaN where that is free."""
        known = {
            **({} if self.has_intercept else {self.intercept: 0.0}),
            **self.fixed,
            **dict.fromkeys(self.offsets, 1.0),
        }
        return {term.name: entries_of(term, known)[:: self.width] for term in self.terms}

    @cached_property
    def coefficients(self) -> list[Variable]:
        """The terms, less their fixed labels."""
        free = ((term, np.isnan(self._held[term.name])) for term in self.terms)
        return [term if kept.all() else _with_labels(term, kept) for term, kept in free if kept.any()]

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """The rows of the free matrix that each coefficient multiplies."""
        return _spans(self.coefficients, self.width)

    def encode(self, frame: pd.DataFrame, fixed: Mapping[str, Any], learn_groups: bool) -> tuple[Predictor, Table]:
        encoder, matrix = self.encoder.encode(frame)
        encoded = [group.encode(frame, learn_groups) for group in self.groups]
        learnt = self if encoder is self.encoder and not encoded else replace(self, encoder=encoder)
        if not self.encoder.terms:
            learnt = replace(learnt, fixed=learnt._own(fixed))
        if encoded:
            learnt = replace(learnt, groups=_named([group for group, _ in encoded], self.prefix))
        table = {key: array for _, arrays in encoded for key, array in arrays.items()}
        held = np.concatenate([np.empty(0), *(learnt._held[term.name] for term in learnt.terms)])
        is_free = np.isnan(held)
        if (adds := ~is_free & (held != 0)).any():
            table[f"offset:{self.parameter}"] = held[adds] @ matrix[adds]
        return learnt, table | {f"X:{self.parameter}": matrix if is_free.all() else matrix[is_free]}

    def _own(self, fixed: Mapping[str, Any]) -> Values:
        for term in (term for term in self.terms if term.name in self.offsets and term.shape):
            raise InputError(f"{term.name} must be one column of numbers, in a regression with one linear predictor.")
        if not (own := addressed_to(self.fixable, fixed)):
            return {}
        if self.outcomes:
            raise InputError("A categorical regression's coefficients cannot be fixed. Give them narrow priors.")
        return settled(own, self.terms, divisible={term.name for term in self.terms})


def _with_labels(term: Variable, kept: np.ndarray) -> Variable:
    return replace(term, coords={dim: list(compress(labels, kept)) for dim, labels in term.coords.items()})


def _spans(variables: Sequence[Variable], width: int) -> dict[str, np.ndarray]:
    sizes = [len(variable.labels) // width for variable in variables]
    ends = np.cumsum(sizes)
    return {v.name: np.arange(end - size, end) for v, size, end in zip(variables, sizes, ends, strict=True)}


def _named(groups: Sequence[GroupTerm], prefix: str) -> tuple[GroupTerm, ...]:
    """A term with an intercept is named for its group, and any other for its slopes too."""

    def name(group: GroupTerm) -> str:
        slopes = "" if "Intercept" in group.encoder.terms else "+".join(group.encoder.terms) + "|"
        return safe_name(prefix + slopes + ":".join(group.by))

    for group in groups:
        if not group.encoder.terms:
            raise InputError(f"The group term for {':'.join(group.by)} has nothing that varies. Write (1|g).")
    return tuple(replace(group, name=name(group)) for group in groups)
