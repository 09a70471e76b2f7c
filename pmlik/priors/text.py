"""Reading a prior from text. Nothing in it is evaluated."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from pmlik.errors import InputError, unknown
from pmlik.priors import catalogue
from pmlik.priors.interpolated import interpolated
from pmlik.priors.prior import FLAT, JEFFREYS, Prior

_STAND_IN = 0.25  # for a parent's value; it is in the range of any argument, even a Beta's sigma beside such a mu
_WORDS = {"flat": FLAT, "jeffreys": JEFFREYS, "jeffreys()": JEFFREYS}

type _Arguments = Mapping[str, ast.expr]


def for_all(given: Any) -> Prior | None:
    """The prior that one word gives to every parameter."""
    return _WORDS.get(given.strip().lower()) if isinstance(given, str) else None


@lru_cache(maxsize=1024)
def parse(text: str) -> Prior:
    """From text such as ``"StudentT(nu=3, sigma=2)"``."""
    try:
        return for_all(text) or _from_call(ast.parse(text.strip(), mode="eval").body)
    except InputError:
        raise
    except SyntaxError, ValueError, TypeError, RecursionError:
        raise InputError(
            f"Cannot read the prior {text!r}. Write a PyMC name, and for each argument numbers or one "
            "hyperparameter's name, as in 'Normal(0, 1)' or 'Normal(0, tau)'."
        ) from None


class _Infinity(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(math.inf) if node.id == "inf" else node


def _literal(node: ast.expr) -> Any:
    return ast.literal_eval(_Infinity().visit(node))


def _arguments(call: ast.Call, name: str, keywords: Sequence[str]) -> _Arguments:
    given = dict(zip(keywords, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
    if len(given) < len(call.args) + len(call.keywords):
        raise InputError(
            f"The prior {ast.unparse(call)!r} has too many arguments. {name} takes: {', '.join(keywords)}."
        )
    for key in given.keys() - set(keywords):
        raise unknown(f"argument of {name}", key, keywords)
    return given


def _plain(name: str, given: _Arguments) -> Prior:
    parents = {key: node.id for key, node in given.items() if isinstance(node, ast.Name) and node.id != "inf"}
    numbers = {key: _STAND_IN if key in parents else _literal(node) for key, node in given.items()}
    return replace(catalogue.described(name, numbers), parents=parents)


def _mixture(given: _Arguments) -> Prior:
    match given:
        case {"w": weights, "comp_dists": ast.List(parts) | ast.Tuple(parts)}:
            if found := catalogue.mixture(_literal(weights), list(map(_from_call, parts))):
                return found
    raise InputError("Cannot read the Mixture. Write it as in 'Mixture([0.8, 0.2], [Beta(40, 10), Beta(1, 1)])'.")


def _normal_mixture(given: _Arguments) -> Prior:
    numbers = {key: _literal(node) for key, node in given.items()}
    weights = numbers.pop("w", ())
    normal, count = catalogue.described("Normal", numbers), np.size(weights)
    found = catalogue.mixture(weights, [normal.entry((count,), at) for at in range(count)])
    assert found
    return found


def _truncated(given: _Arguments) -> Prior:
    if "dist" not in given:
        raise InputError("Truncated needs a prior first, as in 'Truncated(Gamma(2, 0.1), lower=1)'.")
    lower, upper = (_literal(given[end]) if end in given else None for end in ("lower", "upper"))
    return catalogue.truncated(_from_call(given["dist"]), lower, upper)


def _interpolated(given: _Arguments) -> Prior:
    return interpolated(**{key: _literal(node) for key, node in given.items()})


_COMPOUND = {
    "Interpolated": _interpolated,
    "Mixture": _mixture,
    "NormalMixture": _normal_mixture,
    "Truncated": _truncated,
}


def _from_call(call: ast.expr) -> Prior:
    if not isinstance(call, ast.Call):
        raise ValueError(call)
    name = ast.unparse(call.func).removeprefix("pm.").removesuffix(".dist")
    if not name.isidentifier():
        raise ValueError(name)
    if name not in (known := sorted({*catalogue.distributions(), *_COMPOUND})):
        raise unknown("continuous PyMC distribution", name, known)
    is_eta_alone = name == "LKJCorr" and len(call.args) == 1 and not call.keywords  # the model knows its n
    given = _arguments(call, name, ["eta"] if is_eta_alone else catalogue.keywords(name))
    return _COMPOUND[name](given) if name in _COMPOUND else _plain(name, given)
