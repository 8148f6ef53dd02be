import json
import time
from datetime import UTC, datetime

import pytest
from filming import film, scene
from PIL import Image

from ravel import RavelError
from ravel.media import dates
from ravel.media.dates import capture_time, check_zone, sidecars_of, stated_times

TWO = datetime(2026, 5, 1, 14)
LONG = "a-name-that-is-too-long-for-takeout-to-keep-it-whole"


@pytest.fixture(autouse=True)
def in_shanghai():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        yield
    time.tzset()


def photo(path, taken=None, offset=None, **options):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({k: v for k, v in {0x9003: taken, 0x9011: offset}.items() if v})
    scene().save(path, exif=exif, **options)
    return str(path)


def xmp(when):
    tag = f'<e:DateTimeOriginal xmlns:e="http://ns.adobe.com/exif/1.0/">{when}</e:DateTimeOriginal>'
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/">{tag}</x:xmpmeta>'.encode()


def takeout(path, hour, day=1):
    seconds = int(datetime(2026, 5, day, hour, tzinfo=UTC).timestamp())
    path.write_text(json.dumps({"photoTakenTime": {"timestamp": str(seconds)}}))


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.heic"])
def test_xmp_inside_dates_a_picture_with_no_exif_date(tmp_path, name):
    path = photo(tmp_path / name, "0000:00:00 00:00:00", xmp=xmp("2026-05-01T14:00:00.5-04:00"))
    assert capture_time(path, video=False) == TWO


def test_a_sidecar_outranks_the_file_and_both_are_stated(tmp_path):
    path = photo(tmp_path / "a.jpg", "2000:01:01 00:00:05")
    (tmp_path / "a.xmp").write_text(
        '<d xmlns:p="http://ns.adobe.com/photoshop/1.0/" p:DateCreated="2026-05-01T14:00"/>'
    )
    assert capture_time(path, video=False) == TWO
    assert stated_times(path, video=False) == [TWO, datetime(2000, 1, 1, 0, 0, 5)]


@pytest.mark.parametrize(
    ("exif", "zone", "hour"),
    [
        ((), None, 6),
        ((), "Europe/Paris", 12),
        (("2026:05:01 14:00:00",), "Europe/Paris", 18),
        (("2000:01:01 00:00:00", "-03:00"), None, 17),
    ],
)
def test_takeouts_utc_is_shown_by_the_best_known_clock(tmp_path, exif, zone, hour):
    takeout(tmp_path / "a.jpg.supplemental-metadata.json", hour)
    assert capture_time(photo(tmp_path / "a.jpg", *exif), video=False, zone=zone) == TWO


@pytest.mark.parametrize(
    ("name", "sidecar"),
    [
        ("a.jpg", "a.jpg.XMP"),
        ("a.jpg", "a.jpg.json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a(2).jpg", "a.jpg.supplemental-metadata(2).json"),
        ("a-edited.jpg", "a.jpg.supplemental-metadata.json"),
        ("PXL_20260501_140000000.MP.jpg", "PXL_20260501_140000000.MP.jpg.supplemental-met.json"),
        (f"{LONG}.jpg", f"{LONG[:46]}.json"),
        ("IMG_1.MP4", "IMG_1.HEIC.json"),
    ],
)
def test_sidecars_are_found_by_name_alone(name, sidecar):
    present = {f"/p/{sidecar}", "/p/b.jpg.json", "/p/a.jpg(3).json"}
    assert sidecars_of(f"/p/{name}", present.__contains__) == [f"/p/{sidecar}"]


def test_a_bad_sidecar_is_passed_over(tmp_path, monkeypatch):
    path = photo(tmp_path / "a.jpg", "2026:05:01 14:00:00")
    monkeypatch.setattr(dates, "MAX_SIDECAR_BYTES", 5000)
    entity = b'<!DOCTYPE x [<!ENTITY d "2001-01-01">]>' + xmp("&d;")
    far = b'{"photoTakenTime": {"timestamp": "253402300799"}}'
    for content in (b"", b"[" * 4000, b"[1]", far, entity, xmp("2001-13"), xmp(2001) + b" " * 5000):
        for name in ("a.jpg.xmp", "a.jpg.json"):
            (tmp_path / name).write_bytes(content)
        assert stated_times(path, video=False) == [TWO]
    assert capture_time(str(tmp_path / "gone.mp4"), video=True) is None


@pytest.mark.parametrize(
    ("written", "tags", "zone"),
    [
        ("06:00:00", {}, None),
        ("08:30:00", {}, "+05:30"),
        ("14:00:00", {}, "camera"),
        ("18:00:00", {"com.samsung.android.utc_offset": "-0400"}, "Europe/Paris"),
        ("01:00:00", {"com.apple.quicktime.creationdate": "2026-05-01T14:00:00+0900"}, None),
        ("06:00:03", {"com.android.version": "16"}, None),
        ("14:00:00", {"compatible_brands": "qt  niko"}, None),
        ("14:00:00", {"handler_name": "GoPro AVC", "firmware": "HD9.01.01.72.00"}, None),
        ("06:00:00", {"handler_name": "GoPro H.265", "firmware": "H23.01.02.20.00"}, None),
    ],
)
def test_a_videos_time_is_read_as_its_maker_meant_it(tmp_path, written, tags, zone):
    tags = tags | {"creation_time": f"2026-05-01T{written}Z"}
    frames = {n / 10: scene() for n in (0, 1, 2, 33, 34)}
    path = film(tmp_path / "a.mp4", frames, tags=tags, options={"movflags": "use_metadata_tags"})
    assert capture_time(str(path), video=True, zone=zone) == TWO


def test_a_video_is_dated_by_its_xmp_or_else_not_at_all(tmp_path):
    path = film(tmp_path / "a.mp4", {0: scene()})
    assert capture_time(str(path), video=True) is None
    box = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + xmp("2026-05-01T14:00:00")
    path.write_bytes(path.read_bytes() + (len(box) + 4).to_bytes(4) + box)
    assert capture_time(str(path), video=True) == TWO


def test_zones_are_normalised():
    given = ["europe/paris", " UTC+2", "-0430", "+00:00", "utc", "Camera"]
    assert [*map(check_zone, given)] == ["Europe/Paris", "+02:00", "-04:30", "UTC", "UTC", "camera"]
    for zone in ("", "Mars/Olympus", "+25:00", "../zone.tab"):
        with pytest.raises(RavelError, match="not a time zone"):
            check_zone(zone)
