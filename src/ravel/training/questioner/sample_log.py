"""The log of every question that GRPO samples, with its answer, ranks and reward."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from ravel import distributed
from ravel.dialogue import Turn
from ravel.files import append_lines, replacing, resume_lines

SAMPLES = "samples.jsonl"


class Sample(BaseModel):
    """One sampled question, and the dialogue that it continued."""

    step: int = 0
    identity: str
    description: str
    history: tuple[Turn, ...]
    question: str
    answer: str
    invalid: str | None
    rank_before: int
    rank_after: int
    reward: float


class SampleLog:
    """Appends each step's samples to a training's folder. A step that is run again shows once."""

    def __init__(self, out: Path) -> None:
        self._path, self._is_open = out / SAMPLES, False

    def write(self, step: int, samples: Iterable[Sample]) -> None:
        if not self._is_open:
            earlier = [one for one in resume_lines(self._path, Sample) if one.step < step]
            if distributed.is_main():
                with replacing(self._path) as file:
                    file.writelines(f"{one.model_dump_json()}\n".encode() for one in earlier)
            self._is_open = True
        append_lines(self._path, (one.model_copy(update={"step": step}) for one in samples))
