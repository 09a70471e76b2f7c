"""A design, its priors and its rows as an ordinary PyMC model."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from pmlik.algebra.expression import symbols
from pmlik.algebra.translate import to_pytensor
from pmlik.density.posterior import Posterior
from pmlik.density.rows.data import RowData
from pmlik.density.rows.priors import RowPriors
from pmlik.design.columns.response import Table
from pmlik.design.matrices.predictors import GroupTerm, Predictor
from pmlik.design.rows import split
from pmlik.domains import Correlations, Ordered, Simplex
from pmlik.families.censoring import LIMITS, log_row
from pmlik.families.family import Family
from pmlik.families.multivariate import covariance
from pmlik.families.simulation import simulate
from pmlik.marks import Marks, mark
from pmlik.parameters import Variable
from pmlik.priors.prior import Prior, resized


class _CorrelationTransform(Transform):
    """PyMC's LKJ is a density of the Cholesky factor, which would move the MAP; ours is of the correlations."""

    name, ndim_supp = "correlations", 1

    def __init__(self, pairs: int) -> None:
        self._symbols = symbols("x", (pairs,))

    def apply(self, function: Callable[[Any], Any], value: Any) -> Any:
        inputs = {symbol: value[..., at] for at, symbol in enumerate(self._symbols)}
        return pt.stack(to_pytensor(list(function(self._symbols)), inputs), axis=-1)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self.apply(Correlations().unconstrain, value)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.apply(Correlations().constrain, value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self.apply(Correlations().log_jacobian, value).sum(axis=-1)


class _OrderedFromAnyStart(pm.distributions.transforms.Ordered):
    """PyMC starts at the prior's centre, where the values may tie. Such a start gets gaps of 1."""

    def forward(self, value: Any, *inputs: Any) -> Any:
        gaps = value[..., 1:] - value[..., :-1]
        return pt.concatenate([value[..., :1], pt.log(pt.switch(gaps > 0, gaps, 1))], axis=-1)


def draw_correlations(eta: float, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    shapes = Correlations().lkj_shapes(np.empty(shape[-1]), eta)
    return Correlations().constrain(np.arctanh(2 * rng.beta(shapes, shapes, shape) - 1))


def _correlations(variable: Variable, eta: float) -> Any:
    domain, pairs = Correlations(), variable.shape[-1]
    transform = _CorrelationTransform(pairs)
    return pm.CustomDist(
        variable.name,
        np.zeros(pairs),
        logp=lambda value, _: transform.apply(lambda r: domain.lkj(domain.unconstrain(r), eta), value).sum(axis=-1),
        random=lambda _, rng, size: draw_correlations(eta, (*(size or ()), pairs), rng),
        support_point=lambda rv, *_: pt.zeros_like(rv),
        signature="(p)->(p)",
        shape=variable.shape,
        dims=list(variable.coords),
        default_transform=transform,
    )


def proper_form(variable: Variable, prior: Prior) -> Prior:
    """PyMC's name for a prior that is flat over the variable's domain."""
    if not prior.flat:
        return prior
    low, high = max(variable.domain.low, prior.support[0]), variable.domain.high
    if isinstance(variable.domain, Simplex):
        return Prior("Dirichlet", {"a": np.ones(variable.shape[-1])})
    if isinstance(variable.domain, Correlations):
        return Prior("LKJCorr", {"eta": 1.0})
    if np.isfinite([low, high]).all():
        return Prior("Uniform", {"lower": low, "upper": high})
    return Prior("HalfFlat" if low == 0 else "Flat")


class _Exporter:
    def __init__(self, data: RowData, priors: RowPriors, posterior: Posterior, model: Any) -> None:
        self.design, self.priors, self.posterior, self.model = data.design, priors, posterior, model
        self.table, self.n = data.expanded(), data.rows.n
        self.values: dict[str, Any] = {name: pt.as_tensor(value) for name, value in self.design.fixed.items()}
        self.start = {name: value[0] for name, value in posterior.space.natural(posterior.start[None]).items()}

    def parameters(self) -> None:
        """Centred priors come last, as they depend on the slopes."""
        priors, variables = self.priors.stated, self.design.layout.variables
        for variable in sorted(variables, key=lambda variable: priors[variable.name].centred):
            self.values[variable.name] = self._parameter(variable, proper_form(variable, priors[variable.name]))
        for variable in self.posterior.space.variables:
            if variable.name not in self.values:
                pm.Deterministic(
                    variable.name, covariance(self.values["sd"], self.values["corr"]), dims=list(variable.coords)
                )

    def _parameter(self, variable: Variable, prior: Prior) -> Any:
        if prior.name == "LKJCorr":
            return _correlations(variable, float(prior.arguments["eta"]))
        arguments, options = dict(prior.arguments), dict[str, Any]()
        if prior.centred:
            arguments["mu"] = arguments["mu"] - self._centre(variable)
        # Several of PyMC's tools refuse initial values, so there are none unless its own start is impossible.
        if self.design.family.bounds:
            options["initval"] = self.start[variable.name]
        if isinstance(variable.domain, Ordered):
            options["default_transform"] = _OrderedFromAnyStart()
        dist = resized(prior.form.distribution(**arguments), variable.shape)
        return self.model.register_rv(dist, variable.name, dims=list(variable.coords) or None, **options)

    def _centre(self, variable: Variable) -> Any:
        """What the slopes add to a centred variable at the covariate means."""
        shear, layout = self.priors.shear, self.design.layout
        assert shear is not None
        rows = shear[layout.index[variable.name].ravel()[: 1 if variable.domain.joint else None]]
        slopes = [v for v in layout.variables if v is not variable and rows[:, layout.index[v.name]].any()]
        total = sum(
            (rows[:, layout.index[v.name].ravel()] @ self.values[v.name].ravel() for v in slopes), pt.zeros(len(rows))
        )
        return total if len(rows) > 1 else total[0]

    def _effects(self, group: GroupTerm) -> Any:
        variable, sd = group.variable, self.values[group.sd.name]
        offset = pm.Normal(group.offsets.name, dims=list(variable.coords), shape=variable.shape)
        effects = (
            offset @ pt.linalg.cholesky(covariance(sd, self.values[group.corr.name])).T if group.corr else offset * sd
        )
        return pm.Deterministic(variable.name, effects, dims=list(variable.coords))

    def predictor(self, predictor: Predictor) -> Any:
        table, width = self.table, predictor.width
        eta = pt.zeros((self.n, width)) + np.reshape(table.get(f"offset:{predictor.parameter}", 0.0), (-1, 1))
        if predictor.coefficients:
            coefficients = pt.concatenate([self.values[v.name].reshape((-1, width)) for v in predictor.coefficients])
            matrix = table[f"X:{predictor.parameter}"].T
            eta += pt.dot(matrix, coefficients) if width > 1 else pt.dot(matrix, coefficients[:, 0])[:, None]
        for group in predictor.groups:
            effects = self._effects(group).reshape((len(group.levels), width, -1))[table[f"group:{group.key}"]]
            eta += (effects * table[f"Z:{group.key}"].T[:, None, :]).sum(axis=-1)
        eta = pt.specify_shape(eta, (self.n, width))
        return predictor.link.inverse(eta if predictor.outcomes else eta[:, 0])

    def observe(self) -> None:
        family, [(variable, y)] = self.design.family, self.posterior.likelihood.observed().items()
        arguments = {p.parameter: self.predictor(p) for p in self.design.predictors}
        arguments |= {name: self.values[name] for name in family.domains if name not in arguments}
        arguments |= {"n": self.table["trials"].astype(np.int64)} if family.trials else {}
        options = {"observed": y, "dims": list(variable.coords)}
        if family.dist and not self.table.keys() & set(LIMITS):
            self.model.register_rv(resized(family.distribution(**arguments), y.shape), variable.name, **options)
        else:
            logp, random = _row_functions(family, list(arguments), self.table)
            dtype = "int64" if family.values.discrete else "floatX"
            pm.CustomDist(variable.name, *arguments.values(), logp=logp, random=random, dtype=dtype, **options)


def _row_functions(family: Family, names: list[str], table: Table) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The log density and the draws of rows with limits. Draws are truncated but not censored."""
    count = len(table["weight"])

    def logp(value: Any, *values: Any) -> Any:
        total = pt.zeros(count)
        for block in split(table, size=count):
            own = {name: pt.broadcast_to(v, (count,))[block.rows] for name, v in zip(names, values, strict=True)}
            limits = {name: pt.as_tensor(block.table[name]) for name in block.pattern}
            total = total[block.rows].set(log_row(family, value[block.rows], limits, own))
        return total

    def random(*values: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        def flat(value: Any) -> np.ndarray:
            return np.broadcast_to(value, size).ravel()

        parameters: Mapping[str, np.ndarray] = dict(zip(names, map(flat, values), strict=True))
        return simulate(
            family, parameters, rng, flat(table.get("low", -np.inf)), flat(table.get("high", np.inf))
        ).reshape(size)

    return logp, random


def export(data: RowData, priors: RowPriors, posterior: Posterior) -> Any:
    likelihood = posterior.likelihood
    variables = [*data.design.layout.variables, *posterior.space.variables, *likelihood.derived, *likelihood.observed()]
    coords = {dim: along for variable in variables for dim, along in variable.coords.items()}
    with pm.Model(coords=coords, model=None) as model:
        exporter = _Exporter(data, priors, posterior, model)
        exporter.parameters()
        exporter.observe()
    latent = frozenset(group.offsets.name for group in data.design.groups)
    defaults = frozenset(name for name, prior in priors.stated.items() if prior.default)
    return mark(model, Marks(latent, exporter.start, defaults))
