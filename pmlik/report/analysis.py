"""The fits that a report's sections share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from pmlik.density.graph.latent import LatentMarginal
from pmlik.errors import FitError, InputError
from pmlik.inference.comparison import Comparison
from pmlik.inference.estimate import Estimate
from pmlik.influence.washout import Washout
from pmlik.model import Given, Model
from pmlik.plots.selection import affected, ranked
from pmlik.report.page import Gallery, Picture, Skipped, Table

MOST_PLOTTED = 4
# Of a wrapped model with latent variables: its parameters times its coordinates, past which profiles take minutes.
_MOST_PROFILED = 60
MOST_LISTED = 300  # keeps the page small with thousands of parameters


def attempt[T](what: str, compute: Callable[..., T], *arguments: Any, **options: Any) -> T | Skipped:
    """A refusal becomes a line of the report. Any other error is a bug, and is left to surface."""
    try:
        return compute(*arguments, **options)
    except (InputError, FitError) as refusal:
        return Skipped(what, str(refusal))


def picture(what: str, plot: Callable[..., Figure], *arguments: Any, **options: Any) -> Picture | Skipped:
    return attempt(what, lambda: Picture(plot(*arguments, **options), what))


@dataclass(frozen=True)
class Analysis:
    model: Model
    seed: int
    comparison: Comparison
    washout: Washout | Skipped
    influence: pd.DataFrame | Skipped
    verdicts: pd.Series

    @classmethod
    def run(cls, model: Model, seed: int, fit: Given, with_washout: bool, progressbar: bool) -> Self:
        options: dict[str, Any] = {"random_seed": seed, "progressbar": progressbar}
        comparison = model.compare(fit=fit, **options)
        is_dear = comparison.posterior.attrs["method"] != "independence"
        options["fit"] = comparison.posterior if is_dear else None
        washout = (
            attempt("The washout", model.washout, **options)
            if with_washout
            else Skipped("The washout", "It was turned off for this report.")
        )
        if isinstance(washout, Washout):
            return cls(model, seed, comparison, washout, washout.influence, washout.verdicts())
        found = attempt("The prior's influence", model.influence, seed, fit=options["fit"])
        if isinstance(found, Skipped):
            return cls(model, seed, comparison, washout, found, pd.Series())
        return cls(model, seed, comparison, washout, found.table, found.verdicts)

    @cached_property
    def order(self) -> list[str]:
        """The labels, from the one that the prior affects most."""
        if isinstance(self.influence, Skipped):
            return list(self.comparison.table.index)
        return ranked(affected(self.influence))

    @cached_property
    def tree(self) -> xr.DataTree:
        return self.comparison.posterior.tree(log_likelihood=False)

    @property
    def fits(self) -> list[Estimate]:
        """The MLE and the MAP, where they exist."""
        found = [self.comparison.estimates[name] for name in ("mle", "map")]
        return [fit for fit in found if isinstance(fit, Estimate)]

    @property
    def profiles_are_dear(self) -> bool:
        """Each point of one would integrate latent variables out through the graph, once for each parameter."""
        posterior = self.comparison.posterior.posterior
        likelihood = posterior.likelihood
        if not (self.fits and isinstance(likelihood, LatentMarginal)):
            return False
        return posterior.space.size * len(likelihood.joint.model.terms.start) > _MOST_PROFILED

    @property
    def plotted_note(self) -> str:
        count = len(self.order)
        which = "first" if isinstance(self.influence, Skipped) else "that the prior affects most"
        return f" The plots show {MOST_PLOTTED} of {count} parameters: those {which}." * (count > MOST_PLOTTED)

    def gallery(
        self, what: str, plot: Callable[..., Figure], result: Any, most: int = MOST_PLOTTED, **options: Any
    ) -> Gallery:
        """A figure for each of the most affected labels."""
        return Gallery([picture(f"{what} of {k}", plot, result, k, **options) for k in self.order[:most]])

    def table(self, frame: pd.DataFrame, caption: str) -> Table:
        if len(frame) <= MOST_LISTED:
            return Table(frame, caption)
        kept = frame[frame.index.isin(self.order[:MOST_LISTED])]
        return Table(kept, f"{caption} Showing the {MOST_LISTED} most affected of {len(frame):,} parameters.")
