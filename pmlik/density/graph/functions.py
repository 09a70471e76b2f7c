"""Graphs of one point as functions of a batch: on NumPy where that gives PyTensor's values, or else by PyTensor."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import MethodNotDefined
from pytensor.scan.op import Scan

from pmlik.density.differences import curvature_from_gradients, difference_curvature, difference_gradient
from pmlik.density.graph.execution import Batched, fused, performed, simplified, stabilised, to_numpy, vectorised
from pmlik.density.target import Local
from pmlik.parallel import chunks, parallel_map

_SAME = 1e-6  # relative, or absolute under 1
_UNDERFLOW = -700  # a log density under this may be -inf in PyTensor's form, and finite in a stable one
_PRODUCT_ENTRIES = 1_000_000  # at a time; each batch of Hessian products repeats the value and the gradient
_MOST_DIFFERENCED = 12  # coordinates; with so few, differences cost less than compiling a gradient
_PRODUCT_STEP = 1e-5  # the longest move of any coordinate, for a Hessian product by differences


class Point(NamedTuple):
    """A graph's input, and a few ordinary values of it at which to check a function."""

    variable: Any
    probes: np.ndarray


def compiled(varying: Sequence[Any], outputs: Sequence[Any], others: Sequence[Any]) -> Batched:
    """By PyTensor's own compiler, one point at a time."""
    function, lock = pm.compile([*varying, *others], list(outputs), on_unused_input="ignore"), threading.Lock()

    def evaluate(*arguments: Any) -> list[np.ndarray]:
        batches, rest = arguments[: len(varying)], arguments[len(varying) :]
        with lock, np.errstate(all="ignore"):  # it keeps its working memory between calls
            found = [function(*row, *rest) for row in zip(*batches, strict=True)]
        return [np.array(each) for each in zip(*found, strict=True)]

    return evaluate


def _agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    is_lost = np.isnan(theirs) | ((theirs == -np.inf) & (ours < _UNDERFLOW))
    return bool((np.isclose(ours, theirs, _SAME, _SAME) | is_lost).all())


class Prepared(NamedTuple):
    """``outputs`` in the form that ``batch`` takes, with their ``values``."""

    outputs: Sequence[Any]
    batch: Callable[[Sequence[Any], Sequence[Any], Sequence[Any]], Batched]
    values: Batched


def _on_numpy(point: Point, outputs: Sequence[Any], others: Sequence[Any]) -> Prepared | None:
    if any(isinstance(node.op, Scan) for node in toposort(outputs)):  # it would loop in Python over every point
        return None
    ones = [np.ones(each.type.shape) for each in others]
    try:
        plain = stabilised(outputs)
        reference, ours = performed([point.variable, *others], plain), fused(plain)
        values = vectorised([point.variable], ours, others)
        with np.errstate(all="ignore"):
            theirs = zip(*(reference(probe, *ones) for probe in point.probes), strict=True)
            are_equal = all(map(_agree, values(point.probes, *ones), map(np.array, theirs)))
    except Exception:  # an operation that cannot be batched or run alone may raise anything
        return None
    return Prepared(ours, vectorised, values) if are_equal else None


def prepare(point: Point, outputs: Sequence[Any], others: Sequence[Any] = ()) -> Prepared:
    return _on_numpy(point, outputs, others) or Prepared(outputs, compiled, compiled([point.variable], outputs, others))


def batched(point: Point, outputs: Sequence[Any]) -> Batched:
    return prepare(point, outputs).values


def _gradient_of(scalar: Any, point: Any) -> Any | None:
    try:
        return pt.grad(scalar, point, disconnected_inputs="ignore")
    except (NullTypeGradError, NotImplementedError, MethodNotDefined):
        return None


class Differentiable:
    """A scalar function of a point and some other inputs, and its derivatives, each built when first used.

    ``basis`` and ``unitless`` set the steps where there are only differences to go by.
    """

    def __init__(self, point: Point, logp: Any, others: Sequence[Any], cost: int) -> None:
        self._point, self._others, self._cost = point.variable, list(others), cost
        [self._logp], self._batch, self._values = prepare(point, [logp], others)
        self._direction = self._point.type("direction")

    def _derivative(self, scalar: Any) -> Any | None:
        found = _gradient_of(scalar, self._point)
        return simplified([found])[0] if found is not None and self._batch is vectorised else found

    @cached_property
    def _first(self) -> Any | None:
        return self._derivative(self._logp)

    @cached_property
    def _product(self) -> Any | None:
        """The Hessian times a direction. PyTensor would take minutes to compile that of a loop."""
        if self._batch is compiled or self._first is None:
            return None
        return self._derivative((self._first * self._direction).sum())

    @property
    def _is_by_differences(self) -> bool:
        return (self._batch is compiled and self._point.type.shape[0] <= _MOST_DIFFERENCED) or self._first is None

    def _in_chunks(self, run: Batched, batches: Sequence[np.ndarray], others: Sequence[Any]) -> list[np.ndarray]:
        parts = chunks(len(batches[0]), self._cost)
        found = parallel_map(lambda part: run(*(batch[part] for batch in batches), *others), parts)
        return [np.concatenate(each) for each in zip(*found, strict=True)]

    def values(self, points: np.ndarray, *others: Any) -> np.ndarray:
        return self._in_chunks(self._values, [points], others)[0]

    @cached_property
    def _gradients(self) -> Batched:
        return self._batch([self._point], [self._logp, self._first], self._others)

    def gradients(self, points: np.ndarray, basis: np.ndarray, unitless: np.ndarray, *others: Any) -> list[np.ndarray]:
        """With the values."""
        if not self._is_by_differences:
            return self._in_chunks(self._gradients, [points], others)
        found = [difference_gradient(lambda at: self.values(at, *others), point, basis, unitless) for point in points]
        return [np.array(each) for each in zip(*found, strict=True)]

    @cached_property
    def _products(self) -> Batched:
        return self._batch([self._point, self._direction], [self._logp, self._first, self._product], self._others)

    @property
    def has_gradient(self) -> bool:
        return self._first is not None

    def products(self, points: np.ndarray, directions: np.ndarray, *others: Any) -> list[np.ndarray]:
        """At each point: the value, the gradient, and the Hessian times its own direction."""
        if self._product is not None:
            return self._in_chunks(self._products, [points, directions], others)
        steps = _PRODUCT_STEP / np.abs(directions).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
        trials = np.concatenate([points, points + steps * directions, points - steps * directions])
        values, gradients = (np.split(each, 3) for each in self._in_chunks(self._gradients, [trials], others))
        return [values[0], gradients[0], (gradients[1] - gradients[2]) / (2 * steps)]

    @cached_property
    def _along_basis(self) -> Callable[..., Any]:
        directions = pt.tensor("directions", shape=(None, *self._direction.type.shape))
        outputs = vectorize_graph([self._logp, self._first, self._product], {self._direction: directions})
        return to_numpy([self._point, directions, *self._others], outputs)

    def curvature(self, point: np.ndarray, basis: np.ndarray, unitless: np.ndarray, *others: Any) -> Local:
        if self._is_by_differences:
            return difference_curvature(lambda at: self.values(at, *others), point, basis, unitless)
        if self._product is None:
            return curvature_from_gradients(
                lambda at: self.gradients(at, basis, unitless, *others), point, basis, unitless
            )
        run, parts = self._along_basis, chunks(basis.shape[1], self._cost, _PRODUCT_ENTRIES)
        found = parallel_map(lambda part: run(point, basis.T[part], *others), parts)
        products = [np.broadcast_to(each[2], basis.T[part].shape) for each, part in zip(found, parts, strict=True)]
        hessian = np.concatenate(products) @ basis
        return Local(float(found[0][0]), found[0][1] @ basis, -(hessian + hessian.T) / 2)
