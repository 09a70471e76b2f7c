"""Whether one built model is a special case of another, and whether that case is on a boundary."""

from collections.abc import Mapping

import numpy as np

from pmlik.density.rows.data import RowData
from pmlik.design.matrices.moments import Moments
from pmlik.design.multipliers import key_of
from pmlik.errors import InputError, listing
from pmlik.families import FAMILIES
from pmlik.families.family import Family

_IN_SPAN = 1e-6  # the relative residual under which a column is a combination of others


def _limits_reaching(large: Family, name: str) -> list[str] | None:
    """The parameters that go to an edge to turn a family into the named one; None if nothing does."""
    if large.name == name:
        return []
    for smaller, edge in large.contains.items():
        if (rest := _limits_reaching(FAMILIES[smaller], name)) is not None:
            return [edge if edge in large.domains else "the dispersion", *rest] if edge else rest
    return None


def _spans(large: Mapping[str, np.ndarray], small: Mapping[str, np.ndarray], key: str, null_key: str) -> bool:
    """Whether the larger model's columns can make the smaller one's, offsets included."""
    ones = np.ones((1, len(small["weight"])))
    offset = small.get(f"offset:{null_key}", 0 * ones[0]) - large.get(f"offset:{key}", 0)
    basis, needed = large.get(f"X:{key}", ones), np.vstack([small.get(f"X:{null_key}", ones), offset])
    if not len(basis):
        return not needed.any()
    basis = Moments.of(basis, small["weight"]).whitener.T @ basis
    residuals = needed - np.linalg.lstsq(basis.T, needed.T)[0].T @ basis
    return bool((np.linalg.norm(residuals, axis=1) <= _IN_SPAN * np.linalg.norm(needed, axis=1)).all())


def boundary_parameters(large: RowData, small: RowData) -> list[str]:
    """Raises `InputError` where the smaller model is not nested in the larger."""
    big, little = large.design, small.design
    big.family.require_testable_against(little.family)
    if big.family.values.atoms and not little.family.values.atoms:
        atoms = " or ".join(map(str, big.family.values.atoms))
        raise InputError(f"There is nothing to test: one exact {atoms} rules {little.family.name} out. Use rank.")
    edges = _limits_reaching(big.family, little.family.name)
    if edges is None and big.family.name in FAMILIES:
        raise InputError(f"The models are not nested: {little.family.name} is not a special case of {big.family.name}.")
    links = {p.parameter: p.link_name for p in little.predictors}
    for predictor in big.predictors:
        key = predictor.parameter
        null_key = str(little.family.location) if key == big.family.location and little.predictors else key
        if null_key not in little.family.domains or null_key in little.fixed or not large.rows.in_memory:
            continue
        same_rows = np.array_equal(large.rows.table["y"], small.rows.table["y"])
        has_slopes = len(small.rows.table.get(f"X:{null_key}", [])) > 1
        has_other_link = has_slopes and links[null_key] != predictor.link_name
        if has_other_link or (same_rows and not _nests(large, small, key, null_key)):
            raise InputError(f"The models are not nested: the formula for {key} cannot reproduce the null's.")
    _require_same_multipliers(large, small)
    effects = [{f"{e}|{':'.join(g.by)}" for g in design.groups for e in g.effects} for design in (big, little)]
    if effects[1] - effects[0]:
        raise InputError(f"The models are not nested: only the null has {listing(effects[1] - effects[0])}.")
    return [*(edges or []), *(f"the sd of {effect}" for effect in sorted(effects[0] - effects[1]))]


def _require_same_multipliers(large: RowData, small: RowData) -> None:
    """Up to a constant, for the parameters that have no formula to make up a difference."""
    names = {*large.design.multiplied, *small.design.multiplied} - {p.parameter for p in large.design.predictors}
    if not (names and large.rows.in_memory and np.array_equal(large.rows.table["y"], small.rows.table["y"])):
        return
    for name in names:
        ratios = large.rows.table.get(key_of(name), 1.0) / small.rows.table.get(key_of(name), 1.0)
        if not np.allclose(ratios / np.mean(ratios), 1):
            raise InputError("The models are not nested: their rows differ in se, precision or exposure.")


def _nests(large: RowData, small: RowData, key: str, null_key: str) -> bool:
    table = dict(large.rows.table)
    if large.design.family.baseline:  # cutpoints supply the constant
        table[f"X:{key}"] = np.vstack([table[f"X:{key}"], np.ones(len(table["weight"]))])
    return _spans(table, small.rows.table, key, null_key)
