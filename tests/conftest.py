import os

import pytest

import tinygrad_math as tm

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True)
def seeded():
    tm.manual_seed(0)
