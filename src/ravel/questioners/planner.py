"""The default questioner: it asks what is expected to raise the target's rank the most."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, TypeAdapter

from ravel.dialogue import Floats, Observation, why_invalid
from ravel.dialogue.conduct import screen
from ravel.errors import error_context
from ravel.files import read_text
from ravel.questioners.kinds import kind_sought
from ravel.questioners.topics import DrawnQuestion, are_single_items, draw_questions
from ravel.ranking.grounding import Grounding, with_noise
from ravel.ranking.regions import Pictures
from ravel.reading.bank import PRESENCE, Bank, BankQuestion, Slot
from ravel.reading.dialogue_state import Reading
from ravel.reading.questions import is_closed, read_question
from ravel.reading.vocabulary import BELONGING, OBJECT, UNKNOWN

CLOSED_DISCOUNT = 0.8  # open questions draw out more than they ask for (the paper's section 5.2)
AGAIN_DISCOUNT = 0.25  # what an answer passed over is seldom remembered at the second asking
WORTH_ASKING = 0.0005  # expected gain in log rank
WHETHER, WHICH, SECOND_HAND = 105.0, 65.0, 48.0  # see `_sharpness`
BESIDE_PROBES = 0.5  # a probe knows its doubts, and the stock encoder would outbid it
_ANSWERS = 128  # joint answers simulated for one question, at most
_FLATNESS = 4  # belief in the candidate at rank r falls as 1 / (r + _FLATNESS)


class Planner:
    """Asks the question of most worth. `recall` is a file of values in place of the bank's.

    With a `temperature`, it samples from a softmax over the log of each question's worth.
    """

    looks_at = 256

    def __init__(
        self, grounding: Grounding, recall: Path | None = None, temperature: NonNegativeFloat = 0
    ) -> None:
        self._grounding, self._temperature = grounding, temperature
        self._recall = _read_recall(recall, grounding.banks) if recall else {}

    def ask(self, observations: Sequence[Observation]) -> list[str | None]:
        return [self._best(observation) for observation in observations]

    def _best(self, observation: Observation) -> str | None:
        worth, earlier = self.worth(observation), observation.dialogue.questions
        rng = np.random.default_rng(observation.seed)
        logits = {
            q: np.log(w) + self._temperature * rng.gumbel()
            for q, w in worth.items()
            if w > WORTH_ASKING
        }
        best_first = sorted(logits, key=logits.__getitem__, reverse=True)
        return next((q for q in best_first if passes(q, earlier)), None)

    def worth(self, observation: Observation) -> dict[str, float]:
        """Weigh each possible question by its expected gain and the chance of an answer."""
        reading = self._grounding.read(observation.dialogue)
        listed, drawn = possible_questions(reading, observation, self._grounding)
        # By rank, not by score: each ranker has its own scale, and none is calibrated.
        belief = np.reciprocal(
            np.arange(1, len(observation.candidates.vectors) + 1, dtype=np.float32) + _FLATNESS
        )
        belief /= belief.sum()
        worth = self._worth(listed, reading.bank, observation, belief) if listed else {}
        return worth | {q.text: expected_gain(belief, [q.probabilities]) * q.recall for q in drawn}

    def _worth(
        self, questions: list[BankQuestion], bank: Bank, observation: Observation, belief: Floats
    ) -> dict[str, float]:
        """Weigh each of the bank's own questions by its expected gain."""
        answers = self._grounding.answers(bank)
        pictures = self._grounding.pictures_of(observation.candidates)
        trust = BESIDE_PROBES if answers.fitted else 1
        slots = {s: trust * _sharpness(s, bank, pictures) for q in questions for s in q.slots}
        probabilities = answers.probabilities(slots, pictures)
        probabilities |= {
            slot: probe.probabilities(observation.candidates.arrays)
            for slot, probe in answers.fitted.items()
        }
        earlier = observation.dialogue.questions
        touched = {slot for text in earlier for slot in read_question(text, bank).slots}
        return {
            question.text: expected_gain(belief, _outcomes(question, probabilities))
            * self._recall.get(question.text, question.recall)
            * (CLOSED_DISCOUNT if is_closed(question.text) else 1)
            * (1 if touched.isdisjoint(question.slots) else AGAIN_DISCOUNT)
            for question in questions
        }


def _read_recall(path: Path, banks: Sequence[Bank]) -> dict[str, float]:
    with error_context(path):
        values = TypeAdapter(dict[str, PositiveFloat]).validate_python(
            tomllib.loads(read_text(path))
        )
        if unknown := values.keys() - {q.text for bank in banks for q in bank.questions}:
            raise ValueError(f"no bank has the question {min(unknown)!r}")
    return values


def possible_questions(
    reading: Reading, observation: Observation, grounding: Grounding
) -> tuple[list[BankQuestion], list[DrawnQuestion]]:
    """List the bank's questions and the vocabulary's that make sense for what is sought."""
    candidates = observation.candidates.vectors
    if not (reading.bank.topics and len(candidates)):
        return reading.askable(), []
    kind = kind_sought(reading.noun, candidates, grounding.texts)
    if kind in (UNKNOWN, OBJECT) and are_single_items(candidates, grounding):
        kind = BELONGING
    return reading.askable(kind), [*draw_questions(reading, kind, candidates, grounding)]


def passes(question: str, earlier: Sequence[str]) -> bool:
    """Tell whether the gate and conduct let a question by. It may repeat the witness's noun."""
    return not why_invalid(question, earlier) and not screen(question)[1]


def _sharpness(slot: Slot, bank: Bank, pictures: Pictures) -> float:
    """How decisively a picture is taken to settle a slot, in log-odds for each unit of cosine.

    Asked for the colour of shoes, a whole picture mostly reports the colour of the top. Taken at
    face value, that would make every question about a colour look like news.
    """
    if slot.trait == PRESENCE:
        return WHETHER
    borrowed = slot.thing != bank.default and slot.trait in bank.things[bank.default].traits
    is_apart = pictures.has_regions and bank.things[slot.thing].region
    return SECOND_HAND if borrowed and not is_apart else WHICH


def _outcomes(question: BankQuestion, probabilities: dict[Slot, Floats]) -> list[Floats]:
    """P(answer | candidate) for each part of a question. Only a hat that is there has a colour."""
    parts = {slot: probabilities[slot] for slot in question.slots}
    for slot in question.slots:
        if slot.trait != PRESENCE and (whether := Slot(slot.thing)) in parts:
            there, absent = parts[whether][:-1], parts[whether][-1:]
            told = (there[:, None] * parts.pop(slot)).reshape(-1, absent.shape[1])
            parts[whether] = np.concatenate([told, absent])
    return list(parts.values())


def expected_gain(belief: Floats, slots: Sequence[Floats]) -> float:
    """The fall in the target's log rank, averaged over who it is and what the witness says.

    `belief` [K] is in rank order. Each slot is P(answer | candidate), [answers, K].
    """
    heard = np.ones((1, len(belief)), np.float32)
    for probabilities in slots:
        heard = (heard[:, None] * with_noise(probabilities, 1 / len(probabilities))).reshape(
            -1, len(belief)
        )
        if len(heard) > _ANSWERS:
            heard = _thinned(heard, heard @ belief)
    joint = heard * belief  # P(answer, target)
    log_rank = np.log(np.arange(1, len(belief) + 1, dtype=np.float32))
    reranked = np.sort(joint, axis=1)[:, ::-1]
    return float(((joint - reranked) @ log_rank).sum() / joint.sum())


def _thinned(heard: Floats, likelihood: Floats) -> Floats:
    """An evenly spaced sample of the answers, each weighted to stand for those passed over.

    Keeping only the likeliest would drop the rare answers, which are the ones that tell most.
    """
    total = likelihood.cumsum()
    points = (np.arange(_ANSWERS) + 0.5) / _ANSWERS * total[-1]
    kept, counts = np.unique(np.searchsorted(total, points), return_counts=True)
    weights = (counts / _ANSWERS / likelihood[kept]).astype(np.float32)
    thinned: Floats = heard[kept] * weights[:, None]
    return thinned
