"""Reading a prior from text, PyMC or PreliZ, and checking that it suits its parameter."""

import ast
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.printing import str_for_dist

from pmlik.algebra.translate import translate
from pmlik.domains import Correlations, Simplex
from pmlik.errors import InputError, unknown
from pmlik.internals import rvs_in_graph
from pmlik.parameters import Variable, labels_of, match
from pmlik.priors.prior import FLAT, Prior

# Where PyMC's operation takes other parameters than its constructor does.
_CONSTRUCTORS: dict[str, Callable[..., dict[str, Any]]] = {
    "Exponential": lambda scale: {"lam": 1 / scale},
    "Gamma": lambda alpha, scale: {"alpha": alpha, "beta": 1 / scale},
    "HalfNormal": lambda loc, sigma: {"sigma": sigma},
    "LKJCorr": lambda *inputs: {"eta": inputs[-1]},
}
_MIXTURES = ("MixtureRV", "MarginalMixtureRV")
_WRAPPERS = (*_MIXTURES, "TruncatedRV")
_SUM = 1e-5  # how far from 1 that of weights may be


@cache
def _distributions() -> dict[str, Any]:
    classes = {name: getattr(pm, name) for name in pm.distributions.__all__}
    return {
        name: cls
        for name, cls in classes.items()
        if isinstance(cls, type) and issubclass(cls, pm.Continuous) and hasattr(cls, "logp")
    }


def _keywords(name: str) -> list[str]:
    parameters = inspect.signature(_distributions()[name].dist).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def _described(name: str, arguments: Mapping[str, Any]) -> Prior:
    numbers = {key: np.array(value, dtype=float)[()] for key, value in arguments.items() if value is not None}
    if name == "LKJCorr":
        numbers.pop("n", None)  # the model knows the matrix's size
    open_ends = ("lower", "upper") if name == "TruncatedNormal" else ()
    return Prior(name, {k: v for k, v in numbers.items() if k not in open_ends or np.isfinite(v).any()})


class _Infinity(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(math.inf) if node.id == "inf" else node


@lru_cache(maxsize=1024)
def parse(text: str) -> Prior:
    """Read text such as ``"StudentT(nu=3, sigma=2)"``. Nothing in it is evaluated."""
    if text.strip().lower() == "flat":
        return FLAT
    unreadable = InputError(f"Cannot read the prior {text!r}. Write a PyMC name and numbers, as in 'Normal(0, 1)'.")
    try:
        call = ast.parse(text.strip().removeprefix("pm."), mode="eval").body
    except (SyntaxError, ValueError):
        raise unreadable from None
    try:
        return _from_call(call, text)
    except InputError:
        raise
    except (ValueError, TypeError):
        raise unreadable from None


def _arguments(call: ast.Call, name: str, keywords: Sequence[str], text: str) -> dict[str, ast.expr]:
    given = dict(zip(keywords, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
    if len(given) < len(call.args) + len(call.keywords):
        raise InputError(f"The prior {text!r} has too many arguments. {name} takes: {', '.join(keywords)}.")
    for key in given.keys() - set(keywords):
        raise unknown(f"argument of {name}", key, keywords)
    return given


def _mixture(weights: Any, parts: Sequence[Prior]) -> Prior | None:
    """None unless each part is a plain density of one number."""
    are_plain = all(part.opaque is None and not (part.flat or part.joint or part.parts) for part in parts)
    if not are_plain or any(np.ndim(value) for part in parts for value in part.arguments.values()):
        return None
    if np.shape(weights) != (len(parts),) or len(parts) < 2 or np.min(weights) < 0 or abs(np.sum(weights) - 1) > _SUM:
        raise InputError(
            f"A Mixture needs two or more parts, and for each a weight. They add up to 1, unlike {weights}."
        )
    return Prior.mixture(weights, parts)


def _from_call(call: ast.expr, text: str) -> Prior:
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise ValueError(text)
    name = call.func.id
    if name == "Mixture":
        match _arguments(call, name, ("w", "comp_dists"), text):
            case {"w": weights, "comp_dists": ast.List(parts) | ast.Tuple(parts)}:
                if found := _mixture(ast.literal_eval(weights), [_from_call(part, text) for part in parts]):
                    return found
        raise InputError(f"Cannot read {text!r}. Write it as in 'Mixture([0.8, 0.2], [Beta(40, 10), Beta(1, 1)])'.")
    if name not in _distributions():
        raise unknown("continuous PyMC distribution", name, [*_distributions(), "Mixture"])
    given = _arguments(call, name, _keywords(name), text)
    return _described(name, {key: ast.literal_eval(_Infinity().visit(node)) for key, node in given.items()})


def _number(variable: Any) -> np.ndarray:
    return np.vectorize(lambda entry: entry.value)(translate(lambda: variable, {}))


def from_pymc(dist: Any) -> Prior:
    """Describe an unnamed PyMC distribution by name and numbers, where it has such a description."""
    op = dist.owner.op
    name = next((n for n, cls in _distributions().items() if type(op) is cls.rv_type), None)
    if type(op).__name__ in _MIXTURES and not dist.ndim:
        _, weights, *parts = dist.owner.inputs
        if len(parts) > 1 and (mixture := _mixture(_number(weights), [from_pymc(part) for part in parts])):
            return mixture
    if name is None:
        shown = str_for_dist(dist).split("~")[-1].strip() if hasattr(op, "_print_name") else str(op)
        return Prior(shown, opaque=dist)
    if name == "ICAR":  # it cannot be built again from its own parameters
        return Prior(name, opaque=dist)
    inputs = op.dist_params(dist.owner)
    names = list(inspect.signature(_distributions()[name].logp).parameters)[1:]
    if name not in _CONSTRUCTORS and not set(names) <= set(_keywords(name)):
        return Prior(name, opaque=dist)
    numbers = [_number(value) for value in inputs]
    numbers = [value.reshape(()) if value.size == 1 else value for value in numbers]
    arguments = _CONSTRUCTORS[name](*numbers) if name in _CONSTRUCTORS else dict(zip(names, numbers, strict=True))
    return _described(name, arguments)


def read_prior(given: Any, name: str) -> Prior:
    if isinstance(given, Prior):
        return given
    if isinstance(given, str):
        return parse(given)
    if hasattr(given, "to_pymc"):
        with pm.Model(model=None):  # PreliZ would otherwise add a variable to an open model
            given = given.to_pymc(name="prior")
        given.name = None
    if not isinstance(given, pt.TensorVariable) or given not in rvs_in_graph([given]):
        raise InputError(f"The prior for {name} must be text, or a PyMC or PreliZ distribution, not {given!r}.")
    if given.name or not given.type.dtype.startswith("float"):
        raise InputError(f"The prior for {name} must be continuous and unnamed, as in pm.Normal.dist(0, 1).")
    prior = None if _is_conditional(given) else from_pymc(given)
    if prior is None:
        raise InputError(f"The prior for {name} depends on a random variable. Build it in PyMC and use pmlik.wrap.")
    return prior


def _is_conditional(dist: Any) -> bool:
    """Truncated and mixture distributions hold their components as inputs, and are not conditional."""
    parents = rvs_in_graph(dist.owner.inputs)
    return any(rv.name for rv in parents) or (bool(parents) and type(dist.owner.op).__name__ not in _WRAPPERS)


def _check_numbers(prior: Prior, variable: Variable) -> None:
    arguments = list(prior.arguments.values())
    if prior.name == "LKJCorr":
        valid = prior.arguments["eta"] > 0
    elif prior.joint:
        inside = variable.domain.constrain(np.zeros(variable.domain.free_shape(variable.shape)))
        logp = prior.form.express(pm.logp, {**prior.arguments, "value": inside}, interior=False)
        valid = np.isfinite([entry.value for entry in logp.flat]).all()
    else:
        if np.broadcast_shapes(variable.shape, *map(np.shape, arguments)) != variable.shape:
            raise ValueError(f"its arguments do not fit the shape {variable.shape}")
        valid = prior.is_valid
    if not valid:
        raise ValueError("an argument is out of range")


def suit(prior: Prior, variable: Variable) -> Prior:
    """Check a prior against its parameter, and cut it to the parameter's domain."""
    if prior.flat:
        return prior
    domain, problem = variable.domain, f"The prior {prior} does not suit {variable.name}"
    for kind, needed in ((Simplex, "Dirichlet"), (Correlations, "LKJCorr")):
        if isinstance(domain, kind) != (prior.name == needed):
            raise InputError(f"{problem}, which takes {domain}. {needed} is the prior for {kind()}.")
    try:
        _check_numbers(prior, variable)
        low, high = prior.support
        if np.any(low >= domain.high) or np.any(high <= domain.low):
            raise ValueError(f"it has no mass in {domain}")
        prior = prior.within(domain)
        _check_numbers(prior, variable)
    except (TypeError, ValueError, KeyError, NotImplementedError) as error:
        raise InputError(f"{problem}: {error}.") from None
    return prior


def resolve(given: Any, variables: Sequence[Variable]) -> dict[str, Prior]:
    """The priors that the user stated, by variable name."""
    by_name = {variable.name: variable for variable in variables}
    if isinstance(given, str) and given.strip().lower() == "flat":
        return dict.fromkeys(by_name, FLAT)
    if not isinstance(given, Mapping | None):
        raise InputError(f"priors must be 'flat', or a dict from parameter names to priors, not {given!r}.")
    priors = {}
    for key, value in (given or {}).items():
        if key not in by_name and key in labels_of(variables):
            whole = next(v.name for v in variables if key in v.labels)
            raise InputError(f"Give one prior for all of {whole!r}, not for {key!r}; its arguments may be lists.")
        name = match(key, by_name)
        priors[name] = suit(read_prior(value, name), by_name[name])
    return priors
