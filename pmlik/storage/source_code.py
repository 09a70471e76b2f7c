"""A model as the Python source that builds it."""

import math
from typing import Any

import numpy as np

from pmlik.design.columns.frames import is_dask
from pmlik.design.design import Design
from pmlik.design.inputs import PAIRS, SINGLES
from pmlik.design.matrices.encoder import Encoder
from pmlik.errors import InputError
from pmlik.model import Model
from pmlik.sources.built import Built
from pmlik.storage.models import family_name

_WRAPPED = """\
# This model wraps a PyMC model, whose source pmlik does not have.
# Build that as before, and then: model = pmlik.wrap(pymc_model, ...)
"""


def recipe(model: Model) -> str:
    """Python source that builds the model again, as ``model``, from a data frame named ``data``.

    Default priors are listed in comments, since the same data gives them again. What source cannot
    state, such as a wrapped model or a prior with no text form, is named in a comment.
    """
    built = model.source
    if not isinstance(built, Built):
        return _WRAPPED
    design, inherited = built.design, _is_inherited(built)
    builder = "regression" if design.predictors else design.family.builder[0]
    arguments = [*_subject(design), *_options(design), *_priors(built, inherited)]
    call = [f"model = pmlik.{builder}(", *(f"    {line}" for line in arguments), ")"]
    call += [f"model = model.derive(**{model.quantities!r})"] * bool(model.quantities)
    return "\n".join(["import pmlik", "", *_remarks(built, inherited), *call, ""])


def _literal(value: Any) -> str:
    if np.ndim(value):
        return f"[{', '.join(map(_literal, value))}]"
    number = float(value)
    if not math.isfinite(number):
        return f"float('{number}')"
    return _short_and_exact(number)


def _column(design: Design, name: str) -> str:
    """An option that came as an array is read from the column that has the option's name."""
    return name.removesuffix("=") if name in [f"{role}=" for role in design.roles] else name


def _subject(design: Design) -> list[str]:
    name = family_name(design)
    family = repr(name) if name else "family"
    if design.predictors:
        return [f"{design.predictors[0].formula!r},", "data,", f"{family},"]
    columns = list(design.response) if design.family.multivariate else design.response[0]
    options = [f"{name}={value}," for name, value in design.family.builder[1].items()]
    return [f"data[{columns!r}],", f"{family},", *options]


def _role(design: Design, role: str) -> str:
    given = None if role in design.left.roles else design.roles.get(role)
    if not isinstance(given, str):
        return "None" if given is None else _literal(given)
    column = _column(design, given)
    return repr(given) if column == given else f"data[{column!r}]"


def _options(design: Design) -> list[str]:
    options = {}
    if design.predictors:
        location, *others = design.predictors
        if location.link_name != next(iter(design.family.links_for(location.parameter))):
            options["link"] = repr(location.link_name)
        if others:
            options["formulas"] = repr({other.parameter: other.formula for other in others})
    stated = design.roles.keys() - set(design.left.roles)
    for role in SINGLES:
        if role in stated:
            options[role] = _role(design, role)
    for option, ends in PAIRS.items():
        if stated & set(ends):
            options[option] = f"({', '.join(_role(design, end) for end in ends)})"
    if design.family.values.labelled and design.levels:
        options["levels"] = repr([v if isinstance(v, int | float) else str(v) for v in design.levels])
    if design.stated_fixed:
        options["fixed"] = f"{{{', '.join(f'{k!r}: {_literal(v)}' for k, v in design.stated_fixed.items())}}}"
    return [f"{name}={value}," for name, value in options.items()]


def _priors(built: Built, inherited: bool) -> list[str]:
    if all(prior.name == "Flat" for prior in built.priors.values()):
        return ["priors='flat',"]
    lines = []
    for name, prior in built.priors.items():
        if not prior.has_text:
            lines.append(f"# {name!r}: {prior.name!r} has no text form. Give its PyMC distribution here.")
        elif prior.default and (prior.centred or not inherited):
            lines.append(f"# {name!r}: {prior}")
        else:
            lines.append(f"{name!r}: {prior.text(_short_and_exact)!r},")
    return ["priors={", *(f"    {line}" for line in lines), "},"]


def _short_and_exact(number: float) -> str:
    return repr(number).removesuffix(".0")


def _remarks(built: Built, inherited: bool) -> list[str]:
    design = built.design
    computed = [design.roles[role] for role in design.left.computed]
    columns = ", ".join(repr(_column(design, name)) for name in design.columns() if name not in computed)
    remarks = [f"# data is a data frame that has {columns}."]
    if family_name(design) is None:
        remarks.append(f"# family is your own pmlik.Family, {design.family.base.name!r}.")
    if inherited:
        remarks += [
            "# The model came from with_data, or from an older release. Here its levels, its transforms and",
            "# any prior at the covariate means are set afresh from data. pmlik.save keeps them.",
        ]
    return remarks


def _is_inherited(built: Built) -> bool:
    """Whether the defaults or the encoding were learnt from other data than the model now holds."""
    if any(prior.default and prior.scaled_from is not built.data.rows.token for prior in built.priors.values()):
        return True
    if is_dask(built.data.frame):
        return False
    learnt = [encoder for encoder in built.design.encoders if encoder.state or encoder.levels]
    frame = built.data.frame
    try:
        return not all(
            np.array_equal(encoder.encode(frame)[1], Encoder(encoder.text).encode(frame)[1]) for encoder in learnt
        )
    except InputError:  # this data alone cannot be encoded, as when a factor has one level
        return True
