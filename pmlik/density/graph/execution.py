"""Running PyTensor graphs on NumPy, batched, with no wait for a compiler."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import FunctionGraph, node_rewriter, vectorize_graph
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter, MergeOptimizer, in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.subtensor import AdvancedIncSubtensor

from pmlik.algebra.matrices import solve_lower
from pmlik.algebra.operations import function
from pmlik.algebra.translate import operation_name
from pmlik.density.graph.fusion import Formula, fuse
from pmlik.internals import (LOWERINGS, fgraph_to_python, inline_ofg_node, local_check_parameter_to_ninf_switch, unflatten_index_variables)

# From batches of some inputs, and then the other inputs, to the outputs with a leading axis of the batch's length.
type Batched = Callable[..., list[np.ndarray]]

# The first would probe for a C compiler; the second takes seconds on a Hessian and gains nothing.
_LEFT_OUT = ("cxx_only", "local_greedy_distributor")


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


def _filled(model: np.ndarray, value: np.ndarray) -> np.ndarray:
    """PyTensor would call Python for each entry."""
    return np.broadcast_to(value, np.broadcast_shapes(np.shape(model), np.shape(value)))


def _added_at(op: Any, base: np.ndarray, added: np.ndarray, *indices: Any) -> np.ndarray:
    """The gradient of indexing. NumPy's ``add.at`` is far slower on more than one axis."""
    places = np.arange(base.size).reshape(base.shape)[unflatten_index_variables(indices, op.idx_list)]
    sums = np.bincount(places.ravel(), np.broadcast_to(added, places.shape).ravel(), base.size)
    return base + sums.reshape(base.shape)


def _perform(op: Any, node: Any, *args: Any) -> Any:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, [np.asarray(arg) if isinstance(arg, np.generic) else arg for arg in args], storage)
    return storage[0][0] if len(storage) == 1 else [cell[0] for cell in storage]


def _performing(op: Any, node: Any = None, **_: Any) -> Callable[..., Any]:
    op.prepare_node(node, None, None, "py")
    return partial(_perform, op, node)


def _convert(op: Any, node: Any = None, **_: Any) -> Callable[..., Any]:
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, Formula):
        return partial(_evaluate, op.scalar_op)
    if isinstance(op, Elemwise) and type(op.scalar_op).__name__ == "Second":
        return _filled
    if isinstance(op, Elemwise) and type(op.scalar_op).__name__ == "Cast":
        return lambda value: np.asarray(value).astype(node.outputs[0].dtype)
    if isinstance(op, AdvancedIncSubtensor) and not (op.set_instead_of_inc or op.ignore_duplicates):
        return partial(_added_at, op) if node.outputs[0].dtype == "float64" else _performing(op, node)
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
    run = _performing(op, node)
    # A loop keeps its working memory between calls, so two threads cannot be in one at once.
    lock = threading.Lock() if isinstance(op, Blockwise) and type(core).__name__ != "Dot" else nullcontext()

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


def simplified(outputs: Sequence[Any]) -> list[Any]:
    """With shapes folded to constants, which keeps derivatives and vectorisation from growing."""
    graph = _graph(outputs)
    MergeOptimizer().rewrite(graph)
    rewrite_graph(graph, include=("ShapeOpt", "canonicalize"), exclude=_LEFT_OUT, clone=False)
    return graph.outputs


def stabilised(outputs: Sequence[Any]) -> list[Any]:
    """By PyTensor's rewrites alone, as PyMC would, with failed checks giving -inf."""
    graph = _graph(outputs)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    rewrite_graph(graph, include=("ShapeOpt", "canonicalize", "stabilize"), exclude=_LEFT_OUT, clone=False)
    if not any(isinstance(node.op, OpFromGraph) for node in graph.apply_nodes):
        return graph.outputs
    graph = _graph(graph.outputs)
    EquilibriumGraphRewriter([_inline], max_use_ratio=10).rewrite(graph)
    return simplified(graph.outputs)


def fused(outputs: Sequence[Any], point: Any) -> list[Any]:
    graph = _graph(outputs)
    fuse(graph, point)
    return graph.outputs


def performed(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    """With each operation run by PyTensor's own Python code."""
    return fgraph_to_python(FunctionGraph(list(inputs), list(outputs), clone=True), _performing)


def evaluated(constant_graph: Any) -> np.ndarray:
    """Of a graph with no inputs, without the rewriting and the linking that ``eval`` would start."""
    return np.asarray(constant_graph.data if constant_graph.owner is None else performed([], [constant_graph])()[0])


def to_numpy(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    graph = FunctionGraph(list(inputs), list(outputs), clone=True)
    EquilibriumGraphRewriter(LOWERINGS, max_use_ratio=10).rewrite(graph)
    MergeOptimizer().rewrite(graph)
    return fgraph_to_python(graph, _convert)


def vectorised(varying: Sequence[Any], outputs: Sequence[Any], others: Sequence[Any]) -> Batched:
    batches = {each: pt.tensor(shape=(None, *each.type.shape)) for each in varying}
    run = to_numpy([*batches.values(), *others], vectorize_graph(list(outputs), batches))
    ranks = [output.ndim for output in outputs]

    def evaluate(batch: np.ndarray, *rest: Any) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            found = run(batch, *rest)
        return [_spread(value, len(batch), rank) for value, rank in zip(found, ranks, strict=True)]

    return evaluate


def _spread(value: Any, count: int, rank: int) -> np.ndarray:
    return np.broadcast_to(value, (count, *np.shape(value)[np.ndim(value) - rank :]))
