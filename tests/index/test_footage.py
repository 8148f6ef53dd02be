import os
from datetime import datetime

import numpy as np
import pytest
from doubles import paint
from filming import CoatEncoder, crossing, film, scene
from matplotlib.cbook import get_sample_data
from PIL import ImageDraw

from ravel import Gallery, RavelError
from ravel.index.ingest import part_indexer
from ravel.media.views import read_view
from ravel.models.detector import Detector


@pytest.fixture
def media(tmp_path):
    crossing(tmp_path / "media" / "yard.mp4")
    return tmp_path / "media"


@pytest.fixture
def gallery(tmp_path, detector):
    return Gallery(tmp_path / "index", CoatEncoder())


def items(gallery, people=True):
    everything = gallery.catalog.at(list(range(len(gallery))))
    return sorted((i for i in everything if bool(i.box) == people), key=lambda i: i.start or 0)


def test_a_walk_by_is_one_item_and_still_frames_cost_nothing(gallery, media, detector):
    gallery.add(media, people=True, taken="2026-05-01 14:00")
    assert [(track.start, track.end) for track in items(gallery)] == [(1, 7), (3, 9)]
    assert detector.calls <= 20  # of 40 frames
    best = gallery.search("a man in a blue top").results(1)[0]
    assert best.start == 3 and best.taken == datetime(2026, 5, 1, 14, 0, int(best.time))
    assert best.box[0] == pytest.approx((9 - best.time) / 6 * 176 / 192, abs=0.02)
    assert {result.box for result in gallery.search("a lost thing").results()} == {None}


def test_whoever_stands_still_stays_in_view_beside_a_ticking_clock(gallery, tmp_path, detector):
    frames = {t: scene(green=min(t / 6, 0.5)) for t in np.arange(120) / 2}
    for time, image in frames.items():
        ImageDraw.Draw(image).text((4, 4), str(int(time) % 10), "white")
    gallery.add(film(tmp_path / "a.mkv", frames), people=True)
    assert [(track.start, track.end) for track in items(gallery)] == [(0, 59.5)]
    assert detector.calls < 30


def test_the_flag_is_added_later_remembered_and_taken_off(gallery, media, detector):
    gallery.add(media)
    frames = items(gallery, people=False)
    assert 2 <= len(frames) <= 5 and not detector.calls
    assert "--people" in gallery.search("a man in a red top").hints[0]
    report = gallery.add(media, people=True)
    assert report.encoded == sum(len(track.locations) for track in items(gallery))
    assert [f.id for f in items(gallery, people=False)] == [f.id for f in frames]
    assert not gallery.search("a man in a red top").hints

    scene(red=0.2, green=0.7).save(media / "photo.png")
    assert (gallery.add(media).added, gallery.add(media.parent / "media").unchanged) == (1, 2)
    assert len(items(gallery)) == 4
    assert gallery.search("a man in a green top").results(1)[0].path == str(media / "photo.png")
    gallery.add(media, people=False)
    assert (items(gallery), len(gallery)) == ([], len(frames) + 1)


def test_a_time_range_is_the_files_and_not_the_folders(gallery, media):
    gallery.add(media, people=True, start=7.5, end=12)
    assert [(track.start, track.end) for track in items(gallery)] == [(7.5, 9)]
    crossing(media / "later.mkv")
    gallery.add(media)
    assert len(items(gallery)) == 3
    with pytest.raises(RavelError, match="after the start"):
        gallery.add(media, start=5, end=5)
    with pytest.raises(RavelError, match="fps"):
        gallery.add(media, fps=0)


def test_moved_footage_keeps_its_people_and_its_clock(gallery, media, detector, tmp_path):
    scene(red=0.2, green=0.7).save(media / "photo.png")
    gallery.add(media, people=True, taken="2026-05-01")
    before, calls = [(i.locations, i.taken) for i in items(gallery)], detector.calls
    report = gallery.add(media.rename(tmp_path / "moved"))
    assert (report.moved, report.encoded, detector.calls) == (2, 0, calls)
    assert sorted(before, key=str) == sorted(
        [(i.locations, i.taken) for i in items(gallery)], key=str
    )


def test_a_stopped_indexing_repeats_no_detection(gallery, media, detector, tmp_path, monkeypatch):
    whole = Gallery(tmp_path / "whole", CoatEncoder())
    encoded, calls = whole.add(media, people=True).encoded, detector.calls
    monkeypatch.setattr(part_indexer, "COMMIT_SECONDS", 0)
    detector.calls, detector.fails_at = 0, 12
    with pytest.raises(KeyboardInterrupt):
        gallery.add(media, people=True)
    detector.fails_at = None
    assert gallery.add(media).encoded < encoded and detector.calls == calls
    assert [*gallery.catalog.items().paths] == [*whole.catalog.items().paths]
    assert gallery.add(media).unchanged == 1


def test_a_cut_off_file_gives_what_it_has(gallery, tmp_path, capsys):
    data = crossing(tmp_path / "whole.mkv").read_bytes()
    (folder := tmp_path / "cut").mkdir()
    (folder / "half.mkv").write_bytes(data[: len(data) * 2 // 5])
    (folder / "headless.mp4").write_bytes(crossing(tmp_path / "whole.mp4").read_bytes()[:3000])
    report = gallery.add(folder, people=True)
    assert items(gallery)[0].start == 1 and "half.mkv: cut off" in capsys.readouterr().err
    assert [*report.skipped] == [str(folder / "headless.mp4")]


def test_another_encoder_reads_the_same_locations(gallery, media):
    gallery.add(media, people=True)
    before = gallery.catalog.items()
    gallery.reindex(CoatEncoder("another"))
    np.testing.assert_allclose(gallery.catalog.embeddings.vectors, before.vectors, atol=1e-6)
    assert read_view(before.paths[0]).size


def test_forgetting_the_old_leaves_nothing_of_it(gallery, media, tmp_path):
    gallery.add(media, people=True, taken="2020-01-01")
    gallery.add(new := paint(tmp_path / "new" / "a.png", 1))
    held, named = len(gallery), gallery.search("a man")
    named.filter(source=media / "yard.mp4")
    ids = [
        search.save() for search in (named, gallery.search("an old man"), gallery.search("a hat"))
    ]
    os.utime(tmp_path / "index" / "searches" / f"{ids[1]}.json", (0, 0))
    assert gallery.forget(new.parent, older_than="30d") == 0
    assert gallery.forget(older_than="30 Days") == held - 1
    assert [saved.id for saved in gallery.searches()] == ids[2:]
    files = [path for path in (tmp_path / "index").rglob("*") if path.is_file()]
    assert sum(path.suffix == ".jpg" for path in files) == 1
    assert not any(b"yard.mp4" in path.read_bytes() for path in files)
    for age in ("30", "30m", "soon", "01/02/2026"):
        with pytest.raises(RavelError, match="older than"):
            gallery.forget(older_than=age)


@pytest.mark.real
def test_detr_finds_the_one_person_in_a_wide_picture():
    wide = scene().resize((900, 400))
    portrait = read_view(get_sample_data("grace_hopper.jpg", asfileobj=False))
    wide.paste(portrait.resize((300, 350)), (540, 50))
    detector = Detector("facebook/detr-resnet-50")
    following = detector.following()
    assert not len(following(scene().resize((900, 400)), 320))
    for (found,) in (detector(wide, 320), following(wide, 320), following(wide, 320)):
        assert found == pytest.approx([0.6, 0.15, 0.93, 1, 1], abs=0.1)


def test_new_footage_under_an_old_name_takes_neither_its_range_nor_its_date(gallery, media):
    gallery.add(media, start=4, taken="2020-01-01")
    crossing(media / "other.mkv").replace(media / "yard.mp4")
    gallery.add(media)
    first = items(gallery, people=False)[0]
    assert first.start == 0 and first.entry.clock == "file"
