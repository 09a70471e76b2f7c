"""A built model in equations, and its data in words."""

import numpy as np

from pmlik.design.design import Design
from pmlik.design.matrices.predictors import Predictor
from pmlik.design.rows import Rows

_ROLES = {
    "trials": "trials",
    "weights": "frequency weights",
    "se": "sigma is each row's standard error",
    "precision": "each row's variance is divided by its precision",
    "exposure": "each row's mean is multiplied by its exposure",
    "event": "right-censored where 0",
    "lower": "known to be above",
    "upper": "known to be at most",
    "low": "truncated below",
    "high": "truncated above",
}


def _shown(given: object) -> str:
    return f"{given:g}" if isinstance(given, float) else str(given).rstrip("=")


def _source(design: Design, role: str) -> str:
    computed = [text.removeprefix("{").removesuffix("}") for text in design.left.computed.get(role, ())]
    return " + ".join(computed) or _shown(design.roles[role])


def _predictor(design: Design, predictor: Predictor) -> str:
    terms = []
    for variable, term in zip(predictor.terms, predictor.encoder.terms, strict=True):
        if variable.name in predictor.offsets:
            terms.append(term)
        elif term != "Intercept":
            terms.append(f"b[{variable.name}]·{term}")
        elif predictor.has_intercept:
            terms.append(variable.name)
    terms += [f"({group.variable.name})" for group in predictor.groups]
    if "offset" in design.roles and not predictor.prefix:
        terms.append(_shown(design.roles["offset"]))
    return f"{predictor.link.shows.format(predictor.parameter)} = {' + '.join(terms) or 0}"


def equations(design: Design) -> list[str]:
    family = design.family
    lines = [f"{', '.join(design.response)} ~ {family!r}", *(_predictor(design, p) for p in design.predictors)]
    for group in design.groups:
        spread = ", ".join(variable.name for variable in (group.sd, group.corr) if variable)
        lines.append(f"{group.variable.name} ~ normal(0, {spread}), for {len(group.levels):,} groups")
    lines += [
        f"{name} = {np.array2string(value, separator=', ')} (fixed)" for name, value in design.stated_fixed.items()
    ]
    if family.support == "binary" and design.levels:
        lines.append(f"p is the probability of {design.levels[1]!r}, against {design.levels[0]!r}")
    elif design.levels:
        lines.append(
            f"{'columns' if family.multivariate else 'outcomes'}, in order: {', '.join(map(str, design.levels))}"
        )
    words = _ROLES | {"event": f"right-censored where {design.censored_code}"}
    return lines + [f"{words[role]}: {_source(design, role)}" for role in words if role in design.roles]


def data_notes(design: Design, rows: Rows) -> list[str]:
    notes = [f"{rows.n:,} observations" + (f" in {len(rows):,} weighted rows." if len(rows) != rows.n else ".")]
    if rows.in_memory and rows.patterns != {()}:
        censored = sum(b.table["weight"].sum() for b in rows.blocks if {"lower", "upper"} & set(b.pattern))
        notes += [f"{censored:,.0f} are censored."] if censored else []
    for predictor in design.predictors:
        notes += [f"The first level of {code} is {levels[0]!r}." for code, levels in predictor.encoder.levels.items()]
    return list(dict.fromkeys(notes))
