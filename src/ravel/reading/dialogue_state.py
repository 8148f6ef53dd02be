"""What is known at one point of a dialogue, and what is left to ask."""

from dataclasses import dataclass

from ravel.reading.bank import KIND, PRESENCE, Bank, BankQuestion, Slot
from ravel.reading.corrections import Target
from ravel.reading.facts import Fact, name_of, settles
from ravel.reading.mentions import covered_by, kind_of
from ravel.reading.questions import read_question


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
    `unread` is true if that reply was in a language that Ravel cannot read.
    """

    bank: Bank
    facts: tuple[Fact, ...] = ()
    spent: frozenset[Slot] = frozenset()
    pending: str | None = None
    ambiguity: Ambiguity | None = None
    unread: bool = False

    @property
    def follow_up(self) -> str | None:
        """The question that the conversation calls for, before any new one."""
        return self.ambiguity.question(self.bank) if self.ambiguity else self.pending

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
        asked = read_question(question, self.bank)
        if any(listed.text == question for listed in self.bank.questions):
            return any(listed.text == question for listed in self.askable())
        return bool(question) and self.told().isdisjoint(asked.slots)

    def askable(self) -> list[BankQuestion]:
        """List the questions that ask nothing already told and take nothing untold for granted."""
        bank, told = self.bank, self.told()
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
                and not (question.needs and there.isdisjoint(question.needs))
            )

        return list(filter(fits, bank.questions))
