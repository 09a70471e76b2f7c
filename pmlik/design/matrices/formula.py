"""Splitting a formula into its response, its terms and its group terms."""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.utils.code import sanitize_variable_names

from pmlik.errors import InputError

STATEFUL = frozenset({"bs", "cc", "center", "cr", "cs", "poly", "scale", "standardize"})
_MATH = frozenset({"abs", "cos", "exp", "log", "log10", "log1p", "log2", "maximum", "minimum", "sin", "sqrt"})
_CONTRASTS = frozenset({"contr.treatment", "contr.sum", "contr.helmert", "contr.diff", "contr.poly"})
# What a stored formula may name besides columns; docs/formulas.md lists them.
DOCUMENTED = STATEFUL | _MATH | _CONTRASTS | {"C", "I", "Q", "Treatment", "np.pi"} | {f"np.{f}" for f in _MATH}
_PLAIN_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Tuple, ast.keyword)
_OPERATORS = (ast.operator, ast.unaryop, ast.cmpop, ast.Load)


@dataclass(frozen=True)
class Factor:
    """What one factor of a term reads and calls. ``levelled`` columns are wrapped in ``C()``."""

    columns: tuple[str, ...]
    levelled: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def inspect_code(code: str) -> Factor:
    aliases: dict[str, str] = {}
    tree = ast.parse(sanitize_variable_names(code, {}, aliases), mode="eval")
    columns, levelled, functions = [], [], []

    def visit(node: ast.AST) -> None:
        if isinstance(node, ast.Name) and node.id not in ("Treatment",):
            columns.append(aliases.get(node.id, node.id))
        elif isinstance(node, ast.Call):
            functions.append(name := ast.unparse(node.func))
            if isinstance(node.func, ast.Attribute) and not name.startswith(("np.", "contr.")):
                visit(node.func.value)
            before = len(columns)
            for child in (*node.args, *node.keywords):
                visit(child)
            if name == "Q" and node.args and isinstance(node.args[0], ast.Constant):
                columns.append(str(node.args[0].value))
            if name == "C" and len(columns) > before and isinstance(node.args[0], ast.Name):
                levelled.append(columns[before])
        elif isinstance(node, ast.Attribute | ast.Name):
            functions.append(name := ast.unparse(node))
            if isinstance(node, ast.Attribute) and not name.startswith(("np.", "contr.")):
                visit(node.value)
        else:
            if not isinstance(node, _PLAIN_SYNTAX + _OPERATORS):
                functions.append(ast.unparse(node))
            for part in ast.iter_child_nodes(node):
                visit(part)

    visit(tree)
    return Factor(tuple(dict.fromkeys(columns)), tuple(levelled), tuple(functions))


def inspect_factor(factor: Any) -> Factor:
    kind = factor.eval_method.value
    return inspect_code(factor.expr) if kind == "python" else Factor((factor.expr,) if kind == "lookup" else ())


@lru_cache(maxsize=256)
def parse_terms(text: str) -> tuple[Any, ...]:
    """The terms of a formula's right side. Parsing evaluates nothing."""
    try:
        terms = formulaic.Formula(text)
        if not isinstance(terms, formulaic.SimpleFormula):
            raise FormulaicError("a group term needs its own brackets, as in x + (1|g)")
        for term in terms:
            for factor in term.factors:
                inspect_factor(factor)
    except (FormulaicError, SyntaxError, KeyError) as error:
        raise InputError(f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}") from None
    return tuple(terms)


def factors_of(text: str) -> list[Factor]:
    return [inspect_factor(factor) for term in parse_terms(text) for factor in term.factors]


def _split(text: str, separator: str) -> list[str]:
    """Split where the separator stands outside all brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"`[^`]*`|\"[^\"]*\"|'[^']*'|.", text, re.DOTALL):
        depth += (token in "([{") - (token in ")]}")
        if token == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


@dataclass(frozen=True)
class Formula:
    """``groups`` pairs the terms that vary by group with the columns that define the group."""

    response: str | None
    terms: str
    groups: tuple[tuple[str, tuple[str, ...]], ...]

    def factors(self) -> list[Factor]:
        texts = [self.terms, *(terms for terms, _ in self.groups)]
        grouping = [Factor(columns, columns) for _, columns in self.groups]
        return [factor for text in texts for factor in factors_of(text)] + grouping


def _group_terms(effects: str, grouping: str, independent: bool) -> list[tuple[str, tuple[str, ...]]]:
    sides = [effects]
    if independent:
        sides = ["1" if str(term) == "1" else f"0 + {term_text(term)}" for term in parse_terms(effects)]
    groupings = parse_terms(f"0 + {grouping}")
    if not groupings or any(f.eval_method.value != "lookup" for term in groupings for f in term.factors):
        raise InputError(f"A group must be named by columns, as in (1|g) or (1|a/b), not by {grouping!r}.")
    return [(side, tuple(factor.expr for factor in term.factors)) for term in groupings for side in sides]


def term_text(term: Any) -> str:
    return ":".join(f"`{f.expr}`" if f.eval_method.value == "lookup" else f.expr for f in term.factors)


def parse_formula(text: Any) -> Formula:
    if not isinstance(text, str) or len(sides := _split(text, "~")) > 2:
        raise InputError(f"A formula is text with one ~, such as 'y ~ x', not {text!r}.")
    terms, groups = [], []
    for term in _split(sides[-1], "+"):
        term, *removed = _split(term, "-") if term.startswith("(") else [term]
        inside = _split(term[1:-1], "|") if term.startswith("(") and term.endswith(")") else []
        if len(inside) == 2 or (len(inside) == 3 and not inside[1]):
            groups += _group_terms(inside[0], inside[-1], independent=len(inside) == 3)
            terms += [f"-{rest}" for rest in removed]
        else:
            terms.append(" - ".join([term, *removed]))
    if not all(terms):
        raise InputError(f"The formula {text!r} lacks a term. Write 'y ~ 1' for an intercept alone.")
    formula = Formula(sides[0] or None if len(sides) == 2 else None, " + ".join(terms) or "1", tuple(groups))
    parse_terms(formula.terms)
    return formula
