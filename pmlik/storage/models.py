"""A built model as a plain description, and back."""

from dataclasses import replace

import numpy as np

from pmlik.design.columns.frames import is_dask
from pmlik.design.design import Design, regression_design
from pmlik.design.fixed import addressed_to
from pmlik.design.matrices.encoder import Encoder
from pmlik.design.matrices.predictors import Predictor
from pmlik.errors import InputError
from pmlik.families import find_family, name_of
from pmlik.families.large_counts import usual_form
from pmlik.families.mixture import mixture_of
from pmlik.model import Model
from pmlik.sources.built import Built
from pmlik.sources.data import Data
from pmlik.storage import migration
from pmlik.storage.formulas import require_documented
from pmlik.storage.priors import describe_priors, require_text, with_stored_priors
from pmlik.storage.tables import Description, describe_table, restore_table


def family_name(design: Design) -> str | None:
    """The name that a builder takes for the family; None for a user's own."""
    return name_of(usual_form(design.family.base))


def require_storable(model: Model) -> Built:
    """The model's parts. Raises `InputError`, with the reason, if `save` cannot store them."""
    if not isinstance(model, Model):
        raise InputError(f"save takes a pmlik model first, not a {type(model).__name__}.")
    built, instead = model.source, "Keep its source, and save a DataTree with its to_netcdf."
    if not isinstance(built, Built):
        raise InputError(f"A wrapped model cannot be stored, since it is code. {instead}")
    if family_name(built.design) is None:
        raise InputError(f"Your own family {built.design.family.name!r} cannot be stored, since it is code. {instead}")
    if is_dask(built.data.frame):
        raise InputError("A model of Dask data cannot be stored, since the file holds the rows. Use data.compute().")
    require_text(built.priors)
    require_documented(built.design)
    return built


def describe_model(model: Model) -> Description:
    built = require_storable(model)
    design, data = built.design, built.data
    return {
        "family": family_name(design),
        "components": design.family.builder[1].get("components"),
        "response": list(design.response),
        "response_levels": list(design.levels),
        "response_encoding": design.transform and _describe_encoding(design.transform),
        "formula_rules": migration.FORMULA_RULES,
        "predictors": [_describe_predictor(predictor) for predictor in design.predictors],
        "options": design.roles,
        "censored_code": design.censored_code,
        "fixed": {name: value.tolist() for name, value in design.fixed.items()},
        "priors": describe_priors(built),
        "quantities": [list(pair) for pair in model.quantities.items()],
        "data": describe_table(data.frame),
        "rows_given": data.given,
        "rows_dropped": data.dropped,
    }


def restore_model(stored: Description) -> Model:
    design = _design_as_built(stored)
    require_documented(design)  # up to here, formulas have only been parsed
    data = Data.read(design, restore_table(stored["data"]))
    data = replace(data, given=stored["rows_given"], dropped=stored["rows_dropped"])
    return Model(with_stored_priors(data, stored["priors"])).derive(**dict(stored.get("quantities", ())))


def _describe_encoding(encoder: Encoder) -> Description:
    return {"terms": encoder.terms, "levels": encoder.levels, "transforms": encoder.state}


def _restore_encoding(encoder: Encoder, stored: Description) -> Encoder:
    return replace(encoder, terms=stored["terms"], levels=stored["levels"], state=stored["transforms"])


def _describe_predictor(predictor: Predictor) -> Description:
    return {
        "parameter": predictor.parameter,
        "formula": predictor.formula,
        "link": predictor.link_name,
        "outcomes": list(predictor.outcomes),
        "encoding": _describe_encoding(predictor.encoder),
        "group_encodings": [_describe_encoding(group.encoder) for group in predictor.groups],
    }


def _restore_predictor(predictor: Predictor, stored: Description, fixed: Description) -> Predictor:
    outcomes = tuple(stored["outcomes"])
    groups = tuple(
        replace(group, encoder=_restore_encoding(group.encoder, encoding), outcomes=outcomes)
        for group, encoding in zip(predictor.groups, stored["group_encodings"], strict=True)
    )
    encoder = _restore_encoding(predictor.encoder, stored["encoding"])
    learnt = replace(predictor, encoder=encoder, outcomes=outcomes, groups=groups)
    return replace(learnt, fixed=addressed_to(learnt.terms, fixed))


def _stated_design(stored: Description) -> Design:
    """The design as a builder makes it, before it has seen any data."""
    family = find_family(stored["family"])
    if stored["components"]:
        family = mixture_of(family, stored["components"])
    if not stored["predictors"]:
        return Design(family, tuple(stored["response"]))
    location, *others = stored["predictors"]
    formulas = {other["parameter"]: other["formula"] for other in others}
    return regression_design(family, location["formula"], location["link"], formulas, {})


def _restore_design(stored: Description) -> Design:
    design = _stated_design(stored)
    fixed = {name: np.array(value, dtype=float) for name, value in stored["fixed"].items()}
    predictors = zip(design.predictors, stored["predictors"], strict=True)
    return replace(
        design,
        roles=stored["options"],
        predictors=tuple(_restore_predictor(*pair, fixed) for pair in predictors),
        fixed=fixed,
        transform=design.transform and _restore_encoding(design.transform, stored["response_encoding"]),
        levels=tuple(stored["response_levels"]),
        learnt=True,
        censored_code=stored.get("censored_code", 0),
    )


def _design_as_built(stored: Description) -> Design:
    if "formula_rules" in stored:
        return _restore_design(stored)
    stored = migration.with_formulas_as_built(stored)
    stored = migration.with_fixed_as_built(stored, _restore_design(stored))
    return migration.with_state_as_built(_restore_design(stored))
