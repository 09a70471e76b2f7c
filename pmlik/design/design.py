"""A model's structure: its family, response, predictors and parameters, apart from any one data set."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmlik import limits
from pmlik.design import multipliers
from pmlik.design.columns import events, frames, outcomes, response
from pmlik.design.columns.response import Table
from pmlik.design.fixed import as_numbers, settled
from pmlik.design.matrices.encoder import Encoder
from pmlik.design.matrices.formula import parse_formula
from pmlik.design.matrices.left_side import LeftSide, left_side
from pmlik.design.matrices.names import SAMPLE_DIMENSIONS, Namespace, apart_from, names_taken_by
from pmlik.design.matrices.predictors import GroupTerm, Predictor
from pmlik.design.matrices.terms import Factor, factors_of, is_column, parse_terms, term_name
from pmlik.errors import InputError, unknown
from pmlik.families.family import Family
from pmlik.families.large_counts import LARGE_COUNT, for_large_counts
from pmlik.parameters import Layout, Variable, match, safe_name

PREDICTIVE_ROLES = ("trials", "offset", *multipliers.ROLES)


@dataclass(frozen=True, eq=False)
class Design:
    """``response`` names columns, or one formula term. ``roles`` maps the options that each row has,
    and the four limits, to a column's name or a number. ``levels`` names an outcome's codes; until
    the design has ``learnt`` from its first data, they are those that the user stated.
    ``censored_code`` is 1 where `Surv` met R's other coding of events: 1 for censored and 2 for observed."""

    family: Family
    response: tuple[str, ...]
    roles: Mapping[str, Any] = field(default_factory=dict)
    predictors: tuple[Predictor, ...] = ()
    fixed: Mapping[str, Any] = field(default_factory=dict)
    transform: Encoder | None = None
    levels: tuple[Any, ...] = ()
    learnt: bool = False
    censored_code: int = 0

    @cached_property
    def left(self) -> LeftSide:
        return left_side(self.predictors[0].formula, self.family.values.labelled) if self.predictors else LeftSide("1")

    @property
    def multiplied(self) -> tuple[str, ...]:
        return multipliers.multiplied(self.family, self.roles, self.predictors)

    @property
    def stated_fixed(self) -> dict[str, Any]:
        """Without the sigma of 1 that known standard errors multiply."""
        return {k: v for k, v in self.fixed.items() if not (k == multipliers.SCALE and "se" in self.roles)}

    @cached_property
    def groups(self) -> list[GroupTerm]:
        return [group for predictor in self.predictors for group in predictor.groups]

    @cached_property
    def family_variables(self) -> list[Variable]:
        """The family's free parameters that have no formula."""
        excluded = {predictor.parameter for predictor in self.predictors} | self.fixed.keys()
        names = self.predictors[0].names if self.predictors else Namespace()
        return [
            replace(variable, coords={names.dimension(dim): along for dim, along in variable.coords.items()})
            for variable in self.family.variables(self.levels)
            if variable.name not in excluded
        ]

    @cached_property
    def layout(self) -> Layout:
        coefficients = [v for predictor in self.predictors for v in predictor.coefficients]
        spreads = [v for group in self.groups for v in (group.sd, group.corr) if v and v.name not in self.fixed]
        return Layout([*coefficients, *spreads, *self.family_variables])

    @cached_property
    def name(self) -> str:
        """The observed variable's name, kept apart from those of the parameters and their dimensions."""
        name = safe_name(self.response[0]) if len(self.response) == 1 else "y"
        variables = [*self.layout.variables, *(group.variable for group in self.groups)]
        return apart_from(names_taken_by(variables), name, "_observed")

    @property
    def encoders(self) -> list[Encoder]:
        """Everything that evaluates a formula."""
        parts: list[Predictor | GroupTerm] = [*self.predictors, *self.groups]
        computed = [Encoder(f"0 + {text}") for text in self.left.computed_factors]
        return [part.encoder for part in parts] + ([self.transform] if self.transform else []) + computed

    @property
    def response_factor(self) -> Factor:
        return factors_of(self.transform.text)[0] if self.transform else Factor(self.response)

    def factors(self, with_response: bool = True) -> list[Factor]:
        found = [factor for p in self.predictors for factor in parse_formula(p.formula).factors()]
        return [self.response_factor, *found] if with_response else found

    def columns(self, with_response: bool = True) -> list[str]:
        """The columns that the model reads; without the response, those that prediction does."""
        roles = self.roles if with_response else self.predictive_roles
        named = [column for column in roles.values() if isinstance(column, str)]
        read = [name for factor in self.factors(with_response) for name in factor.columns]
        return list(dict.fromkeys(read + self.left.columns * with_response + named))

    @property
    def only_grouping(self) -> list[str]:
        """The columns that name groups, and have no other use in a prediction."""
        formulas = [parse_formula(predictor.formula) for predictor in self.predictors]
        used = {column for formula in formulas for factor in formula.covariates() for column in factor.columns}
        return [
            name for group in self.groups for name in group.by if name not in {*used, *self.predictive_roles.values()}
        ]

    @property
    def predictive_roles(self) -> dict[str, Any]:
        return {role: column for role, column in self.roles.items() if role in PREDICTIVE_ROLES}

    def complete_rows(self, frame: pd.DataFrame) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Which rows are usable, and those that each column leaves unusable. An interval needs no response."""
        gaps = {str(name): gap for name, column in frame.items() if (gap := pd.isna(column.array)).any()}
        if "lower" in self.roles:
            ends = [self.roles["lower"], self.roles["upper"]]
            no_interval = np.logical_and(*(gaps.get(end, False) for end in ends))
            gaps = {n: gap & no_interval if n in self.response else gap for n, gap in gaps.items() if n not in ends}
        gaps = {name: gap for name, gap in gaps.items() if gap.any()}
        return ~np.logical_or.reduce([np.zeros(len(frame), dtype=bool), *gaps.values()]), gaps

    def read(self, frame: pd.DataFrame) -> tuple[Design, Table, np.ndarray, Counter[str]]:
        """`encode` for the rows that are usable; then which those are, and why the others are not."""
        kept, gaps = self.complete_rows(frame)
        dropped = Counter({f"missing {name}": int(gap.sum()) for name, gap in gaps.items()})
        if not kept.any():
            return self, {}, kept, dropped
        design, complete = self, frame[kept] if gaps else frame
        if "weights" in self.roles and not self.learnt and not any(p.encoder.state for p in self.predictors):
            design = self.with_state(lambda columns: complete[columns], complete)
        design, table, useful = design.encode(complete)
        if not useful.all():
            dropped["no weight, or censored to every possible value"] = int((~useful).sum())
            kept[kept] = useful
            return (*self.read(frame[kept])[:2], kept, dropped)
        return design, table, kept, dropped

    def with_state(self, fetch: Callable[[list[str]], pd.DataFrame], example: pd.DataFrame) -> Design:
        """`Encoder.with_state` for every formula. A weighted row counts as often as it occurred."""

        def observations(columns: list[str]) -> pd.DataFrame:
            weights = self.roles.get("weights")
            if not isinstance(weights, str):
                return fetch(columns)
            frame = fetch(list(dict.fromkeys([*columns, weights]))).dropna()
            counts = response.counts(frame[weights], "weights")
            limits.require(counts.sum(), limits.EXPANDED_ROWS, "weighted rows to learn a transform from", "Avoid it.")
            return frame.iloc[np.arange(len(frame)).repeat(counts.astype(int))]

        return self.with_encoders(lambda encoder: encoder.with_state(observations, example))

    def with_encoders(self, change: Callable[[Encoder], Encoder]) -> Design:
        def changed[T: (Predictor, GroupTerm)](part: T) -> T:
            return replace(part, encoder=change(part.encoder))

        predictors = tuple(replace(changed(p), groups=tuple(map(changed, p.groups))) for p in self.predictors)
        return replace(self, predictors=predictors, transform=self.transform and change(self.transform))

    def _role_columns(self, frame: pd.DataFrame, roles: Mapping[str, Any]) -> dict[str, pd.Series]:
        return {
            role: frame[given] if isinstance(given, str) else pd.Series(given, frame.index, name=role)
            for role, given in roles.items()
        }

    def encode(self, frame: pd.DataFrame) -> tuple[Design, Table, np.ndarray]:
        """This design, having learnt from its first data; the table; and which rows carry information."""
        roles = self._role_columns(frame, self.roles)
        design = self
        if self.transform:
            transform, matrix = self.transform.encode(frame)
            if len(matrix) != 1:
                raise InputError(f"The response {self.response[0]} must be one column of numbers.")
            design = replace(design, transform=transform)
            columns = [pd.Series(matrix[0], frame.index, name=self.response[0])]
        else:
            columns = [frame[name] for name in self.response]
        if not self.learnt:
            design = design._with_levels(columns)
        if self.left.call == "Surv" and "event" in roles:
            design = design if self.learnt else replace(design, censored_code=events.censored_code(roles["event"]))
            roles["event"] = events.as_zeros_and_ones(roles["event"], design.censored_code)
        table = response.read_response(self.family, columns, design.levels, roles)
        if self.family.support == "count" and table.get("trials", table["y"]).max() > LARGE_COUNT:
            design = replace(design, family=for_large_counts(self.family))
        design, arrays = design._encode_predictors(frame, roles, learn_groups=True)
        table |= arrays
        useful = (table["weight"] > 0) & ~table.pop("vacuous", np.False_)
        design = design if self.learnt or not useful.all() else design._checked()
        return design, table, useful

    def encode_new(self, frame: pd.DataFrame) -> Table:
        """The arrays that prediction needs, for rows with no response."""
        roles = self._role_columns(frame, self.predictive_roles)
        table = self._encode_predictors(frame, roles, learn_groups=False)[1] | {"weight": np.ones(len(frame))}
        return table | ({"trials": response.counts(roles["trials"], "trials")} if "trials" in roles else {})

    def _with_levels(self, columns: Sequence[pd.Series]) -> Design:
        levels: tuple[Any, ...] = self.response if self.family.multivariate else ()
        if self.family.values.labelled:
            estimates_shares = self.family.name == "categorical" and not self.predictors  # and 0 is a share
            levels = outcomes.learn_levels(self.family, columns[0], self.levels, keeps_unused=estimates_shares)
        elif outcomes.could_be_meant_as_bernoulli(self.family) and "lower" not in self.roles:
            outcomes.refuse_binary_response(columns[0])
        shapes = {variable.name: variable.shape for variable in self.family.variables(levels)}

        def widened(p: Predictor) -> Predictor:
            own = levels[1:] if shapes[p.parameter] else ()
            return replace(p, outcomes=own, groups=tuple(replace(g, outcomes=own) for g in p.groups))

        return replace(self, levels=levels, predictors=tuple(map(widened, self.predictors)))

    def _encode_predictors(
        self, frame: pd.DataFrame, roles: Mapping[str, pd.Series], learn_groups: bool
    ) -> tuple[Design, Table]:
        encoded = [predictor.encode(frame, self.fixed, learn_groups) for predictor in self.predictors]
        table = {key: array for _, arrays in encoded for key, array in arrays.items()}
        if "offset" in roles:
            offset, key = frames.numbers(roles["offset"]), f"offset:{self.family.location}"
            frames.refuse(roles["offset"], ~np.isfinite(offset), "an offset must be a finite number")
            table[key] = table.get(key, 0) + offset
        table = multipliers.with_multipliers(table, roles, str(self.family.location))
        predictors = tuple(predictor for predictor, _ in encoded)
        unchanged = all(new is old for new, old in zip(predictors, self.predictors, strict=True))
        return self if unchanged else replace(self, predictors=predictors), table

    def _checked(self) -> Design:
        """Settle what is fixed, now that every parameter's name and shape is known."""
        free = replace(self, fixed={})
        terms = [term for predictor in self.predictors for term in predictor.fixable]
        given = self.family.unreport({name: as_numbers(name, value) for name, value in self.fixed.items()})
        fixed = settled(given, [*free.layout.variables, *terms], divisible={term.name for term in terms})
        for name in fixed.keys() & {predictor.parameter for predictor in self.predictors}:
            raise InputError(
                f"{name} is both a column and a parameter. To fix its coefficient, call the term I({name})."
            )
        if "se" in self.roles:
            if multipliers.SCALE in {*fixed, *(predictor.parameter for predictor in self.predictors)}:
                raise InputError("se takes the place of sigma. To fix sigma or give it a formula, use precision.")
            fixed[multipliers.SCALE] = np.ones(())
        design = replace(self, fixed=fixed, learnt=True)
        names = [v.name for v in (*design.layout.variables, *(group.variable for group in self.groups))]
        clashes = [name for name, count in Counter([*names, *fixed, *SAMPLE_DIMENSIONS]).items() if count > 1]
        if clashes:
            raise InputError(
                f"Two things in the model would be named {clashes[0]!r}. Rename the column or drop a term."
            )
        if not design.layout.size:
            raise InputError("Every parameter is fixed, so there is nothing to fit.")
        own = Layout(design.family_variables).size
        limits.require(own, limits.FAMILY_PARAMETERS, "family parameters", "Use fewer columns or components.")
        limits.require(design.layout.size, limits.DESIGN_COLUMNS, "parameters", "Use fewer terms or outcomes.")
        return design


def new_predictor(family: Family, parameter: str, text: str, link: str | None = None) -> Predictor:
    formula, links = parse_formula(text), family.links_for(parameter)
    link = link or next(iter(links))
    if link not in links:
        raise unknown(f"link for the {family.name} family", link, links)
    is_location = parameter == family.location
    # Factors are coded against a reference level even where cutpoints stand in for the intercept.
    has_intercept = not (is_location and family.baseline)
    terms = formula.terms if has_intercept else f"{formula.terms} + 1"
    groups = tuple(
        GroupTerm(f"{parameter}:{i}", Encoder(effects), by) for i, (effects, by) in enumerate(formula.groups)
    )
    prefix = "" if is_location else f"{parameter}_"
    return Predictor(parameter, text, link, links[link], Encoder(terms), prefix, (), has_intercept, {}, groups)


def regression_design(
    family: Family, text: str, link: str | None, formulas: Mapping[str, str], fixed: Mapping[str, Any]
) -> Design:
    family = family.regression or family
    if family.location is None:
        raise InputError(f"A linear predictor has no meaning for the {family.name} family. Use pmlik.iid.")
    left = left_side(text, family.values.labelled)
    if left.call == "cbind" and not family.trials:
        raise InputError(
            f"cbind(successes, failures) needs the family 'binomial' or 'beta_binomial', not {family.name}."
        )
    if "low" in left.roles and family.values.discrete:
        raise InputError("Surv(entry, exit, event) is for continuous times. Give event= and truncation= instead.")
    [term] = parse_terms(f"0 + {left.response}")
    others = [name for name in family.parameters if name != family.location]
    predictors = [new_predictor(family, family.location, text, link)]
    for name, side in formulas.items():
        if match(name, others) in fixed:
            raise InputError(f"{name} is both fixed and given a formula.")
        predictors.append(new_predictor(family, name, side))
    transform = None if is_column(term.factors[0]) else Encoder(f"0 + {left.response}")
    return Design(family, (term_name(term),), {}, _with_names_apart(family, predictors), fixed, transform)


def _with_names_apart(family: Family, predictors: Sequence[Predictor]) -> tuple[Predictor, ...]:
    """Only the location's coefficients have no prefix, so they alone can meet another name and give way."""
    own, *others = ({safe_name(p.prefix + term_name(t)) for t in parse_terms(p.encoder.text)} for p in predictors)
    without_formula = family.parameters.keys() - {p.parameter for p in predictors}
    names = Namespace(SAMPLE_DIMENSIONS.union(without_formula, *others), frozenset(own.union(*others)))

    def named(predictor: Predictor) -> Predictor:
        mine = replace(names, reserved=frozenset()) if predictor.prefix else names
        return replace(predictor, names=mine, groups=tuple(replace(g, names=mine) for g in predictor.groups))

    return tuple(map(named, predictors))
