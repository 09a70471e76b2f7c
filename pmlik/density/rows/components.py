"""A mixture's components: each row's membership, their order, and whether one has collapsed."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pmlik.algebra.expression import log_sum_exp
from pmlik.density.rows.kernel import evaluator
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.sums import row_inputs
from pmlik.design.columns.response import Table
from pmlik.families.family import Family
from pmlik.families.mixture import component_parameters, split_start
from pmlik.families.sample import Sample
from pmlik.parameters import Values, batch_size

_EM_STEPS = 20
_SPIKE = np.log(12)  # how much denser than the typical row a spurious component's rows are


@cache
def _log_conditionals(family: Family) -> Callable[..., Any]:
    base = family.component
    assert base
    return lambda y, w, **rest: pt.stack([base.log_density(y, **p) for p in component_parameters(base, w, rest)])


@cache
def _positions(family: Family) -> Callable[..., Any]:
    """Each component's (first) mean; its location, or else first parameter, if it has no mean."""
    base = family.component
    assert base
    position = base.mean or (lambda **part: part[base.location or next(iter(base.parameters))])
    return lambda w, **rest: pt.stack([pt.flatten(position(**p))[0] for p in component_parameters(base, w, rest)])


def log_conditionals(likelihood: RowLikelihood, table: Table, natural: Values) -> np.ndarray:
    """log p(row | component), over (point, row, component)."""
    build = evaluator(likelihood.signature, _log_conditionals(likelihood.design.family), True)
    shape = (batch_size(natural), len(table["weight"]))
    return build(row_inputs(table) | likelihood.slots.natural_inputs(table, natural), shape)


def ordering(likelihood: RowLikelihood, natural: Values) -> np.ndarray:
    """For each point, the permutation that puts its components in order."""
    build = evaluator(likelihood.signature, _positions(likelihood.design.family))
    positions = build(
        {"trials": np.float64(1)} | likelihood.slots.natural_inputs({}, natural), (batch_size(natural), 1)
    )
    return np.argsort(positions[:, 0], axis=-1, kind="stable")


def memberships(likelihood: RowLikelihood, table: Table, natural: Values) -> tuple[np.ndarray, ...]:
    """Over (point, row, component): the log conditional, the log joint, and the probability."""
    logs = log_conditionals(likelihood, table, natural)
    with np.errstate(all="ignore"):
        joint = logs + np.log({**likelihood.design.fixed, **natural}["w"]).reshape(-1, 1, logs.shape[-1])
        return logs, joint, np.exp(joint - log_sum_exp(np.moveaxis(joint, -1, 0))[..., None])


def collapsed(likelihood: RowLikelihood, natural: Values, table: Table | None = None) -> str | None:
    """A component is spurious if it holds only a few rows and is far more concentrated than the rest."""
    design, table = likelihood.design, table or likelihood.reduced.thinned(20_000)
    if design.family.values.discrete or not {v.name for v in design.family_variables} - {"w", "mu"}:
        return None
    logs, _, shares = (each[0] for each in memberships(likelihood, table, natural))
    counts, sums = table["weight"] @ shares, table["weight"] @ (shares * np.where(shares > 0, logs, 0))
    with np.errstate(all="ignore"):
        excess = sums / counts - (sums.sum() - sums) / (counts.sum() - counts)
    few = counts < 2 * design.layout.size / len(counts) + 2
    spurious = (few & (excess > _SPIKE)) | ((counts < len(np.atleast_2d(table["y"])) + 1.1) & (excess > 1))
    return f"component {spurious.argmax()} has collapsed onto a few rows" if spurious.any() else None


def _partition(sample: Sample, count: int, attempt: int, rng: np.random.Generator) -> np.ndarray:
    """Rows go to the nearest of some random rows, or every fourth time into shells around one."""
    position = np.atleast_2d(sample.y / np.maximum(sample.trials, 1))
    position = position.T / (position.std(axis=1) + 1e-300)
    distances: list[np.ndarray] = []
    for _ in range(count):
        chance = sample.weight * ((np.min(distances, axis=0) ** (attempt % 2 or 0.1) if distances else 0) + 1e-12)
        distances.append(((position - rng.choice(position, p=chance / chance.sum())) ** 2).sum(axis=1))
    if attempt % 4 == 2:
        return np.searchsorted(np.quantile(distances[0], np.sort(rng.uniform(0.1, 0.95, count - 1))), distances[0])
    return np.argmin(distances, axis=0)


@np.errstate(all="ignore")
def clusterings(likelihood: RowLikelihood, table: Table, count: int) -> list[Values]:
    """The most promising distinct results of a few EM steps from seeded random partitions.

    The family's starting values stand in for the M step. They are cheap, and Newton's method finishes.
    """
    design, base, rng = likelihood.design, likelihood.design.family.component, np.random.default_rng(0)
    assert base
    sample = Sample(table["y"], table["weight"], table.get("trials", 1.0), design.levels)
    found: dict[float, Values] = {}
    for attempt in range(12 * count - 14):
        shares = _partition(replace(sample, y=base.working[0](sample.y)), count, attempt, rng) == np.c_[:count]
        best: tuple[float, Values] = (-np.inf, {})
        for _ in range(_EM_STEPS):
            values = split_start(base, sample, shares)
            natural = {v.name: values[v.name][None] for v in design.family_variables}
            _, joint, probabilities = (each[0].T for each in memberships(likelihood, table, natural))
            gain = (height := log_sum_exp(joint) @ sample.weight) - best[0]
            best, shares = (height, natural) if gain > 0 else best, probabilities
            if not gain > 0.01:
                break
        if best[1] and not collapsed(likelihood, best[1], table) and all(abs(best[0] - h) > 0.05 for h in found):
            found[best[0]] = {name: value[0] for name, value in best[1].items()}
    return [found[height] for height in sorted(found, reverse=True)[: 2 * count]]
