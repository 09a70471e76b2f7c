import numpy as np
import pandas as pd
import pytest

import pmlik
from pmlik.report import write_report


@pytest.fixture(scope="session")
def survey():
    """Columns and levels named with markup, mathematics and other scripts, and one incomplete row."""
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=300), rng.choice(["$x$", "<i>a</i>", "_u", "年齢", "long" * 25], 300)
    frame = pd.DataFrame({"<b>": x, "level": level, "y": x + rng.normal(size=300)})
    frame.loc[7, "<b>"] = np.nan
    return frame


@pytest.fixture(scope="session")
def written(survey, tmp_path_factory):
    """The report on a regression whose prior on ``<b>`` fights the data, and its file."""
    with pytest.warns(pmlik.PmlikWarning, match="Dropped 1"):
        model = pmlik.regression("y ~ `<b>` + level", survey, priors={"<b>": "Normal(0, 0.1)"})
    path = tmp_path_factory.mktemp("report") / "survey.html"
    return write_report(model, path, 3, title="</title><u>Survey</u>"), path
