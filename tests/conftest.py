"""What keeps the run short."""

import gc
import os

import pytest

_YOUNG_OBJECTS = 50_000  # between collections; at Python's 2,000 they take a tenth of the time of compiling a graph


def pytest_configure(config):
    gc.set_threshold(_YOUNG_OBJECTS)
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the other workers' cores


@pytest.fixture(scope="session", autouse=True)
def light_graphs():
    """PyTensor would keep a stack in each node, and fold constants by compiling C."""
    import pytensor

    with pytensor.config.change_flags(traceback__limit=0, cxx=""):
        yield


@pytest.fixture
def uncompiled():
    """For a test that calls one of PyMC's functions too few times to repay Numba."""
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield
