"""PyTensor's operations as NumPy functions. On small arrays, its own Python code would take most of the time."""

import threading
from collections.abc import Callable
from functools import partial, reduce, singledispatch
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.tensor.basic import ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor, Subtensor

from pmlik.algebra.matrices import solve_lower
from pmlik.algebra.operations import function
from pmlik.algebra.translate import operation_name
from pmlik.density.graph.fusion import Formula
from pmlik.internals import unflatten_index_variables

type Operation = Callable[..., Any]

_MOST_BROADCAST = 64  # arrays, for np.broadcast
_SHORT_AXIS, _MANY_ENTRIES = 8, 2000  # NumPy reduces a short axis of many entries far slower than it adds slices
_REDUCTIONS = {("Add", "float64"): np.add, ("Maximum", "float64"): np.maximum, ("AND", "bool"): np.logical_and}


def _perform(op: Any, node: Any, *args: Any) -> Any:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, [np.asarray(arg) if isinstance(arg, np.generic) else arg for arg in args], storage)
    return storage[0][0] if len(storage) == 1 else [cell[0] for cell in storage]


def performing(op: Any, node: Any, **_: Any) -> Operation:
    """By PyTensor's own code."""
    op.prepare_node(node, None, None, "py")
    return partial(_perform, op, node)


@singledispatch
def on_numpy(op: Any, node: Any) -> Operation:
    return performing(op, node)


def _evaluate(formula: Formula, *args: np.ndarray) -> Any:
    shape = np.broadcast(*args).shape if len(args) <= _MOST_BROADCAST else np.broadcast_shapes(*map(np.shape, args))
    found = [
        np.asarray(each if each.shape == shape else np.broadcast_to(each, shape), float)
        for each in formula.evaluate(args)
    ]
    return found if len(found) > 1 else found[0]


def _filled(model: np.ndarray, value: np.ndarray) -> np.ndarray:
    return np.broadcast_to(value, np.broadcast(model, value).shape)


@on_numpy.register
def _elementwise(op: Elemwise, node: Any) -> Operation:
    kind, name = type(op.scalar_op).__name__, operation_name(op.scalar_op)
    if isinstance(op.scalar_op, Formula):
        return partial(_evaluate, op.scalar_op)
    if kind == "Second":
        return _filled
    if kind == "Cast":
        return partial(np.asarray, dtype=node.outputs[0].dtype)
    # NumPy would compute with small integers in half precision.
    if not (name and len(node.outputs) == 1 and any(each.dtype == "float64" for each in node.inputs)):
        return performing(op, node)
    ufunc = function(name)
    if name in ("add", "mul", "maximum", "minimum"):  # NumPy adds two booleans as a logical or
        return lambda first, *rest: reduce(ufunc, rest, np.asarray(first, float))
    return ufunc


@on_numpy.register
def _reduction(op: CAReduce, node: Any) -> Operation:
    [given], [output] = node.inputs, node.outputs
    ufunc, axes = _REDUCTIONS.get((type(op.scalar_op).__name__, given.dtype)), op.axis
    if ufunc is None or output.dtype != given.dtype:
        return performing(op, node)

    def reduced(values: np.ndarray) -> Any:
        if values.size < _MANY_ENTRIES or axes is None or len(axes) != 1 or values.shape[axes[0]] > _SHORT_AXIS:
            return ufunc.reduce(values, axes) if values.size else _perform(op, node, values)
        return reduce(ufunc, np.moveaxis(values, axes[0], 0))

    return reduced


@on_numpy.register
def _shuffle(op: DimShuffle, node: Any) -> Operation:
    order = [*op.shuffle, *op.drop]
    index = (*(None if each == "x" else slice(None) for each in op.new_order), *[0] * len(op.drop))
    return (lambda values: values[index]) if order == sorted(order) else lambda values: values.transpose(order)[index]


@on_numpy.register
def _scalar(op: ScalarFromTensor | TensorFromScalar, node: Any) -> Operation:
    return np.asarray


def _constant_index(op: Any, indices: Any) -> tuple[Any, ...] | None:
    is_constant = all(isinstance(each, Constant) for each in indices)
    return unflatten_index_variables([int(each.data) for each in indices], op.idx_list) if is_constant else None


@on_numpy.register
def _part(op: Subtensor, node: Any) -> Operation:
    index = _constant_index(op, node.inputs[1:])
    return performing(op, node) if index is None else lambda values, *_: values[index]


@on_numpy.register
def _added_to_part(op: IncSubtensor, node: Any) -> Operation:
    index = _constant_index(op, node.inputs[2:])
    if index is None or op.set_instead_of_inc or node.outputs[0].dtype != "float64":
        return performing(op, node)

    def added(base: np.ndarray, values: np.ndarray, *_: Any) -> np.ndarray:
        total = np.array(base, float)
        total[index] += values
        return total

    return added


@on_numpy.register
def _added_at(op: AdvancedIncSubtensor, node: Any) -> Operation:
    """The gradient of indexing. NumPy's ``add.at`` is far slower on more than one axis."""
    if op.set_instead_of_inc or op.ignore_duplicates or node.outputs[0].dtype != "float64":
        return performing(op, node)

    def added(base: np.ndarray, values: np.ndarray, *indices: Any) -> np.ndarray:
        places = np.arange(base.size).reshape(base.shape)[unflatten_index_variables(indices, op.idx_list)]
        sums = np.bincount(places.ravel(), np.broadcast_to(values, places.shape).ravel(), base.size)
        return base + sums.reshape(base.shape)

    return added


def _solve_triangular(op: Any, matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """PyTensor would loop in Python over every draw and every row."""
    lower = (matrices if op.lower else matrices.mT)[..., None, :, :]
    inverses = solve_lower(lower, np.broadcast_to(np.eye(matrices.shape[-1]), matrices.shape))
    inverses = inverses.mT if op.lower else inverses
    return np.matvec(inverses, right) if op.b_ndim == 1 else inverses @ right


@on_numpy.register
def _looped(op: Blockwise, node: Any) -> Operation:
    if isinstance(op.core_op, SolveTriangular) and not op.core_op.unit_diagonal:
        return partial(_solve_triangular, op.core_op)
    run, lock = performing(op, node), threading.Lock()
    if type(op.core_op).__name__ == "Dot":
        return run

    def alone(*args: Any) -> Any:
        with lock:  # a loop keeps its working memory between calls
            return run(*args)

    return alone
