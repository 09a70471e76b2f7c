"""Design matrices that new data can be encoded into with the same levels and transform state."""

import copy
import hashlib
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor as FormulaicFactor

from pmlik import limits
from pmlik.design.columns import frames
from pmlik.design.matrices.aliases import columns_by_alias, written
from pmlik.design.matrices.arithmetic import refuse_division
from pmlik.design.matrices.factors import require_factor
from pmlik.design.matrices.functions import FUNCTIONS
from pmlik.design.matrices.rowwise import reading_other_rows
from pmlik.design.matrices.splines import centring_state
from pmlik.design.matrices.terms import (
    FACTOR_MAKERS,
    factor_text,
    factors_of,
    inspect_factor,
    is_column,
    is_intercept,
    outer_call,
    parse_terms,
    term_name,
)
from pmlik.errors import InputError, choices_for
from pmlik.parallel import parallel_map

_MANY_CELLS = 1_000_000  # from which threads are worth their cost


@dataclass(frozen=True)
class Encoder:
    """The right side of a formula, and all that it learnt from the first data it saw.

    ``terms`` maps each term's name to the labels of its columns, or to None for a single number.
    Where a term looks at other rows and keeps no state, as I(x - x.mean()) does, ``own_rows`` is a digest
    of the only rows that can be encoded.
    """

    text: str
    terms: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    state: Mapping[str, Any] = field(default_factory=dict)
    own_rows: str | None = None

    @property
    def columns(self) -> list[str]:
        return [
            f"{term}[{label}]" if labels else term for term, labels in self.terms.items() for label in labels or [""]
        ]

    def encode(self, frame: pd.DataFrame) -> tuple[Encoder, np.ndarray]:
        """This encoder, having learnt what it did not know, and the matrix with one row a column."""
        own_rows = self._require_own_rows(frame)
        terms = parse_terms(self.text)
        plain = self._plain_terms(frame)
        others = [term for term in terms if term not in plain]
        learnt, built = self, dict[Any, Any]()
        if not all(map(is_intercept, others)):
            learnt, built = self._materialise(others, frame)
        if not self.terms:  # so never for a stored model
            _refuse_false_intercept(terms, frame)
            refuse_division(self.text, learnt.levels)
        names: dict[str, Sequence[str] | None] = {}
        sources: list[Any] = []
        for term in terms:
            name = term_name(term)
            labels, columns = built.get(term) or (None, [frame[name] if term in plain else 1.0])
            if name in names:
                raise InputError(f"Two things in the model would be named {name!r}. Rename the column.")
            if len(columns):
                names[name] = labels
                sources += list(columns)
        knew_all = self.terms and learnt.state.keys() <= self.state.keys() and own_rows == self.own_rows
        learnt = self if knew_all else replace(learnt, terms=names, own_rows=own_rows)
        return learnt, _stack(sources, learnt.columns, frame.index)

    def _require_own_rows(self, frame: pd.DataFrame) -> str | None:
        """A digest of the rows, if a term depends on which they are. Any but the first data's are refused."""
        if (culprit := reading_other_rows(self.text)) is None:
            return None
        columns = list(dict.fromkeys(name for factor in factors_of(self.text) for name in factor.columns))
        hashes = pd.util.hash_pandas_object(frame[columns].reset_index(drop=True))
        digest = hashlib.sha256(hashes.to_numpy()).hexdigest()
        if self.own_rows not in (None, digest):
            raise depends_on_other_rows(culprit, "on new rows")
        return digest

    def _first_state(self, frame: pd.DataFrame) -> dict[str, Any]:
        """What transforms start from. Once the terms are known, their state is settled."""

        def is_categorical(factor: Any) -> bool:
            is_text = is_column(factor) and frames.is_text(frame[written(factor.expr)])
            return is_text or outer_call(factor, FACTOR_MAKERS) is not None

        return {**({} if self.terms else centring_state(parse_terms(self.text), is_categorical)), **self.state}

    def with_state(self, fetch: Callable[[list[str]], pd.DataFrame], example: pd.DataFrame) -> Encoder:
        """With the state of each transform learnt from its own columns, which ``fetch`` supplies."""
        first, state = self._first_state(example), dict[str, Any]()
        for factor in dict.fromkeys(factor for term in parse_terms(self.text) for factor in term.factors):
            if (found := inspect_factor(factor)).transforms:
                state |= Encoder(f"0 + {factor_text(factor)}", state=first).encode(fetch(list(found.columns)))[0].state
        return replace(self, state=state)

    def _plain_terms(self, frame: pd.DataFrame) -> set[Any]:
        """A numeric column that no other term uses needs nothing from formulaic, which is slower."""
        terms = parse_terms(self.text)
        uses = Counter(factor for term in terms for factor in term.factors)
        alone = [term for term in terms if len(term.factors) == 1 and uses[term.factors[0]] == 1]
        return {term for term in alone if is_column(term.factors[0]) and not self._is_factor(term_name(term), frame)}

    def _is_factor(self, name: str, frame: pd.DataFrame) -> bool:
        """For a column that a term names outright. It stays what it was in the first data."""
        return name in self.levels if self.terms else frames.is_text(frame[name])

    def _prepare(self, factors: Sequence[Any], frame: pd.DataFrame) -> dict[str, Any]:
        """The columns that the factors read, each as a Categorical or as floats."""
        outright = {written(factor.expr) for factor in factors if is_column(factor)}
        uses = [inspect_factor(factor) for factor in factors]
        prepared = {}
        for name in dict.fromkeys(column for use in uses for column in use.columns):
            column = frame[name]
            is_factor = self._is_factor(name, frame) if name in outright else frames.is_text(column)
            if name in outright and is_factor and not self.terms:
                require_factor(column)
            only_levelled = all(name in use.levelled for use in uses if name in use.columns)
            if is_factor or only_levelled:
                levels = frames.levels_of(column)
                prepared[name] = pd.Categorical.from_codes(pd.Index(levels).get_indexer(column), levels)
            else:
                prepared[name] = frames.numbers(column)  # powers of integers would overflow silently
        return prepared

    def _refuse_new_levels(self, factors: Sequence[Any], frame: pd.DataFrame) -> None:
        for factor in factors:
            use, known = inspect_factor(factor), self.levels.get(written(factor.expr))
            if known is not None and (is_column(factor) or use.levelled):
                column = frame[(use.levelled or use.columns)[0]]
                if (is_new := ~column.isin(known).to_numpy()).any():
                    hint = choices_for(column.iloc[is_new.argmax()], known).removesuffix(".")
                    frames.refuse(column, is_new, f"the model was built without this level. {hint}")

    def _materialise(self, terms: Sequence[Any], frame: pd.DataFrame) -> tuple[Encoder, dict[Any, Any]]:
        factors = list(dict.fromkeys(factor for term in terms for factor in term.factors))
        prepared = self._prepare(factors, frame)
        _check_size(terms, prepared, len(frame))
        self._refuse_new_levels(factors, frame)
        codes = [factor.expr for factor in factors]
        transforms = [call for factor in factors for call in inspect_factor(factor).transforms]
        data = {alias: prepared[name] for code in codes for alias, name in columns_by_alias(code).items()}
        categorical = FormulaicFactor.Kind.CATEGORICAL
        spec = formulaic.ModelSpec(
            formulaic.SimpleFormula(terms),
            na_action="ignore",
            output="numpy",
            transform_state=copy.deepcopy(_by_code(transforms, self._first_state(frame))),
            encoder_state={
                code: (categorical, {"categories": list(known)}) for code, known in _by_code(codes, self.levels).items()
            },
        )
        try:
            with warnings.catch_warnings(action="error", category=DataMismatchWarning), np.errstate(all="ignore"):
                matrix = spec.get_model_matrix(pd.DataFrame(data, copy=False), context=FUNCTIONS)
            values = np.asarray(matrix, dtype=float).T
        except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
            raise InputError(f"Cannot evaluate the formula {self.text!r}: {written(str(error))}") from None
        spec = matrix.model_spec
        levels = {written(c): s["categories"] for c, (kind, s) in spec.encoder_state.items() if kind is categorical}
        state = {written(call): learnt for call, learnt in spec.transform_state.items() if call in transforms}
        built = {
            row.term: (_labels(row.term, row.columns), values[spec.term_slices[row.term]]) for row in spec.structure
        }
        for name, known in levels.items():
            if len(known) < 2:
                raise InputError(f"{name} has only the level {known[0]!r}, so it cannot have an effect.")
        return replace(self, levels=levels, state=state), built


def depends_on_other_rows(culprit: str, where: str) -> InputError:
    return InputError(
        f"{culprit} depends on the other rows, or is not known not to, so it could mean something else {where}. "
        "Compute it as a column beforehand, or use center(x) or scale(x), once in a term: they remember the first data."
    )


def _refuse_false_intercept(terms: Sequence[Any], frame: pd.DataFrame) -> None:
    """A column called Intercept gets the intercept's label and prior, which is right only if it is one."""
    namesakes = [term for term in terms if term_name(term) == "Intercept"]
    if all(map(is_intercept, namesakes)):
        return
    if len(namesakes) > 1 or not (frame["Intercept"] == 1).all():
        raise InputError("Two things in the model would be named 'Intercept'. For the column, write I(Intercept).")


def _by_code(codes: Sequence[str], by_name: Mapping[str, Any]) -> dict[str, Any]:
    """What is kept under the user's spelling, under the code that formulaic is given."""
    return {code: by_name[written(code)] for code in codes if written(code) in by_name}


def _check_size(terms: Sequence[Any], prepared: Mapping[str, Any], rows: int) -> None:
    def width(factor: Any) -> int:
        found = inspect_factor(factor)
        makes_factor = not FACTOR_MAKERS.isdisjoint(found.functions)
        names = [n for n in found.columns if isinstance(prepared[n], pd.Categorical) or makes_factor]
        counts = [len(pd.unique(prepared[name])) for name in names] if "I" not in found.functions else []
        for name, count in zip(names, counts, strict=False):
            limits.require(count, limits.LEVELS, f"levels of {name!r}", f"For groups, write (1|{name}).")
        return math.prod(counts)

    _require_room(sum(math.prod(map(width, term.factors)) for term in terms), rows)


def _require_room(columns: int, rows: int) -> None:
    limits.require(columns, limits.DESIGN_COLUMNS, "design columns", "Use fewer terms, or group terms.")
    limits.require(columns * rows, limits.DESIGN_CELLS, "design cells", "Pass a Dask DataFrame.")


def _labels(term: Any, columns: Sequence[str]) -> list[str] | None:
    """Turn formulaic's ``a[T.x]:b[T.y]`` into ``x, y``. A factor may be absent from a column."""
    pattern = ":?".join(rf"(?:{re.escape(f.expr)}(?:\[(?:T\.)?(.*?)\])?)?" for f in term.factors)
    matches = [re.fullmatch(pattern, column, re.DOTALL) for column in columns]
    labels = [
        ", ".join(part for part in found.groups() if part is not None) if found else column
        for found, column in zip(matches, columns, strict=True)
    ]
    if len(set(labels)) < len(labels):
        return [written(column) for column in columns]
    return None if labels in ([""], ["Intercept"]) else labels


def _stack(sources: Sequence[Any], names: Sequence[str], index: pd.Index) -> np.ndarray:
    _require_room(len(sources), len(index))
    matrix = np.empty((len(sources), len(index)))

    def fill(at: int) -> None:
        source = sources[at]
        matrix[at] = frames.numbers(source) if isinstance(source, pd.Series) else source
        if not np.isfinite(matrix[at]).all():
            column = pd.Series(matrix[at], index, name=names[at])
            frames.refuse(column, ~np.isfinite(matrix[at]), "a term must be a finite number")

    parallel_map(fill, range(len(sources)), worthwhile=matrix.size > _MANY_CELLS)
    return matrix
