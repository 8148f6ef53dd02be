"""Control questioners, which set the baseline that any other questioner should beat."""

import random
from collections.abc import Sequence
from pathlib import Path

from ravel.dialogue import Observation, why_invalid
from ravel.errors import RavelError
from ravel.files import read_text
from ravel.questioners.planner import Planner, passes, possible_questions
from ravel.ranking.grounding import Grounding


class Silent:
    """A questioner that asks nothing: the paper's `Initial` row."""

    def ask(self, observations: Sequence[Observation]) -> list[str | None]:
        return [None] * len(observations)


class AskOnce(Planner):
    """A questioner that asks the planner's first question, and then stops.

    Under the `append` ranker, that can beat asking more questions.
    """

    def ask(self, observations: Sequence[Observation]) -> list[str | None]:
        return [None if seen.dialogue.turns else self._best(seen) for seen in observations]


class RandomQuestioner:
    """A questioner that picks at random among the questions that the planner could ask."""

    looks_at = Planner.looks_at

    def __init__(self, grounding: Grounding) -> None:
        self._grounding = grounding

    def ask(self, observations: Sequence[Observation]) -> list[str | None]:
        return [self._pick(observation) for observation in observations]

    def _pick(self, observation: Observation) -> str | None:
        reading = self._grounding.read(observation.dialogue)
        listed, drawn = possible_questions(reading, observation, self._grounding)
        texts = [q.text for q in listed] + [q.text for q in drawn]
        random.Random(observation.seed).shuffle(texts)
        return next((t for t in texts if passes(t, observation.dialogue.questions)), None)


class FixedQuestioner:
    """A questioner that asks everyone the questions of the file `order`, one to a line.

    Given no file, `ravel evaluate` chooses the order on the validation split.
    """

    def __init__(self, order: Path | None = None) -> None:
        self.questions = [] if order is None else _read_order(order)

    def ask(self, observations: Sequence[Observation]) -> list[str | None]:
        if not self.questions:
            raise RavelError("the fixed questioner needs its option order=FILE here")
        rounds = (len(observation.dialogue.turns) for observation in observations)
        return [self.questions[t] if t < len(self.questions) else None for t in rounds]


def _read_order(path: Path) -> list[str]:
    questions = [" ".join(line.split()) for line in read_text(path).splitlines() if line.strip()]
    for number, question in enumerate(questions):
        if reason := why_invalid(question, questions[:number]):
            raise RavelError(f"{path}: the gate refuses {question!r}: {reason}")
    if not questions:
        raise RavelError(f"{path} holds no question")
    return questions
