"""Finding the noun for what is sought, and the kinds of thing that it can mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ravel.reading.bank import Bank
from ravel.reading.facts import Fact
from ravel.reading.lexicon import PREPOSITION, UNLISTED, keys, lexicon_of
from ravel.reading.mentions import Mention
from ravel.reading.vocabulary import BELONGING, UNKNOWN, load_vocabulary

_LONGEST = 3  # words in a noun
_ENDS_A_NOUN = re.compile(
    r"[:;(]| (?:with|without|on|in|at|by|near|next|beside|behind|under|over|inside|outside|from"
    r"|for|to|that|which|who|where|i|we|my|is|was|were|like|full|made)\b"
)
_JOINS = re.compile(r",| and | or ")


@dataclass(frozen=True)
class Noun:
    """The witness's noun for a thing, and the `kinds` that it can mean.

    For a noun that the vocabulary does not list, `kinds` is empty and `text` is its whole phrase.
    `listed` tells whether `text` is an English noun that a question can repeat.
    """

    text: str = ""
    kinds: tuple[str, ...] = (UNKNOWN,)
    listed: bool = False


def noun_sought(facts: Sequence[Fact], bank: Bank) -> Noun:
    """Find the first noun for the subject. A later one narrows it: `an animal`, `a dog`."""
    vocabulary, sought = load_vocabulary(), Noun()
    for fact in facts if bank.topics else ():
        tells_sort = fact.topic and not vocabulary.topics[fact.topic].lists
        if fact.present and (fact.thing == bank.subject or tells_sort):
            noun = _noun_of(fact, bank)
            above = {name for kind in noun.kinds for name in vocabulary.lineage(kind)[1:]}
            if sought == Noun() or not above.isdisjoint(sought.kinds):
                sought = noun
    return sought


def nouns_beside(facts: Sequence[Fact], sought: Noun) -> list[Noun]:
    """List the nouns for other things that were told of, with any that their phrases hold."""
    phrases = [
        phrase
        for fact in facts
        if fact.present and fact.language == "en"
        for part in _ENDS_A_NOUN.split(fact.text)
        for phrase in _JOINS.split(part)
    ]
    nouns = filter(None, map(_listed_noun, phrases))
    return [noun for noun in nouns if noun.kinds != sought.kinds]


def with_subject(facts: Sequence[Fact], description: str, bank: Bank) -> list[Fact]:
    """Take `a table` to seek a table and not a thing on one, and `an orange` to seek a fruit."""
    article, *words = keys(description) or [""]
    is_noun = article in ("a", "an") and load_vocabulary().kinds_named(" ".join(words))
    if is_noun and any(f.head.modifiers and f.head.noun == bank.subject for f in facts):
        return [Fact(" ".join((article, *words)), (Mention(bank.subject),), listed=False, turn=1)]
    if not facts or (first := facts[0]).thing == bank.subject or not first.present:
        return list(facts)
    terms = lexicon_of(bank, first.language).terms(first.text)
    is_sought = _listed_noun(_head_phrase(first.text)) and terms[0].name != PREPOSITION
    if not is_sought or (first.scene and any(fact.thing == bank.subject for fact in facts)):
        return list(facts)
    head = replace(first.head, thing=bank.subject, noun="")
    return [replace(first, mentions=(head,), listed=False, scene=False), *facts[1:]]


def _noun_of(fact: Fact, bank: Bank) -> Noun:
    phrase, lexicon = _head_phrase(fact.text), lexicon_of(bank, fact.language)
    terms = [term.name for term in lexicon.terms(phrase)]
    noun = _listed_noun(phrase) if fact.language == "en" else None
    # Chinese, French and Spanish do not end a phrase with its noun.
    head = terms[-1] if terms and fact.language == "en" else fact.head.noun
    in_bank = head != bank.subject and lexicon.nouns.get(head, (None,))[0] == bank.subject
    if noun:
        lineages = map(load_vocabulary().lineage, noun.kinds)
        is_other = in_bank and all(BELONGING not in lineage for lineage in lineages)
        return replace(noun, kinds=(*noun.kinds, BELONGING)) if is_other else noun
    if in_bank:
        return Noun(phrase, (BELONGING,))
    return Noun(phrase, ()) if UNLISTED in terms and head != bank.subject else Noun()


def _head_phrase(text: str) -> str:
    """Cut a text down to the phrase that names its thing: `a herd of cows in a field`, `cows`."""
    vocabulary = load_vocabulary()
    phrase, *rest = _ENDS_A_NOUN.split(text)[0].split(" of ")
    carriers = set(map(vocabulary.stems, vocabulary.carriers))
    while rest and any(vocabulary.stems(phrase)[-n:] in carriers for n in (1, 2)):
        phrase, *rest = rest
    return next(filter(_listed_noun, _JOINS.split(phrase)), phrase)  # `a black and white cat`


def _listed_noun(phrase: str) -> Noun | None:
    """Find the listed noun that ends a phrase, or that a participle follows: `a dog sleeping`."""
    vocabulary, words = load_vocabulary(), keys(phrase)
    verbs = [i for i, word in enumerate(words) if word.endswith(("ing", "ed"))]
    for end in (*verbs, len(words)):
        if end < len(words) and vocabulary.kinds_named(" ".join(words[end : end + 2])):
            continue  # `a city parking meter`, `a brick building`
        for start in range(max(end - _LONGEST, 0), end):
            if kinds := vocabulary.kinds_named(text := " ".join(words[start:end])):
                before = words[:start][-1:]
                likenesses = vocabulary.likenesses.items()
                like = [kind for kind, signs in likenesses if not {*signs}.isdisjoint(before)]
                return Noun(text, tuple(like or kinds), listed=True)
    return None
