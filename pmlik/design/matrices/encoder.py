"""Design matrices that new data can be encoded into with the same levels and transform state."""

import copy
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
from pmlik.design.matrices.formula import DOCUMENTED, STATEFUL, factors_of, inspect_factor, parse_terms
from pmlik.errors import InputError
from pmlik.parallel import parallel_map

_FUNCTIONS = {name: getattr(np, name) for name in ("cos", "log1p", "maximum", "minimum", "sin", "sqrt")}


@dataclass(frozen=True)
class Encoder:
    """The right side of a formula, and all that it learnt from the first data it saw.

    ``terms`` maps each term's name to the labels of its columns, or to None for a single number.
    """

    text: str
    terms: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    state: Mapping[str, Any] = field(default_factory=dict)
    rowwise: bool = True  # false where a term, like I(x - x.mean()), looks at other rows and keeps no state

    @property
    def columns(self) -> list[str]:
        return [
            f"{term}[{label}]" if labels else term for term, labels in self.terms.items() for label in labels or [""]
        ]

    def encode(self, frame: pd.DataFrame) -> tuple["Encoder", np.ndarray]:
        """This encoder, having learnt what it did not know, and the matrix with one row a column."""
        if not self.rowwise:
            raise InputError(
                f"A term of {self.text!r} depends on the other rows, so it would mean something else on new ones. "
                "Use center(x) or scale(x), which remember the first data, or compute the column beforehand."
            )
        terms = parse_terms(self.text)
        uses = Counter(factor.expr for term in terms for factor in term.factors)
        plain = [term for term in terms if self._is_plain(term, uses, frame)]
        others = [term for term in terms if term not in plain]
        learnt, built = self, dict[Any, Any]()
        if any(str(term) != "1" for term in others):
            learnt, built = self._materialise(others, frame)
        names: dict[str, Sequence[str] | None] = {}
        sources: list[Any] = []
        for term in terms:
            name = "Intercept" if str(term) == "1" else ":".join(factor.expr for factor in term.factors)
            labels, columns = built.get(term) or (None, [frame[name] if term in plain else 1.0])
            if name in names:
                raise InputError(f"Two things in the model would be named {name!r}. Rename the column.")
            if len(columns):
                names[name] = labels
                sources += list(columns)
        learnt = replace(learnt, terms=names)
        matrix = _stack(sources, learnt.columns, frame.index)
        return learnt if self.terms or learnt._is_rowwise(frame, matrix) else replace(learnt, rowwise=False), matrix

    def _is_rowwise(self, frame: pd.DataFrame, matrix: np.ndarray) -> bool:
        """The documented transforms are. Any other is tried on a few rows alone."""
        if all(DOCUMENTED.issuperset(factor.functions) for factor in factors_of(self.text)):
            return True
        try:
            parts = [slice(at, at + 1) for at in (0, len(frame) // 2, len(frame) - 1)]
            return all(np.allclose(self.encode(frame.iloc[part])[1], matrix[:, part], 1e-12, 0) for part in parts)
        except InputError:
            return False

    def with_state(self, fetch: Callable[[list[str]], pd.DataFrame]) -> "Encoder":
        """With the state of each transform learnt from its own columns, which ``fetch`` supplies."""
        state: dict[str, Any] = {}
        for factor in {factor for term in parse_terms(self.text) for factor in term.factors}:
            if STATEFUL & set((found := inspect_factor(factor)).functions):
                state |= Encoder(f"0 + {factor.expr}").encode(fetch(list(found.columns)))[0].state
        return replace(self, state=state)

    def _is_plain(self, term: Any, uses: Mapping[str, int], frame: pd.DataFrame) -> bool:
        """A numeric column that no other term uses needs nothing from formulaic, which is slower."""
        factor = term.factors[0]
        if len(term.factors) > 1 or factor.eval_method.value != "lookup" or uses[factor.expr] > 1:
            return False
        return (
            factor.expr in self.terms and factor.expr not in self.levels
            if self.terms
            else (not frames.is_text(frame[factor.expr]))
        )

    def _prepare(self, terms: Sequence[Any], frame: pd.DataFrame) -> pd.DataFrame:
        factors = {factor.expr: inspect_factor(factor) for term in terms for factor in term.factors}
        levelled = {column for factor in factors.values() for column in factor.levelled}
        prepared = {}
        for name in dict.fromkeys(column for factor in factors.values() for column in factor.columns):
            column = frame[name]
            is_factor = name in self.levels if self.terms and name in factors else frames.is_text(column)
            if name in factors and is_factor and not self.terms:
                frames.check_factor(column)
            only_levelled = all(name in f.levelled or name not in f.columns for f in factors.values())
            if is_factor or (name in levelled and (only_levelled or frames.is_text(column))):
                levels = frames.levels_of(column)
                prepared[name] = pd.Categorical.from_codes(pd.Index(levels).get_indexer(column), levels)
            else:
                prepared[name] = frames.numbers(column)  # powers of integers would overflow silently
        data = pd.DataFrame(prepared, copy=False)
        _check_size(terms, data)
        for code, factor in factors.items():
            if code in self.levels and (code in frame or factor.levelled):
                column = frame[(factor.levelled or factor.columns)[0]]
                unseen = ~column.isin(self.levels[code]).to_numpy()
                frames.refuse(column, unseen, "the model was built without this level")
        return data

    def _materialise(self, terms: Sequence[Any], frame: pd.DataFrame) -> tuple["Encoder", dict[Any, Any]]:
        data = self._prepare(terms, frame)
        categorical = FormulaicFactor.Kind.CATEGORICAL
        spec = formulaic.ModelSpec(
            formulaic.SimpleFormula(terms),
            na_action="ignore",
            output="numpy",
            transform_state=copy.deepcopy(self.state),
            encoder_state={code: (categorical, {"categories": list(known)}) for code, known in self.levels.items()},
        )
        try:
            with warnings.catch_warnings(action="error", category=DataMismatchWarning), np.errstate(all="ignore"):
                matrix = spec.get_model_matrix(data, context=_FUNCTIONS)
            values = np.asarray(matrix, dtype=float).T
        except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
            raise InputError(f"Cannot evaluate the formula {self.text!r}: {error}") from None
        spec = matrix.model_spec
        levels = {code: s["categories"] for code, (kind, s) in spec.encoder_state.items() if kind is categorical}
        built = {
            row.term: (_labels(row.term, row.columns), values[spec.term_slices[row.term]]) for row in spec.structure
        }
        for code, known in levels.items():
            if len(known) < 2:
                raise InputError(f"{code} has only the level {known[0]!r}, so it cannot have an effect.")
        return replace(self, levels=levels, state=spec.transform_state), built


def _check_size(terms: Sequence[Any], data: pd.DataFrame) -> None:
    def width(factor: Any) -> int:
        found = inspect_factor(factor)
        names = [n for n in found.columns if data[n].dtype == "category" or "C" in found.functions]
        counts = [data[name].nunique() for name in names] if "I" not in found.functions else []
        for name, count in zip(names, counts, strict=False):
            limits.require(count, limits.LEVELS, f"levels of {name!r}", f"For groups, write (1|{name}).")
        return math.prod(counts)

    columns = sum(math.prod(map(width, term.factors)) for term in terms)
    _require_room(columns, len(data))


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
        return list(columns)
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

    parallel_map(fill, range(len(sources)), worthwhile=matrix.size > 1e6)
    return matrix
