"""Reading a PyTensor graph on small arrays of fixed shape as arrays of expressions."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import zero_grad
from pytensor.graph.traversal import toposort

from pmlik.algebra.expression import MINUS_INFINITY, ZERO, Expr, call, constant, elementwise, log_sum_exp, truth, walk
from pmlik.algebra.matrices import cholesky, solve_lower
from pmlik.errors import InputError

_OWN_NAMES = {
    "Add": "add",
    "Sub": "sub",
    "Mul": "mul",
    "TrueDiv": "div",
    "Neg": "neg",
    "GT": "gt",
    "GE": "ge",
    "AND": "and",
    "OR": "or",
    "Invert": "not",
    "Abs": "absolute",
    "Switch": "where",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
    "Log1mexp": "log1mexp",
    "TriGamma": "tri_gamma",
}
_COMPOSED: dict[str, Callable[..., Any]] = {
    "LT": lambda a, b: call("gt", b, a),
    "LE": lambda a, b: call("ge", b, a),
    "Reciprocal": lambda a: 1 / a,
    "Second": lambda a, b: b,
    "Identity": lambda a: a,
    "Clip": lambda a, low, high: call("minimum", call("maximum", a, low), high),
}
_LINEAR_ALGEBRA: dict[str, Callable[..., Any]] = {"Dot": np.dot, "Cholesky": cholesky}


def _equal(a: Expr, b: Expr, interior: bool) -> Expr:
    # Inside their domains, parameters hit no exact value and nothing is infinite.
    if interior and (a.inputs or b.inputs) and (a.varies or b.varies or b.equals(math.inf) or b.equals(-math.inf)):
        return ZERO
    return call("eq", a, b)


def _cast(a: Expr, dtype: str) -> Expr:
    if dtype == "bool":
        return truth(a)
    is_whole = a.op == "symbol" and not a.varies  # counts are checked when the data is read
    return call("trunc", a) if "int" in dtype and not is_whole else a


def operation_name(op: Any) -> str | None:
    """The name under which `operations.function` finds a PyTensor scalar operation."""
    spec = getattr(op, "nfunc_spec", None)
    return _OWN_NAMES.get(type(op).__name__) or (spec and spec[0].rpartition(".")[2])


def scalar_function(op: Any, interior: bool) -> Callable[..., Expr] | None:
    """What builds the expression of a PyTensor scalar operation, if it has one."""
    kind = type(op).__name__
    if kind == "EQ":
        return partial(_equal, interior=interior)
    if kind == "Cast":
        return partial(_cast, dtype=op.o_type.dtype)
    if kind == "NEQ":
        return lambda a, b: call("not", _equal(a, b, interior))
    if kind in ("IsInf", "IsNan") and interior:
        return lambda a: ZERO if a.inputs else call(kind.lower(), a)
    if kind in _COMPOSED:
        return _COMPOSED[kind]
    name = operation_name(op)
    if name is None:
        return None
    if name in ("add", "mul", "maximum", "minimum"):
        return lambda *args: reduce(partial(call, name), args)
    return partial(call, name)


def _unsupported(op: Any) -> InputError:
    return InputError(
        f"This density uses the PyTensor operation {op}, which a family or prior cannot. "
        "Write it with elementwise functions, or build the model in PyMC and use pmlik.wrap."
    )


def _expressions(array: Any) -> np.ndarray:
    return np.asarray(np.frompyfunc(constant, 1, 1)(array), dtype=object)


def _reduce(values: np.ndarray, axes: Any, combine: Callable[[list[Expr]], Any]) -> np.ndarray:
    axes = tuple(range(values.ndim)) if axes is None else tuple(axes)
    moved = np.moveaxis(values, axes, range(values.ndim - len(axes), values.ndim))
    result = np.empty(moved.shape[: values.ndim - len(axes)], dtype=object)
    for index in np.ndindex(result.shape):
        result[index] = combine(list(np.ravel(moved[index])))
    return result


def _rearrange(node: Any, inputs: list[np.ndarray]) -> np.ndarray:
    """Run an operation that only moves entries about, on their positions in a list."""
    entries: list[Expr] = []
    arguments = []
    for at, array in enumerate(inputs):
        if at == 0 or type(node.op).__name__ == "Join":
            arguments.append(len(entries) + np.arange(array.size, dtype=float).reshape(array.shape))
            entries += list(_expressions(array).flat)
        else:
            arguments.append(array)
    return np.asarray(np.array(entries, dtype=object)[_perform(node, arguments).astype(int)], dtype=object)


def _perform(node: Any, inputs: list[np.ndarray]) -> np.ndarray:
    storage: list[list[Any]] = [[None]]
    node.op.perform(node, inputs, storage)
    return np.asarray(storage[0][0])


def _solve_triangular(op: Any, lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    if op.unit_diagonal:
        lower = np.where(np.eye(lower.shape[-1], dtype=bool), _expressions(1), lower)
    if op.b_ndim == 1:
        return solve_lower(lower, right)
    return solve_lower(lower[..., None, :, :], right.mT).mT  # column by column


def _symbolic(node: Any, inputs: list[np.ndarray], interior: bool) -> Any:
    op = getattr(node.op, "core_op", node.op)
    kind, arrays = type(op).__name__, [_expressions(array) for array in inputs]
    if hasattr(op, "scalar_op") and (combine := scalar_function(op.scalar_op, interior)):
        if kind == "Elemwise":
            return np.frompyfunc(combine, len(arrays), 1)(*arrays)
        return _reduce(arrays[0], op.axis, lambda terms: reduce(combine, terms))
    if kind == "LogSumExp":
        return _reduce(arrays[0], op.axis, log_sum_exp)
    if kind == "LogAddExp":
        return log_sum_exp(arrays)
    if kind == "CheckParameterValue":
        return elementwise("where", reduce(partial(elementwise, "and"), arrays[1:]), arrays[0], MINUS_INFINITY)
    if kind in ("Assert", "CheckAndRaise", "SpecifyShape", "ScalarFromTensor", "TensorFromScalar"):
        return arrays[0]
    if kind == "MakeVector":
        return np.array([array.item() for array in arrays], dtype=object)
    if kind in ("Shape", "Shape_i"):
        return _perform(node, [np.empty(arrays[0].shape)])
    if kind == "SolveTriangular" and op.lower:
        return _solve_triangular(op, *arrays)
    if kind in _LINEAR_ALGEBRA and getattr(op, "lower", True):
        return _LINEAR_ALGEBRA[kind](*arrays)
    if kind in ("DimShuffle", "Subtensor", "AdvancedSubtensor", "Join", "Reshape", "Alloc", "ExtractDiag"):
        return _rearrange(node, inputs)
    raise _unsupported(op)


def _evaluate(outputs: list[Any], given: Mapping[Any, np.ndarray], interior: bool) -> list[np.ndarray]:
    known = dict(given)

    def value(variable: Any) -> np.ndarray:
        return known[variable] if variable in known else np.asarray(variable.eval(mode="FAST_COMPILE"))

    for node in toposort(outputs, blockers=list(given)):
        inputs = [np.asarray(v.data) if hasattr(v, "data") else value(v) for v in node.inputs]
        kind = type(node.op).__name__
        if isinstance(node.op, OpFromGraph) and kind not in ("LogSumExp", "LogAddExp"):
            inner = dict(zip(node.op.inner_inputs, inputs, strict=True))
            results = _evaluate(node.op.inner_outputs, inner, interior)
        elif node.outputs[0].type.dtype.startswith("int") and all(array.dtype != object for array in inputs):
            results = [_perform(node, inputs)]  # shapes and indices stay numbers
        else:
            results = [np.asarray(_symbolic(node, inputs, interior))]
        known.update(zip(node.outputs, results, strict=True))
    return [value(output) for output in outputs]


@np.errstate(all="ignore")  # constants are folded, and may be on the edge of a support
def translate(build: Callable[..., Any], arguments: Mapping[str, Any], interior: bool = True) -> np.ndarray:
    """Call ``build`` on PyTensor variables, and read its result as expressions in ``arguments``.

    Parameters
    ----------
    build
        Takes each argument by keyword and returns a PyTensor variable.
    arguments
        Expressions or numbers, or arrays of them.
    interior
        Drop the guards that matter only on the very edge of a parameter's domain.
    """
    arrays = {name: _expressions(value) for name, value in arguments.items()}
    variables = {name: pt.tensor(name, shape=array.shape, dtype="float64") for name, array in arrays.items()}
    output = pt.as_tensor(build(**variables))
    given = {variables[name]: array for name, array in arrays.items()}
    return _expressions(_evaluate([output], given, interior)[0])


_IN_PYTENSOR: dict[str, Callable[..., Any]] = {
    "div": pt.true_div,
    "log_erfc": lambda x: pt.switch(x > 0, pt.log(pt.erfcx(x)) - x**2, pt.log(pt.erfc(pt.minimum(x, 0)))),
    "erfc_hazard": lambda x: 2 / np.sqrt(np.pi) / pt.erfcx(x),
    "hold": zero_grad,
    "absolute": pt.abs,
    "and": pt.and_,
    "or": pt.or_,
    "not": pt.invert,
}


def to_pytensor(outputs: Sequence[Expr], inputs: Mapping[Expr, Any]) -> list[Any]:
    """The other direction, for formulas that PyMC needs and that are written once, here."""
    known = dict(inputs)
    for node in walk(outputs):
        if node not in known:
            operation = node.args and (_IN_PYTENSOR.get(node.op) or getattr(pt, node.op))
            known[node] = operation(*map(known.get, node.args)) if operation else pt.constant(np.float64(node.value))
    return [known[output] for output in outputs]
