"""The Hessian of a mixture of Gaussians, for the price of a few gradients however many parameters it has.

By Louis's identity it is the Hessian that known memberships would give, plus the variance of their gradient.
The first needs only each component's means and cross-products.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pmlik.algebra.calculus import gradient, split_support
from pmlik.algebra.expression import ZERO, log_sum_exp, named, symbols
from pmlik.algebra.program import Program, compile_program
from pmlik.algebra.translate import translate
from pmlik.density.rows.kernel import Signature
from pmlik.density.rows.slots import Slots
from pmlik.density.rows.sums import row_inputs
from pmlik.design.matrices.moments import Moments
from pmlik.design.rows import Block, Pattern
from pmlik.families.mixture import Mixture


class _Component(NamedTuple):
    """Per row: its log joint density with the gradient in its own ``symbols``, and its Hessian ``along`` vectors."""

    symbols: list[str]
    with_first: Program
    products: Program


def applies(signature: Signature, pattern: Pattern) -> bool:
    return isinstance(signature.family, Mixture) and signature.family.base.quadratic and not pattern


@lru_cache(maxsize=64)
def _components(signature: Signature) -> list[_Component]:
    family, (arguments, _, scalars) = signature.family, signature.parameters(natural=False)
    assert isinstance(family, Mixture)
    found = []
    for joint in translate(lambda y, **given: family.log_joints(y, **given), arguments | {"y": signature.response()}):
        inner = split_support(joint)[0]
        own = [each for each in scalars if each.inputs <= inner.inputs]
        first = gradient(inner, own)
        second = gradient(sum(symbols("along", (len(own),), varies=False) * first, ZERO), own)
        found.append(_Component([s.value[0] for s in own], compile_program([inner, *first]), compile_program(second)))
    return found


def _table(entries: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    return np.array([np.broadcast_to(entry, shape) for entry in entries])


def hessian(signature: Signature, slots: Slots, point: np.ndarray, basis: np.ndarray, block: Block) -> np.ndarray:
    """Along the basis, on both sides."""
    table, components, (forward, backward) = block.table, _components(signature), signature.family.working
    parameters, working = slots.inputs(table, point), np.atleast_2d(forward(table["y"]))
    rows = [_table(each.with_first(row_inputs(table) | parameters), (len(block),)) for each in components]
    joints = np.array([each[0] for each in rows])
    total, scores = np.zeros((basis.shape[1],) * 2), np.zeros((len(point), len(block)))
    for component, own, shares in zip(components, rows, np.exp(joints - log_sum_exp(joints)), strict=True):
        index, weights = [slots.scalars[name] for name in component.symbols], shares * table["weight"]
        if not weights.any():
            continue
        y, counts = Moments.of(working, weights).stand_ins()
        few = row_inputs({"y": backward(y if signature.family.multivariate else y[0])})
        along = named("along", [basis[at, :, None] for at in index])
        known = _table(component.products(few | parameters | along), (basis.shape[1], len(counts))) @ counts
        total += basis[index].T @ (known + np.dot(own[1:] * weights, own[1:].T) @ basis[index])
        scores[index] += own[1:] * shares
    return total - basis.T @ np.dot(scores * table["weight"], scores.T) @ basis
