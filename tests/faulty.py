"""Jobs that the tests of faults run in other processes, so as to kill or starve them."""

import resource
import sys

import torch
from doubles import WordEncoder
from filming import BlockDetector, CoatEncoder

from ravel import Gallery, RavelError
from ravel.evaluation.runner import evaluate
from ravel.gallery import encoding, footage, surveying  # noqa: F401 (loaded once, before forking)
from ravel.models import engine, runtime, towers  # noqa: F401
from ravel.training import stages, steps


def indexing(folder, media):
    encoding.BATCH, surveying.COMMIT_SECONDS = 4, 0
    surveying.open_detector = lambda name: BlockDetector()
    Gallery(folder, CoatEncoder()).add(media, people=True)


def evaluation(folder, settings):
    evaluate(settings, folder, batch_size=2, encoder=WordEncoder())


def training(folder, recipe):
    runtime.fastest_dtype, steps.CHECKPOINT_SECONDS, steps.WORK_FOR_EACH_SAVE = (
        lambda _: torch.float32,
        0,
        0,
    )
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
