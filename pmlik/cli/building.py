"""From a file and the words of a command to models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pmlik import builders
from pmlik.cli.options import Options
from pmlik.cli.priors import with_shared_priors
from pmlik.design import inputs, multipliers
from pmlik.design.columns import frames
from pmlik.design.design import Design
from pmlik.design.files import read_table
from pmlik.design.files.cells import tidy
from pmlik.design.matrices.dot import has_dot
from pmlik.errors import InputError
from pmlik.families import find_family
from pmlik.model import Model
from pmlik.storage.formulas import require_documented


def is_formula(word: str) -> bool:
    return "~" in word


@dataclass(frozen=True)
class Request:
    """One model. ``subject`` is a formula, or the columns of a sample."""

    subject: Sequence[str]
    family: str
    components: int
    options: Options

    def __post_init__(self) -> None:
        options, family = self.options, find_family(self.family)
        if len(self.subject) > 1 and (any(map(is_formula, self.subject)) or not family.multivariate):
            raise InputError(
                "Give one column, or one formula in quotes, as in 'y ~ x'. Several columns need --family mv_normal."
            )
        if self.formula and self.components > 1:
            raise InputError("--components takes a column, not a formula.")
        for name in ("link", "formula", "offset"):
            if getattr(options, name) and not self.formula:
                raise InputError(f"--{name} needs a regression. Give a formula, as in '{self.subject[0]} ~ 1'.")
        for name in ("levels", *multipliers.ROLES):
            if getattr(options, name) and self.components > 1:
                raise InputError(f"A mixture cannot take --{name}.")

    @property
    def formula(self) -> str | None:
        return tidy(self.subject[0]) if is_formula(self.subject[0]) else None

    @property
    def _sample(self) -> list[str]:
        return [tidy(word.strip("`")) for word in self.subject]

    def _checked_design(self, formula: str, frame: pd.DataFrame | None) -> Design:
        """Held to a stored formula's grammar, before any of it is evaluated."""
        options = self.options
        design = builders.stated_design(
            formula, self.family, options.link, options.formulas, None, frame, options.per_row
        )
        require_documented(design, "a formula on the command line")
        return design

    def columns(self) -> list[str] | None:
        """None for all of them."""
        named = inputs.columns_named(self.options.per_row)
        if not self.formula:
            return self._sample + named
        if any(map(has_dot, [self.formula, *self.options.formulas.values()])):
            return None
        return self._checked_design(self.formula, None).columns() + named

    def build(self, frame: pd.DataFrame) -> Model:
        """Without the priors that are given by name."""
        options = self.options
        shared: dict[str, Any] = {"priors": options.priors[0], "fixed": options.fixed_values}
        if self.formula:
            self._checked_design(self.formula, frame)
            model = builders.regression(
                self.formula,
                frame,
                self.family,
                link=options.link,
                formulas=options.formulas,
                levels=options.outcomes,
                **shared | options.per_row,
            )
        else:
            sample = pd.DataFrame(frames.select(frame, self._sample))
            shared |= {name: _values(frame, given) for name, given in options.per_row.items()}
            model = self._of_sample(sample, shared)
        return model.derive(**options.quantities)

    def _of_sample(self, sample: pd.DataFrame, options: dict[str, Any]) -> Model:
        if self.components > 1:
            return builders.mixture(sample, self.family, self.components, **options)
        return builders.iid(sample, self.family, levels=self.options.outcomes, **options)


def _values(frame: pd.DataFrame, given: Any) -> Any:
    """`iid` and `mixture` take a column's values where `regression` takes its name."""
    if isinstance(given, tuple):
        return tuple(_values(frame, end) for end in given)
    return frames.select(frame, [given])[given] if isinstance(given, str) else given


def build_models(file: Path, requests: Sequence[Request]) -> list[Model]:
    """Read the file once, for models that share their options."""
    options = requests[0].options
    wanted = [request.columns() for request in requests]
    columns = None if None in wanted else list(dict.fromkeys(name for names in wanted for name in names or ()))
    frame = read_table(file, columns=columns, decimal=options.decimal, sheet=options.sheet)
    return with_shared_priors([request.build(frame) for request in requests], options.priors[1])
