"""Jobs that the tests of faults run in other processes, so as to kill or starve them."""

import os
import resource
import sys

from doubles import WordEncoder
from filming import BlockDetector, CoatEncoder

from ravel import Gallery, RavelError
from ravel.evaluation.runner import evaluate
from ravel.index.ingest import (
    detection,
    encoding,
    frames,  # noqa: F401 (loaded once, before forking)
    part_indexer,
)
from ravel.models.encoders import stock  # noqa: F401
from ravel.models.llm.local import engine  # noqa: F401
from ravel.training import stages, step_loop


def indexing(folder, media):
    encoding.BATCH, part_indexer.COMMIT_SECONDS = 4, 0
    part_indexer.open_detector = detection.open_detector = lambda name: BlockDetector()
    Gallery(folder, CoatEncoder()).add(media, people=True)


def evaluation(folder, settings):
    evaluate(settings, folder, batch_size=2, encoder=WordEncoder())


def training(folder, recipe):
    os.environ["RAVEL_DTYPE"] = "float32"
    step_loop.CHECKPOINT_SECONDS = step_loop.WORK_FOR_EACH_SAVE = 0
    stages.train(recipe, folder)


def run(job, folder, given, ready, room=None):
    """No file can grow past `room` bytes. An error that the command would explain exits with 3."""
    if room:
        sys.stderr = open("/dev/null", "w")  # noqa: PTH123, SIM115
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    ready.set()
    try:
        job(folder, given)
    except (RavelError, OSError):
        sys.exit(3)
