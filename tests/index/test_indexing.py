import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from doubles import WordEncoder, paint
from drives import Drives

from ravel import Gallery, RavelError
from ravel.index import storage
from ravel.index.catalog import Catalog
from ravel.index.ingest.encoding import BATCH
from ravel.index.store import Store
from ravel.media.pictures import read_picture


@pytest.fixture
def photos(tmp_path):
    for number in range(6):
        paint(tmp_path / "photos" / f"day {number % 2}" / f"{number}.png", number)
    return tmp_path / "photos"


@pytest.fixture
def gallery(tmp_path, photos):
    gallery = Gallery(tmp_path / "index", WordEncoder())
    gallery.add(photos)
    return gallery


def stored_names(tmp_path):
    """After checking that each vector is of the file that it is stored under."""
    items = Catalog(Store(tmp_path / "index")).items()
    expected = WordEncoder().encode_images([read_picture(path) for path in items.paths])
    np.testing.assert_array_equal(items.vectors, expected)
    return sorted(Path(path).name for path in items.paths)


def test_new_edited_moved_and_deleted_files(tmp_path, photos, gallery):
    paint(photos / "new.png", 50)
    paint(photos / "day 0" / "0.png", 51)
    (photos / "day 1" / "1.png").rename(photos / "moved.png")
    (photos / "day 0" / "2.png").unlink()
    report = gallery.add(photos)
    assert (report.added, report.updated, report.moved, report.removed) == (1, 1, 1, 1)
    assert (report.unchanged, report.encoded) == (3, 2)
    assert stored_names(tmp_path) == ["0.png", "3.png", "4.png", "5.png", "moved.png", "new.png"]


def test_files_that_swap_names_swap_vectors(tmp_path, photos, gallery):
    a, b, spare = photos / "day 0" / "0.png", photos / "day 0" / "2.png", tmp_path / "spare"
    os.utime(a, (1, 1))
    a.rename(spare), b.rename(a), spare.rename(b)
    assert gallery.add(photos).encoded == 0
    assert len(stored_names(tmp_path)) == 6


def test_a_renamed_folder_is_not_encoded_again_or_listed_twice(tmp_path, photos, gallery):
    report = gallery.add(photos.rename(tmp_path / "renamed"))
    assert (report.moved, report.encoded, len(gallery)) == (6, 0, 6)


def test_bad_files_are_named_and_shift_nothing(tmp_path, photos, gallery, capsys):
    for number in range(3 * BATCH):
        path = paint(photos / f"n{number:03}.png", 100 + number)
        if number % 5 == 0:
            path.write_bytes(path.read_bytes()[: number % 2 * 45])
    (photos / "day 0" / "0.png").write_bytes(b"spoilt")
    report = gallery.add(photos)
    assert len(report.skipped) == 21
    assert "n005.png: damaged or cut off" in capsys.readouterr().err
    assert len(stored_names(tmp_path)) == 5 + 3 * BATCH - 20


def test_odd_names_count_and_clutter_does_not(tmp_path, photos, gallery):
    names = [
        'it\'s 100% "mine".PNG',
        "фото 写真.jpeg",
        "no suffix",
        "wrong.txt",
        os.fsdecode(b"\xe9.png"),
    ]
    for number, name in enumerate([*names, "._x.jpg", "__MACOSX/x.png", ".thumbs/x.png"]):
        paint(photos / name, 60 + number)
    (photos / "notes.txt").write_text("hello")
    (photos / "day 0" / "loop").symlink_to(photos)
    (photos / "self").symlink_to(photos / "self")
    (photos / "alias.png").symlink_to(photos / "day 0" / "0.png")
    os.mkfifo(photos / "pipe.jpg")
    assert gallery.add(photos).skipped == {}
    assert stored_names(tmp_path) == sorted([*names, *(f"{n}.png" for n in range(6))])


def test_an_unplugged_drive_empties_nothing(tmp_path, photos, gallery):
    photos.rename(tmp_path / "away")
    with pytest.raises(RavelError, match="plug the drive in"):
        gallery.add(photos)
    photos.mkdir()  # its mount point
    assert (gallery.add(photos).kept, len(gallery)) == (6, 6)


def test_nor_does_a_drive_mounted_or_linked_inside_the_folder(tmp_path, photos, monkeypatch):
    drives = Drives(tmp_path / "shelf").install(monkeypatch.setattr)
    paint(drives.plug("card", photos / "card") / "near.png", 71)
    paint(tmp_path / "usb" / "far.png", 70)
    (photos / "link").symlink_to(tmp_path / "usb")
    (gallery := Gallery(tmp_path / "index", WordEncoder())).add(photos)
    drives.unplug("card"), shutil.rmtree(tmp_path / "usb")
    assert (gallery.add(photos).kept, len(gallery)) == (2, 8)


def test_another_encoder_is_refused_by_name(tmp_path, gallery):
    with pytest.raises(RavelError, match=r"made with the encoder words.*with other/model"):
        Gallery(tmp_path / "index", "other/model")


def test_changed_weights_are_refused(tmp_path, photos, gallery):
    retrained = WordEncoder()
    retrained.fingerprint = "retrained"
    paint(photos / "new.png", 80)
    with pytest.raises(RavelError, match="weights"):
        Gallery(tmp_path / "index", retrained).add(photos)


def test_a_newer_format_and_a_foreign_folder_are_refused(tmp_path, photos, gallery):
    manifest = tmp_path / "index" / "index.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 5}))
    with pytest.raises(RavelError, match="upgrade Ravel"):
        Gallery(tmp_path / "index")
    with pytest.raises(RavelError, match="not a Ravel index"):
        Gallery(photos)


def test_one_writer_at_a_time_and_readers_meanwhile(tmp_path, photos, gallery, monkeypatch):
    monkeypatch.setattr(storage, "PATIENCE", 0.1)
    with Store(tmp_path / "index").writing():
        with pytest.raises(RavelError, match="another process"):
            gallery.add(photos)
        assert len(gallery.search("a man").results(99)) == 6


_KILLED = """
import os, signal, sys
from doubles import WordEncoder
from ravel import Gallery

class Doomed(WordEncoder):
    def encode_images(self, images):
        if self.images >= int(sys.argv[3]):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().encode_images(images)

Gallery(sys.argv[1], Doomed()).add(sys.argv[2])
"""


def test_a_kill_costs_one_batch_at_most(tmp_path):
    total, reached = 4 * BATCH, 2 * BATCH + 16
    for number in range(total):
        paint(tmp_path / "photos" / f"{number}.png", number)
    command = [sys.executable, "-c", _KILLED, tmp_path / "index", tmp_path / "photos", str(reached)]
    assert subprocess.run(command, cwd=Path(__file__).parents[1]).returncode == -signal.SIGKILL
    assert Gallery(tmp_path / "index", WordEncoder()).add(tmp_path / "photos").encoded == 2 * BATCH
    assert len(stored_names(tmp_path)) == total


def test_a_picture_behind_a_link_is_one_item_under_either_name(tmp_path, photos, gallery):
    paint(tmp_path / "outside" / "far.png", 70)
    (photos / "link").symlink_to(tmp_path / "outside")
    for root in (photos, tmp_path / "outside", photos):
        gallery.add(root)
        assert len(gallery) == 7
    assert len(gallery.search("a man", within=photos / "link").results()) == 1
    assert gallery.forget(tmp_path / "outside") == 1


def test_an_empty_path_forgets_nothing(photos, gallery, monkeypatch):
    monkeypatch.chdir(photos)
    with pytest.raises(RavelError, match="empty"):
        gallery.forget("")
    assert len(gallery) == 6
