"""Whether a term gives each row a value that the other rows have no part in.

No trial on some rows can show that: x > x.mean() agrees with itself on most. So a term counts as
row-wise only if it is put together from operations that are known to be.
"""

import ast
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from pmlik.design.matrices import aliases
from pmlik.design.matrices.terms import FACTOR_MAKERS, STATEFUL, inspect_code, is_code, parse_terms


def _names(prefix: str, words: str) -> frozenset[str]:
    return frozenset(prefix + word for word in words.split())


_UFUNCS = frozenset(
    f"np.{name}" for name, value in vars(np).items() if isinstance(value, np.ufunc) and value.signature is None
)
# Every argument of these is a value for each row, or one for all. A method's name starts with its dot.
_ELEMENTWISE = (
    _UFUNCS
    | _names("", "I offset abs cos exp exp2 exp10 log log10 log1p log2 maximum minimum pow round sin sqrt")
    | _names("np.", "around array asarray clip float64 int64 isclose nan_to_num round sinc")
    | _names(".", "abs add astype between clip div eq fillna floordiv ge gt isna le lt mask mod mul ne notna")
    | _names(".", "pow round sub to_numpy truediv where")
)
# The first argument of these is a value for each row, and the rest are settings such as a list of levels.
_WITH_SETTINGS = (
    STATEFUL
    | FACTOR_MAKERS
    | _names("", "hashed")
    | _names("np.", "digitize interp isin")
    | _names(".", "isin map replace")
    | _names(".str.", "contains endswith fullmatch len lower match replace slice startswith strip upper")
)
_OF_LISTS = _names("np.", "column_stack select")  # these take lists of values for each row
_NUMBERS = _names("np.", "e inf nan pi")
_REMEMBERED = _names("", "center knots lower_bound scale upper_bound")  # a transform keeps these in its state
_FILLS_FROM_NEIGHBOURS = "method"


@lru_cache(maxsize=256)
def reading_other_rows(text: str) -> str | None:
    """The first factor of a formula's right side that is not known to be row-wise, as it was written."""
    codes = (factor.expr for term in parse_terms(text) for factor in term.factors if is_code(factor))
    return next((aliases.written(code) for code in codes if not _is_rowwise_code(code)), None)


def _is_rowwise_code(code: str) -> bool:
    transforms = inspect_code(code).transforms
    # Of two equal calls in one factor, formulaic gives the state to only one.
    return len(set(transforms)) == len(transforms) and _is_rowwise(ast.parse(code, mode="eval").body)


def _is_rowwise(node: Any) -> bool:
    match node:
        case ast.Constant() | ast.Name():
            return True
        case ast.BinOp(left, operator, right):
            return not isinstance(operator, ast.MatMult) and _all_rowwise([left, right])
        case ast.UnaryOp(_, operand) | ast.Attribute(operand, "values"):
            return _is_rowwise(operand)
        case ast.Compare(left, operators, others):
            searches_column = any(isinstance(operator, ast.In | ast.NotIn) for operator in operators)
            return not searches_column and _all_rowwise([left, *others])
        case ast.Attribute():
            return ast.unparse(node) in _NUMBERS
        case ast.Subscript(ast.Attribute(text, "str"), place):
            return _is_rowwise(text) and _is_setting(place)
        case ast.Subscript(matrix, ast.Tuple([ast.Slice(None, None, None), columns])):
            return _is_rowwise(matrix) and _is_setting(columns)
        case ast.Call():
            return _is_rowwise_call(node)
    return False


def _all_rowwise(nodes: Iterable[ast.expr]) -> bool:
    return all(map(_is_rowwise, nodes))


def _is_setting(node: ast.expr) -> bool:
    """The same whatever the data. A lambda can see nothing but its arguments and their defaults."""
    if isinstance(node, ast.Lambda):
        return not node.args.defaults and not node.args.kw_defaults
    return not aliases.columns_by_alias(ast.unparse(node))


def _name_and_arguments(call: ast.Call) -> tuple[str, list[ast.expr]]:
    """A method's first argument is what it is called on."""
    match call.func:
        case ast.Attribute(ast.Name(module), _) if module in aliases.MODULES:
            pass
        case ast.Attribute(ast.Attribute(text, "str"), method):
            return f".str.{method}", [text, *call.args]
        case ast.Attribute(owner, method):
            return f".{method}", [owner, *call.args]
    return ast.unparse(call.func), call.args


def _is_rowwise_call(call: ast.Call) -> bool:
    name, positional = _name_and_arguments(call)
    remembered = _REMEMBERED if name in STATEFUL else ()
    arguments = [*positional, *(each.value for each in call.keywords if each.arg not in remembered)]
    if not arguments or any(each.arg == _FILLS_FROM_NEIGHBOURS for each in call.keywords):
        return False
    chooses_values = name == "np.where" and len(arguments) == 3  # with one argument, it lists positions
    if name in _ELEMENTWISE or chooses_values:
        return _all_rowwise(arguments)
    if name in _OF_LISTS:
        return all(_all_rowwise(a.elts if isinstance(a, ast.List | ast.Tuple) else [a]) for a in arguments)
    applies_lambda = name == ".apply" and len(arguments) == 2 and isinstance(arguments[1], ast.Lambda)
    if name in _WITH_SETTINGS or applies_lambda:
        return _is_rowwise(arguments[0]) and all(map(_is_setting, arguments[1:]))
    return False
