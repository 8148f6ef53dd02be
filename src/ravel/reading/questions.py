"""What a question asks, whoever wrote it."""

import re
from dataclasses import dataclass
from functools import lru_cache

from ravel.reading.bank import KIND, PRESENCE, Bank, Slot
from ravel.reading.lexicon import lexicon_of, normalise

_CLOSED = re.compile(r"\s*(is|are|was|were|does|do|did|has|have|had|can|could|any)\b")
_POLITE = re.compile(
    r"\s*(can|could|do) you (please )?(describe|tell|say|provide|recall wh|remember wh)"
)
_OPTION = re.compile(r"(?<!\w)([A-E])\)\s*(.+?)(?=\s+[A-E]\)|\n|$)")


@dataclass(frozen=True)
class Asked:
    """`closed` questions can be answered yes or no; `listed` ones are the bank's own."""

    slots: tuple[Slot, ...] = ()
    closed: bool = False
    listed: bool = False
    supposes: bool = False  # it puts a colour or the like to the witness: `was it red?`

    @property
    def things(self) -> list[str]:
        return list(dict.fromkeys(slot.thing for slot in self.slots))


def is_closed(question: str) -> bool:
    text = normalise(question)
    return bool(_CLOSED.match(text)) and not _POLITE.match(text)


@lru_cache(maxsize=4096)
def read_question(question: str, bank: Bank) -> Asked:
    closed = is_closed(question)
    for listed in bank.questions:
        if listed.text == question:
            return Asked(listed.slots, closed, listed=True)
    lexicon = lexicon_of(bank)
    terms = lexicon.terms(normalise(question))
    named = [lexicon.nouns[term][0] for term in terms if term in lexicon.nouns]
    pointed = [lexicon.places[term] for term in terms if term in lexicon.places]
    things = [thing for thing in (*named, *pointed) if thing != bank.subject]
    if not things and bank.default == bank.subject:
        things = [bank.subject]
    slots = []
    for name in dict.fromkeys(things):
        thing = bank.things[name]
        aspects = {*terms, "length" if "long" in terms else ""}
        traits = [trait for trait in thing.traits if trait.split()[-1] in aspects]
        slots += [Slot(name, trait) for trait in traits or [PRESENCE if thing.chance else KIND]]
    return Asked(tuple(slots), closed, supposes=not lexicon.modifiers.keys().isdisjoint(terms))


def spell_out_choice(question: str, answer: str) -> str:
    """`B` or `B) ...`, in reply to a multiple-choice question, as the words of that choice."""
    options = dict(_OPTION.findall(question))
    letter = re.match(r"\s*([A-Ea-e])(?:\)|\.?\s*$)(.*)", answer, re.DOTALL)
    if not letter or letter[1].upper() not in options:
        return answer
    return letter[2].strip() or str(options[letter[1].upper()])
