"""What is known at one point of a dialogue, and what is left to ask."""

from dataclasses import dataclass
from functools import cached_property

from ravel.reading.bank import KIND, PRESENCE, Bank, BankQuestion, Slot
from ravel.reading.corrections import Target
from ravel.reading.facts import Fact, name_of, settles
from ravel.reading.mentions import covered_by, kind_of
from ravel.reading.nouns import Noun, noun_sought
from ravel.reading.questions import read_question
from ravel.reading.topic_questions import parse_topic_question
from ravel.reading.vocabulary import BELONGING, load_vocabulary


@dataclass(frozen=True)
class Ambiguity:
    """A correction that could mean any of several things."""

    words: Fact
    options: tuple[Target, ...]

    def choices(self, bank: Bank) -> list[str]:
        return [f"the {name_of(fact, bank, mention)}" for fact, mention in self.options]

    def question(self, bank: Bank) -> str:
        *others, last = self.choices(bank)
        return f"Which was {self.words.text}: {', '.join(others)} or {last}?"


@dataclass(frozen=True)
class Reading:
    """The facts so far. `spent` holds the slots that were asked about, and need no more asking.

    `pending` is the question that the latest reply left open, or an easier one in its place.
    `unread` is true if that reply was in a language that Ravel cannot read. `spent_topics` holds
    the wordings of the vocabulary's topics that were asked.
    """

    bank: Bank
    facts: tuple[Fact, ...] = ()
    spent: frozenset[Slot] = frozenset()
    pending: str | None = None
    ambiguity: Ambiguity | None = None
    unread: bool = False
    spent_topics: frozenset[str] = frozenset()

    @property
    def follow_up(self) -> str | None:
        """The question that the conversation calls for, before any new one."""
        return self.ambiguity.question(self.bank) if self.ambiguity else self.pending

    @cached_property
    def noun(self) -> Noun:
        """The noun for what is sought, and the kinds of thing that it can mean."""
        return noun_sought(self.facts, self.bank)

    def told(self) -> set[Slot]:
        """Return the slots that need no asking."""
        bank, told = self.bank, set(self.spent)
        closed: list[str] = []
        for fact in self.facts:
            if fact.present:
                told |= settles(fact, bank).keys()
                closed += [name for m in fact.mentions for name in covered_by(m, bank)]
            elif fact.thing and fact.head.noun == fact.thing and not fact.head.modifiers:
                closed += [fact.thing, *bank.members(fact.thing)]
        return told | {
            Slot(name, trait)
            for name in closed
            for trait in (PRESENCE, KIND, *bank.things[name].traits)
        }

    def can_ask(self, question: str) -> bool:
        """Tell whether a question, whoever wrote it, is still one to ask."""
        if self.bank.topics and (parsed := parse_topic_question(question)):
            return parsed.topic.text not in self.spent_topics
        asked = read_question(question, self.bank)
        if any(listed.text == question for listed in self.bank.questions):
            return any(listed.text == question for listed in self.askable())
        return bool(question) and self.told().isdisjoint(asked.slots)

    def askable(self, kind: str | None = None) -> list[BankQuestion]:
        """List the questions that ask nothing already told and take nothing untold for granted.

        They make sense for this `kind` of thing, by default any that the words could mean.
        """
        bank, told = self.bank, self.told()
        kinds = [kind] if kind else self.noun.kinds or [BELONGING]
        lineage = {name for each in kinds for name in load_vocabulary().lineage(each)}
        mentions = [mention for fact in self.facts if fact.present for mention in fact.mentions]
        there = {name for m in mentions for name in (m.thing, kind_of(m, bank))}

        def fits(question: BankQuestion) -> bool:
            slots = question.slots
            supposed = {
                s.thing for s in slots if bank.things[s.thing].chance and Slot(s.thing) not in slots
            }
            return (
                told.isdisjoint(slots)
                and supposed <= there
                and not (bank.topics and question.of and lineage.isdisjoint(question.of))
                and not (question.needs and there.isdisjoint(question.needs))
            )

        return list(filter(fits, bank.questions))
