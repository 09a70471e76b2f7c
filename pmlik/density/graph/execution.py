"""Running PyTensor graphs on NumPy, batched, with no wait for a compiler."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import NullTypeGradError
from pytensor.graph import FunctionGraph, node_rewriter, vectorize_graph
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter, MergeOptimizer, in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.utils import MethodNotDefined
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular

from pmlik.algebra.matrices import solve_lower
from pmlik.algebra.operations import function
from pmlik.algebra.translate import operation_name
from pmlik.density.differences import difference_curvature, difference_gradient
from pmlik.density.graph.fusion import Formula, fuse
from pmlik.density.target import Local
from pmlik.internals import LOWERINGS, fgraph_to_python, inline_ofg_node, local_check_parameter_to_ninf_switch
from pmlik.parallel import chunks, parallel_map

# The first would probe for a C compiler; the second takes seconds on a Hessian and gains nothing.
_LEFT_OUT = ("cxx_only", "local_greedy_distributor")
_PRODUCT_ENTRIES = 1_000_000  # at a time; each batch of Hessian products repeats the value and the gradient


def _evaluate(formula: Formula, *args: np.ndarray) -> Any:
    shape = np.broadcast_shapes(*(arg.shape for arg in args))
    found = [each if each.shape == shape else np.broadcast_to(each, shape) for each in formula.evaluate(args)]
    found = [np.asarray(each, dtype=float) for each in found]
    return found if len(found) > 1 else found[0]


def _solve_triangular(op: Any, matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """PyTensor would loop in Python over every draw and every row."""
    lower = (matrices if op.lower else matrices.mT)[..., None, :, :]
    inverses = solve_lower(lower, np.broadcast_to(np.eye(matrices.shape[-1]), matrices.shape))
    inverses = inverses.mT if op.lower else inverses
    return np.matvec(inverses, right) if op.b_ndim == 1 else inverses @ right


def _perform(op: Any, node: Any, *args: Any) -> Any:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, [np.asarray(arg) if isinstance(arg, np.generic) else arg for arg in args], storage)
    return storage[0][0] if len(storage) == 1 else [cell[0] for cell in storage]


def _convert(op: Any, node: Any = None, **_: Any) -> Callable[..., Any]:
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, Formula):
        return partial(_evaluate, op.scalar_op)
    # NumPy would compute with small integers in half precision.
    if isinstance(op, Elemwise) and any(each.dtype == "float64" for each in node.inputs):
        name = operation_name(op.scalar_op)
        if name and len(node.outputs) == 1:
            ufunc = function(name)
            is_variadic = name in ("add", "mul", "maximum", "minimum")
            # NumPy adds two booleans as a logical or.
            return lambda a, *rest: reduce(ufunc, rest, np.asarray(a, float)) if is_variadic else ufunc(a, *rest)
    if isinstance(core := getattr(op, "core_op", None), SolveTriangular) and not core.unit_diagonal:
        return partial(_solve_triangular, core)
    op.prepare_node(node, None, None, "py")
    run = partial(_perform, op, node)
    if isinstance(op, Scan):
        inputs = [each.type() for each in node.inputs]
        run = pytensor.function(inputs, op(*inputs), mode="FAST_COMPILE", on_unused_input="ignore")
    # Loops keep their working memory between calls, so two threads cannot be in one at once.
    lock = threading.Lock() if isinstance(op, Scan | Blockwise) and type(core).__name__ != "Dot" else nullcontext()

    def call(*args: Any) -> Any:
        with lock:
            return run(*args)

    return call


@node_rewriter([OpFromGraph])
def _inline(fgraph: Any, node: Any) -> list[Any]:
    """Left whole, such an operation would call a C compiler for its inner graph."""
    return inline_ofg_node(node)


def _graph(outputs: Sequence[Any]) -> FunctionGraph:
    return FunctionGraph(outputs=list(outputs), copy_inputs=False, copy_orphans=False)


def _simplified(outputs: Sequence[Any]) -> list[Any]:
    """With shapes folded to constants, which keeps derivatives and vectorisation from growing."""
    graph = _graph(outputs)
    MergeOptimizer().rewrite(graph)
    rewrite_graph(graph, include=("ShapeOpt", "canonicalize"), exclude=_LEFT_OUT, clone=False)
    return graph.outputs


def prepared(outputs: Sequence[Any]) -> list[Any]:
    """Stabilised as PyMC would, with failed checks giving -inf, and then fused."""
    graph = _graph(outputs)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    rewrite_graph(graph, include=("ShapeOpt", "canonicalize", "stabilize"), exclude=_LEFT_OUT, clone=False)
    graph = _graph(graph.outputs)
    EquilibriumGraphRewriter([_inline], max_use_ratio=10).rewrite(graph)
    graph = _graph(_simplified(graph.outputs))
    fuse(graph)
    return graph.outputs


def to_numpy(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    graph = FunctionGraph(list(inputs), list(outputs), clone=True)
    EquilibriumGraphRewriter(LOWERINGS, max_use_ratio=10).rewrite(graph)
    MergeOptimizer().rewrite(graph)
    return fgraph_to_python(graph, _convert)


def batched(point: Any, outputs: Sequence[Any]) -> Callable[..., Any]:
    """The outputs for a batch of points, each with a leading axis of the batch's length."""
    return _batched(point, prepared(outputs), [])


def _batched(point: Any, outputs: Sequence[Any], others: Sequence[Any]) -> Callable[..., Any]:
    points = pt.tensor("points", shape=(None, *point.type.shape))
    run = to_numpy([points, *others], vectorize_graph(list(outputs), {point: points}))
    ranks = [output.ndim for output in outputs]

    def evaluate(batch: np.ndarray, *rest: Any) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            found = run(batch, *rest)
        return [_spread(value, len(batch), rank) for value, rank in zip(found, ranks, strict=True)]

    return evaluate


def _spread(value: Any, count: int, rank: int) -> np.ndarray:
    return np.broadcast_to(value, (count, *np.shape(value)[np.ndim(value) - rank :]))


class Compiled:
    """A scalar function of a point and some other inputs, and its derivatives, each built when first used."""

    def __init__(self, point: Any, logp: Any, others: Sequence[Any], cost: int) -> None:
        self._point, self._others, self._cost = point, list(others), cost
        [self._logp] = prepared([logp])

    @cached_property
    def _value(self) -> Callable[..., Any]:
        return _batched(self._point, [self._logp], self._others)

    @cached_property
    def _derivatives(self) -> tuple[Any, Any, Any] | None:
        """The gradient, a direction, and the Hessian times it; None if PyTensor cannot give them."""
        direction = self._point.type("direction")
        try:
            [first] = _simplified([pt.grad(self._logp, self._point, disconnected_inputs="ignore")])
            [product] = _simplified([pt.grad((first * direction).sum(), self._point, disconnected_inputs="ignore")])
            return first, direction, product
        except (NullTypeGradError, NotImplementedError, MethodNotDefined):
            return None

    @cached_property
    def _along_basis(self) -> Callable[..., Any]:
        assert self._derivatives
        first, direction, product = self._derivatives
        directions = pt.tensor("directions", shape=(None, *direction.type.shape))
        outputs = vectorize_graph([self._logp, first, product], {direction: directions})
        return to_numpy([self._point, directions, *self._others], outputs)

    @cached_property
    def along_one(self) -> Callable[..., Any] | None:
        """For a batch of points and one direction: the value, the gradient and the Hessian product."""
        if not self._derivatives:
            return None
        first, direction, product = self._derivatives
        return _batched(self._point, [self._logp, first, product], [direction, *self._others])

    def values(self, points: np.ndarray, *others: Any) -> np.ndarray:
        run = self._value
        parts = chunks(len(points), self._cost)
        return np.concatenate(parallel_map(lambda part: run(points[part], *others)[0], parts))

    @cached_property
    def _gradient(self) -> Callable[..., Any]:
        assert self._derivatives
        return to_numpy([self._point, *self._others], [self._logp, self._derivatives[0]])

    def gradient(
        self, point: np.ndarray, basis: np.ndarray, unitless: np.ndarray, *others: Any
    ) -> tuple[float, np.ndarray]:
        """``basis`` and ``unitless`` set the steps where there are only differences to go by."""
        if not self._derivatives:
            return difference_gradient(lambda points: self.values(points, *others), point, basis, unitless)
        with np.errstate(all="ignore"):
            value, gradient = self._gradient(point, *others)
        return float(value), gradient

    def curvature(self, point: np.ndarray, basis: np.ndarray, unitless: np.ndarray, *others: Any) -> Local:
        if not self._derivatives:
            return difference_curvature(lambda points: self.values(points, *others), point, basis, unitless)
        run, parts = self._along_basis, chunks(basis.shape[1], self._cost, _PRODUCT_ENTRIES)
        found = parallel_map(lambda part: run(point, basis.T[part], *others), parts)
        products = [np.broadcast_to(each[2], basis.T[part].shape) for each, part in zip(found, parts, strict=True)]
        hessian = np.concatenate(products) @ basis
        return Local(float(found[0][0]), found[0][1] @ basis, -(hessian + hessian.T) / 2)
