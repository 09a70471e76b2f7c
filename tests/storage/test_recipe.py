import pymc as pm
import pytest

import pmlik
from pmlik.storage import recipe


def rebuilt(model, data, **names):
    names["data"] = data
    exec(recipe(model), names)
    return names["model"]


def test_the_source_builds_the_same_model(model, frame):
    again = rebuilt(model, frame)
    assert repr(again) == repr(model)
    ours, theirs = model.source.posterior, again.source.posterior
    assert theirs.value(ours.start[None]) == pytest.approx(ours.value(ours.start[None]), rel=1e-12)


def test_inherited_defaults_are_written_out(frame):
    model = pmlik.iid(frame["y"], "normal").with_data(frame["y"][:9])
    assert "with_data" in recipe(model)
    assert rebuilt(model, frame[:9]).find_MAP().params.tolist() == pytest.approx(model.find_MAP().params.tolist())


def test_an_inherited_transform_is_remarked_on(frame):
    model = pmlik.regression("y ~ scale(x)", frame, priors="flat")
    assert "with_data" not in recipe(model)
    assert "with_data" in recipe(model.with_data(frame[:30]))


def test_a_name_cannot_leave_its_comment(frame):
    name = "y'\nraise SystemExit"
    data = frame.rename(columns={"y": name})
    assert rebuilt(pmlik.iid(data[name], "normal"), data).n == len(frame)


def test_what_cannot_be_stated_is_named(frame, with_opaque_prior):
    assert "'Mixture' has no text form" in recipe(with_opaque_prior)
    family = pmlik.Family("mine", {"mu": "real", "sigma": "scale"}, pm.Normal)
    own = pmlik.iid(frame["y"], family)
    assert "your own pmlik.Family, 'mine'" in recipe(own)
    assert repr(rebuilt(own, frame, family=family)) == repr(own)


def test_a_wrapped_model_is_a_comment(frame):
    source = recipe(pmlik.wrap(pmlik.iid(frame["y"], "normal").pymc))
    assert "pmlik.wrap" in source
    assert all(line.startswith("#") for line in source.splitlines())


def test_writing_a_recipe_changes_no_later_fit(frame):
    def checks(model):
        return model.with_priors({}).find_MAP().validity

    model = pmlik.iid(frame["y"], "normal")
    before = checks(model)
    recipe(model)
    assert before.only_maximum
    assert checks(model) == before
