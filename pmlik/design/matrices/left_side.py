"""The left side of a formula. R's ``cbind(s, f)`` and ``Surv(t, e)`` give options as well as the response."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pmlik.design.matrices.aliases import column_of, in_formula, written
from pmlik.design.matrices.formula import split_formula
from pmlik.design.matrices.rowwise import reading_other_rows
from pmlik.design.matrices.terms import factors_of, outer_call, parse_terms, plain_factor_of
from pmlik.errors import InputError

_SURV_ARGUMENTS = ("time", "time2", "event", "type")
_SURV_ROLES = {1: (), 2: ("event",), 3: ("low", "event")}  # by the number of columns, besides the time
_SURV_TYPES = {1: "right", 2: "right", 3: "counting"}


@dataclass(frozen=True)
class LeftSide:
    """``response`` is one factor, as a formula states it, and ``call`` is the function of R's that held it.

    An option's role is ``given`` as a column or a number, or is the sum of some factors that are ``computed``.
    """

    response: str
    call: str | None = None
    given: Mapping[str, str | float] = field(default_factory=dict)
    computed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for text in self.computed_factors:
            if reading_other_rows(text) or any(factor.transforms for factor in factors_of(text)):
                raise InputError(f"In {self.call}(), {text} may depend on other rows. Compute it as a column.")

    @property
    def roles(self) -> list[str]:
        return [*self.given, *self.computed]

    @property
    def computed_factors(self) -> list[str]:
        return [text for texts in self.computed.values() for text in texts]

    @property
    def columns(self) -> list[str]:
        read = [name for text in (self.response, *self.computed_factors) for name in columns_of(text)]
        return list(dict.fromkeys(read + [name for name in self.given.values() if isinstance(name, str)]))


def columns_of(text: str) -> list[str]:
    return [name for factor in factors_of(text) for name in factor.columns]


def _text(node: ast.expr) -> str:
    return in_formula(column_of(node.id)) if isinstance(node, ast.Name) else f"{{{written(ast.unparse(node))}}}"


def _with_roles(call: str, response: ast.expr, roles: Mapping[str, ast.expr]) -> LeftSide:
    given, computed = dict[str, str | float](), {}
    for role, node in roles.items():
        match node:
            case ast.Name(name):
                given[role] = column_of(name)
            case ast.Constant(int() | float() as number):
                given[role] = float(number)
            case _:
                computed[role] = (_text(node),)
    return LeftSide(_text(response), call, given, computed)


def _cbind(call: ast.Call) -> LeftSide:
    if len(call.args) != 2 or call.keywords:
        raise InputError("cbind takes the successes and then the failures, as in cbind(s, f) or cbind(s, n - s).")
    successes, failures = call.args
    match failures:
        case ast.BinOp(trials, ast.Sub(), removed) if ast.compare(removed, successes):
            return _with_roles("cbind", successes, {"trials": trials})
    return LeftSide(_text(successes), "cbind", computed={"trials": (_text(successes), _text(failures))})


def _surv(call: ast.Call) -> LeftSide:
    named = {str(each.arg): each.value for each in call.keywords}
    bound = dict(zip((name for name in _SURV_ARGUMENTS if name not in named), call.args, strict=False)) | named
    columns = [bound[name] for name in _SURV_ARGUMENTS[:-1] if name in bound]
    is_readable = "time" in bound and bound.keys() <= set(_SURV_ARGUMENTS) and len(call.args) <= len(bound)
    if not is_readable or ("type" in bound and getattr(bound["type"], "value", None) != _SURV_TYPES[len(columns)]):
        raise InputError(
            f"Cannot read {written(ast.unparse(call))}. The forms are Surv(time), Surv(time, event) and "
            "Surv(entry, exit, event). For left or interval censoring, give interval=(lower, upper)."
        )
    time = columns.pop(1 if len(columns) == 3 else 0)
    return _with_roles("Surv", time, dict(zip(_SURV_ROLES[len(columns) + 1], columns, strict=True)))


def _only_factor(formula: str) -> Any:
    left = split_formula(formula).response
    if left is None or len(terms := parse_terms(f"0 + {left}")) != 1 or len(terms[0].factors) != 1:
        raise InputError(f"The formula {formula!r} needs one response before the ~, as in 'y ~ x'.")
    return terms[0].factors[0]


@lru_cache(maxsize=256)
def left_side(formula: str, is_labelled: bool) -> LeftSide:
    """A response that ``is_labelled`` is a factor anyway, so it may be written as one."""
    factor = _only_factor(formula)
    if call := outer_call(factor, ["cbind"]):
        return _cbind(call)
    if call := outer_call(factor, ["Surv"]):
        return _surv(call)
    if is_labelled and (column := plain_factor_of(factor)):
        return LeftSide(in_formula(column))
    return LeftSide(str(split_formula(formula).response))
