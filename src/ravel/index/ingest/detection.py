"""Detecting the people in a video's frames, several at once, with a journal to resume from."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL.Image import Image
from pydantic import BaseModel

from ravel.dialogue import Floats
from ravel.files import append_lines, cache_folder, resume_lines
from ravel.index.schema import file_id
from ravel.index.storage import make_folder, remove_folder

if TYPE_CHECKING:
    from ravel.models.detector import Detector

Detect = Callable[[Image, int], Floats]  # a picture and the detector's input size -> [people, 5]
DetectLater = Callable[[float, Image], Future[Floats]]  # given a frame's time and picture

# A person in a photo has one chance to be found, and in a video many.
PHOTO_SIDE, FRAME_SIDE = 576, 480
_MOST_WORKERS = 4


class _FrameDetections(BaseModel):
    time: float
    people: list[list[float]]


@lru_cache(maxsize=1)
def open_detector(name: str) -> "Detector":
    from ravel.models.detector import Detector  # torch takes seconds to import

    return Detector(name)


def journal_folder(index: Path) -> Path:
    """Return the folder of detection journals. It is local, since an object store cannot append."""
    return (
        index / ".detections" if isinstance(index, Path) else cache_folder() / file_id(str(index))
    )


def drop_journals(index: Path) -> None:
    """Delete the detections that were kept so that an interrupted video could resume."""
    remove_folder(journal_folder(index))


@contextmanager
def detecting(detector: str, journal: Path) -> Iterator[DetectLater]:
    """Yield a function that starts on one frame of a video, unless `journal` has that frame.

    A frame's products are too small to share well among cores, so workers take the frames in turn.
    """
    known = {found.time: found.people for found in resume_lines(journal, _FrameDetections)}
    workers: deque[tuple[ThreadPoolExecutor, Detect]] = deque()
    writing = threading.Lock()

    def run(detect: Detect, time: float, image: Image) -> Floats:
        people = detect(image, FRAME_SIDE)
        with writing:
            make_folder(journal.parent)
            append_lines(journal, [_FrameDetections(time=time, people=people.tolist())])
        return people

    def start(time: float, image: Image) -> Future[Floats]:
        if time in known:
            done: Future[Floats] = Future()
            done.set_result(np.array(known[time], np.float32).reshape(-1, 5))
            return done
        if not workers:
            workers.extend(_workers(open_detector(detector)))
        workers.rotate()
        pool, detect = workers[0]
        return pool.submit(run, detect, time, image)

    try:
        yield start
    finally:
        for pool, _ in workers:
            pool.shutdown(cancel_futures=True)


def _workers(detector: "Detector") -> list[tuple[ThreadPoolExecutor, Detect]]:
    """Divide the cores among threads, each of which keeps the activations of its last frame."""
    import torch

    from ravel.models.devices import worker_pool

    count = min(cores := torch.get_num_threads(), _MOST_WORKERS)
    return [(worker_pool(1, cores // count), detector.following()) for _ in range(count)]
