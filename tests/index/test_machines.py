"""An index that is encoded on a Ray cluster, and one that lies in S3. Both servers are local."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from doubles import WordEncoder, paint
from filming import CoatEncoder, crossing

from ravel import Gallery, RavelError
from ravel.index import storage
from ravel.index.ingest.encoding import BATCH
from ravel.index.store import Store

_ON_RAY = """
import os, signal, sys
from pathlib import Path
import ray
from doubles import WordEncoder
from ravel import Gallery

folder = Path(sys.argv[1])

class Doomed(WordEncoder):
    def encode_images(self, images):
        (folder / f"worker-{os.getpid()}").touch()
        if self.images and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().encode_images(images)

ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=10**8)
assert Gallery(folder / "spread", Doomed()).add(folder / "photos", ray=True).encoded == 120
"""


def test_ray_gives_the_local_index_though_a_worker_is_killed(tmp_path):
    for number in range(4 * BATCH):
        paint(tmp_path / "photos" / f"{number}\udcff.png", number % 120)
    (tmp_path / "photos" / "bad.png").write_text("no picture")
    # With this file Ray does not ask a cloud what it is, and with that switch it stays on loopback.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    quiet |= {"RAY_USAGE_STATS_ENABLED": "0", "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", _ON_RAY, tmp_path]
    done = subprocess.run(command, env=os.environ | quiet, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
    assert len([*tmp_path.glob("worker-*")]) >= 2 and (tmp_path / "killed").exists()

    (local := Gallery(tmp_path / "local", WordEncoder())).add(tmp_path / "photos")
    spread = Gallery(tmp_path / "spread", WordEncoder())
    assert [*spread.catalog.items().paths] == [*local.catalog.items().paths]
    np.testing.assert_array_equal(
        spread.catalog.embeddings.vectors, local.catalog.embeddings.vectors
    )


def test_an_index_in_s3_does_all_that_one_in_a_folder_does(bucket, tmp_path, detector, monkeypatch):
    keeping = {"Bucket": "pictures", "VersioningConfiguration": {"Status": "Enabled"}}
    bucket.call_s3("put_bucket_versioning", **keeping)
    url, media = "s3://pictures/desk", crossing(tmp_path / "media" / "secret-yard.mp4").parent
    paint(media / "a.png", 1)
    for index in (url, tmp_path / "local"):
        Gallery(index, CoatEncoder()).add(media, people=True)
    gallery, local = (Gallery(index, CoatEncoder()) for index in (url, tmp_path / "local"))
    search = gallery.search("a man in a blue top")
    assert search.results(fold=True) == local.search("a man in a blue top").results(fold=True)
    assert gallery.resume(search.save()).question == search.question and gallery.searches()
    assert gallery.add(media).unchanged == 2

    with (
        Store(storage.index_path(url)).writing(),
        pytest.raises(RavelError, match="another process"),
    ):
        gallery.add(media)
    with (store := Store(storage.index_path(url))).writing():  # as on a laptop that falls asleep
        monkeypatch.setattr(storage, "LEASE", 4)
        time.sleep(4.1)
        with pytest.raises(RavelError, match="has lapsed"):
            store.remove([store.entries()[0].file])
    assert bucket.exists("pictures/desk/.lock-1")  # as a killed writer leaves it too
    gallery.reindex(CoatEncoder("another"))
    assert gallery.forget(media / "secret-yard.mp4") == len(local) - 1
    versions = bucket.call_s3("list_object_versions", Bucket="pictures")["Versions"]
    assert all(one["IsLatest"] for one in versions if ".lock" not in one["Key"])
    stored = bucket.cat(bucket.find("pictures"))
    assert sum(name.endswith(".jpg") for name in stored) == 1
    assert not any(b"secret-yard" in content for content in stored.values())
    with pytest.raises(RavelError, match="cannot open the bucket nowhere"):
        Gallery("s3://nowhere/index")
