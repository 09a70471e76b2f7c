"""Scalar expressions that simplify themselves, into numerically stable forms, as they are built."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from pmlik.algebra.operations import LOGICAL, function


def _operator(op: str, reflected: bool = False) -> Callable[[Expr, Any], Expr]:
    def method(self: Expr, other: Any) -> Expr:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return call(op, other, self) if reflected else call(op, self, other)

    return method


class Expr:
    """A node of a formula. Equal formulas are the same object, so ``is`` compares them.

    ``inputs`` holds the symbols it depends on, and ``varies`` says whether one is a parameter.
    """

    __slots__ = ("__weakref__", "args", "inputs", "op", "positive", "value", "varies")
    op: str
    args: tuple[Expr, ...]
    value: Any
    inputs: frozenset[str]
    varies: bool
    positive: bool

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __pow__ = _operator("power")

    def __neg__(self) -> Expr:
        return call("neg", self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _node, (self.op, self.args, self.value)

    def equals(self, number: float) -> bool:
        return self.op == "constant" and self.value == number


_NODES: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def _node(op: str, args: tuple[Expr, ...], value: Any = None) -> Expr:
    key = (op, args, value)
    if (known := _NODES.get(key)) is not None:
        return known
    node = Expr()
    node.op, node.args, node.value = key
    if op == "symbol":
        node.inputs, node.varies, node.positive = frozenset(value[:1]), value[1], value[2]
    else:
        node.inputs = reduce(_union, (arg.inputs for arg in args), frozenset[str]())
        node.varies = any(arg.varies for arg in args)
        node.positive = value > 0 if op == "constant" else _is_positive(op, args)
    return _NODES.setdefault(key, node)


def _union(left: frozenset[str], right: frozenset[str]) -> frozenset[str]:
    return right if left <= right else left if right <= left else left | right


def _is_positive(op: str, args: tuple[Expr, ...]) -> bool:
    if op in ("add", "mul", "div", "sqrt", "square"):
        return all(arg.positive for arg in args)
    if op == "neg" and args[0].op == "expm1":  # 1 - exp(-x)
        return args[0].args[0].op == "neg" and args[0].args[0].args[0].positive
    return op in ("exp", "sigmoid", "softplus", "erfc") or (op == "power" and args[0].positive)


def constant(number: Any) -> Expr:
    return number if isinstance(number, Expr) else _node("constant", (), float(number))


def symbol(name: str, varies: bool = False, positive: bool = False) -> Expr:
    """A named input: a parameter if it ``varies``, and otherwise data."""
    return _node("symbol", (), (name, varies, positive))


def symbols(name: str, shape: tuple[int, ...], varies: bool = True) -> np.ndarray:
    """An array of inputs named ``name:0``, ``name:1``, ..."""
    made = [symbol(f"{name}:{i}", varies) for i in range(math.prod(shape))]
    return np.array(made, dtype=object).reshape(shape)


def named(name: str, values: Sequence[object] | np.ndarray) -> dict[str, object]:
    """The values of an array of `symbols`."""
    return {f"{name}:{at}": value for at, value in enumerate(values)}


ZERO, ONE = constant(0), constant(1)
_TAKE_TRUTHS = ("and", "or", "not", "log_indicator")


def call(op: str, *operands: Any) -> Expr:
    """Apply an operation, folding constants and applying its rule if it has one."""
    args = tuple(map(constant, operands))
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return constant(function(op)(*(np.float64(arg.value) for arg in args)))
    if op not in _TAKE_TRUTHS:  # NumPy's arithmetic on booleans is not ordinary arithmetic
        numbers = tuple(_node("where", (arg, ONE, ZERO)) if arg.op in LOGICAL else arg for arg in args)
        args = (args[0], *numbers[1:]) if op == "where" else numbers
    rule = _RULES.get(op)
    return (rule and rule(*args)) or _node(op, args)


def truth(number: Expr) -> Expr:
    """Whether it is not zero."""
    return number if number.op in LOGICAL else call("not", call("eq", number, 0))


def elementwise(op: str, *arrays: Any) -> Any:
    """Apply an operation to arrays, whether they hold numbers or expressions."""
    if any(isinstance(array, Expr) or np.asarray(array).dtype == object for array in arrays):
        return np.frompyfunc(lambda *args: call(op, *args), len(arrays), 1)(*arrays)
    return function(op)(*arrays)


def log_sum_exp(terms: Iterable[Any]) -> Any:
    """Stable log of a sum of exponentials, of numbers or of expressions."""
    terms = list(terms)
    peak = elementwise("hold", reduce(lambda a, b: elementwise("maximum", a, b), terms))
    peak = elementwise("hold", elementwise("maximum", peak, -1e300))
    return peak + elementwise("log", sum(elementwise("exp", term - peak) for term in terms))


def walk(outputs: Iterable[Expr]) -> list[Expr]:
    """Every node under the outputs, each after its arguments."""
    order: dict[Expr, None] = {}
    stack = [(output, False) for output in outputs]
    while stack:
        node, ready = stack.pop()
        if ready:
            order[node] = None
        elif node not in order:
            stack += [(node, True), *((arg, False) for arg in node.args)]
    return list(order)


def _add(a: Expr, b: Expr) -> Expr | None:
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    if a is ONE and b.op == "erf":
        return call("erfc", -b.args[0])
    return a - b.args[0] if b.op == "neg" else b - a.args[0] if a.op == "neg" else None


def _complement(p: Expr) -> Expr | None:
    """1 - p for the inverse links, where the subtraction would lose the tail."""
    if p.op == "sigmoid":
        return call("sigmoid", -p.args[0])
    if p.op == "neg" and p.args[0].op == "expm1":
        return call("exp", p.args[0].args[0])
    if p.op == "mul" and p.args[0].equals(0.5) and p.args[1].op == "erfc":
        return 0.5 * call("erfc", -p.args[1].args[0])
    return None


def _sub(a: Expr, b: Expr) -> Expr | None:
    if a is b or b is ZERO or a is ZERO:
        return ZERO if a is b else a if b is ZERO else -b
    return (_complement(b) if a is ONE else None) or (a + b.args[0] if b.op == "neg" else None)


def _masked(op: str, masked: Expr, other: Expr) -> Expr | None:
    """Keep a branch that is not taken at zero, even where what it meets is infinite."""
    if masked.op != "where" or ZERO not in masked.args[1:] or not (other.varies or other.inputs):
        return None
    condition, *branches = masked.args
    return call("where", condition, *(call(op, branch, other) for branch in branches))


def _mul(a: Expr, b: Expr) -> Expr | None:
    if b.op == "constant":
        return b * a
    if a.op == "constant" and a.value in (0, 1, -1):
        return ZERO if a is ZERO else b if a is ONE else -b
    if a.op == "neg" or b.op == "neg":
        return -(a.args[0] * b) if a.op == "neg" else -(a * b.args[0])
    if a.op == b.op == "exp":
        return call("exp", a.args[0] + b.args[0])
    return _masked("mul", a, b) or _masked("mul", b, a)


def _div(a: Expr, b: Expr) -> Expr | None:
    if a is ZERO or b is ONE or a is b:
        return ONE if a is b else a
    if a.op == "neg":
        return -(a.args[0] / b)
    if b.op == "exp":
        return a * call("exp", -b.args[0])
    if a is ONE and b.op == "div":
        return b.args[1] / b.args[0]
    return (1 / b.value) * a if b.op == "constant" and b.value else _masked("div", a, b)


def _neg(a: Expr) -> Expr | None:
    if a.op == "where" and ZERO in a.args[1:]:
        return call("where", a.args[0], -a.args[1], -a.args[2])
    return a.args[0] if a.op == "neg" else None


def _power(a: Expr, b: Expr) -> Expr | None:
    if a.op == "exp" or (a.positive and b.varies):
        return call("exp", b * call("log", a))
    if b.op == "constant" and b.value in (0, 1, 2):
        return ONE if b is ZERO else a if b is ONE else call("square", a)
    return None


def _log(a: Expr) -> Expr | None:
    inner = a.args[0] if a.args else a
    if a.op in ("exp", "sigmoid", "erfc"):
        return {"exp": inner, "sigmoid": -call("softplus", -inner), "erfc": call("log_erfc", inner)}[a.op]
    if a.op == "neg" and inner.op == "expm1":
        return call("log1mexp", inner.args[0])
    if a.op in ("mul", "div") and a.positive:
        return call("add" if a.op == "mul" else "sub", call("log", inner), call("log", a.args[1]))
    if a.op == "where" and a.varies:
        return call("where", inner, call("log", a.args[1]), call("log", a.args[2]))
    return None


def _log1p(a: Expr) -> Expr | None:
    if a.op == "exp":
        return call("softplus", a.args[0])
    if a.op == "neg" and a.args[0].op == "exp":
        return call("log1mexp", a.args[0].args[0])
    complement = _complement(-a)
    return complement and call("log", complement)


def _greater(a: Expr, b: Expr) -> Expr | None:
    if (a.positive and b is ZERO) or (a is ONE and _complement(b)):
        return ONE
    return ZERO if a is ZERO and b.positive else None


def _where(condition: Expr, a: Expr, b: Expr) -> Expr | None:
    if condition.op == "constant" or a is b:
        return b if condition is ZERO else a
    return None


def _connective(absorbing: Expr) -> Callable[[Expr, Expr], Expr | None]:
    def rule(a: Expr, b: Expr) -> Expr | None:
        known, other = (a, b) if a.op == "constant" else (b, a)
        if known.op != "constant":
            return None
        return absorbing if bool(known.value) == bool(absorbing.value) else truth(other)

    return rule


_RULES: dict[str, Callable[..., Expr | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "neg": _neg,
    "power": _power,
    "log": _log,
    "log1p": _log1p,
    "exp": lambda a: a.args[0] if a.op == "log" and a.args[0].positive else None,
    "sqrt": lambda a: a**0.5 if a.op == "exp" else None,
    "square": lambda a: a**2 if a.op == "exp" else None,
    "absolute": lambda a: a if a.positive else None,
    "sign": lambda a: ONE if a.positive else None,
    "gt": _greater,
    "ge": _greater,
    "where": _where,
    "and": _connective(ZERO),
    "or": _connective(ONE),
}
MINUS_INFINITY = constant(-math.inf)
