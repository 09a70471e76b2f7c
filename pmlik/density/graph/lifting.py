"""Taking the data out of a graph, so that one translation of it serves other data and any part of the rows."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.raise_op import CheckAndRaise

from pmlik.density.graph.execution import performed

_SHAPES = ("Shape", "Shape_i")
_ADDING_UP = ("Sum", "All")  # the second gathers the checks that make a log density -inf
_NOT_FOLDED = (CheckAndRaise, HasInnerGraph)  # the first may have to give -inf, and the second would be compiled
_TYPED_DIGITS = 10
_MATHEMATICAL = (np.pi, 2 * np.pi, 2 / np.pi, np.sqrt(2))  # these are in most densities, and best left as they are


class Rows(NamedTuple):
    """An axis runs over rows if its length is among the ``counts``. Those that are ``free`` may change."""

    counts: frozenset[int] = frozenset()
    free: frozenset[int] = frozenset()


class Lifted(NamedTuple):
    """``outputs`` of the ``inputs`` and of the ``data``, whose axes of rows have no fixed length."""

    inputs: Sequence[Any]
    data: Sequence[Any]
    outputs: Sequence[Any]

    @property
    def key(self) -> Hashable:
        """Equal for two graphs only if they compute the same function."""
        places = {variable: at for at, variable in enumerate([*self.inputs, *self.data])}

        def name(variable: Any) -> Hashable:
            return variable.signature() if isinstance(variable, Constant) else places.get(variable, variable)

        steps: list[Hashable] = [variable.type for variable in places]
        for node in toposort(self.outputs):
            steps.append((node.op, *map(name, node.inputs)))
            places |= {output: len(places) + at for at, output in enumerate(node.outputs)}
        return *steps, *map(name, self.outputs)


def _kind(node: Any) -> str:
    return type(node.op).__name__


def _is_dense(variable: Any) -> bool:
    return type(variable.type) is pt.TensorType


def _is_computed(constant: Any) -> bool:
    """PyMC folds a statistic of the data, such as its sd, into a number. One that was typed has fewer digits."""
    if not (_is_dense(constant) and constant.dtype == "float64" and constant.data.size == 1):
        return False
    value = constant.data.item()
    return np.isfinite(value) and float(f"{value:.{_TYPED_DIGITS}g}") != value and value not in _MATHEMATICAL


def _data_in(outputs: Sequence[Any], lengths: Collection[int]) -> dict[Any, np.ndarray]:
    """The last variables that depend on constants alone, and on the rows, with their values."""

    def has_rows(variable: Any) -> bool:
        return _is_dense(variable) and any(n in lengths for n in variable.type.shape)

    fixed = {each: has_rows(each) or _is_computed(each) for each in graph_inputs(outputs) if isinstance(each, Constant)}
    used = list(outputs)
    for node in toposort(outputs):
        is_plain = not isinstance(node.op, _NOT_FOLDED) and all(map(_is_dense, node.outputs))
        if is_plain and all(each in fixed for each in node.inputs):
            fixed |= {each: has_rows(each) or any(map(fixed.get, node.inputs)) for each in node.outputs}
        else:
            used += node.inputs
    data = [each for each in dict.fromkeys(used) if fixed.get(each) and _is_dense(each)]
    with np.errstate(all="ignore"):
        return dict(zip(data, map(np.asarray, performed([], data)() if data else ()), strict=True))


def _rebuilt(outputs: Sequence[Any], new: dict[Any, Any], row_count: Mapping[int, Any]) -> list[Any]:
    """With no fixed count of rows left in the types, or in the shapes that arrays are broadcast to."""
    for node in toposort(outputs, blockers=list(new)):
        inputs = [new.get(each, each) for each in node.inputs]
        if _kind(node) == "Alloc":
            lengths = zip(inputs[1:], node.outputs[0].type.shape, strict=True)
            inputs[1:] = [row_count.get(length, given) for given, length in lengths]
        if inputs != node.inputs:
            made = inputs[:1] if _kind(node) == "SpecifyShape" else node.op.make_node(*inputs).outputs
            new |= dict(zip(node.outputs, made, strict=True))
    return [new.get(each, each) for each in outputs]


def lifted(inputs: Sequence[Any], outputs: Sequence[Any], rows: Rows) -> tuple[Lifted, list[np.ndarray]]:
    """The graph, and its data. What depends on the data alone is computed here, once."""
    new, data, row_count = {}, {}, dict[int, Any]()
    for variable, value in _data_in(outputs, rows.counts).items() if rows.counts else ():
        if value.dtype.kind != "f" and not rows.counts.intersection(value.shape):  # a length, or a check
            new[variable] = pt.constant(value)
            continue
        new[variable] = pt.tensor(dtype=variable.dtype, shape=[None if n in rows.free else n for n in value.shape])
        data[new[variable]] = value
        row_count = {n: new[variable].shape[at] for at, n in enumerate(value.shape) if n in rows.free} | row_count
    try:
        return Lifted(inputs, list(data), _rebuilt(outputs, new, row_count)), list(data.values())
    except TypeError, ValueError, NotImplementedError:  # an operation that has to know its input's shape
        return Lifted(inputs, (), outputs), []


def _open_axes(variable: Any) -> list[int]:
    return [axis for axis, length in enumerate(getattr(variable.type, "shape", ())) if length is None]


def row_axes(graph: Lifted) -> list[int | None] | None:
    """The axis of rows in each of the data that has one. None if anything but a sum gathers the rows."""
    if any(len(_open_axes(each)) > 1 for each in graph.data):
        return None
    of_rows = set(filter(_open_axes, graph.data))
    for node in toposort(graph.outputs):
        if of_rows.intersection(node.inputs) and _kind(node) not in _SHAPES:
            if not (all(map(_open_axes, node.outputs)) or _kind(node) in _ADDING_UP):
                return None
            of_rows.update(filter(_open_axes, node.outputs))
    return [next(iter(_open_axes(each)), None) for each in graph.data]
