"""Facts: the witness's own phrases, each with its stance and what it is about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ravel.reading.bank import Bank, Slot
from ravel.reading.languages import load_language
from ravel.reading.lexicon import (
    ARTICLE,
    CONJUNCTION,
    PREPOSITION,
    UNLISTED,
    Lexicon,
    keys,
    lexicon_of,
)
from ravel.reading.mentions import Mention, find_mentions, is_among, slots_of
from ravel.reading.vocabulary import load_vocabulary

_PRONOUN = re.compile(r"\bones?\b(?! (?:side|of|shoulder|arm|hand|leg))")
_ADJECTIVES = 4  # the most words that read well before a noun


@dataclass(frozen=True)
class Fact:
    """A phrase as it was typed, in lower case. `not a red hat` is `a red hat`, not `present`.

    It is `listed` if the bank has all of its words. A `scene` is the surroundings of what is
    sought. `turn` rises with each reply that adds facts. `topic` is the vocabulary's topic that it
    answers, if any.
    """

    text: str
    mentions: tuple[Mention, ...]
    language: str = "en"
    listed: bool = True
    present: bool = True
    sure: bool = True
    scene: bool = False
    turn: int = 0
    topic: str | None = None

    @property
    def head(self) -> Mention:
        return self.mentions[0]

    @property
    def thing(self) -> str | None:
        return self.head.thing

    def __str__(self) -> str:
        text = self.text
        if not self.present:
            acts = re.match(r"\w{3,}ing (an?|any\w*|the)\b", text)  # `riding a bike`
            named = re.sub(r"^(an?|any|the|his|her|their|my) ", "", text)
            no_thing = self.topic and not load_vocabulary().topics[self.topic].link
            is_quality = self.head.modifiers or self.scene or acts or no_thing
            text = f"not {text}" if is_quality else f"no {named}"
        return text if self.sure else f"maybe {text}"


def read_phrase(text: str, lexicon: Lexicon, thing: str | None = None) -> Fact:
    """Make a fact of a phrase. If it starts with no listed noun, it is taken to name `thing`."""
    head, *rest = find_mentions(text, lexicon)
    listed = all(term.name != UNLISTED for term in lexicon.terms(text))
    return Fact(text, (replace(head, thing=head.thing or thing), *rest), lexicon.language, listed)


def reworded(fact: Fact, text: str, bank: Bank) -> Fact:
    """Give a fact other words, and keep its stance."""
    text, article = re.subn("^an? ", "", " ".join(text.split()))
    text = _with_article(text, "", bank) if article and text else text
    new = read_phrase(text, lexicon_of(bank, fact.language), fact.thing)
    return replace(fact, text=text, mentions=new.mentions, listed=new.listed)


def listed_fact(bank: Bank, noun: str, *modifiers: str) -> Fact:
    """Make a fact about one of the bank's own nouns."""
    text = _with_article(" ".join((*modifiers, noun)), noun, bank)
    return Fact(text, (Mention(lexicon_of(bank).nouns[noun][0], noun, modifiers),))


def completed(words: str, about: Fact, lexicon: Lexicon) -> Fact:
    """Complete a bare answer with the thing that it is `about`: `red` -> `a red top`."""
    bank, terms, name = lexicon.bank, lexicon.terms(words), name_of(about, lexicon.bank)
    if about.language != lexicon.language:
        name = next(iter(load_language(lexicon.language).words.get(about.head.noun, ())), name)
    qualities = words[next((term.start for term in terms if term.name != ARTICLE), 0) :]
    if lexicon.language == "en" and _PRONOUN.search(words):
        text = _PRONOUN.sub(lambda _: name, words, count=1)
    elif (
        lexicon.language == "en"
        and all(term.name != PREPOSITION for term in terms)
        and sum(term.name not in (ARTICLE, CONJUNCTION) for term in terms) <= _ADJECTIVES
    ):
        text = _with_article(f"{qualities} {name}", about.head.noun or name, bank)
    else:
        text = f"{name}: {words}"
    fact = read_phrase(text, lexicon, about.thing)
    if (fact.thing, fact.head.noun) != (about.thing, about.head.noun):  # `bottle green`
        head = replace(fact.head, thing=about.thing, noun=about.head.noun)
        fact = replace(fact, mentions=(head,))
    return fact


def has_pronoun(fact: Fact) -> bool:
    """Tell whether a phrase says `one` for its thing: `a little black one`."""
    return fact.language == "en" and not fact.thing and bool(_PRONOUN.search(fact.text[1:]))


def name_of(fact: Fact, bank: Bank, mention: Mention | None = None) -> str:
    """Return the witness's own word for a fact's thing, or for another mention in it."""
    mention, modifiers = mention or fact.head, lexicon_of(bank).modifiers
    if mention.noun:
        named = [term for term in mention.terms if term.name == mention.noun][-1:]
        if [term.name for term in mention.terms[-2:]] == [mention.noun, UNLISTED]:
            named = list(mention.terms[-2:])  # `a phone case`
    else:
        named = [t for t in mention.terms if t.name == UNLISTED and t.name not in modifiers]
    return fact.text[named[0].start : named[-1].end] if named else mention.noun or fact.text


def settles(fact: Fact, bank: Bank) -> dict[Slot, set[str]]:
    """Return the slots that a fact speaks of, each with the listed values that it names, if any."""
    slots: dict[Slot, set[str]] = {}
    for mention in fact.mentions:
        for slot, values in slots_of(mention, bank).items():
            slots.setdefault(slot, set()).update(values)
    return slots


def says_all_of(fact: Fact, other: Fact, bank: Bank) -> bool:
    """Tell whether a fact leaves nothing for another to add: `a red cap` and `a hat`."""
    if fact.present != other.present or other.sure > fact.sure or fact.scene != other.scene:
        return False
    if not fact.present:
        return str(fact) == str(other) or (
            fact.listed and other.listed and _meaning(fact) == _meaning(other)
        )
    if other.listed and other.thing:
        return all(is_among(mention, fact.mentions, bank) for mention in other.mentions)
    terms = lexicon_of(bank, other.language).terms(other.text)
    words = {key for t in terms if t.name != ARTICLE for key in keys(other.text[t.start : t.end])}
    return fact.thing == other.thing and words <= {*keys(fact.text)}


def _meaning(fact: Fact) -> list[tuple[str, tuple[str, ...]]]:
    return [(mention.noun, mention.modifiers) for mention in fact.mentions]


def without_repeats(facts: Sequence[Fact], bank: Bank) -> list[Fact]:
    """Leave out each fact of which another says all, so that nothing counts twice."""
    kept: list[Fact] = []
    for fact in facts:
        if not any(says_all_of(other, fact, bank) for other in kept):
            kept = [*(other for other in kept if not says_all_of(fact, other, bank)), fact]
    return kept


def _with_article(text: str, noun: str, bank: Bank) -> str:
    name, kind = lexicon_of(bank).nouns.get(noun, (None, None))
    thing = bank.things[name] if name else None
    uncountable = thing and thing.uncountable and (kind is None or not thing.link)
    if uncountable or re.search(r"[^s]s$", re.split(" (?:with|on|in) ", text)[0]):
        return text
    return f"{'an' if text[0] in 'aeiou' else 'a'} {text}"
