import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pmlik
from pmlik.design.matrices.encoder import Encoder


@pytest.fixture
def simple(frame):
    return pmlik.regression("y ~ x", frame)


def edit_model(path, change):
    """Rewrite the file's description of its model, as someone with an editor might."""
    file = xr.load_datatree(path, engine="h5netcdf")
    arrays = file["pmlik/arrays"].to_dataset()
    manifest = json.loads(arrays["manifest"].values.tobytes())
    change(manifest["model"])
    file["pmlik/arrays"] = arrays.assign(manifest=("new", np.frombuffer(json.dumps(manifest).encode(), "u1")))
    file.to_netcdf(path, engine="h5netcdf")


UNSTORABLE = {
    "wrapped model": lambda d: pmlik.wrap(pmlik.iid(d["y"], "normal").pymc),
    "own family 'normal'": lambda d: pmlik.iid(d["y"], pmlik.Family("normal", {"mu": "real"}, pm.Normal)),
    "Dask data": lambda d: pmlik.regression("y ~ x", pytest.importorskip("dask.dataframe").from_pandas(d, 2)),
    "uses 'np.tanh'": lambda d: pmlik.regression("y ~ np.tanh(x)", d),
    "model first, not a DataFrame": lambda d: d,
}


@pytest.mark.parametrize("reason", UNSTORABLE)
def test_a_model_that_cannot_be_stored(reason, frame, path):
    with pytest.raises(pmlik.InputError, match=reason):
        pmlik.save(UNSTORABLE[reason](frame), path)
    assert not path.exists()


def test_a_prior_with_no_text_form(with_opaque_prior, path):
    with pytest.raises(pmlik.InputError, match="prior for mu, Mixture, cannot be stored"):
        pmlik.save(with_opaque_prior, path)


UNSTORABLE_RESULTS = {
    r"Comparison.*\.table": lambda model: model.compare(random_seed=1),
    r"Washout.*\.data": lambda model: model.washout([120], 1, random_seed=1),
    "list has no stored form": lambda model: [1],
    "holds a complex": lambda model: pd.DataFrame({"a": [1j]}),
    "not the MAP of this model": lambda model: model.with_priors(x="Normal(0, 0.1)").find_MAP(),
    "not the MLE of this model": lambda model: pmlik.iid([1.0, 2, 4], "normal").find_MLE(),
    "/": lambda model: xr.Dataset({"a/b": 1.0}),
}


@pytest.mark.parametrize("reason", UNSTORABLE_RESULTS)
def test_a_refused_result_is_named_and_leaves_the_old_file(reason, simple, path):
    path.write_bytes(b"old")
    with pytest.raises(pmlik.InputError, match=f"'mine'.*{reason}"):
        pmlik.save(simple, path, mine=UNSTORABLE_RESULTS[reason](simple))
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: b"old"}


def test_a_full_disk_leaves_the_old_file(simple, path, monkeypatch):
    def fill(draft, contents):
        draft.write_text("half")
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(pmlik.InputError, match=r"Cannot write .*model\.nc: No space"):
        pmlik.save(simple, path)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: b"old"}


@pytest.mark.parametrize(
    "term",
    [
        "print(x)",
        "I(x.mean())",
        "I(x.values)",
        "I(np.random)",
        "I([v for v in x])",
        "I((lambda: x)())",
        "I(`lambda`: x)",
        "I(x[0])",
        "I(f'{x}')",
        "`print`(x)",
        "I(`print`(x))",
        "scale(x, _state=x)",
        "scale(**x)",
        "scale(*x)",
        "I(__builtins__)",
        "C(x, levels=['a\"b'])",
        'C(x, levels=["a\'b"])',
    ],
)
def test_a_formula_from_a_file_is_checked_before_anything_is_evaluated(term, frame, path, monkeypatch):
    pmlik.save(pmlik.regression("log(life) ~ x + (x|g)", frame, formulas={"sigma": "~ x"}, priors="flat"), path)
    original = path.read_bytes()
    monkeypatch.setattr(Encoder, "encode", lambda *_: pytest.fail("a formula was evaluated"))
    places = [
        (0, f"{term} ~ x + (x|g)"),
        (0, f"log(life) ~ {term} + (x|g)"),
        (0, f"log(life) ~ x + ({term}|g)"),
        (0, f"log(life) ~ x + (x|{term})"),
        (1, f"~ {term}"),
    ]
    for at, formula in places if term == "print(x)" else places[1:2]:  # one check serves every place
        path.write_bytes(original)
        edit_model(path, lambda model, at=at, formula=formula: model["predictors"][at].update(formula=formula))
        with pytest.raises(pmlik.InputError, match=r"documented transforms|formula|named by columns"):
            pmlik.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model["priors"]["x"].update(text="Normal(print(1), 1)"), "Cannot read the prior"),
        (lambda model: model["priors"]["x"].update(truncation=["print(1)", 1]), "damaged"),
        (lambda model: model.update(family="os.getcwd"), "Unknown family"),
        (lambda model: model.update(fixed={"$": "eval", "of": ["1"]}), "damaged"),
        (lambda model: model.pop("data"), "damaged"),
    ],
)
def test_an_edited_description(change, message, simple, path):
    pmlik.save(simple, path)
    edit_model(path, change)
    with pytest.raises(pmlik.InputError, match=message):
        pmlik.load(path)


def test_a_newer_format(simple, path):
    pmlik.save(simple, path)
    with h5py.File(path, "r+") as file:
        file.attrs["pmlik_format"] = 3
    with pytest.raises(pmlik.InputError, match=r"format 3.*Upgrade pmlik"):
        pmlik.load(path)


def test_foreign_and_missing_files(path):
    with pytest.raises(pmlik.InputError, match="No such file"):
        pmlik.load(path)
    for contents in (b"", b"x,y\n1,2\n"):
        path.write_bytes(contents)
        with pytest.raises(pmlik.InputError, match="not written by pmlik"):
            pmlik.load(path)
    xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(pmlik.InputError, match="a netCDF file, but"):
        pmlik.load(path)


def test_a_cut_file_and_a_changed_draw(simple, path):
    tree = simple.laplace(500, random_seed=1, log_likelihood=False)
    pmlik.save(simple, path, tree=tree)
    whole, draw = path.read_bytes(), tree["posterior"]["x"].values[0, 0].tobytes()
    for contents in (whole[: len(whole) // 2], whole.replace(draw, bytes(8))):
        path.write_bytes(contents)
        with pytest.raises(pmlik.InputError, match="damaged"):
            pmlik.load(path)
