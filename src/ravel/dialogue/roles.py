"""The three roles. Each takes a batch, and a result must not depend on the rest of its batch."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from ravel.dialogue.records import Dialogue, Floats, Memory, Observation


@runtime_checkable
class Ranker(Protocol):
    def score(self, dialogues: Sequence[Dialogue]) -> Floats:
        """Score the whole gallery for each dialogue, higher is better. -> [B, N]."""


@runtime_checkable
class Questioner(Protocol):
    """Sees the best 4 candidates, or as many as its attribute `looks_at` says."""

    def ask(self, observations: Sequence[Observation]) -> Sequence[str | None]:
        """The next question for each observation, or None where nothing is worth asking."""


@runtime_checkable
class Witness(Protocol):
    def answer(self, memories: Sequence[Memory], questions: Sequence[str]) -> Sequence[str]:
        """Answer each question from the memory beside it."""
