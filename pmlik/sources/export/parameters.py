"""A built model's parameters and their priors, in an open PyMC model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from pmlik.algebra.expression import symbols
from pmlik.algebra.translate import to_pytensor
from pmlik.density.posterior import Posterior
from pmlik.density.rows.priors import RowPriors
from pmlik.design.design import Design
from pmlik.domains import Correlations, Ordered
from pmlik.families.multivariate import covariance
from pmlik.parameters import Variable
from pmlik.priors.form import resized
from pmlik.priors.hyperparameters import ancestry
from pmlik.priors.labelled import ByLabel
from pmlik.priors.prior import Prior
from pmlik.sources.export.labelled import labelled_distribution, transform_within
from pmlik.sources.prior_draws import draw_correlations, proper_form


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


class Parameters:
    def __init__(self, design: Design, priors: RowPriors, posterior: Posterior, model: Any) -> None:
        self.design, self.priors, self.posterior, self.model = design, priors, posterior, model
        self.values: dict[str, Any] = {name: pt.as_tensor(value) for name, value in self.design.fixed.items()}
        self.start = {name: value[0] for name, value in posterior.space.natural(posterior.start[None]).items()}

    def add(self) -> None:
        """Parents come first, and centred priors last, as they depend on the slopes."""
        priors, variables = self.priors.stated, self.design.layout.variables
        for variable in sorted(variables, key=lambda v: (priors[v.name].centred, ancestry(priors[v.name], priors))):
            self.values[variable.name] = self._parameter(variable, proper_form(variable, priors[variable.name]))
        for variable in self.posterior.space.variables:
            if variable.name not in self.values:
                pm.Deterministic(
                    variable.name, covariance(self.values["sd"], self.values["corr"]), dims=list(variable.coords)
                )

    def _parameter(self, variable: Variable, prior: Prior) -> Any:
        if prior.name == "LKJCorr":
            return _correlations(variable, float(prior.arguments["eta"]))
        prior = (prior.merged() or prior) if isinstance(prior, ByLabel) else prior
        arguments, options = dict(prior.given(self.values).arguments), dict[str, Any]()
        if prior.centred:
            arguments["mu"] = arguments["mu"] - self._centre(variable)
        # Several of PyMC's tools refuse initial values, so there are none unless its own start is impossible.
        if self.design.family.bounds:
            options["initval"] = self.start[variable.name]
        if isinstance(variable.domain, Ordered):
            options["default_transform"] = _OrderedFromAnyStart()
        if isinstance(prior, ByLabel):
            dist, options["default_transform"] = labelled_distribution(prior, self.values)
        else:
            dist = resized(prior.form.distribution(**arguments), variable.shape)
        lacks_transform = prior.parts or prior.name in ("LogitNormal", "Interpolated")
        if lacks_transform and not variable.domain.joint:
            options["default_transform"] = transform_within(*prior.support)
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
