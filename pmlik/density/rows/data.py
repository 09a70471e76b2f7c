"""A design's rows, reduced to the fewest that give the same likelihood, with their summaries."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from pmlik import limits
from pmlik.density.rows.kernel import Signature
from pmlik.density.rows.precisions import log_precisions, with_precisions
from pmlik.density.rows.slots import Slots
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.matrices.moments import Moments, stand_ins_by_cell
from pmlik.design.multipliers import SCALE, key_of, precision_weights
from pmlik.design.rows import Block, OfTable, Rows, distinct
from pmlik.families.censoring import LIMITS
from pmlik.families.sample import Sample
from pmlik.pickling import CachesStayBehind

_ENDS = (("upper", "lower"), ("lower", "upper"))
_LEAST_ROWS_PER_COLUMN = 4  # stand-ins take two rows a column, so with fewer they would save little


def _total(by_row: OfTable, block: Block) -> np.ndarray:
    return by_row(block.table).sum()


def _multipliers(parameter: str, table: Table) -> np.ndarray:
    return table["weight"] * table[key_of(parameter)]


@dataclass(frozen=True)
class _Stacker:
    """Lays some of a table's arrays on top of each other, with the response on its working scale."""

    keys: tuple[str, ...]
    working: Callable[[Any], Any]

    def __call__(self, table: Table) -> np.ndarray:
        arrays = [np.atleast_2d(self.working(table[k]) if k == "y" else table[k]) for k in self.keys]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


@dataclass(frozen=True, eq=False)
class RowData(CachesStayBehind):
    """``token`` stands for these very rows, so that a default prior can say which it was scaled from."""

    design: Design
    rows: Rows
    token: object = field(default_factory=object)

    @cached_property
    def signature(self) -> Signature:
        return Signature.of(self.design)

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.design)

    @cached_property
    def _is_quadratic(self) -> bool:
        design = self.design
        on_location = all(p.link.is_identity and p.parameter == design.family.location for p in design.predictors)
        # Stand-ins keep the working response's mean as weighted by precision, and a Jacobian needs the plain one.
        has_other_mean = self._has_precisions and design.family.support != "real"
        return design.family.quadratic and on_location and not (self.has_limits or has_other_mean)

    @property
    def _has_precisions(self) -> bool:
        return SCALE in self.design.multiplied

    @property
    def _do_effects_add_to_location(self) -> bool:
        grouped = [p for p in self.design.predictors if p.groups]
        return all(p.link.is_identity and p.parameter == self.design.family.location for p in grouped)

    @property
    def is_gaussian_in_effects(self) -> bool:
        """Whether the likelihood is Gaussian in the group effects, whatever else has a formula."""
        return self.design.family.quadratic and self._do_effects_add_to_location and not self.has_limits

    @property
    def has_mean_linear_in_effects(self) -> bool:
        """As in a location-scale family of any real response."""
        family = self.design.family
        return self._do_effects_add_to_location and family.support == "real" and bool(family.scales)

    @cached_property
    def _spans(self) -> dict[str, slice]:
        example = self.rows.example()
        keys = [key for key in example if key.startswith(("X:", "Z:", "offset:"))] + ["y"] * self._is_quadratic
        ends = np.cumsum([0, *(len(np.atleast_2d(example[key])) for key in keys)])
        return {key: slice(ends[at], ends[at + 1]) for at, key in enumerate(keys)}

    @property
    def _stacker(self) -> _Stacker:
        return _Stacker(tuple(self._spans), self.design.family.working[0])

    @cached_property
    def _moments(self) -> Moments:
        return self.rows.moments(self._stacker)

    @cached_property
    def moments(self) -> dict[str, Moments]:
        """The moments of each design matrix that has columns."""
        return {key: self._moments[span] for key, span in self._spans.items() if span.stop > span.start}

    @cached_property
    def reduced(self) -> Rows:
        """The fewest rows that give exactly the same total."""
        can_use_moments = self._is_quadratic and len(self.rows) >= _LEAST_ROWS_PER_COLUMN * len(self._moments.mean)
        stand_ins = self._stand_ins() if can_use_moments else None
        return self.rows.merged if stand_ins is None else Rows(stand_ins)

    def _stand_ins(self) -> Table | None:
        """A few rows with the same moments, within each combination of groups."""
        example = self.rows.example()
        groupings = [key for key in example if key.startswith("group:")]
        if groupings:
            cells = distinct([example[key] for key in groupings])
            found = cells and stand_ins_by_cell(self._stacker(example), precision_weights(example), cells[1])
            if not cells or not found:
                return None
            columns, weight = found
            codes = {key: example[key][cells[0]].repeat(len(weight) // len(cells[0])) for key in groupings}
        else:
            moments = self.rows.moments(self._stacker, precision_weights) if self._has_precisions else self._moments
            (columns, weight), cells, codes = moments.stand_ins(), None, {}
        table = {key: columns[span if example[key].ndim > 1 else span.start] for key, span in self._spans.items()}
        table |= codes | {"y": self.design.family.working[1](table["y"]), "weight": weight}
        return with_precisions(table, *self._totals_by(cells and cells[1])) if self._has_precisions else table

    def _totals_by(self, cells: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Of the weights and of the log precisions, in each cell or else in all of the rows."""
        if cells is None:
            return np.array([self.rows.n]), self.rows.total(partial(_total, log_precisions))[None]
        return np.bincount(cells, self.rows.table["weight"]), np.bincount(cells, log_precisions(self.rows.table))

    @cached_property
    def mean_multipliers(self) -> dict[str, float]:
        totals = {name: partial(_total, partial(_multipliers, name)) for name in self.design.multiplied}
        return {name: float(self.rows.total(total)) / self.rows.n for name, total in totals.items()}

    @cached_property
    def _responses(self) -> Table:
        """Stand-ins for rows of several precisions would give the precise ones more than their share."""
        return (self.rows if self._has_precisions else self.reduced).responses()

    @cached_property
    def sample(self) -> Sample:
        return self.sample_of(self._responses)

    def sample_of(self, table: Table) -> Sample:
        ends = {name: table[name] for name in LIMITS if name in table}
        return Sample(table["y"], table["weight"], table.get("trials", 1.0), self.design.levels, ends)

    @cached_property
    def informative(self) -> float:
        """The observations that carry the information: events, the rarer outcomes, the counts above the least."""
        table, sample, support = self._responses, self.sample, self.design.family.values
        y, weight = sample.y, sample.weight
        open_ended = [
            np.isinf(table.get(end, np.inf)) & np.isfinite(table[other]) for end, other in _ENDS if other in table
        ]
        shares = [1 - sample.average(rows) for rows in open_ended] or [1.0]
        if support.labelled:
            shares.append(1 - np.bincount(y.astype(int), weight).max() / weight.sum())
        elif self.design.family.trials:
            shares = [min(sample.average(y), sample.average(sample.trials - y))]
        elif support.discrete:
            shares.append(sample.average(y > support.low))
        return max(round(self.rows.n * min(shares)), 1)

    @cached_property
    def support_edges(self) -> tuple[float, ...]:
        """The least and the greatest response, for a family whose parameters they bound."""
        return self.rows.extremes() if self.design.family.bounds else ()

    @property
    def has_limits(self) -> bool:
        """Whether any row is censored or truncated."""
        return self.rows.patterns != {()}

    @property
    def is_truncated(self) -> bool:
        return any({"low", "high"} & set(pattern) for pattern in self.rows.patterns)

    def repeated(self, by_row: np.ndarray) -> np.ndarray:
        """Values by row, along the last axis, as values by observation."""
        weights, n = self.rows.table["weight"], self.rows.n
        if n == len(weights):
            return by_row
        limits.require(n, limits.EXPANDED_ROWS, "observations, with weights expanded,", "Use the estimates.")
        return by_row.repeat(weights.astype(int), axis=-1)

    def expanded(self) -> Table:
        """The table with a row for each observation."""
        return {name: self.repeated(array) for name, array in self.rows.table.items()}
