"""What a question asks, whoever wrote it."""

import re
from dataclasses import dataclass
from functools import lru_cache

from ravel.reading.bank import KIND, PRESENCE, Bank, Slot
from ravel.reading.facts import listed_fact
from ravel.reading.lexicon import keys, lexicon_of
from ravel.reading.topic_questions import parse_topic_question
from ravel.tagging.labels import Context

_CLOSED = re.compile(r"\s*(is|are|was|were|does|do|did|has|have|had|can|could|any)\b")
_POLITE = re.compile(
    r"\s*(can|could|do) you (please )?(describe|tell|say|provide|recall wh|remember wh)"
)
_CHOICES = 6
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
    text = question.lower()
    return bool(_CLOSED.match(text)) and not _POLITE.match(text)


def context_of(question: str) -> Context:
    """Tell the tagger what kind of question a reply answers."""
    return Context.CLOSED_ANSWER if is_closed(question) else Context.OPEN_ANSWER


@lru_cache(maxsize=4096)
def read_question(question: str, bank: Bank) -> Asked:
    closed = is_closed(question)
    if slots := _own_questions(bank).get(question):
        return Asked(slots, closed, listed=True)
    if bank.topics and parse_topic_question(question):
        return Asked()
    lexicon = lexicon_of(bank)
    terms = [term.name for term in lexicon.terms(question)]
    named = [lexicon.nouns[term][0] for term in terms if term in lexicon.nouns]
    pointed = [lexicon.places[term] for term in terms if term in lexicon.places]
    things = [thing for thing in (*named, *pointed) if thing != bank.subject]
    if not things and bank.default == bank.subject:
        things = [bank.subject]
    found = []
    for name in dict.fromkeys(things):
        thing = bank.things[name]
        aspects = {*terms, *keys(question), "length" if "long" in terms else ""}
        traits = [trait for trait in thing.traits if trait.split()[-1] in aspects]
        found += [Slot(name, trait) for trait in traits or [PRESENCE if thing.chance else KIND]]
    return Asked(tuple(found), closed, supposes=not lexicon.modifiers.keys().isdisjoint(terms))


def optional_things(asked: Asked, bank: Bank) -> list[str]:
    """List the things whose presence is asked about. Several kinds of bag are `bag`."""
    optional = [slot.thing for slot in asked.slots if slot.trait == PRESENCE]
    groups = {bank.things[thing].group for thing in optional}
    return (
        [group] if len(optional) > 1 and len(groups) == 1 and (group := groups.pop()) else optional
    )


def easier_question(slot: Slot, bank: Bank) -> str:
    """Ask about one slot, with choices, for a witness who did not understand a question."""
    if slot.trait == PRESENCE:
        return f"Did you see {listed_fact(bank, slot.thing).text} at all: yes or no?"
    values = sorted(bank.values(slot), key=lambda value: -bank.commonness.get(value, 1))
    choices, trait = ", ".join(values[:_CHOICES]), slot.trait.split()[-1]
    return f"Which is closest to the {trait} of the {slot.thing}: {choices}, or something else?"


def edit_question(fact: str) -> str:
    """Word the turn in which a person types over a fact."""
    return f"And instead of {fact}?"


@lru_cache(maxsize=64)
def _own_questions(bank: Bank) -> dict[str, tuple[Slot, ...]]:
    slots = {slot for question in bank.questions for slot in question.slots}
    slots |= {Slot(name) for name, thing in bank.things.items() if thing.chance}
    easier: dict[str, tuple[Slot, ...]] = {easier_question(slot, bank): (slot,) for slot in slots}
    return easier | {question.text: question.slots for question in bank.questions}


def spell_out_choice(question: str, answer: str) -> str:
    """`B` or `B) ...`, in reply to a multiple-choice question, as the words of that choice."""
    options = dict(_OPTION.findall(question))
    letter = re.match(r"\s*([A-Ea-e])(?:\)|\.?\s*$)(.*)", answer, re.DOTALL)
    if not letter or letter[1].upper() not in options:
        return answer
    return letter[2].strip() or str(options[letter[1].upper()])
