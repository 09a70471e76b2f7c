"""Running PyTensor graphs on NumPy, batched, with no wait for a compiler."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import get_mode
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import FunctionGraph, node_rewriter, vectorize_graph
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter, MergeOptimizer, in2out
from pytensor.graph.rewriting.utils import rewrite_graph

from pmlik.density.graph.fusion import fuse
from pmlik.density.graph.operations import on_numpy, performing
from pmlik.internals import LOWERINGS, fgraph_to_python, inline_ofg_node, local_check_parameter_to_ninf_switch

# From batches of some inputs, and then the other inputs, to the outputs with a leading axis of the batch's length.
type Batched = Callable[..., list[np.ndarray]]

# The first would probe for a C compiler; the second takes seconds on a Hessian and gains nothing.
_LEFT_OUT = ("cxx_only", "local_greedy_distributor")


@node_rewriter([OpFromGraph])
def _inline(fgraph: Any, node: Any) -> list[Any]:
    """Left whole, such an operation would call a C compiler for its inner graph."""
    return inline_ofg_node(node)


_INLINING = EquilibriumGraphRewriter([_inline], max_use_ratio=10)
NO_COMPILER = get_mode("FAST_COMPILE").excluding("cxx_only").register((_INLINING, 0))  # nor any probe for one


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
    _INLINING.rewrite(graph)
    return simplified(graph.outputs)


def fused(outputs: Sequence[Any], point: Any) -> list[Any]:
    graph = _graph(outputs)
    fuse(graph, point)
    return graph.outputs


def performed(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    """With each operation run by PyTensor's own Python code."""
    return fgraph_to_python(FunctionGraph(list(inputs), list(outputs), clone=True), performing)


def evaluated(constant_graph: Any) -> np.ndarray:
    """Of a graph with no inputs, without the rewriting and the linking that ``eval`` would start."""
    return np.asarray(constant_graph.data if constant_graph.owner is None else performed([], [constant_graph])()[0])


def to_numpy(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    graph = FunctionGraph(list(inputs), list(outputs), clone=True)
    EquilibriumGraphRewriter(LOWERINGS, max_use_ratio=10).rewrite(graph)
    MergeOptimizer().rewrite(graph)
    return fgraph_to_python(graph, lambda op, node, **_: on_numpy(op, node))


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
    is_batched = np.ndim(value) > rank and len(value) == count
    return value if is_batched else np.broadcast_to(value, (count, *np.shape(value)[np.ndim(value) - rank :]))
