"""Jeffreys' prior as a PyTensor expression, for a Potential."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pmlik.algebra.expression import ZERO, symbols, walk
from pmlik.algebra.translate import to_pytensor
from pmlik.density.rows.data import RowData
from pmlik.density.rows.information import information
from pmlik.domains import Domain, Ordered, Simplex
from pmlik.parameters import Variable


def _coordinates(variable: Variable, value: Any) -> Any:
    """`Domain.unconstrain`, for the domains of the families that have this prior."""
    domain: Domain = variable.domain
    if isinstance(domain, Simplex):
        return pt.log(value[1:] / value[0])
    if isinstance(domain, Ordered):
        return pt.concatenate([value[:1], pt.log(value[1:] - value[:-1])])
    above = pt.log(value - domain.low) if np.isfinite(domain.low) else value
    return (above - pt.log(domain.high - value) if np.isfinite(domain.high) else above).ravel()


def log_jeffreys(data: RowData, values: Mapping[str, Any]) -> Any:
    """The log density of the natural ``values``."""
    layout, table, slots = data.design.layout, data.reduced.table, data.slots
    point, free = (
        pt.concatenate([_coordinates(v, values[v.name]) for v in layout.variables]),
        symbols("x", (layout.size,)),
    )
    jacobian = sum((np.sum(v.domain.log_jacobian(free[layout.index[v.name]])) for v in layout.variables), ZERO)
    own, entries = information(data.signature)
    offsets = [table.get(f"offset:{slot.parameter}", 0.0) for slot in slots.linear]
    predictors = [
        point[slot.index] @ slot.matrix(table) + offset for slot, offset in zip(slots.linear, offsets, strict=True)
    ]
    inputs = {symbol: point[at] for at, symbol in enumerate(free)}
    inputs |= dict(zip(own, [*predictors, *(point[at] for at in slots.scalars.values())], strict=True))
    inputs |= {
        n: pt.as_tensor(table[n.value[0]]) for n in walk(entries.values()) if n.op == "symbol" and n not in inputs
    }
    log_jacobian, *rows = to_pytensor([jacobian, *entries.values()], inputs)
    axes, ones = np.eye(layout.size), np.ones((1, len(table["weight"])))
    columns = [axes[:, slot.index] @ slot.matrix(table) for slot in slots.linear]
    columns += [axes[:, [at]] @ ones for at in slots.scalars.values()]
    half = sum(
        (columns[a] * (each * table["weight"])) @ columns[b].T / (1 + (a == b))
        for (a, b), each in zip(entries, rows, strict=True)
    )
    return pt.log(pt.diag(pt.linalg.cholesky(half + pt.transpose(half), on_error="nan"))).sum() - log_jacobian
