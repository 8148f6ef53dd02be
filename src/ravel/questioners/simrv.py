"""SimRV's template questioner (Liang and Albanie, 2023), as the paper adapts it to people.

It asks what the person is doing, where, what they carry, its colour, and where that thing is.
"""

import re
from collections.abc import Sequence

from ravel.dialogue import Dialogue, Observation, clean_answer

_PERSON = re.compile(r"\b(man|woman|boy|girl|lady|child)\b")
_ACTION = re.compile(r"^(?:s?he|they|the \w+) (?:is|are|was|were) (\w+ing\b[^.,]*)")
_OBJECT = re.compile(
    r"(?<!not )\b(?:carrying|holding|with) (?:an?|the) ([\w -]+?)(?= (?:and|in|on|over)\b|[.,]|$)"
)
_BAG = re.compile(r"\b(shoulder bag|backpack|handbag|suitcase|purse|bag)\b")
_COLOUR = re.compile(r"\b(black|white|gr[ae]y|red|blue|green|yellow|brown|pink|purple)\b")


class SimRV:
    """A questioner that fills five fixed templates with words from the earlier answers."""

    def ask(self, observations: Sequence[Observation]) -> list[str | None]:
        return [_question(observation.dialogue) for observation in observations]


def _question(dialogue: Dialogue) -> str | None:
    answers = [clean_answer(turn.answer).lower() for turn in dialogue.turns] + [""] * 4
    person = _first(_PERSON, dialogue.description.lower()) or "person"
    thing = _first(_OBJECT, answers[2]) or _first(_BAG, answers[2]) or "object"
    thing = " ".join(_COLOUR.sub("", thing).split()) or "object"
    coloured = f"{_first(_COLOUR, answers[3])} {thing}".strip()
    templates = [
        f"What is the {person} doing?",
        f"Where is the {person} {_first(_ACTION, answers[0]) or 'located'}?",
        f"What object is the {person} carrying or holding?",
        f"What color is the {thing}?",
        f"Where exactly is the {coloured} kept?",
    ]
    return templates[len(dialogue.turns)] if len(dialogue.turns) < len(templates) else None


def _first(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return match[1] if match else ""
