"""What `Model` asks of either kind of model."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import xarray as xr

from pmlik.density.posterior import Posterior
from pmlik.errors import InputError
from pmlik.inference.estimate import Estimate
from pmlik.inference.maximiser import Maximiser
from pmlik.language import Functional
from pmlik.parameters import Values, Variable
from pmlik.sources.request import Request

type Fit = Estimate | xr.DataTree


def tally(columns: list[np.ndarray], weights: Any, discrete: bool) -> pd.DataFrame:
    """Distinct observations in sorted order, with their frequencies last. The index is named for the measure."""
    table = pd.DataFrame(dict(enumerate(columns)), dtype=float).assign(count=weights)
    table = table.groupby(list(range(len(columns)))).sum().reset_index()
    return table.rename_axis("mass function" if discrete else "density")


class Source(Protocol):
    @property
    def predict_options(self) -> tuple[str, ...]: ...

    @property
    def posterior(self) -> Posterior:
        """With no Jacobian."""

    @property
    def mle(self) -> Maximiser:
        """Its posterior has flat priors, so it also serves whatever does not depend on them."""

    @property
    def priors(self) -> Mapping[str, Any]: ...

    @property
    def hyperparameters(self) -> Sequence[Variable]:
        """Those of `posterior` that the MLE does not have."""

    @property
    def functionals(self) -> Mapping[str, Functional]:
        """The functions of the response's distribution that a quantity may call."""

    def pymc(self) -> Any: ...

    def with_data(self, data: Any, **options: Any) -> Self: ...

    def with_priors(self, priors: Any) -> Self: ...

    def log_likelihood(self, point: Mapping[str, Any], pointwise: bool) -> Any: ...

    def equations(self) -> list[str]: ...

    def data_notes(self) -> list[str]:
        """What data was used, and what was left out."""
        ...

    def observations(self) -> pd.DataFrame:
        """A `tally` of the data, which is equal for models whose likelihoods may be compared."""
        ...

    def edges_of(self, null: Source) -> list[str] | None:
        """The parameters that a nested model puts on a boundary; None if that cannot be known."""
        ...

    def membership(self, fit: Fit) -> xr.Dataset: ...

    def prior_draws(self, rng: np.random.Generator) -> Values:
        """Draws of each parameter whose prior is proper."""
        ...

    def normalised(self) -> Self:
        """With proper priors that integrate to 1, but for any order. Raises `InputError` if that cannot be known."""
        ...

    def unordered_draws(self, rng: np.random.Generator) -> Values | None:
        """Natural values from the priors, if some parameters are held in an order that those know nothing of."""
        ...

    def predict(
        self, fit: Fit, data: Any, request: Request, rng: np.random.Generator, **options: Any
    ) -> pd.DataFrame | xr.DataArray: ...

    def points_of(self, draws: xr.Dataset) -> tuple[np.ndarray, np.ndarray | None]:
        """A posterior group as points of `posterior`, and any latent effects."""
        ...

    def sample_prior(self, count: int, rng: np.random.Generator) -> xr.Dataset:
        """One chain of all that a posterior has."""
        ...

    def replicate(self, draws: xr.Dataset, rng: np.random.Generator) -> xr.Dataset:
        """Replicated data from each draw."""
        ...


def require_own_fit(source: Source, fit: Any) -> None:
    identity, theirs = source.mle.posterior.space.identity, None
    if isinstance(fit, Estimate):
        theirs = fit.posterior.space.identity
    elif isinstance(fit, xr.DataTree) and "posterior" in fit:
        theirs = fit["posterior"].attrs.get("model", identity)  # PyMC's own draws do not say
    if theirs != identity:
        raise InputError("fit must be this model's Estimate, or a DataTree from its sample or laplace.")
