"""A mixture's components: each row's membership, their order, and whether one has collapsed."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pmlik.density.rows.kernel import evaluator
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.sums import row_inputs
from pmlik.design.response import Table
from pmlik.families.family import Family
from pmlik.families.mixture import component_parameters
from pmlik.parameters import Values, batch_size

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


def collapsed(likelihood: RowLikelihood, natural: Values) -> str | None:
    """A component is spurious if it holds only a few rows and is far more concentrated than the rest."""
    design, table = likelihood.design, likelihood.reduced.thinned(20_000)
    if design.family.values.discrete or not {v.name for v in design.family_variables} - {"w", "mu"}:
        return None
    logs = log_conditionals(likelihood, table, natural)[0]
    joint = logs + np.log(natural["w"][0] if "w" in natural else design.fixed["w"])
    shares = np.exp(joint - joint.max(axis=1, keepdims=True))
    shares *= (table["weight"] / shares.sum(axis=1))[:, None]
    counts, sums = shares.sum(axis=0), (shares * np.where(shares > 0, logs, 0)).sum(axis=0)
    columns = len(np.atleast_2d(table["y"]))
    with np.errstate(all="ignore"):
        excess = sums / counts - (sums.sum() - sums) / (counts.sum() - counts)
    few = counts < 2 * design.layout.size / len(counts) + 2
    spurious = (few & (excess > _SPIKE)) | ((counts < columns + 1.1) & (excess > 1))
    return f"component {spurious.argmax()} has collapsed onto a few rows" if spurious.any() else None
