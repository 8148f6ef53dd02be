"""What is forgotten leaves no trace, and stays out until it is asked for."""

import itertools
import os
import shutil

import pytest
from doubles import WordEncoder, paint
from library_model import traces, vector_of

from ravel import Gallery, RavelError
from ravel.index import approximate
from ravel.index.store import Store
from ravel.index.vector_cache import cached_items

LONG_AGO = (1e9, 1e9)


@pytest.fixture
def secret(tmp_path, monkeypatch):
    monkeypatch.setenv("RAVEL_CACHE", str(tmp_path / "cache"))
    for number in range(8):
        paint(tmp_path / f"photos/{number}.png", number)
    os.utime(secret := paint(tmp_path / "photos/private/very-secret.png", 999), LONG_AGO)
    return secret


@pytest.fixture
def photos(secret):
    return secret.parents[1]


@pytest.fixture
def gallery(tmp_path, photos):
    (gallery := Gallery(tmp_path / "index", WordEncoder())).add(photos)
    return gallery


@pytest.mark.parametrize(
    ("kind", "first"),
    [
        *itertools.product(["file", "folder", "age", "folder and age"], [None, "move", "kill"]),
        *itertools.product(["file", "folder"], ["edit", "delete"]),
    ],
)
def test_no_path_picture_or_vector_is_left(tmp_path, gallery, secret, monkeypatch, kind, first):
    monkeypatch.setattr(approximate, "LARGE", 5 if first == "move" else 1000)
    photos = secret.parents[1]
    gallery.add(secret.parent, people=False)
    cached_items([str(secret)], WordEncoder())
    (by_example := gallery.search("a man", like=secret)).save()
    (filtered := gallery.search("a man")).filter(source=secret)
    filtered.save()
    (item,) = filtered.results()
    example = by_example.record.example
    signs = [b"very-secret", vector_of(999).tobytes()[:32], gallery.media.thumbnail(item)]
    signs += [vector_of(999).astype("float16").tobytes()[:32]] * (first == "move")
    signs += [example.encode(), item.id.encode()]
    assert all(sign in traces(tmp_path / "index") for sign in signs)

    if first == "move":
        secret = secret.rename(secret.with_name("moved-secret.png"))
    elif first in ("edit", "delete"):
        paint(secret, 998) if first == "edit" else secret.unlink()
    gallery.add(photos)
    paths = {"file": [secret], "age": []}.get(kind, [secret.parent])
    age = "30d" if "age" in kind else None
    if first == "kill":
        with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
            killed.setattr(Store, "remove", lambda *_: 1 / 0)
            gallery.forget(*paths, older_than=age)
    else:
        gallery.forget(*paths, older_than=age)
        assert len(gallery) == 8
    assert gallery.add(photos).items == 8
    left = traces(tmp_path / "index", tmp_path / "cache")
    assert [
        sign for sign in (*signs, b"-secret", *[b"private"] * (kind == "folder")) if sign in left
    ] == []


def test_it_stays_out_wherever_it_goes_until_it_is_named(gallery, photos, secret):
    gallery.forget(secret)
    moved = secret.rename(photos / "moved.png")
    assert [gallery.add(photos).forgotten for _ in range(2)] == [1, 1]
    assert gallery.add(moved, restore=False).items == 8
    assert (gallery.add(moved).items, gallery.add(photos).items) == (9, 9)


def test_a_folder_stays_out_with_what_is_new_in_it(gallery, photos, secret):
    gallery.forget(photos / "0.png")
    gallery.forget(secret.parent)
    paint(secret.parent / "later/new.png", 77)
    assert gallery.add(photos).forgotten == 3
    assert gallery.add(secret.parent, restore=False).items == gallery.refresh().items == 7
    assert gallery.add(secret.parent / "later").items == gallery.add(photos).items == 8
    assert gallery.add(secret.parent).items == gallery.add(photos).items == 9
    assert gallery.add(photos, restore=True).items == gallery.add(photos).items == 10


def test_a_copy_elsewhere_stays_and_is_named(gallery, photos, secret, capsys):
    shutil.copy(secret, photos / "copy.png")
    gallery.add(photos)
    assert gallery.forget(secret) == 1 and "copy.png" in capsys.readouterr().err
    (photos / "copy.png").rename(photos / "renamed.png")
    assert gallery.add(photos).items == 9


def test_an_age_limit_holds_for_later_scans(gallery, photos):
    assert gallery.forget(older_than="30d") == 1
    os.utime(paint(photos / "old.png", 30), LONG_AGO)
    paint(photos / "new.png", 31)
    report = gallery.add(photos)
    assert (report.added, report.forgotten) == (1, 2)
    assert gallery.add(photos, restore=True).added == 2
    os.utime(paint(photos / "older.png", 32), LONG_AGO)
    assert gallery.add(photos).added == 1


def test_a_date_that_a_sidecar_contradicts_erases_nothing(gallery, secret):
    secret.with_suffix(".png.json").write_text('{"photoTakenTime": {"timestamp": "1777644000"}}')
    assert gallery.forget(older_than="2020-01-01") == 0


def test_a_path_that_the_index_does_not_know_is_named(gallery, photos, secret, tmp_path):
    with pytest.raises(RavelError, match=r"nothing of .*nowhere.*1 items? "):
        gallery.forget(secret, tmp_path / "nowhere", missing_ok=False)
    assert gallery.forget(photos / "1.png", older_than="30d", missing_ok=False) == 0


@pytest.mark.parametrize("named", ["real", "real/inner", "real/inner/a.png"])
@pytest.mark.parametrize("linked", ["real", "real/inner/a.png"])
def test_a_file_that_was_found_through_a_link_is_forgotten(
    gallery, photos, tmp_path, named, linked
):
    paint(tmp_path / "real/inner/a.png", 50)
    (photos / "link.png").symlink_to(tmp_path / linked)
    assert gallery.add(photos).added == 1
    assert gallery.forget(tmp_path / named) == 1


def test_what_a_killed_indexing_left_is_forgotten_too(gallery, photos, tmp_path, monkeypatch):
    def thumbnails():
        return len([*tmp_path.glob("index/thumbnails/*/*")])

    late = paint(photos / "late.png", 60)
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(Store, "put", lambda *_, **__: 1 / 0)
        gallery.add(photos)
    assert thumbnails() == 10
    gallery.forget(late)
    assert thumbnails() == 9
