"""A batch of a built model's parameter values, applied to a table of rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from pmlik import limits
from pmlik.density.rows.data import RowData
from pmlik.density.rows.kernel import Signature, of_parameters
from pmlik.density.rows.slots import Slots
from pmlik.design.columns.frames import levels_of
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.matrices.predictors import GroupTerm
from pmlik.design.rows import take
from pmlik.errors import InputError
from pmlik.families.family import Family
from pmlik.families.simulation import simulate
from pmlik.families.tails import Tail, mass_formula, tail_formula
from pmlik.parallel import CHUNK, chunks
from pmlik.parameters import Values, batch_size
from pmlik.sources.population import averaged, draw_effects, predictor_roots

ENTRIES_AT_ONCE = 1_000_000

type Evaluator = Callable[[dict[str, Any], tuple[int, ...]], np.ndarray]  # from a kernel's symbols and their shape


@cache
def parameter(name: str) -> Callable[..., Any]:
    return lambda **parameters: parameters[name]


@cache
def mean_response(family: Family, levels: int) -> Callable[..., Any]:
    """For categories, the probability of each."""
    if family.support == "category":
        return lambda **own: pt.exp(pt.stack([family.log_density(pt.constant(float(k)), **own) for k in range(levels)]))
    if family.mean is None:
        raise InputError(f"The {family.name} family declares no mean. Use a quantile, or kind='response' in predict.")
    return family.mean


def _by_summing(signature: Signature, upper: bool) -> Evaluator:
    """For whole numbers with no formula for a tail."""
    mass = of_parameters(signature, mass_formula(signature.family), with_response=True)

    def evaluate(inputs: dict[str, Any], shape: tuple[int, ...]) -> np.ndarray:
        y, total = inputs["y"], np.zeros(shape)
        most = np.nanmax(y, initial=0)
        limits.require(most, limits.SUMMED_COUNTS, "counts to add the chances of", "Give the family a `logcdf`.")
        for count in np.arange(signature.family.values.low, most + 1, dtype=float):
            total += np.where(count <= y, mass(inputs | {"y": count}, shape), 0)
        return (1 - total).clip(0) if upper else total

    return evaluate


@lru_cache(maxsize=256)
def _tail_evaluator(signature: Signature, upper: bool) -> Evaluator:
    family = signature.family
    has_formula = (family.logsf or family.logcdf) and not family.tails_are_sums
    if family.values.discrete and not has_formula:
        return _by_summing(signature, upper)
    return of_parameters(signature, tail_formula(family, upper), with_response=True)


def require_tails(data: RowData) -> None:
    for upper in (False, True):
        _tail_evaluator(data.signature, upper)


def with_any_groups(design: Design, frame: pd.DataFrame) -> pd.DataFrame:
    """With a stand-in for each grouping column that is absent, so that the rows can be encoded."""
    return frame.assign(**{name: "" for group in design.groups for name in group.by if name not in frame})


def _new_levels(group: GroupTerm, labels: pd.Series) -> list[Any]:
    new = levels_of(labels[~labels.isin(group.levels)])
    if lookalikes := set(map(str, new)) & set(map(str, group.levels)):
        raise InputError(f"Group {lookalikes.pop()!r} of {labels.name} is text in one data set, but not the other.")
    return new


@dataclass(frozen=True)
class Forecaster:
    """For each group term, the table may mark the rows whose group is ``unseen``, and those where it is ``unnamed``."""

    data: RowData
    table: Table
    slots: Slots
    natural: Values
    effects: np.ndarray | None

    @classmethod
    def on_training_rows(cls, data: RowData, values: Values) -> Forecaster:
        effects = [values[group.variable.name].reshape(batch_size(values), -1) for group in data.design.groups]
        natural = data.design.family.unreport(values)
        return cls(data, data.expanded(), data.slots, natural, np.hstack(effects) if effects else None)

    @classmethod
    def on_new_rows(
        cls, data: RowData, design: Design, frame: pd.DataFrame, values: Values, rng: np.random.Generator
    ) -> Forecaster:
        """Groups that the model has not seen, or that the frame has no column for, are drawn from the population."""
        natural, whole, count = design.family.unreport(values), with_any_groups(design, frame), batch_size(values)
        effects, predictors, marks = [], [], {}
        for predictor in design.predictors:
            groups = []
            for group in predictor.groups:
                labels, is_named = group.labels(whole), set(group.by) <= set(frame.columns)
                seen = group.levels if is_named else ()
                new = _new_levels(replace(group, levels=seen), labels)
                effects.append(values[group.variable.name][:, : len(seen)].reshape(count, -1))
                effects.append(draw_effects(design, group, natural, len(new), rng).reshape(count, -1))
                groups.append(replace(group, levels=(*seen, *new)))
                marks[f"unseen:{group.key}"] = ~labels.isin(seen).to_numpy()
                marks[f"unnamed:{group.key}"] = np.full(len(frame), not is_named)
            predictors.append(replace(predictor, groups=tuple(groups)))
        design = replace(design, predictors=tuple(predictors))
        table = design.encode_new(whole) | marks
        return cls(data, table, Slots(design), natural, np.hstack(effects) if effects else None)

    @property
    def shape(self) -> tuple[int, int]:
        return batch_size(self.natural), len(self.table["weight"])

    @property
    def has_new_groups(self) -> bool:
        """Named ones that the model has not seen."""
        keys = [group.key for group in self.data.design.groups]
        return any((self.table[f"unseen:{key}"] != self.table[f"unnamed:{key}"]).any() for key in keys)

    def parts(self, entries: int = ENTRIES_AT_ONCE) -> Iterator[Forecaster]:
        return (replace(self, table=take(self.table, part)) for part in chunks(self.shape[1], self.shape[0], entries))

    def first(self) -> Forecaster:
        natural = {name: value[:1] for name, value in self.natural.items()}
        return replace(self, natural=natural, effects=None if self.effects is None else self.effects[:1])

    def _inputs(self) -> dict[str, Any]:
        return self.table | self.slots.natural_inputs(self.table, self.natural, self.effects)

    def evaluate(self, build: Callable[..., Any]) -> np.ndarray:
        """Over (draw, row) and then the result's own axes."""
        return of_parameters(self.data.signature, build)(self._inputs(), self.shape)

    def _with_terms(self, kept: Mapping[str, np.ndarray]) -> Forecaster:
        """With each group term only in some rows."""
        return replace(
            self, table=self.table | {f"Z:{key}": self.table[f"Z:{key}"] * rows for key, rows in kept.items()}
        )

    def _averaged(self, evaluate: Evaluator, mark: str) -> np.ndarray:
        """Over the population of groups, in the rows with that mark."""
        design, slots = self.data.design, [slot for slot in self.slots.linear if slot.effects]
        marked = {group.key: self.table[f"{mark}:{group.key}"] for group in design.groups}
        inputs = self._with_terms({key: ~rows for key, rows in marked.items()})._inputs()
        if not np.any(list(marked.values())):
            return evaluate(inputs, self.shape)
        roots = predictor_roots(design, slots, self._with_terms(marked).table, self.natural)
        centres = {slot.symbol: inputs[slot.symbol] for slot in slots}
        return averaged(lambda moved: evaluate({**inputs, **moved}, self.shape), centres, roots)

    def means(self, over: str) -> np.ndarray:
        """Averaged over the population of groups, in the rows with that mark."""
        design = self.data.design
        build = mean_response(design.family, len(design.levels))
        if not design.groups or self.data.has_mean_linear_in_effects:
            return self._with_terms({g.key: ~self.table[f"{over}:{g.key}"] for g in design.groups}).evaluate(build)
        evaluate = of_parameters(self.data.signature, build)
        return np.concatenate([part._averaged(evaluate, over) for part in self.parts(CHUNK)], axis=1)

    def tails(self, over: str) -> Tail:
        """From values over (draw, row), averaged like `means`."""
        support = self.data.design.family.values
        count = len(self.data.design.levels) if self.data.design.family.support == "category" else 0
        top = self.table.get("trials", count - 1 if count else support.high)

        def tail(y: np.ndarray, upper: bool) -> np.ndarray:
            y, evaluate = np.floor(y) if support.discrete else y, _tail_evaluator(self.data.signature, upper)
            is_below, is_above = y <= support.bottom, y >= top
            is_outside = is_below | is_above
            inside = np.where(is_outside, np.nan, y)
            found = self._averaged(lambda inputs, shape: evaluate(inputs | {"y": inside}, shape), over)
            return np.where(is_outside, is_below == upper, found) if is_outside.any() else found

        return tail

    def responses(self, rng: np.random.Generator) -> np.ndarray:
        family, count = self.data.design.family, self.shape[0] * self.shape[1]
        parameters = {name: self.evaluate(parameter(name)) for name in (*family.domains, *["n"] * family.trials)}
        flat = {name: value.reshape(count, *value.shape[2:]) for name, value in parameters.items()}
        ends = (
            np.broadcast_to(self.table.get(n, end), self.shape).ravel()
            for n, end in (("low", -np.inf), ("high", np.inf))
        )
        y = simulate(family, flat, rng, *ends)
        return y.reshape(*self.shape, *y.shape[1:])
