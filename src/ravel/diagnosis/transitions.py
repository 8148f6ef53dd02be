"""Splitting a run into transitions, one for each question, and sampling them (appendix A)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ravel.dialogue import Dialogue, Turn, derive_seed
from ravel.evaluation.runs import Run

IMPROVED_SHARE = 0.25  # 500 of the paper's 2,000 states


@dataclass(frozen=True)
class Transition:
    """A state, the question asked in it, and the target's rank before and after the answer."""

    key: str
    identity: str
    dialogue: Dialogue
    candidates: tuple[str, ...]
    turn: Turn
    rank_before: int
    rank_after: int

    @property
    def round(self) -> int:
        return len(self.dialogue.turns) + 1

    @property
    def gain(self) -> float:
        """The rise in the target's reciprocal rank."""
        return 1 / self.rank_after - 1 / self.rank_before

    @cached_property
    def id(self) -> str:
        """A digest of all that a judge sees, which no spreadsheet takes for a number or date."""
        shown = (self.key, self.dialogue.description, self.dialogue.questions, self.candidates)
        exchange = (self.turn.question, self.turn.answer)
        return "state-" + hashlib.sha256(ascii((shown, exchange)).encode()).hexdigest()[:12]


def transitions_of(run: Run) -> list[Transition]:
    """List a transition for every question of every episode in a run."""
    return [
        Transition(
            episode.key,
            episode.identity,
            Dialogue(episode.description, tuple(episode.turns[:t])),
            tuple(episode.candidates[t]),
            turn,
            *episode.ranks[t : t + 2],
        )
        for episode in run.episodes
        for t, turn in enumerate(episode.turns)
    ]


def sample_transitions(transitions: Sequence[Transition], count: int) -> list[Transition]:
    """Sample valid questions evenly over the rounds, so that a fourth improved the rank.

    Where a round lacks transitions of one outcome, the other makes up the number.
    """
    valid = sorted((s for s in transitions if not s.turn.invalid), key=lambda s: derive_seed(s.id))
    rounds, sample = sorted({transition.round for transition in valid}), []
    for place, number in enumerate(rounds):
        wanted = count // len(rounds) + (place < count % len(rounds))
        better, rest = (
            [
                transition
                for transition in valid
                if transition.round == number and (transition.gain > 0) == improved
            ]
            for improved in (True, False)
        )
        better = better[: max(round(wanted * IMPROVED_SHARE), wanted - len(rest))]
        sample += better + rest[: wanted - len(better)]
    return sample
