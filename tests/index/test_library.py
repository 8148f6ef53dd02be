"""Drives, moves, edits and problem files, as they come in a real library."""

import os
import shutil
import stat
import threading
import time
from datetime import datetime

import pytest
from doubles import WordEncoder, paint
from drives import Drives
from filming import CoatEncoder, crossing
from library_model import traces

from ravel import Gallery, RavelError
from ravel.index import watching
from ravel.search.media import original


@pytest.fixture
def drives(tmp_path, monkeypatch):
    return Drives(tmp_path / "shelf").install(monkeypatch.setattr)


@pytest.fixture
def photos(tmp_path):
    for number in range(6):
        paint(tmp_path / "photos" / f"day {number % 2}" / f"{number}.png", number)
    return tmp_path / "photos"


@pytest.fixture
def gallery(tmp_path):
    return Gallery(tmp_path / "index", WordEncoder())


def items(gallery):
    return gallery.catalog.at([*range(len(gallery))])


def at(gallery, path):
    return next(item for item in items(gallery) if item.path == str(path))


def cards(drives, kind):
    for name, numbers in ((f"{kind}-a", (1, 2, 3)), (f"{kind}-b", (4, 5))):
        for count, number in enumerate(numbers):
            os.utime(paint(drives.root(name) / f"DCIM/{count}.png", number), (number, number))
    return f"{kind}-a", f"{kind}-b"


@pytest.mark.parametrize("kind", ["card", "share"])
def test_a_second_drive_at_one_mount_point_erases_nothing(tmp_path, gallery, drives, kind):
    (first, second), slot = cards(drives, kind), tmp_path / "slot"
    gallery.add(drives.plug(first, slot))
    drives.unplug(first)
    assert (gallery.add(slot).kept, len(gallery)) == (3, 3)
    report = gallery.add(drives.plug(second, slot))
    assert (report.added, report.kept, report.removed) == (2, 3, 0)
    assert sorted((f.state, f.items) for f in gallery.library().folders) == [
        ("offline", 3),
        ("present", 2),
    ]
    for item in items(gallery):
        if item.offline:
            with pytest.raises(RavelError, match="not plugged in"):
                original(item)
    assert sum(item.offline for item in items(gallery)) == 3

    drives.unplug(second)
    report = gallery.add(drives.plug(first, tmp_path / "elsewhere"))
    assert (report.moved, report.encoded, len(gallery)) == (3, 0, 5)
    assert len(gallery.library().folders) == 2


def test_a_remounted_drive_is_followed_unasked_and_leaves_no_ghost(tmp_path, gallery, drives):
    card, _ = cards(drives, "card")
    gallery.add(drives.plug(card, tmp_path / "slot") / "DCIM", people=False)
    drives.unplug(card)
    (drives.plug(card, tmp_path / "other") / "DCIM/0.png").unlink()
    assert (gallery.refresh(tmp_path / "slot").removed, len(gallery)) == (1, 2)
    shutil.rmtree(tmp_path / "other/DCIM"), (tmp_path / "other/DCIM").mkdir()
    paint(tmp_path / "other/DCIM/new.png", 9)
    assert gallery.refresh().files == 1 and b"slot" not in traces(tmp_path / "index")


def test_the_copy_that_is_plugged_in_leads_its_result(tmp_path, gallery, drives):
    card, _ = cards(drives, "card")
    gallery.add(drives.plug(card, tmp_path / "a slot"), paint(tmp_path / "home/1.png", 1))
    drives.unplug(card)
    (result,) = (r for r in gallery.search("a man").results(fold=True) if r.similar)
    assert (result.offline, result.similar[0].offline) == (False, True)


def test_an_emptied_folder_empties_the_index_and_leaves_no_path(tmp_path, gallery, photos):
    gallery.add(photos)
    for folder in photos.iterdir():
        shutil.rmtree(folder)
    assert (gallery.add(photos).removed, len(gallery)) == (6, 0)
    assert b"day 0" not in traces(tmp_path / "index") and b".jpg" not in traces(tmp_path / "index")


def test_marks_and_filters_follow_a_renamed_folder(tmp_path, gallery, photos):
    gallery.add(photos)
    by_folder, by_file = gallery.search("a man", within=photos), gallery.search("a man")
    by_folder.filter(folder=photos / "day 0")
    by_folder.reject(rejected := at(gallery, photos / "day 0/0.png"))
    by_file.filter(source=rejected.path)
    ids = by_folder.save(), by_file.save()
    renamed = photos.rename(tmp_path / "renamed")
    for number in (1, 3, 5):
        (renamed / f"day 1/{number}.png").unlink()
    paint(renamed / "day 0/4.png", 44)
    with pytest.raises(RavelError, match="has nothing of"):
        gallery.forget(renamed, missing_ok=False)
    gallery.add(renamed)
    assert [item.path for item in items(gallery)] == sorted(map(str, renamed.rglob("*.png")))
    assert [folder.path for folder in gallery.library().folders] == [str(renamed)]

    a, b = renamed / "day 0/0.png", renamed / "day 0/2.png"
    a.rename(tmp_path / "spare"), b.rename(a), (tmp_path / "spare").rename(b)
    gallery.add(renamed)
    by_folder, by_file = map(gallery.resume, ids)
    assert by_folder.filters.folder == str(renamed / "day 0") and by_folder.candidates == 2
    assert [(item.id, item.path) for item in by_folder.rejected] == [(rejected.id, str(b))]
    assert [result.path for result in by_file.results()] == [str(b)]


def test_copies_have_their_own_ids_and_share_their_marks(gallery, photos):
    shutil.copy(photos / "day 0/0.png", photos / "copy.png")
    gallery.add(photos)
    assert len({item.id for item in items(gallery)}) == 7
    (search := gallery.search("a man")).reject(at(gallery, photos / "copy.png"))
    assert search.candidates == 5


def test_an_edit_that_keeps_size_and_time_is_a_new_picture(gallery, photos):
    gallery.add(photos, taken="2020-01-01")
    before, status = at(gallery, path := photos / "day 0/2.png"), path.stat()
    paint(path, 3 + 256)
    os.truncate(path, status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(RavelError, match="has changed"):
        original(before)
    assert gallery.add(photos).updated == 1
    assert at(gallery, path).id != before.id and at(gallery, path).taken is None
    path.touch()
    assert original(at(gallery, path)) == path and gallery.add(photos).unchanged == 6


def test_a_copy_of_a_video_takes_no_range(tmp_path):
    gallery = Gallery(tmp_path / "index", CoatEncoder())
    gallery.add(video := crossing(tmp_path / "a/yard.mp4"), start=8)
    gallery.add(copy := shutil.copy(video, tmp_path / "copy.mp4"))
    assert [min(i.start for i in items(gallery) if i.path == str(p)) for p in (video, copy)] == [
        8,
        0,
    ]


def test_a_sidecar_and_a_zone_date_a_file_again(gallery, photos):
    gallery.add(photos)
    path = photos / "day 0/0.png"
    path.with_suffix(".png.json").write_text('{"photoTakenTime": {"timestamp": "1777644000"}}')
    report = gallery.add(photos, zone="Asia/Shanghai")
    assert (report.updated, report.encoded) == (1, 0)
    assert at(gallery, path).taken == datetime(2026, 5, 1, 22)
    assert gallery.add(photos).unchanged == 6
    with pytest.raises(RavelError, match="Mars"):
        gallery.add(photos, zone="Mars/Olympus")


def test_no_index_cache_or_recycle_bin_is_indexed(photos, monkeypatch):
    monkeypatch.setenv("RAVEL_CACHE", str(photos / "cache"))
    for number, folder in enumerate(["cache", "@Recycle", "$Recycle.Bin/S-1", "#snapshot/1"]):
        paint(photos / folder / "x.png", 50 + number)
    Gallery(photos / "other", WordEncoder()).add(photos)
    (photos / "link").symlink_to(photos / "other/thumbnails")
    gallery = Gallery(photos / "mine", WordEncoder())
    assert [gallery.add(photos).items for _ in range(2)] == [6, 6]
    with pytest.raises(RavelError, match="part of the index"):
        gallery.add(photos / "mine/thumbnails")


def test_problem_files_are_listed_until_they_are_mended(tmp_path, photos):
    gallery, data = (
        Gallery(tmp_path / "index", CoatEncoder()),
        crossing(tmp_path / "a.mkv").read_bytes(),
    )
    (photos / "half.mkv").write_bytes(data[: len(data) * 2 // 5])
    (photos / "broken.jpg").write_bytes(b"\xff\xd8")
    (photos / "layers.psd").write_bytes(b"8BPS\0\1" + bytes(40))

    def problems():
        return {os.path.basename(p.path): p.partly_read for p in gallery.library().problems}  # noqa: PTH119

    gallery.add(photos)
    (photos / "half.mkv").rename(photos / "moved.mkv")
    assert "cut off" in gallery.add(photos).damaged[str(photos / "moved.mkv")]
    assert problems() == {"broken.jpg": False, "layers.psd": False, "moved.mkv": True}
    paint(photos / "broken.jpg", 9)
    (photos / "moved.mkv").write_bytes(data)
    gallery.add(photos)
    gallery.forget(photos / "layers.psd", missing_ok=False)
    assert problems() == {}


def test_an_index_is_its_owners_alone(tmp_path, photos):
    (index := tmp_path / "open").mkdir(mode=0o755)
    (gallery := Gallery(index, WordEncoder())).add(photos)
    gallery.search("a man").save()
    gallery.forget(photos / "day 0")
    assert [p for p in (index, *index.rglob("*")) if stat.S_IMODE(p.stat().st_mode) & 0o077] == []


def test_a_file_system_with_no_hard_links_is_refused_by_cause(gallery, photos, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(RavelError, match="exFAT"):
        gallery.add(photos)


def test_the_longest_name_can_be_copied_twice(tmp_path, gallery):
    gallery.add([paint(tmp_path / f"{n}/{'y' * 251}.png", n) for n in range(2)])
    assert len({*gallery.copy(items(gallery), tmp_path / "out")}) == 2


def test_a_watcher_catches_up_follows_and_waits_for_a_copy(gallery, photos, monkeypatch, capsys):
    def until(count):
        deadline = time.monotonic() + 60
        while len(gallery) != count and time.monotonic() < deadline:
            time.sleep(0.05)
        assert len(gallery) == count

    monkeypatch.setattr(watching, "SETTLE", 0.6)
    gallery.add(photos)
    gallery.forget(photos / "day 1")
    data = paint(photos / "while away.png", 20).read_bytes()
    (thread := threading.Thread(target=gallery.watch, args=[stop := threading.Event()])).start()
    try:
        until(4)
        with (photos / "slow.png").open("wb", buffering=0) as file:
            for start in range(0, len(data), 3):
                file.write(data[start : start + 3])
                time.sleep(0.04)
        until(5)
        shutil.rmtree(photos / "day 0")
        until(2)
    finally:
        stop.set()
        thread.join()
    assert "Skipped" not in capsys.readouterr().err
