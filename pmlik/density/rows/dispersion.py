"""Which estimated scales set the errors of a design's coefficients."""

from typing import Any

import numpy as np

from pmlik.density.rows.data import RowData
from pmlik.density.traits import Dispersion


def dispersion_of(data: RowData) -> Dispersion | None:
    design, family = data.design, data.design.family
    index, location = design.layout.index, family.location or "mu"
    names = [v.name for v in design.predictors[0].coefficients] if design.predictors else [location]
    coefficients = np.array([at for name in names for at in np.ravel(index.get(name, []))], dtype=int)
    with_formula = [predictor.parameter for predictor in design.predictors[1:]]
    free = [name for name in family.dispersions if name in index or name in with_formula]
    if not (free or design.groups):
        return None
    power = family.dispersions[free[0]] if free else None
    if power is None or design.groups or with_formula or family.multivariate:
        return Dispersion(coefficients) if len(coefficients) else None
    is_exact = family.quadratic and not data.has_limits and all(p.link.is_identity for p in design.predictors)
    tail: Any = family.tail_index or np.inf
    tail = float(design.fixed[tail]) if tail in design.fixed else tail
    return Dispersion(coefficients, int(index[free[0]]), power, is_exact, tail)
