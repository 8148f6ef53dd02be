"""Facts, written as the short captions that an encoder was trained on."""

import random
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from ravel.dialogue import derive_seed
from ravel.dialogue.conduct_rules import apply_rules
from ravel.reading.bank import KIND, PRESENCE, Bank, Slot
from ravel.reading.facts import Fact, listed_fact, without_repeats
from ravel.reading.lexicon import PREPOSITION, keys, lexicon_of
from ravel.reading.vocabulary import load_vocabulary

CAPTION_WORDS = 30  # of facts; with the links and commas, this fits SigLIP's 64 tokens
_MAX_HALVINGS = 32


def caption(facts: Sequence[Fact], bank: Bank, subject: str | None = None) -> str:
    """Join facts as in `a man wearing a red top and jeans, with short hair and a backpack.`"""
    heads = [fact.text for fact in facts if fact.thing == bank.subject]
    head = ", ".join(heads) or subject or listed_fact(bank, bank.subject).text
    rest = [fact for fact in facts if fact.thing != bank.subject]
    runs = [
        f"{link} {(' and ' if link else ', ').join(fact.text for fact in run)}".strip()
        for link, run in groupby(rest, lambda fact: _link(fact, bank))
    ]
    # Words that were harmless apart can meet here: `a waiter`, `black`.
    return apply_rules(f"{head} {', '.join(runs)}".strip())[0] + "."


def captions(facts: Sequence[Fact], bank: Bank) -> list[str]:
    """Write as many captions as it takes for no fact to fall off the end, in the bank's order."""
    order = {name: place for place, name in enumerate(bank.things)}
    facts = sorted(
        without_repeats(facts, bank),
        key=lambda f: (order[f.thing], f.text) if f.thing else (order[bank.subject], ""),
    )
    heads = [fact for fact in facts if fact.thing == bank.subject][:1]
    rest = [fact for fact in facts if fact not in heads]
    return [caption([*heads, *group], bank) for group in _groups(rest)] if facts else []


@lru_cache(maxsize=4096)
def _link(fact: Fact, bank: Bank) -> str:
    """Return the word that joins a fact to its caption, unless the witness gave one."""
    terms = lexicon_of(bank, fact.language).terms(fact.text)
    linked = fact.scene or (terms and terms[0].name == PREPOSITION)
    if fact.topic and not linked:
        return load_vocabulary().topics[fact.topic].link
    return bank.things[fact.thing].link if fact.thing and not linked else ""


def _groups(facts: list[Fact], depth: int = 0) -> list[list[Fact]]:
    """Halve by a hash until each part fits, so that a new fact changes one caption, not all."""
    words = sum(len(keys(fact.text)) + 1 for fact in facts)
    if words <= CAPTION_WORDS or len(facts) == 1 or depth == _MAX_HALVINGS:
        return [facts]
    halves: tuple[list[Fact], list[Fact]] = ([], [])
    for fact in facts:  # what the bank lists stays together as long as it fits
        halves[derive_seed(fact.text, depth) % 2 if depth else fact.thing is None].append(fact)
    return [group for half in halves if half for group in _groups(half, depth + 1)]


def prompts(fact: Fact | None, bank: Bank) -> list[str]:
    """One fact, or none, told of each of the bank's subjects."""
    return [caption([fact] if fact else [], bank, subject) for subject in bank.subjects]


def answer_prompts(slot: Slot, value: str, bank: Bank) -> list[str]:
    if slot.trait == PRESENCE:
        return prompts(listed_fact(bank, slot.thing) if value == "yes" else None, bank)
    if slot.trait == KIND:
        return prompts(listed_fact(bank, value), bank)
    return prompts(listed_fact(bank, slot.thing, value), bank)


def reference_captions(bank: Bank) -> list[str]:
    """A fixed sample of what witnesses say, for the ranker to weigh a caption against."""
    rng = random.Random(0)

    def pick(slot: Slot) -> str:
        values = bank.values(slot)
        return rng.choices(values, [bank.commonness.get(value, 1) for value in values])[0]

    def mention(name: str) -> Fact:
        thing = bank.things[name]
        vague = thing.layers and rng.random() < 0.7  # most people just say `top`
        by_kind = thing.kinds and not (vague or thing.chance or thing.uncountable)
        traits = [] if thing.chance else thing.traits[:1]
        noun = pick(Slot(name, KIND)) if by_kind else name
        return listed_fact(bank, noun, *(pick(Slot(name, trait)) for trait in traits))

    def sample() -> list[Fact]:
        return [
            mention(name)
            for name, thing in bank.things.items()
            if name == bank.subject or rng.random() < thing.typical
        ]

    return [caption(sample(), bank) for _ in range(bank.references)]
