"""A run as the steps that it took, and the paper's sample of them (appendix A)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ravel.dialogue import Dialogue, Turn, derive_seed
from ravel.evaluation.runs import Run

IMPROVED_SHARE = 0.25  # 500 of the paper's 2,000 states


@dataclass(frozen=True)
class Step:
    """A state, the question asked in it, and the target's rank before and after the answer."""

    key: str
    identity: str
    dialogue: Dialogue
    candidates: tuple[str, ...]
    turn: Turn
    before: int
    after: int

    @property
    def round(self) -> int:
        return len(self.dialogue.turns) + 1

    @property
    def gain(self) -> float:
        """In reciprocal rank."""
        return 1 / self.after - 1 / self.before

    @cached_property
    def id(self) -> str:
        """Of all that a judge is shown. No spreadsheet takes it for a number or a date."""
        shown = (self.key, self.dialogue.description, self.dialogue.questions, self.candidates)
        told = (self.turn.question, self.turn.answer)
        return "state-" + hashlib.sha256(ascii((shown, told)).encode()).hexdigest()[:12]


def steps_of(run: Run) -> list[Step]:
    return [
        Step(
            played.key,
            played.identity,
            Dialogue(played.description, tuple(played.turns[:t])),
            tuple(played.candidates[t]),
            turn,
            *played.ranks[t : t + 2],
        )
        for played in run.played
        for t, turn in enumerate(played.turns)
    ]


def sample_steps(steps: Sequence[Step], count: int) -> list[Step]:
    """Valid questions, as many from each round, of which a fourth improved the rank.

    Where a round lacks steps of one outcome, the other makes up the number.
    """
    valid = sorted((s for s in steps if not s.turn.invalid), key=lambda s: derive_seed(s.id))
    rounds, sample = sorted({step.round for step in valid}), []
    for place, number in enumerate(rounds):
        wanted = count // len(rounds) + (place < count % len(rounds))
        better, rest = (
            [step for step in valid if step.round == number and (step.gain > 0) == improved]
            for improved in (True, False)
        )
        better = better[: max(round(wanted * IMPROVED_SHARE), wanted - len(rest))]
        sample += better + rest[: wanted - len(better)]
    return sample
