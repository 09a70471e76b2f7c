"""A built model's data: its checked rows, and all that follows from them without any prior."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from pmlik.density.groups.marginal import marginal_likelihood
from pmlik.density.likelihood import Likelihood
from pmlik.density.rows.data import RowData
from pmlik.density.rows.defaults import Defaults, default_priors
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.priors import row_priors
from pmlik.design import partitions
from pmlik.design.columns.frames import is_dask
from pmlik.design.design import Design
from pmlik.design.rows import Rows
from pmlik.errors import FitError, InputError, listing, warn
from pmlik.inference.maximiser import Maximiser
from pmlik.parameters import Variable
from pmlik.pickling import CachesStayBehind
from pmlik.priors.prior import Prior
from pmlik.sources.flat import flat_maximiser
from pmlik.sources.misfit import find_misfit
from pmlik.sources.widening import widened


@dataclass(frozen=True, eq=False)
class Data(CachesStayBehind):
    """The ``frame`` that the rows came from, and the account of how many were ``given`` and ``dropped``."""

    frame: Any
    rows: RowData
    given: int
    dropped: Mapping[str, int]

    @classmethod
    def read(cls, design: Design, frame: Any) -> Data:
        rows: Rows
        if is_dask(frame):
            design = design if design.learnt else partitions.learn(design, frame)
            rows = found = partitions.PartitionedRows(design, frame)
            given, dropped, count = found.given, found.dropped, len(found)
        else:
            design, table, kept, dropped = design.read(frame)
            rows, given, count = Rows(table), len(frame), int(kept.sum())
            frame = frame if count == given else frame[kept]
        if not count:
            raise InputError(f"The data has no usable rows{f' ({_reasons(dropped)})' if dropped else ''}.")
        data = cls(frame, RowData(design, rows), given, dropped)
        if any(reason.startswith("missing") for reason in dropped):
            warn(data.omission)
        return data

    @property
    def design(self) -> Design:
        return self.rows.design

    @property
    def variables(self) -> list[Variable]:
        """Those of a posterior: the parameters as they are reported, and the group effects."""
        return [*self.design.family.reported(self.design.layout.variables), *self.likelihood.derived]

    @property
    def omission(self) -> str:
        left_out = self.given - len(self.rows.rows)
        return f"Dropped {left_out:,} of {self.given:,} rows ({_reasons(self.dropped)})." if left_out else ""

    @cached_property
    def given_effects(self) -> RowLikelihood:
        """The likelihood given any group effects."""
        return RowLikelihood(self.rows)

    @cached_property
    def likelihood(self) -> Likelihood:
        return marginal_likelihood(self.given_effects)

    @cached_property
    def mle(self) -> Maximiser:
        return replace(flat_maximiser(self.rows, self.likelihood), critic=partial(find_misfit, self.rows))

    @cached_property
    def from_moments(self) -> Defaults:
        return default_priors(self.given_effects.guess)

    @cached_property
    def defaults(self) -> Mapping[str, Prior]:
        """Found when first needed, as they take the MLE."""
        if isinstance(mle := self.mle.rough(), FitError):
            return self.from_moments.priors
        return widened(row_priors(self.rows, *self.from_moments), self.rows, mle)


def _reasons(dropped: Mapping[str, int]) -> str:
    return listing(f"{reason}: {count:,}" for reason, count in Counter(dropped).most_common())
