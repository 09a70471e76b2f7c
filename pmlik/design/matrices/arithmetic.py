"""Refusing arithmetic that a formula would read as something else.

Outside I(), the operators combine sets of terms. So x**2, x*x and x - z are all just x, without an error.
"""

import ast
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from formulaic.parser import DefaultFormulaParser

from pmlik.design.matrices import aliases
from pmlik.design.matrices.formula import split_formula
from pmlik.design.matrices.terms import DOT, UNREADABLE, aliased, is_code, is_column, is_intercept, tokens_of
from pmlik.errors import InputError

_POWERS, _PRODUCTS = ("**", "^"), ("*", ":", "/")


def refuse_misread_arithmetic(formula: Any) -> None:
    """Raise `InputError`, with the right spelling, where an operator would not do what it seems to."""
    response, terms, groups = split_formula(formula)
    problems = [response and _response_problem(response), _problem(terms), *(_problem(g.effects) for g in groups)]
    for problem in filter(None, problems):
        raise InputError(f"The formula {formula!r} does not mean what it seems to. {problem}")


def refuse_division(text: str, factors: Collection[str]) -> None:
    """a/b nests b in the factor a. Only the data tells that from a ratio of numbers, so ``factors`` names them."""
    for node in _operations(DefaultFormulaParser().get_ast(aliased(text))) if "/" in text else ():
        if node.operator.symbol != "/":
            continue
        used = [aliases.written(code) for side in node.args for codes in _variables(side) for code in codes]
        if set(used).isdisjoint(factors):
            raise InputError(
                f"In {text!r}, / does not divide: outside I(), a/b means a + a:b. For the ratio, write "
                f"{_in_code(node)}. For the nesting, write its terms out."
            )


def _operations(node: Any) -> Iterator[Any]:
    return filter(_is_operation, _nodes(node))


def _nodes(root: Any) -> Iterator[Any]:
    """Each before its operands. A sum is as deep as it is long, which may be too deep to recurse."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.args) if _is_operation(node) else ()


@lru_cache(maxsize=256)
def _response_problem(text: str) -> str | None:
    try:
        has_operator = any(token.kind.value == "operator" for token in tokens_of(aliased(text)))
    except UNREADABLE:
        return None  # parsing says why
    if not has_operator:
        return _problem(text)
    return f"Arithmetic on the response goes inside I(). Write I({text.replace('^', '**')})."


@lru_cache(maxsize=256)
def _problem(text: str) -> str | None:
    try:
        nodes = list(_nodes(DefaultFormulaParser().get_ast(aliased(text))))
        return next(chain(*map(_power_problems, nodes), *map(_other_problems, reversed(nodes))), None)
    except UNREADABLE:
        return None  # parsing says why


def _is_operation(node: Any) -> bool:
    return hasattr(node, "operator")


def _power_problems(node: Any) -> Iterator[str]:
    if not _is_operation(node):
        yield from _carets(node.token) if node.kind.value == "python" else ()
    elif (symbol := node.operator.symbol) in _POWERS and not _crosses_terms(*node.args):
        yield f"Outside I(), {symbol} crosses the terms of a sum, and takes no power. Write {_in_code(node)}."


def _other_problems(node: Any) -> Iterator[str]:
    if not _is_operation(node) or len(node.args) != 2:
        return
    symbol = node.operator.symbol
    left, right = node.args
    if symbol in _PRODUCTS and (repeated := _repeated(left, right)):
        yield f"A term crossed with itself is only that term. For its square, write {_shown(f'I({repeated}**2)')}."
    if symbol in ("*", "/") and not (_variables(left) and _variables(right)):
        yield f"Outside I(), {symbol} combines terms, and does no arithmetic. Write {_in_code(node)}."
    if symbol == "-" and not _has_dot(left) and _removes_nothing(left, right):
        subtracted = _shown(f"I(... - {_python(right)})")
        yield f"Outside I(), - removes a term, and that one is not there. To subtract, write {subtracted}."


def _factors(term: Any) -> list[str]:
    return [factor.expr for factor in term.factors if is_column(factor) or is_code(factor)]


def _variables(node: Any) -> list[list[str]]:
    """The factors of each of its terms that is not a number."""
    return [factors for term in _terms(node) if (factors := _factors(term))]


def _terms(node: Any) -> list[Any]:
    terms = node.to_terms()
    return list(getattr(terms, "root", terms))


def _has_dot(node: Any) -> bool:
    return any(not _is_operation(part) and part.token == aliases.alias(DOT) for part in _nodes(node))


def _crosses_terms(base: Any, exponent: Any) -> bool:
    """As (a + b)**2 does, which is a + b + a:b."""
    is_whole = not _is_operation(exponent) and exponent.token.isdigit()
    return is_whole and (len(_variables(base)) > 1 or _has_dot(base))


def _repeated(left: Any, right: Any) -> str | None:
    """A factor on both sides of a product. Two sums may overlap, as that is a way to list interactions."""
    sides = _variables(left), _variables(right)
    if all(len(side) > 1 for side in sides) or _has_dot(left) or _has_dot(right):
        return None
    first, second = ([factor for factors in side for factor in factors] for side in sides)
    return next((f"({factor})" for factor in first if factor in second), None)


def _removes_nothing(left: Any, right: Any) -> bool:
    removed = [term for term in _terms(right) if not is_intercept(term)]
    return bool(removed) and set(removed).isdisjoint(_terms(left))


def _carets(code: str) -> Iterator[str]:
    if any(map(_is_meant_as_power, ast.walk(ast.parse(code, mode="eval")))):
        spelling = _shown(code.replace("^", "**"))
        yield f"In code, ^ is not a power. Write {spelling if _is_call(code) else f'I({spelling})'}."


def _is_meant_as_power(node: ast.AST) -> bool:
    """Python's ^ is exclusive or, which is only of use between conditions."""
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor)):
        return False
    may_be_conditions = isinstance(node.left, ast.Call) and isinstance(node.right, ast.Call)
    return not may_be_conditions and not any(isinstance(part, ast.Compare) for part in ast.walk(node))


def _is_call(code: str) -> bool:
    return isinstance(ast.parse(code, mode="eval").body, ast.Call)


def _python(node: Any) -> str:
    """The arithmetic that a part of a formula looks like."""
    if not _is_operation(node):
        return f"({node.token})"
    symbol = {"^": "**", ":": "*"}.get(node.operator.symbol, node.operator.symbol)
    operands = [_python(operand) for operand in node.args]
    return f"({symbol.join(operands)})" if len(operands) > 1 else f"({symbol}{operands[0]})"


def _in_code(node: Any) -> str:
    return _shown(f"I({_python(node)})")


def _shown(code: str) -> str:
    code = ast.unparse(ast.parse(code, mode="eval")).replace(" ** ", "**")
    for alias, column in aliases.columns_by_alias(code).items():
        code = code.replace(alias, aliases.in_formula(column))
    return code
