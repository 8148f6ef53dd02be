import functools
import os
import subprocess
import sys

import pytest
from doubles import tiny_model
from filming import BlockDetector
from hypothesis import settings

from ravel.datasets.synthetic import write_synthetic

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """No test touches the user's index or cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAVEL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("RAVEL_INDEX", str(tmp_path_factory.mktemp("default") / "index"))
        yield


@pytest.fixture(params=["float32", "bfloat16"])
def dtype(request, monkeypatch):
    """Run the test, and any command that it starts, in each precision, whatever the CPU has."""
    monkeypatch.setenv("RAVEL_DTYPE", request.param)
    return request.param


@pytest.fixture
def float32(monkeypatch):
    """For a test of an identity that holds only up to float32's rounding."""
    monkeypatch.setenv("RAVEL_DTYPE", "float32")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return functools.cache(
        lambda kind, seed=0: tiny_model(kind, tmp_path_factory.mktemp(kind), seed)
    )


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    write_synthetic(folder, identities=12, views=2)
    return folder


@pytest.fixture(scope="session")
def ravel():
    """Run the real command."""

    def run(*arguments, input="", ok=True, **options):
        command = [sys.executable, "-m", "ravel", *map(os.fspath, arguments)]
        done = subprocess.run(command, input=input, capture_output=True, text=True, **options)
        assert (done.returncode == 0) == ok, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def detector(monkeypatch):
    blocks = BlockDetector()
    for module in ("index.ingest.part_indexer", "search.examples"):
        monkeypatch.setattr(f"ravel.{module}.open_detector", lambda name: blocks)
    return blocks
