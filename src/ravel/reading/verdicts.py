"""What a plain yes or no says, given its question."""

from dataclasses import replace

from ravel.reading.bank import PRESENCE, Bank
from ravel.reading.facts import Fact, listed_fact
from ravel.reading.questions import Asked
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


def optional_things(asked: Asked, bank: Bank) -> list[str]:
    """List the things whose presence is asked about. Several kinds of bag are `bag`."""
    optional = [slot.thing for slot in asked.slots if slot.trait == PRESENCE]
    groups = {bank.things[thing].group for thing in optional}
    return (
        [group] if len(optional) > 1 and len(groups) == 1 and (group := groups.pop()) else optional
    )


def _premises(question: str, asked: Asked, bank: Bank) -> list[Fact]:
    """Read what a yes-or-no question supposes."""
    reader = ReplyReader([], asked, bank, "en")
    reader.read(
        [span for span in tag(question, Context.QUESTION).spans if span.act is not Act.DENY]
    )
    things = [fact for fact in reader.facts if fact.thing != bank.subject and not fact.scene]
    return things or reader.facts


def _plain(asked: Asked, bank: Bank) -> Fact | None:
    """Read `none`, in reply to a question about a pattern."""
    patterns = (slot for slot in asked.slots if "plain" in bank.values(slot))
    return next((listed_fact(bank, slot.thing, "plain") for slot in patterns), None)
