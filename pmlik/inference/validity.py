"""How far an estimate was verified, as data, and the sentences that say so."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pmlik.density.posterior import Posterior
from pmlik.density.traits import FOR_SEPARATION, Kinks, Modes
from pmlik.errors import listing
from pmlik.inference.modes.edges import Labelled
from pmlik.inference.modes.search import Search

TIED = 1e-6  # in log density
_MOST_HEIGHTS = 7  # a blind search that meets more local maxima than this cannot be trusted to have met the highest


@dataclass(frozen=True)
class Validity:
    """What a search showed about its best maximum.

    Attributes
    ----------
    boundary, undetermined, pinned
        The labels that are a limit on the edge of their domain; that have no effect at that limit; and that
        a kink or an observation holds exactly.
    decrement
        Newton's, at an interior maximum; otherwise NaN.
    at_joint_kink
        The maximum is at a kink or at the support's edge that holds a combination of labels, but no one of them.
    only_maximum
        Theory rules out another.
    starts, gaps
        How many starts were tried, and how far below the best each other maximum is.
    ties
        How many of those are as high, and are not relabellings.
    rugged
        The number of local maxima met, where they are too many to trust the search; otherwise 0.
    above
        Why the density is higher somewhere that is not a regular maximum, if that was not to be expected.
    integration_error
        The most that the rule for group effects moves an estimate, in standard errors; None if it was not measured.
    is_separated
        A predictor separates the outcomes, which Jeffreys' prior would mend.
    """

    boundary: tuple[str, ...]
    undetermined: tuple[str, ...]
    pinned: tuple[str, ...]
    decrement: float
    at_joint_kink: bool
    only_maximum: bool
    starts: int
    gaps: tuple[float, ...]
    ties: int
    rugged: int
    above: str | None
    integration_error: float | None = None
    is_separated: bool = False

    @classmethod
    def of(cls, posterior: Posterior, search: Search, found: Labelled) -> Self:
        traits, best, labels = posterior.traits, search.best, np.array(posterior.parameters.labels, dtype=object)
        gaps = tuple(float(best.value - mode.value) for mode in search.modes[1:])
        return cls(
            boundary=tuple(labels[found.boundary]),
            undetermined=tuple(labels[found.undetermined]),
            pinned=tuple(labels[found.pinned]),
            decrement=float(best.run.decrement) if best.interior else np.nan,
            at_joint_kink=bool(best.smoothing and traits.kinks is not Kinks.LIKELY and not found.pinned.any()),
            only_maximum=traits.modes is Modes.ONE,
            starts=search.starts,
            gaps=gaps,
            ties=sum(gap < TIED for gap in gaps) if traits.symmetries_known else 0,
            rugged=search.heights if search.heights > _MOST_HEIGHTS and traits.modes is Modes.ANYWHERE else 0,
            above=str(search.set_aside[0]) if search.set_aside and not traits.always_unbounded else None,
            integration_error=search.integration_error,
            is_separated=traits.may_separate and bool(np.isinf(found.values).any()),
        )

    def warnings(self, kind: str, params: pd.Series) -> list[str]:
        notes = []
        if self.boundary:
            limits = listing(f"{label} = {params[label]:g}" for label in self.boundary)
            notes.append(
                f"The {kind} is a limit on the edge of the domain: {limits}. It has no standard error there; "
                "use interval() for a one-sided limit, or a prior to keep it inside."
                + f" A predictor separates the outcomes. {FOR_SEPARATION}"
                * self.is_separated
            )
        if self.undetermined:
            notes.append(f"At that limit the data does not determine {listing(self.undetermined)} (NaN).")
        if self.at_joint_kink:
            notes.append("The maximum is at a kink or at the edge of the support, and the errors hold it there.")
        if self.above:
            notes.append(f"This is the best regular maximum, not the supremum. {self.above}")
        if self.rugged:
            notes.append(
                f"The search met {self.rugged} local maxima, so a higher one may exist. "
                "Give initvals where you expect it."
            )
        if self.ties:
            notes.append(f"{self.ties} other maxima are as high as this one; see runners_up.")
        return notes

    @property
    def evidence(self) -> list[str]:
        notes = []
        if self.pinned:
            pinned = listing(self.pinned)
            notes.append(f"Verified at a kink or the support's edge. There {pinned} has an interval but no error.")
        elif np.isfinite(self.decrement):
            notes.append(f"Verified maximum: Newton decrement {self.decrement:.0e}, definite curvature.")
        if self.is_separated:
            return notes
        if self.only_maximum:
            notes.append("This model can have only one maximum.")
        elif self.starts:
            starts = f"{self.starts} starts" if self.starts > 1 else "1 start"
            maxima = "1 maximum"
            if self.gaps:
                maxima = f"{len(self.gaps) + 1} maxima; the next is {self.gaps[0]:.3g} lower (see runners_up)"
            notes.append(f"{starts} found {maxima}.")
        return notes
