"""What a plain yes or no says, given its question."""

from dataclasses import replace

from ravel.reading.bank import Bank
from ravel.reading.facts import Fact, listed_fact
from ravel.reading.phrases import phrases_in
from ravel.reading.questions import Asked, optional_things
from ravel.reading.reply import ReplyReader
from ravel.tagging.labels import Act, Context
from ravel.tagging.tagger import Span, tag


def verdict_facts(
    verdict: Span, question: str, asked: Asked, bank: Bank, *, goes_on: bool
) -> list[Fact]:
    """Return the facts of a yes or a no. If the reply `goes_on`, its other words say which."""
    yes, sure = verdict.act is Act.YES, not verdict.hedged
    premises = _premises(question, asked, bank) if asked.closed and not asked.listed else []
    if not premises and not yes and (plain := _plain(asked, bank)):
        return [replace(plain, sure=sure)]
    premises = premises or [listed_fact(bank, thing) for thing in optional_things(asked, bank)]
    either = len(premises) > 1 and " or " in question
    if yes and goes_on and (either or not asked.closed):
        return []
    if not (yes or either):
        premises = premises[-1:]  # of `a shirt and a tie?`, the last detail is the one at stake
    return [replace(fact, present=yes, sure=sure and not (yes and either)) for fact in premises]


def _premises(question: str, asked: Asked, bank: Bank) -> list[Fact]:
    """Read what a yes-or-no question supposes."""
    reader = ReplyReader([], asked, bank)
    phrases = phrases_in(question, tag(question, Context.QUESTION), bank)
    reader.read([(span, replace(fact, present=True)) for span, fact in phrases])
    things = [fact for fact in reader.facts if fact.thing != bank.subject and not fact.scene]
    # The words are the questioner's, and in a question's order: `his hair long`.
    return [
        listed_fact(bank, fact.head.noun, *fact.head.modifiers)
        if fact.listed and fact.head.noun and len(fact.mentions) == 1 and not fact.scene
        else fact
        for fact in things or reader.facts
    ]


def _plain(asked: Asked, bank: Bank) -> Fact | None:
    """Read `none`, in reply to a question about a pattern."""
    patterns = (slot for slot in asked.slots if "plain" in bank.values(slot))
    return next((listed_fact(bank, slot.thing, "plain") for slot in patterns), None)
