"""The terms of a formula's right side, and what each of their factors reads and calls.

A factor's ``expr`` holds aliases in place of columns. `term_name` and `written` give the user's spelling.
"""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import formulaic
from formulaic.errors import FormulaicError

from pmlik.design.matrices import aliases
from pmlik.design.matrices.aliases import written
from pmlik.errors import InputError
from pmlik.internals import tokenize

STATEFUL = frozenset({"bs", "cc", "center", "cr", "cs", "poly", "scale", "standardize"})
_MATH = frozenset({"abs", "cos", "exp", "log", "log10", "log1p", "log2", "maximum", "minimum", "sin", "sqrt"})
_CONTRASTS = frozenset({"contr.treatment", "contr.sum", "contr.helmert", "contr.diff", "contr.poly"})
FACTOR_MAKERS = frozenset({"C", "factor", aliases.AS_FACTOR})
_OTHERS = FACTOR_MAKERS | {"I", "Treatment", "c", "np.pi", "offset"}
# What a stored formula may name besides columns; docs/formulas.md lists them.
DOCUMENTED = STATEFUL | _MATH | _CONTRASTS | _OTHERS | {f"np.{f}" for f in _MATH}
DOT = "."  # until it is spelt out, it is read as a column of this name
_PLAIN_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Tuple, ast.keyword)
_OPERATORS = (ast.operator, ast.unaryop, ast.cmpop, ast.Load)
# formulaic lets these escape from some malformed formulas, such as an empty power.
UNREADABLE = (FormulaicError, SyntaxError, KeyError, StopIteration, TypeError, ValueError)


@dataclass(frozen=True)
class Factor:
    """What one factor of a term reads and calls. ``levelled`` columns are wrapped in ``C()`` or ``factor()``.

    ``transforms`` holds the code of each call that remembers its first data.
    """

    columns: tuple[str, ...]
    levelled: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    transforms: tuple[str, ...] = ()


def _calls(code: str) -> list[ast.Call]:
    return [node for node in ast.walk(ast.parse(code, mode="eval")) if isinstance(node, ast.Call)]


def transforms_in(code: str) -> tuple[str, ...]:
    """The calls that remember their first data, as formulaic keys their state."""
    return tuple(ast.unparse(call) for call in _calls(code) if ast.unparse(call.func) in STATEFUL)


def _functions(node: ast.AST) -> Iterator[str]:
    """Everything in the code that is not a column, a literal or an operator."""
    if isinstance(node, ast.Call):
        yield ast.unparse(node.func)
        for argument in (*node.args, *node.keywords):
            yield from _functions(argument)
    elif isinstance(node, ast.Name):
        yield from () if aliases.is_alias(node.id) else (node.id,)
    elif isinstance(node, _PLAIN_SYNTAX + _OPERATORS):
        for part in ast.iter_child_nodes(node):
            yield from _functions(part)
    else:
        yield ast.unparse(node)


@lru_cache(maxsize=4096)
def inspect_code(code: str) -> Factor:
    columns = dict.fromkeys(aliases.columns_by_alias(code).values())
    wrapped = [call.args[0] for call in _calls(code) if ast.unparse(call.func) in FACTOR_MAKERS and call.args]
    levelled = [aliases.column_of(node.id) for node in wrapped if isinstance(node, ast.Name)]
    functions = map(written, _functions(ast.parse(code, mode="eval")))
    return Factor(tuple(columns), tuple(levelled), tuple(functions), transforms_in(code))


def is_column(factor: Any) -> bool:
    return factor.eval_method.value == "lookup"


def is_code(factor: Any) -> bool:
    return factor.eval_method.value == "python"


def inspect_factor(factor: Any) -> Factor:
    return inspect_code(factor.expr) if is_column(factor) or is_code(factor) else Factor(())


def outer_call(factor: Any, functions: Collection[str]) -> ast.Call | None:
    """The call that a factor consists of, if it is to one of these."""
    node = ast.parse(factor.expr, mode="eval").body if is_code(factor) else None
    return node if isinstance(node, ast.Call) and ast.unparse(node.func) in functions else None


def plain_factor_of(factor: Any) -> str | None:
    """The column g, if the factor is ``factor(g)`` or the like, with no other argument."""
    match outer_call(factor, FACTOR_MAKERS):
        case ast.Call(_, [ast.Name(name)], []):
            return aliases.column_of(name)
    return None


def tokens_of(text: str) -> list[Any]:
    tokens = list(tokenize(text))
    # formulaic evaluates parts of a left side while it parses, before a stored formula could be checked.
    if any(token.kind.value == "operator" and "~" in token.token for token in tokens):
        raise FormulaicError("it has a second ~")
    return tokens


def _aliased_token(token: Any) -> str:
    match token.kind.value:
        case "name":
            return aliases.alias(aliases.column_of(token.token))
        case "value" if token.token == DOT:
            return aliases.alias(DOT)
        case "python":
            return f"{{{aliases.hide_columns(token.token)}}}"
        case "operator" if token.token.isalpha():
            return f"%{token.token}%"
    return token.token


def aliased(text: str) -> str:
    """The right side of a formula, with an alias for every column."""
    return " ".join(map(_aliased_token, tokens_of(aliases.hide_awkward_names(text))))


def _is_dot(token: Any) -> bool:
    return bool(token.kind.value == "value" and token.token == DOT)


def holds_dot(text: str) -> bool:
    try:
        return DOT in text and any(map(_is_dot, tokens_of(aliases.hide_awkward_names(text))))
    except UNREADABLE:
        return False  # parsing says why


def columns_in(text: str) -> set[str]:
    """All that a right side names, even in terms that it removes."""
    return set(aliases.columns_by_alias(aliased(text)).values())


def with_dot_as(text: str, terms: str) -> str:
    tokens = tokens_of(aliases.hide_awkward_names(text))
    return " ".join(f"({terms})" if _is_dot(token) else _written_token(token) for token in tokens)


def _written_token(token: Any) -> str:
    code = _aliased_token(token)
    return aliases.in_formula(aliases.column_of(code)) if token.kind.value == "name" else written(code)


def unreadable(text: str, error: Exception) -> InputError:
    cause = written(str(error).partition("\n")[0]) or "an operator lacks its terms"
    hint = " A power goes inside I(), as in I(x**2)." if "**" in cause or "^" in cause else ""
    return InputError(f"Cannot read the formula {text!r}: {cause}{hint}")


@lru_cache(maxsize=256)
def parse_terms(text: str) -> tuple[Any, ...]:
    """The terms of a formula's right side. Parsing evaluates nothing."""
    try:
        code = aliased(text)
        # formulaic reads a sum in quadratic time, and a list in linear time.
        is_plain_sum = all(map(aliases.is_alias, columns := code.split(" + ")))
        terms = formulaic.Formula(["1", *dict.fromkeys(columns)] if is_plain_sum else code)
        if not isinstance(terms, formulaic.SimpleFormula):
            raise FormulaicError("a group term needs its own brackets, as in x + (1|g)")
    except UNREADABLE as error:
        raise unreadable(text, error) from None
    return tuple(terms)


def factors_of(text: str) -> list[Factor]:
    return [inspect_factor(factor) for term in parse_terms(text) for factor in term.factors]


def is_intercept(term: Any) -> bool:
    return str(term) == "1"


def term_name(term: Any) -> str:
    return "Intercept" if is_intercept(term) else ":".join(written(factor.expr) for factor in term.factors)


def factor_text(factor: Any) -> str:
    """The factor as a formula would state it. Outside braces, the operators of code would be a formula's."""
    text = written(factor.expr)
    return aliases.in_formula(text) if is_column(factor) else f"{{{text}}}" if is_code(factor) else text


def term_text(term: Any) -> str:
    return ":".join(map(factor_text, term.factors))
