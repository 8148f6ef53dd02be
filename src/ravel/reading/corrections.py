"""Corrections and edits: the only ways in which something that was said is taken back."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ravel.reading.bank import Bank
from ravel.reading.facts import Fact, name_of, read_phrase, reworded
from ravel.reading.lexicon import ARTICLE, CONJUNCTION, PREPOSITION, Term, keys, lexicon_of
from ravel.reading.mentions import Mention, is_generic, kind_of, may_be_same


class Target(NamedTuple):
    """One thing in an earlier fact, which a correction may mean."""

    fact: Fact
    mention: Mention


def targets(known: Sequence[Fact], new: Fact, bank: Bank, *, bare: bool) -> list[Target]:
    """Find what a correction may mean, oldest first.

    A bare one means a thing that was given another value of its trait. One that names its thing
    means that thing, or failing that another kind of it: `sorry, it was a handbag`.
    """
    told = _told(known)
    if bare:
        return [target for target in told if _conflicts(target.mention, new.head, bank)]
    same = [target for target in told if _is_same(target, new, bank)]
    same = [target for target in same if target.mention.noun == new.head.noun] or same
    kin = _family(new.thing, bank)
    return same or [target for target in told if kin and _family(target.mention.thing, bank) == kin]


def denied_by(known: Sequence[Fact], denial: Fact, bank: Bank, *, bare: bool) -> list[Target]:
    """Find the things of which all that is now denied was told."""
    wanted = _values(denial.head, bank)
    return [
        target
        for target in _told(known)
        if wanted <= _values(target.mention, bank)
        and (bool(wanted) if bare else _is_covered(target, denial, bank))
    ]


def correct(
    known: Sequence[Fact], target: Target, new: Fact, bank: Bank, *, bare: bool
) -> list[Fact]:
    """Put the new noun and values in place of those that they correct, wherever those were told."""
    facts: list[Fact] = []
    for fact in known:
        for mention in reversed(fact.mentions if fact.present and not fact.scene else ()):
            if _restates(mention, target.mention, bank):
                fact = _rewritten(fact, mention, new, bank, bare)
        facts += [fact] * (str(fact) not in map(str, facts))
    return facts


def rename(known: Sequence[Fact], wrong: Sequence[Target], new: Fact, bank: Bank) -> list[Fact]:
    """Give these things the new fact's noun, and keep what was said of them."""
    facts = {fact: fact for fact in known}
    for fact, old in reversed(wrong):
        nouns = [term for term in old.terms if term.name == old.noun]
        facts[fact] = reworded(fact, _spliced(facts[fact].text, nouns, name_of(new, bank)), bank)
    return [*facts.values()]


def withdraw(
    known: Sequence[Fact], wrong: Sequence[Target], denial: Fact, bank: Bank
) -> list[Fact]:
    """Take the denied values out of the facts that told them, or else the whole thing."""
    facts = {fact: fact for fact in known}
    values = _values(denial.head, bank)
    for fact, mention in reversed(wrong):
        terms = [term for term in mention.terms if _value(term.name, mention, bank) in values]
        left = _spliced(facts[fact].text, terms or mention.terms, "")
        whole = not terms and mention == fact.head
        facts[fact] = replace(fact, text="") if whole else reworded(fact, left, bank)
    return [fact for fact in facts.values() if fact.text]


def without_denials_of(known: Sequence[Fact], new: Fact, bank: Bank) -> list[Fact]:
    """Drop the earlier denials that a correction contradicts."""
    return [f for f in known if f.present or not denied_by([new], f, bank, bare=False)]


def retract_by_meaning(known: Sequence[Fact], chip: str, bank: Bank) -> list[Fact]:
    """Take back all that a fact of search format 1 stood for.

    Such a fact had the bank's wording, and merged all that was said of one thing.
    """
    stance = re.match("(maybe )?(not? )?", chip)
    assert stance
    old = read_phrase(chip[stance.end() :], lexicon_of(bank))
    facts = []
    for fact in known:
        meant = [m for m in fact.mentions if _is_same(Target(fact, m), old, bank)]
        if not meant or (fact.sure, fact.present) != (not stance[1], not stance[2]):
            facts.append(fact)
        elif fact.present and (rest := [m for m in fact.mentions if m.thing and m not in meant]):
            texts = [_words_of(fact, mention) for mention in rest if mention.terms]
            facts += [reworded(replace(fact, mentions=(*rest,)), text, bank) for text in texts]
    return facts


def _words_of(fact: Fact, mention: Mention) -> str:
    terms = [term for term in mention.terms if term.name not in (PREPOSITION, CONJUNCTION)]
    return fact.text[terms[0].start : terms[-1].end]


def _told(known: Sequence[Fact]) -> list[Target]:
    return [Target(f, m) for f in known if f.present and not f.scene for m in f.mentions]


def _family(thing: str | None, bank: Bank) -> str | None:
    return thing and (bank.things[thing].group or thing)


def _is_same(target: Target, new: Fact, bank: Bank) -> bool:
    if target.mention.noun and new.head.noun:
        return may_be_same(target.mention, new.head, bank)
    names = name_of(target.fact, bank, target.mention), name_of(new, bank)
    return keys(names[0])[-1:] == keys(names[1])[-1:]


def _restates(mention: Mention, other: Mention, bank: Bank) -> bool:
    """Tell whether two mentions are of one thing: they share a noun, or else a value."""
    shared = mention.noun == other.noun or _values(mention, bank) & _values(other, bank)
    return mention == other or (bool(shared) and may_be_same(mention, other, bank))


def _is_covered(target: Target, denial: Fact, bank: Bank) -> bool:
    """Tell whether a denial takes in a thing: `no hat` does a cap, but `no cap` does not a hat."""
    narrower = is_generic(target.mention, bank) and kind_of(denial.head, bank)
    wider = denial.thing and bank.things[denial.thing].group == target.mention.thing
    return _is_same(target, denial, bank) and not (narrower or wider)


def _value(word: str, mention: Mention, bank: Bank) -> tuple[str, str] | None:
    """Return a modifier's trait and value, such as ('colour', 'blue') for `navy`."""
    lexicon = lexicon_of(bank)
    trait = lexicon.trait_of(word, mention.thing)
    return (trait.split()[-1], lexicon.modifiers[word][trait] or word) if trait else None


def _values(mention: Mention, bank: Bank) -> set[tuple[str, str]]:
    return {value for word in mention.modifiers if (value := _value(word, mention, bank))}


def _conflicts(old: Mention, new: Mention, bank: Bank) -> list[Term]:
    """List the words of `old` that give another value to a trait of which `new` speaks."""
    stated = _values(replace(new, thing=old.thing), bank)
    traits = {trait for trait, _ in stated}
    if set(new.modifiers) == set(old.modifiers) or traits.isdisjoint(dict(_values(old, bank))):
        return []
    return [
        term
        for term in old.terms
        if term.name in bank.implies or (_value(term.name, old, bank) or " ")[0] in traits
    ]


def _rewritten(fact: Fact, old: Mention, new: Fact, bank: Bank, bare: bool) -> Fact:
    edits: list[tuple[Sequence[Term], str]] = []
    said = [term for term in new.head.terms if term.name in new.head.modifiers]
    if said and (wrong := _conflicts(old, new.head, bank)):
        start = (
            next(t.start for t in new.head.terms if t.name != ARTICLE) if bare else said[0].start
        )
        words = new.text[start : said[-1].end]
        edits.append((wrong, "" if wrong[0].name in bank.implies else words))
    if not (bare or _is_same(Target(fact, old), new, bank)):
        edits.append(([t for t in old.terms if t.name == old.noun], name_of(new, bank)))
    text = fact.text
    for terms, words in sorted(edits, key=lambda edit: [-term.start for term in edit[0]]):
        text = _spliced(text, terms, words)
    return replace(reworded(fact, text, bank), sure=new.sure) if edits and text else fact


def _spliced(text: str, terms: Sequence[Term], words: str) -> str:
    """Put `words` in place of the first term, and cut the others with what joined them to it."""
    for before, term in reversed(list(zip((None, *terms), terms, strict=False))):
        joined = before and len(keys(text[before.end : term.start])) <= 1
        start = before.end if before and joined else term.start
        text = text[:start] + ("" if before else words) + text[term.end :]
    return text.strip(" ,")
