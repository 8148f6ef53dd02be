"""The default questioner: it asks what is expected to raise the target's rank the most."""

from collections.abc import Sequence

import numpy as np

from ravel.dialogue import Floats, Observation, why_invalid
from ravel.ranking.grounding import Grounding, with_slips
from ravel.reading.bank import KIND, PRESENCE, BankQuestion
from ravel.reading.facts import settles
from ravel.reading.questions import is_closed
from ravel.reading.reader import Reading

CLOSED_DISCOUNT = 0.8  # open questions draw out more than they ask for (the paper's section 5.2)
WORTH_ASKING = 0.0005  # expected gain in log rank
_ANSWERS = 48  # the likeliest joint answers to a question are simulated
_FLATNESS = 4  # belief in the candidate at rank r falls as 1 / (r + _FLATNESS)


class Planner:
    looks_at = 256

    def __init__(self, grounding: Grounding) -> None:
        self._grounding = grounding

    def ask(self, observations: Sequence[Observation]) -> list[str | None]:
        return [self._best(observation) for observation in observations]

    def _best(self, observation: Observation) -> str | None:
        reading = self._grounding.read(observation.dialogue)
        questions = askable(reading)
        if not questions:
            return None
        slots = list(dict.fromkeys(slot for question in questions for slot in question.slots))
        vectors = observation.candidates.vectors
        chances = self._grounding.answers(reading.bank).chances(slots, vectors)
        # By rank, not by score: each ranker has its own scale, and none is calibrated.
        belief = 1 / np.arange(1 + _FLATNESS, 1 + _FLATNESS + len(vectors), dtype=np.float32)
        belief /= belief.sum()
        worth = {
            question.text: expected_gain(belief, [chances[slot] for slot in question.slots])
            * question.recall
            * (CLOSED_DISCOUNT if is_closed(question.text) else 1)
            for question in questions
        }
        best_first = sorted(worth, key=worth.__getitem__, reverse=True)
        earlier = observation.dialogue.questions
        return next(
            (q for q in best_first if worth[q] > WORTH_ASKING and not why_invalid(q, earlier)), None
        )


def expected_gain(belief: Floats, slots: Sequence[Floats]) -> float:
    """The fall in the target's log rank, averaged over who it is and what the witness says.

    `belief` [K] is in rank order. Each slot is P(answer | candidate), [answers, K].
    """
    heard = np.ones((1, len(belief)), np.float32)
    for chances in slots:
        heard = (heard[:, None] * with_slips(chances, 1 / len(chances))).reshape(-1, len(belief))
        heard = heard[np.argsort(-(heard @ belief), kind="stable")[:_ANSWERS]]
    joint = heard * belief  # P(answer, target)
    log_rank = np.log(np.arange(1, len(belief) + 1, dtype=np.float32))
    reranked = np.sort(joint, axis=1)[:, ::-1]
    return float(((joint - reranked) @ log_rank).sum() / joint.sum())


def askable(reading: Reading) -> list[BankQuestion]:
    """The questions that ask nothing already told and take nothing untold for granted."""
    bank, told = reading.bank, reading.told()
    there = set()
    for fact in reading.facts:
        if fact.present:
            kinds = (v for slot, v in settles(fact, bank).items() if slot.trait == KIND)
            there |= {fact.thing, *next(kinds, ())}

    def fits(question: BankQuestion) -> bool:
        slots = question.slots
        supposed = {s.thing for s in slots if s.trait != PRESENCE and bank.things[s.thing].chance}
        return (
            told.isdisjoint(slots)
            and supposed <= there
            and not (question.needs and there.isdisjoint(question.needs))
        )

    return list(filter(fits, bank.questions))
