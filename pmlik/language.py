"""The text of a quantity, such as ``exp(smoke[yes])``. It is parsed into a tree, and never run as Python."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pmlik import limits
from pmlik.errors import InputError, unknown
from pmlik.parameters import Values, Variable, match

type Expression = Callable[[Values], Any]  # of a batch of values by variable
type Functional = Callable[[Sequence[Any], Mapping[str, Any]], Expression]  # from a call's literal arguments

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
_PART = r"[^\W\d][\w.]*(?:\[[^\]]*\])?"
_TOKEN = re.compile(
    rf"""(?P<text>'[^']*'|"[^"]*")|(?P<number>[0-9][0-9.]*(?:[eE][-+]?[0-9]+)?)|(?P<name>`[^`]*`|{_PART}(?::{_PART})*)"""
    r"|(?P<sign>[-+*/(),=.])|(?P<space>\s)|."
)
_IN_STEPS = "Build it from earlier ones."
_TRUTHS = {"True": True, "False": False}


@dataclass(frozen=True)
class Number:
    value: float

    def __call__(self, values: Values) -> float:
        return self.value


@dataclass(frozen=True)
class Label:
    """Entry ``at`` of a variable."""

    name: str
    at: int

    def __call__(self, values: Values) -> np.ndarray:
        return values[self.name].reshape(len(values[self.name]), -1)[:, self.at]


@dataclass(frozen=True)
class Application:
    function: np.ufunc
    arguments: Sequence[Expression]

    def __call__(self, values: Values) -> Any:
        return self.function(*(argument(values) for argument in self.arguments))


@dataclass(frozen=True)
class _Reader:
    """Python's parser sees a mask of the same length, in which every name and string is plain."""

    text: str
    variables: Sequence[Variable]
    functionals: Mapping[str, Functional]

    def _error(self, column: int, why: object) -> InputError:
        return InputError(f"In {self.text!r}, at character {column + 1}: {why}")

    def _masked(self, token: re.Match[str]) -> str:
        if token.lastgroup is None:
            hint = " Write a power as **." if token[0] == "^" else ""
            raise self._error(token.start(), f"{token[0]!r} has no meaning there.{hint}")
        masks = {"text": f"'{'_' * (len(token[0]) - 2)}'", "name": "q" * len(token[0]), "space": " "}
        return masks.get(token.lastgroup, token[0])

    def read(self) -> Expression:
        try:
            tree = ast.parse(_TOKEN.sub(self._masked, self.text), mode="eval")
        except SyntaxError as error:
            raise self._error((error.offset or len(self.text)) - 1, "this does not parse.") from None
        operations = sum(isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call) for node in ast.walk(tree))
        limits.require(operations, limits.QUANTITY_OPERATIONS, "operations in a quantity", _IN_STEPS)
        return self._expression(tree.body)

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

    def _label(self, node: ast.expr) -> Label:
        labels = {label: Label(v.name, at) for v in self.variables for at, label in enumerate(v.labels)}
        whole = {v.name: Label(v.name, 0) for v in self.variables if len(v.labels) == 1}  # a factor of two levels
        try:
            return (whole | labels)[match(self._source(node).strip("`"), labels | whole, "label")]
        except InputError as error:
            raise self._error(node.col_offset, error) from None

    def _literal(self, node: ast.expr) -> Any:
        source = self._source(node)
        match node:
            case ast.Constant(value=str()):
                return source[1:-1]
            case ast.Constant(value=int() | float()) | ast.UnaryOp(operand=ast.Constant(value=int() | float())):
                return ast.literal_eval(node)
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
            arguments, settings = [self._literal(each) for each in node.args], self._settings(node)
            try:
                return self.functionals[name](arguments, settings)
            except InputError as error:
                raise self._error(node.col_offset, error) from None
        if name not in _FUNCTIONS:
            is_label = any(variable.name.startswith(f"{name}(") for variable in self.variables)
            why = unknown("function", name, [*_FUNCTIONS, *self.functionals])
            raise self._error(node.col_offset, "put a label with parentheses in backticks." if is_label else why)
        function = _FUNCTIONS[name]
        if node.keywords or len(node.args) != function.nin:
            raise self._error(node.col_offset, f"{name} takes {function.nin} argument{'s' * (function.nin > 1)}.")
        return Application(function, [self._expression(each) for each in node.args])


def parse_quantity(text: str, variables: Sequence[Variable], functionals: Mapping[str, Functional]) -> Expression:
    """It may use the labels of the ``variables``, and call the ``functionals`` besides ordinary functions."""
    if not isinstance(text, str):
        raise InputError(f"A quantity is given as text, such as 'exp(x)', not {text!r}.")
    limits.require(len(text), limits.QUANTITY_CHARACTERS, "characters in a quantity", _IN_STEPS)
    return _Reader(text.strip(), variables, functionals).read()


@dataclass(frozen=True)
class Definitions:
    """Named quantities, each of which may use those before it."""

    expressions: Sequence[tuple[str, Expression]] = ()

    @classmethod
    def parse(
        cls, texts: Mapping[str, str], variables: Sequence[Variable], functionals: Mapping[str, Functional]
    ) -> "Definitions":
        found = cls()
        for name, text in texts.items():
            found = cls([*found.expressions, (name, parse_quantity(text, [*variables, *found.variables], functionals))])
        return found

    @property
    def variables(self) -> list[Variable]:
        return [Variable(name) for name, _ in self.expressions]

    @np.errstate(all="ignore")
    def evaluate(self, values: Values, count: int) -> Values:
        """At a batch of so many. A quantity is NaN where it is not defined."""
        known = dict(values)
        for name, expression in self.expressions:
            known[name] = np.zeros(count) + expression(known)
        return {name: known[name] for name, _ in self.expressions}
