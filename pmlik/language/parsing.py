"""Reading text as a tree of expressions."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from pmlik import limits
from pmlik.errors import InputError, unknown
from pmlik.language.expressions import Application, Column, Expression, Functional, Label, Number, leaves
from pmlik.parameters import Variable, match

_FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "minimum", "maximum")},
    "logit": special.logit,
    "invlogit": special.expit,
}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_PART = r"[^\W\d][\w.]*(?:\[[^\]]*\])?"
_TOKEN = re.compile(
    rf"""(?P<text>'[^']*'|"[^"]*")|(?P<number>[0-9][0-9.]*(?:[eE][-+]?[0-9]+)?)|(?P<name>`[^`]*`|{_PART}(?::{_PART})*)"""
    r"|(?P<sign>[-+*/(),=.<>])|(?P<space>\s)|."
)
_OF_THE_RESPONSE = ("mean", "quantile", "survival", "slope")
_IF_TOO_LONG = "Build it from earlier ones."
_CLAIMS = "Write it as in 'x < 1', 'x > y' or '0 < x < 1'."
_TRUTHS = {"True": True, "False": False}


@dataclass(frozen=True)
class Reader:
    """Python's parser sees a mask of the same length, in which every name and string is plain."""

    text: str
    variables: Sequence[Variable]
    functionals: Mapping[str, Functional]

    @classmethod
    def of(cls, text: Any, variables: Sequence[Variable], functionals: Mapping[str, Functional]) -> Self:
        """It may use the labels of the ``variables``, and call the ``functionals`` besides ordinary functions."""
        if not isinstance(text, str):
            raise InputError(f"A quantity or a claim is given as text, such as 'exp(x)' or 'x > 0', not {text!r}.")
        limits.require(len(text), limits.QUANTITY_CHARACTERS, "characters in a quantity", _IF_TOO_LONG)
        return cls(text.strip(), variables, functionals)

    def _error(self, column: int, why: object) -> InputError:
        return InputError(f"In {self.text!r}, at character {column + 1}: {why}")

    def _masked(self, token: re.Match[str]) -> str:
        if token.lastgroup is None:
            hint = " Write a power as **." if token[0] == "^" else ""
            raise self._error(token.start(), f"{token[0]!r} has no meaning there.{hint}")
        masks = {"text": f"'{'_' * (len(token[0]) - 2)}'", "name": "q" * len(token[0]), "space": " "}
        return masks.get(token.lastgroup, token[0])

    def _tree(self) -> ast.expr:
        try:
            tree = ast.parse(_TOKEN.sub(self._masked, self.text), mode="eval")
        except SyntaxError as error:
            raise self._error((error.offset or len(self.text) or 1) - 1, "this does not parse.") from None
        operations = sum(isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call) for node in ast.walk(tree))
        limits.require(operations, limits.QUANTITY_OPERATIONS, "operations in a quantity", _IF_TOO_LONG)
        return tree.body

    def quantity(self) -> Expression:
        return self._expression(self._tree())

    def comparison(self) -> tuple[list[Expression], list[str], list[np.ufunc]]:
        """The sides, the text of each, and how each is compared with the next."""
        if equals := next((each for each in _TOKEN.finditer(self.text) if self._is_bare_equals(each)), None):
            raise self._error(equals.start(), f"a claim cannot be an equality. {_CLAIMS}")
        tree = self._tree()
        if not isinstance(tree, ast.Compare):
            raise self._error(len(self.text) - 1, f"this is not a comparison. {_CLAIMS}")
        nodes, comparisons = [tree.left, *tree.comparators], [_COMPARISONS.get(type(each)) for each in tree.ops]
        mixes_directions = len({each and each(1, 0) for each in comparisons}) > 1  # as in 0 < x > 1
        if len(comparisons) > 2 or mixes_directions or None in comparisons:
            raise self._error(nodes[-2].end_col_offset or 0, f"this comparison cannot be made. {_CLAIMS}")
        sides = [self._expression(node) for node in nodes]
        if all(isinstance(leaf, Number) for side in sides for leaf in leaves(side)):
            raise self._error(0, f"it compares only numbers. {_CLAIMS}")
        return sides, [self._source(node) for node in nodes], list(filter(None, comparisons))

    def _is_bare_equals(self, token: re.Match[str]) -> bool:
        before = _TOKEN.sub(self._masked, self.text[: token.start()]) if token[0] == "=" else "("
        return before.count("(") == before.count(")") and not before.endswith(("<", ">"))

    def _source(self, node: ast.expr) -> str:
        return self.text[node.col_offset : node.end_col_offset]

    def _expression(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=int() | float()):
                return Number(float(self._source(node)))
            case ast.Name():
                return self._label(node)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return Application(_OPERATORS[type(operator)], [self._expression(left), self._expression(right)])
            case ast.UnaryOp(sign, operand):
                return Application(_OPERATORS[type(sign)], [self._expression(operand)])
            case ast.Call(func=ast.Name()):
                return self._call(node)
        raise self._error(node.col_offset, f"{self._source(node)} is not a number, a label or a function of those.")

    @cached_property
    def _labels(self) -> dict[str, Label]:
        whole = {v.name: Label(v.name, 0) for v in self.variables if len(v.labels) == 1}  # a factor of two levels
        return whole | {label: Label(v.name, at) for v in self.variables for at, label in enumerate(v.labels)}

    def _label(self, node: ast.expr) -> Label:
        try:
            return self._labels[match(self._source(node).strip("`"), self._labels, "label")]
        except InputError as error:
            raise self._error(node.col_offset, error) from None

    def _argument(self, node: ast.expr) -> Any:
        is_column = isinstance(node, ast.Name) and self._source(node) not in _TRUTHS
        return Column(self._source(node).strip("`")) if is_column else self._literal(node)

    def _literal(self, node: ast.expr) -> Any:
        source = self._source(node)
        match node:
            case ast.Constant(value=str()):
                return source[1:-1]
            case ast.Constant(value=int() | float()) | ast.UnaryOp(operand=ast.Constant(value=int() | float())):
                return ast.literal_eval(node)
            case ast.BinOp() if not any(isinstance(each, ast.Name) for each in ast.walk(node)):
                with np.errstate(all="ignore"):  # as in quantile(1 - 1/100)
                    return float(self._expression(node)({}))
            case ast.Name() if source in _TRUTHS:
                return _TRUTHS[source]
        raise self._error(node.col_offset, f"{source} must be a number, or a level in quotes.")

    def _settings(self, node: ast.Call) -> dict[str, Any]:
        settings = {}
        for each in node.keywords:
            name = self.text[each.col_offset : each.col_offset + len(each.arg or "")].strip("`")
            if not name or name in settings:
                raise self._error(each.col_offset, "each column may be set once, as in column=value.")
            settings[name] = self._literal(each.value)
        return settings

    def _call(self, node: ast.Call) -> Expression:
        name = self._source(node.func)
        if name in self.functionals:
            arguments, settings = [self._argument(each) for each in node.args], self._settings(node)
            try:
                return self.functionals[name](arguments, settings)
            except InputError as error:
                raise self._error(node.col_offset, error) from None
        if name not in _FUNCTIONS:
            if name in _OF_THE_RESPONSE:
                raise self._error(
                    node.col_offset, f"{name} needs a family, so a wrapped model has none. Use a Deterministic."
                )
            is_label = any(variable.name.startswith(f"{name}(") for variable in self.variables)
            why = unknown("function", name, [*_FUNCTIONS, *self.functionals])
            raise self._error(node.col_offset, "put a label with parentheses in backticks." if is_label else why)
        function = _FUNCTIONS[name]
        if node.keywords or len(node.args) != function.nin:
            raise self._error(node.col_offset, f"{name} takes {function.nin} argument{'s' * (function.nin > 1)}.")
        return Application(function, [self._expression(each) for each in node.args])
