"""Files that release 0.1.0 wrote, of models that a builder would now refuse or read otherwise."""

from pathlib import Path

import pandas as pd
import pytest

import pmlik
from pmlik.storage import recipe

FOLDER = Path(__file__).parent / "released"
NAMES = sorted(path.stem for path in FOLDER.glob("*.nc"))


def assert_as_built(saved):
    fit = saved.results["mle"]
    assert saved.model.predict(fit)["mean"].to_numpy() == pytest.approx(saved.results["predicted"]["mean"], abs=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_a_released_file_opens_as_it_was_built_and_can_be_saved_again(name, path):
    saved = pmlik.load(FOLDER / f"{name}.nc")
    assert_as_built(saved)
    pmlik.save(saved.model, path, **saved.results)
    assert_as_built(pmlik.load(path))


def test_a_state_that_was_lost_is_learnt_from_the_files_rows():
    saved = pmlik.load(FOLDER / "lost_state.nc")
    rows, fit = saved.model.source.data.frame, saved.results["mle"]
    pd.testing.assert_frame_equal(saved.model.predict(fit, rows[:5]), saved.model.predict(fit)[:5])


@pytest.mark.parametrize("name", ["arithmetic", "independent_code"])
def test_the_recipe_spells_out_what_was_built(name):
    saved = pmlik.load(FOLDER / f"{name}.nc")
    names = {"data": saved.model.source.data.frame}
    exec(recipe(saved.model), names)
    assert names["model"].source.equations() == saved.model.source.equations()
