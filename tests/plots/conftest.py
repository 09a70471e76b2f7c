import io
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import pmlik


@pytest.fixture(scope="session")
def voters():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(45, 12, 400), "party": rng.choice(["blue", "green", "red"], 400)})
    linear = 0.05 * (frame["age"] - 45) + (frame["party"] == "red")
    return frame.assign(vote=rng.binomial(1, 1 / (1 + np.exp(-linear))), y=linear + rng.normal(size=400))


@pytest.fixture(scope="session")
def logistic(voters):
    return pmlik.regression("vote ~ age + party", voters, "bernoulli", priors={"age": "Normal(0, 0.01)"})


@pytest.fixture(scope="session")
def line():
    """The points of the first line with a label."""

    def find(axes, label):
        return next(each for each in axes.lines if each.get_label() == label).get_xydata().T

    return find


@pytest.fixture(scope="session")
def drawn_text():
    """The strings that reach the picture. Text read as mathematics would arrive letter by letter."""

    def read(figure):
        image = io.BytesIO()
        with mpl.rc_context({"svg.fonttype": "none"}):
            figure.savefig(image, format="svg")
        return [node.text or "" for node in ElementTree.fromstring(image.getvalue()).findall(".//{*}text")]

    return read
