import functools
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress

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
    for module in ("index.ingest.detection", "index.ingest.part_indexer", "search.examples"):
        monkeypatch.setattr(f"ravel.{module}.open_detector", lambda name: blocks)
    return blocks


def free_ports():
    """Yield free ports below the ephemeral ones, which any outgoing connection may take."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 1000):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Run a local S3 server with the bucket `pictures`."""
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS is not on the PATH")
    import s3fs

    services = [
        f"{s}.port{kind}" for s in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip(services, free_ports(), strict=False))
    user = {"name": "test", "credentials": [{"accessKey": "key", "secretKey": "secret"}]}
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    (tmp_path / "data").mkdir()
    command = [weed, "server", "-s3", "-s3.config=s3.json", "-dir=data", "-ip=127.0.0.1"]
    command += ["-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=32"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    for name, value in {
        "ACCESS_KEY_ID": "key",
        "SECRET_ACCESS_KEY": "secret",
        "REGION": "us-east-1",
        "ALLOW_HTTP": "true",
        "ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", ports["s3.port"])):
                        break
                time.sleep(0.2)
            assert server.poll() is None, "SeaweedFS did not start"
            s3fs.S3FileSystem.clear_instance_cache()  # a cached one has an earlier test's endpoint
            (files := s3fs.S3FileSystem(use_listings_cache=False)).mkdir("pictures")
            yield files
        finally:
            server.kill()
