"""Kills at random moments, a full disk, and damage. RAVEL_KILLS sets the kills of each job."""

import multiprocessing
import os
import random
import signal
import time
from pathlib import Path

import faulty
import pytest
from doubles import WordEncoder, paint
from filming import CoatEncoder, crossing, scene

from ravel import Gallery, RavelError
from ravel.evaluation.runner import Settings
from ravel.evaluation.runs import Episode
from ravel.training.step_loop import read_checkpoint

KILLS = int(os.environ.get("RAVEL_KILLS", "3"))


def items(folder):
    found = Gallery(folder, CoatEncoder()).catalog
    return [
        (name, vector.tobytes())
        for name, vector in zip(found.items().paths, found.items().vectors, strict=True)
    ]


def dialogues(folder):
    path = folder / "dialogues.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [Episode.model_validate_json(line).model_dump_json(exclude={"spent"}) for line in lines]


def steps(folder):
    saved = [(path.stem, read_checkpoint(path)) for path in sorted(folder.glob("*.checkpoint"))]
    return [
        (stage, number, record["loss"], record["gradient_norm"])
        for stage, checkpoint in saved
        for number, record in enumerate(checkpoint["history"])
    ]


@pytest.fixture(params=["indexing", "evaluation", "training"])
def job(request, tmp_path, drawn, recipe, monkeypatch):
    """A function that starts the job in a folder, and one that lists what it has committed."""
    if request.param == "indexing":
        given, committed = crossing(tmp_path / "media" / "yard.mp4").parent, items
        for number in range(24):
            scene(red=number / 24, green=0.9).save(given / f"{number}.png")
    elif request.param == "evaluation":
        given, committed = Settings(dataset=drawn), dialogues
    else:
        given, committed = recipe(stages="lookforward sft pool grpo"), steps
    monkeypatch.setenv("PYTHONPATH", str(Path(faulty.__file__).parent))
    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(["faulty"])

    def start(folder, seconds=120, room=None):
        ready, work = forking.Event(), getattr(faulty, request.param)
        process = forking.Process(target=faulty.run, args=(work, folder, given, ready, room))
        process.start()
        ready.wait(120)
        began = time.monotonic()
        process.join(seconds)
        process.kill()
        process.join()
        return process.exitcode, time.monotonic() - began

    return start, committed


def test_neither_a_kill_nor_a_full_disk_loses_or_repeats_anything(job, tmp_path):
    (start, committed), rng = job, random.Random(0)
    status, seconds = start(tmp_path / "whole")
    expected, folder, before, kills = committed(tmp_path / "whole"), tmp_path / "0", [], 0
    assert status == 0 and expected
    assert start(folder, room=5000)[0] == 3
    while True:
        patience = rng.uniform(0.05, 0.9) * seconds if kills < KILLS else 120
        status, took = start(folder, patience)
        now = committed(folder)
        assert set(before) <= set(now) <= set(expected) and len(set(now)) == len(now)
        assert status in (0, -signal.SIGKILL)
        if status:
            before, kills = now, kills + 1
            continue
        assert sorted(now) == sorted(expected)
        if kills >= KILLS:
            break
        seconds = seconds if before else took
        folder, before = folder.with_name(str(int(folder.name) + 1)), []


@pytest.mark.parametrize(
    "part", ["items.lance/data/*", "items.lance/_versions/*.manifest", "index.json"]
)
def test_a_damaged_index_is_named_and_left_alone(tmp_path, part):
    Gallery(index := tmp_path / "index", WordEncoder()).add(paint(tmp_path / "a.png", 1))
    for path in index.glob(part):
        os.truncate(path, path.stat().st_size // 2)
    held = {path: path.read_bytes() for path in index.rglob("*") if path.is_file()}
    for act in (lambda g: g.search("a man"), lambda g: g.add(paint(tmp_path / "b.png", 2))):
        with pytest.raises(RavelError, match=str(index)):
            act(Gallery(index, WordEncoder()))
    assert all(path.read_bytes() == content for path, content in held.items())


def test_a_damaged_checkpoint_is_named(tmp_path):
    (path := tmp_path / "sft.checkpoint").write_bytes(b"PK half of it")
    with pytest.raises(RavelError, match=r"sft\.checkpoint is damaged: delete it"):
        read_checkpoint(path)
