"""Which frames of a still scene become items."""

from types import SimpleNamespace

import numpy as np
import pytest
from filming import film, scene

from ravel.index.ingest.frames import _Keyframes, extract_parts
from ravel.index.parts import FileSettings
from ravel.media.video import Video

PINK = (240, 120, 170)


def picked(seconds, draw, fps=1):
    """Return the times picked of a noisy grey scene, on whose cells `draw(cells, time)` paints."""
    keyframes, times = _Keyframes(), []
    noise = np.random.default_rng(0).normal(128, 3, (17, 96, 96, 3)).astype(np.int16)
    for n in range(seconds * fps):
        draw(cells := noise[n % 17].copy(), n / fps)
        if keyframes.update(SimpleNamespace(time=n / fps, image=lambda side: None), cells):
            times.append(n / fps)
    return times


@pytest.mark.parametrize("side", [6, 18])
def test_a_thing_that_lies_in_a_still_scene_is_in_an_item(tmp_path, side):
    frames = {time: scene() for time in np.arange(36) / 2}
    for time in np.arange(12, 24) / 2:
        frames[time].paste(PINK, (100, 80, 100 + side, 80 + side))
    with Video(str(film(tmp_path / "a.mp4", frames))) as video:
        parts = [part for _, found in extract_parts(video, FileSettings(), None) for part in found]
    assert [6 <= part.locations[0].time < 12 for part in parts] == [False, True, False]


def test_a_small_thing_that_passes_is_in_an_item():
    def cat(cells, time):
        if 10 <= time < 14:
            cells[60:66, (left := int(time - 10) * 20) : left + 8] = 20

    assert 10 in picked(20, cat)


def test_clocks_and_leaves_soon_stop_counting_and_hide_nothing_else():
    random = np.random.default_rng(0)
    digits = 128 + 120 * random.integers(2, size=(10, 4, 3, 1))

    def yard(cells, time):
        for place, unit in enumerate((600, 60, 10, 1)):
            cells[2:6, 4 * place : 4 * place + 3] = digits[int(time // unit) % 10]
        if time % 7 < 3:
            cells[30:40, 80:90] = random.integers(40, 200, (10, 10, 1))
        if time >= 900:
            cells[70:74, 40:44] = PINK

    times = picked(1000, yard)
    assert len(times) <= 8 and [time for time in times if time > 300] == [901]
