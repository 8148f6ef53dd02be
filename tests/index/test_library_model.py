"""Random steps keep a real index equal to a plain model. `$RAVEL_TEST_STEPS` makes the run long."""

import os

import pytest
from library_model import Library

STEPS, AT_A_TIME = int(os.environ.get("RAVEL_TEST_STEPS", "120")), 500
KILLS = float(os.environ.get("RAVEL_TEST_KILLS", "1"))  # their weight, beside 24 for other steps


@pytest.mark.parametrize("seed", range(-(-STEPS // AT_A_TIME)))
def test_an_index_follows_its_library(tmp_path, monkeypatch, seed):
    library = Library(tmp_path, seed, monkeypatch.setattr)
    for _ in range(min(STEPS, AT_A_TIME)):
        library.step(KILLS)
    library.index()
    assert len(library.gallery) == len(library.held) > 2
    print(f"{library.kills} kills")
