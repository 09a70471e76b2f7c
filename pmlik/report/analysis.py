"""The fits that a report's sections share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from pmlik.claims.robustness import Robustness
from pmlik.errors import FitError, InputError
from pmlik.inference.comparison import Comparison
from pmlik.inference.estimate import Estimate
from pmlik.inference.summary import Summary
from pmlik.influence.washout import Washout
from pmlik.model import Given, Model
from pmlik.plots.selection import affected, ranked
from pmlik.priors.reading import read_prior
from pmlik.report.page import Gallery, Picture, Skipped, Table

MOST_PLOTTED = 4
_MOST_PROFILED = 60  # parameters times coordinates; past this, an awkward model's profiles take minutes
MOST_LISTED = 300  # keeps the page small with thousands of parameters


def attempt[T](what: str, compute: Callable[..., T], *arguments: Any, **options: Any) -> T | Skipped:
    """A refusal becomes a line of the report. Any other error is a bug, and is left to surface."""
    try:
        return compute(*arguments, **options)
    except (InputError, FitError) as refusal:
        return Skipped(what, str(refusal))


def picture(what: str, plot: Callable[..., Figure], *arguments: Any, **options: Any) -> Picture | Skipped:
    return attempt(what, lambda: Picture(plot(*arguments, **options), what))


def _as_text(given: Any, name: str) -> str:
    prior = read_prior(given, name)
    return given if isinstance(given, str) else prior.text() if prior.opaque is None else prior.name


@dataclass(frozen=True)
class Brief:
    """What a report is asked for, as `write_report` describes it."""

    seed: int
    fit: Given = None
    claim: str | None = None
    prob: float = 0.95
    priors: Mapping[str, Any] | None = None
    washout: bool = True
    progressbar: bool = True

    @property
    def priors_as_text(self) -> dict[str, Any]:
        return {
            name: own if isinstance(own, str) else {key: _as_text(prior, key) for key, prior in own.items()}
            for name, own in (self.priors or {}).items()
        }


@dataclass(frozen=True)
class Analysis:
    model: Model
    brief: Brief
    comparison: Comparison

    @classmethod
    def run(cls, model: Model, brief: Brief) -> Self:
        return cls(model, brief, model.compare(fit=brief.fit, random_seed=brief.seed, progressbar=brief.progressbar))

    @property
    def seed(self) -> int:
        return self.brief.seed

    @property
    def _costly_draws(self) -> Given:
        """Influence is measured on a set number of draws, so cheap ones are taken afresh."""
        draws = self.comparison.posterior
        return None if draws.attrs["method"] == "independence" else draws

    @property
    def _claim(self) -> dict[str, Any]:
        brief = self.brief
        return {} if brief.claim is None else {"claim": brief.claim, "prob": brief.prob, "priors": brief.priors}

    @cached_property
    def robustness(self) -> Robustness | Skipped | None:
        if not self._claim:
            return None
        options = {"random_seed": self.seed, "fit": self.comparison.posterior, "progressbar": self.brief.progressbar}
        return attempt("The claim", self.model.robustness, **self._claim, **options)

    @cached_property
    def side_by_side(self) -> Summary | None:
        priors = self.brief.priors
        return self.model.side_by_side(priors, self.seed, fit=self.comparison.posterior) if priors else None

    @cached_property
    def washout(self) -> Washout | Skipped:
        if not self.brief.washout:
            return Skipped("The washout", "It was turned off for this report.")
        options = {"random_seed": self.seed, "fit": self._costly_draws, "progressbar": self.brief.progressbar}
        return attempt("The washout", self.model.washout, **self._claim, **options)

    @cached_property
    def _influence(self) -> tuple[pd.DataFrame | Skipped, pd.Series]:
        if isinstance(self.washout, Washout):
            return self.washout.influence, self.washout.verdicts()
        found = attempt("The prior's influence", self.model.influence, self.seed, fit=self._costly_draws)
        return (found, pd.Series()) if isinstance(found, Skipped) else (found.table, found.verdicts)

    @property
    def influence(self) -> pd.DataFrame | Skipped:
        return self._influence[0]

    @property
    def verdicts(self) -> pd.Series:
        return self._influence[1]

    @cached_property
    def order(self) -> list[str]:
        """The user's quantities, and then the other labels from the one that the prior affects most."""
        rest = self.comparison.table.index if isinstance(self.influence, Skipped) else ranked(affected(self.influence))
        return list(dict.fromkeys([*self.model.quantities, *rest]))

    @cached_property
    def tree(self) -> xr.DataTree:
        return self.comparison.posterior.tree(log_likelihood=False)

    @property
    def fits(self) -> list[Estimate]:
        """The MLE and the MAP, where they exist."""
        found = [self.comparison.estimates[name] for name in ("mle", "map")]
        return [fit for fit in found if isinstance(fit, Estimate)]

    @property
    def profiles_are_slow(self) -> bool:
        """Of a wrapped model that is not small, and that has latent variables to integrate or an awkward shape."""
        draws = self.comparison.posterior
        posterior = draws.posterior
        is_awkward = draws.effects is not None or not draws.were_quick
        coordinates = posterior.space.size + (0 if draws.effects is None else draws.effects.shape[1])
        is_large = posterior.space.size * coordinates > _MOST_PROFILED
        return bool(self.fits) and posterior.traits.is_opaque and is_awkward and is_large

    @property
    def plotted_note(self) -> str:
        count = len(self.order)
        which = "that come first" if isinstance(self.influence, Skipped) else "that the prior affects most"
        which = f"your quantities, and then those {which}" if self.model.quantities else f"those {which}"
        return f" The plots show {MOST_PLOTTED} of {count} parameters: {which}." * (count > MOST_PLOTTED)

    def gallery(
        self, what: str, plot: Callable[..., Figure], result: Any, most: int = MOST_PLOTTED, **options: Any
    ) -> Gallery:
        """A figure for each of the most affected labels."""
        return Gallery([picture(f"{what} of {k}", plot, result, k, **options) for k in self.order[:most]])

    def table(self, frame: pd.DataFrame, caption: str) -> Table:
        """With the user's quantities first."""
        frame = frame.iloc[np.argsort(~frame.index.isin(self.model.quantities), kind="stable")]
        if len(frame) <= MOST_LISTED:
            return Table(frame, caption)
        kept = frame[frame.index.isin(self.order[:MOST_LISTED])]
        return Table(kept, f"{caption} Showing the {MOST_LISTED} most affected of {len(frame):,} parameters.")
