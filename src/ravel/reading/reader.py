"""A dialogue, read as facts: each reply in the light of its question."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from ravel.dialogue import Dialogue
from ravel.dialogue.conduct import PERSON
from ravel.reading.bank import KIND, PRESENCE, Bank, BankQuestion, Slot
from ravel.reading.clauses import PREPOSITIONS, Phrase, Reply, parse_reply
from ravel.reading.facts import Fact, absorb, listed_fact, settles, with_rival_values
from ravel.reading.lexicon import lexicon_of, normalise, words
from ravel.reading.questions import Asked, read_question, spell_out_choice

# `a lost child`, `my son is lost`, `a man who left a bag`
_LOST_PERSON = re.compile(
    rf"\blost(?: (?:a|my|our|little|young|old|elderly))* (?:{PERSON})(?![\w'])(?<!s)"
    rf"(?= (?P<next>\w+)|$)"
    rf"|\b(?:{PERSON}) (?:(?:is|was|got) lost|who (?:had |has )?(?:lost|left|forgot))\b"
)
_LOSER = re.compile(  # in `a lady lost her scarf`
    rf"^ *(?:\w+ ){{0,3}}(?:{PERSON}) (?:has |had )?(?=(?:lost|left|forgot) )", re.IGNORECASE
)


@dataclass(frozen=True)
class Reading:
    """`spent` holds the slots that were asked about to no avail, or that an answer closed."""

    bank: Bank
    facts: tuple[Fact, ...]
    spent: frozenset[Slot] = frozenset()

    def told(self) -> set[Slot]:
        """The slots that need no asking."""
        told = set(self.spent)
        for fact in self.facts:
            if fact.present:
                told |= settles(fact, self.bank).keys()
            elif fact.thing and fact.noun == fact.thing and not fact.modifiers:
                for name in (fact.thing, *self.bank.members(fact.thing)):
                    traits = (PRESENCE, KIND, *self.bank.things[name].traits)
                    told |= {Slot(name, trait) for trait in traits}
        return told

    def askable(self) -> list[BankQuestion]:
        """The questions that ask nothing already told and take nothing untold for granted."""
        bank, told = self.bank, self.told()
        there = set()
        for fact in self.facts:
            if fact.present:
                kinds = (v for slot, v in settles(fact, bank).items() if slot.trait == KIND)
                there |= {fact.thing, *next(kinds, ())}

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


def bank_named_in(description: str, banks: Sequence[Bank]) -> Bank | None:
    """By the description's cues and nouns. `A blue jacket` could be of either built-in bank."""
    text = " ".join(words(normalise(description)))
    objects, people, *own = banks
    lexicon = lexicon_of(people)
    lost = _LOST_PERSON.search(text)
    if lost and lost["next"] not in lexicon.nouns:  # `lost my baby hat` is about a hat
        text = f"{text[: lost.start()]}person {text[lost.end() :]}"
    for bank in (*reversed(own), objects, people):
        cues = "|".join(re.escape(cue.lower()) for cue in bank.cues)
        if cues and re.search(rf"(?<!\w)(?<!\bno )(?<!without )({cues})(?![\w'])", text):
            return bank
    terms = lexicon.terms(text)
    if terms and not lexicon.nouns.keys() & terms and not lexicon.modifiers.keys() >= {*terms}:
        return objects
    return None


@lru_cache(maxsize=4096)
def read_dialogue(dialogue: Dialogue, bank: Bank) -> Reading:
    reading = _read_description(dialogue.description, bank)
    for done, turn in enumerate((*dialogue.turns, None)):
        if gone := {fact for after, fact in dialogue.retracted if after == done}:
            reading = replace(reading, facts=tuple(f for f in reading.facts if str(f) not in gone))
        if turn and not turn.invalid:
            reading = _read_turn(reading, turn.question, turn.answer)
    return reading


@lru_cache(maxsize=4096)
def _read_description(description: str, bank: Bank) -> Reading:
    known: list[Fact] = []
    if bank.subject != "person":
        description = _LOSER.sub("", description)
    implied = {bank.pronouns[w] for w in words(normalise(description)) if w in bank.pronouns}
    if len(implied) == 1:
        known = [listed_fact(bank, implied.pop())]
    asked = Asked((Slot(bank.subject, KIND),) if bank.subject == bank.default else ())
    reply = parse_reply(description, lexicon_of(bank))
    return Reading(bank, tuple(_absorb_phrases(known, reply.phrases, asked, bank)))


@lru_cache(maxsize=16384)
def _read_turn(before: Reading, question: str, answer: str) -> Reading:
    bank, asked = before.bank, read_question(question, before.bank)
    reply = parse_reply(spell_out_choice(question, answer), lexicon_of(bank))
    known = list(before.facts)
    for fact in _verdict_facts(reply, question, asked, bank):
        known = absorb(known, fact, bank)
    known = _absorb_phrases(known, reply.phrases, asked, bank)
    # `shorts` leaves their colour to ask for; `no idea` and `a backpack` leave nothing.
    touched = {fact.thing for fact in known if fact not in before.facts}
    open_yet = len(asked.slots) > 1 and bool(touched & set(asked.things))
    spent = {slot for slot in asked.slots if slot.trait == PRESENCE or not open_yet}
    if reply.phrases and not touched & set(asked.things):
        spent = set()  # they spoke of something else
    return Reading(bank, tuple(known), before.spent | spent)


def _verdict_facts(reply: Reply, question: str, asked: Asked, bank: Bank) -> list[Fact]:
    """What a plain yes or no says."""
    premise = []
    if asked.closed and not asked.listed:
        phrases = parse_reply(question, lexicon_of(bank)).phrases
        premise = _absorb_phrases([], phrases, asked, bank, layered=True)
        premise = [f for f in premise if f.thing != bank.subject or len(premise) == 1]
        # `at the time` and `near the door` only say when and where
        premise = [f for f in premise if f.thing or f.link not in PREPOSITIONS] or premise
        _mend_missing_comma(reply, premise)
    if reply.verdict is None:
        return []
    if not premise:
        optional = [slot.thing for slot in asked.slots if slot.trait == PRESENCE]
        groups = {bank.things[thing].group for thing in optional}
        if len(optional) > 1 and len(groups) == 1 and (group := groups.pop()):
            optional = [group]
        premise = [listed_fact(bank, thing) for thing in optional]
        if not reply.verdict and (plain := _plain(asked, bank)):
            return [replace(plain, sure=reply.sure)]
    either = len(premise) > 1 and " or " in question
    if reply.phrases and (either or not asked.closed):
        return []  # the words that follow say which
    if reply.verdict:
        return [replace(fact, sure=reply.sure and not either) for fact in premise]
    if len(premise) > 1 and not either:
        premise = premise[-1:]  # `a shirt with a logo?` `no`: the last detail is the one at stake
    return [replace(fact, present=False, sure=reply.sure) for fact in premise]


def _plain(asked: Asked, bank: Bank) -> Fact | None:
    """`None`, to a question about a pattern."""
    patterns = (slot for slot in asked.slots if "plain" in bank.values(slot))
    return next((listed_fact(bank, slot.thing, "plain") for slot in patterns), None)


def _mend_missing_comma(reply: Reply, premise: list[Fact]) -> None:
    """`Was it long?` `no short` means `no, short`."""
    if reply.verdict is None and len(reply.phrases) == 1 and reply.bare_no:
        phrase, supposed = reply.phrases[0], {w for f in premise for w in (*f.modifiers, f.noun)}
        if any(fact.modifiers for fact in premise) and not supposed & set(phrase.terms):
            reply.verdict, phrase.negated = False, False


def _absorb_phrases(
    known: list[Fact], phrases: list[Phrase], asked: Asked, bank: Bank, *, layered: bool = False
) -> list[Fact]:
    """`layered` keeps alternatives apart: `shorts or a skirt?`"""
    previous: tuple[int, Fact] | None = None
    for phrase in _joined(list(_with_implied(phrases, bank)), bank):
        nearest = previous[1] if previous and previous[0] == phrase.sentence else None
        fact = _fact(phrase, known, nearest, asked, bank, first=previous is None)
        fact = replace(fact, present=not phrase.negated, sure=phrase.sure)
        if phrase.article and not (phrase.corrects or layered):
            fact = with_rival_values(fact, known, bank)
        if layered and nearest and nearest.noun != fact.noun and nearest.thing == fact.thing:
            known = [*known, fact]
        else:
            known = absorb(known, fact, bank, corrects=phrase.corrects)
        previous = (phrase.sentence, fact)
    return known


def _with_implied(phrases: list[Phrase], bank: Bank) -> Iterator[Phrase]:
    """`a hooded coat` is `a coat` and `a hood`."""
    for phrase in phrases:
        if rest := [term for term in phrase.terms if term not in bank.implies]:
            yield replace(phrase, terms=rest)
        for term in phrase.terms:
            if term in bank.implies and not (rest and phrase.negated):
                for implied in parse_reply(bank.implies[term], lexicon_of(bank)).phrases:
                    negated = implied.negated != phrase.negated
                    yield replace(phrase, terms=implied.terms, negated=negated)


def _joined(phrases: list[Phrase], bank: Bank) -> list[Phrase]:
    """Modifiers that a comma cut off go back to their noun: `a long, red coat`."""
    lexicon = lexicon_of(bank)

    def traits(phrase: Phrase) -> set[str | None]:
        return {lexicon.trait_of(term, None) for term in phrase.terms}

    joined: list[Phrase] = []
    for phrase in phrases:
        last = joined[-1] if joined else None
        if (
            last
            and (last.article or last.link or last.definite)
            and not (phrase.article or phrase.definite or phrase.link or phrase.negated)
            and last.sentence == phrase.sentence
            and None not in traits(last)
            and traits(phrase) != {None}
        ):
            joined[-1] = replace(last, terms=last.terms + phrase.terms)
        else:
            joined.append(phrase)
    return joined


def _fact(
    phrase: Phrase,
    known: list[Fact],
    nearest: Fact | None,
    asked: Asked,
    bank: Bank,
    *,
    first: bool,
) -> Fact:
    lexicon, terms = lexicon_of(bank), phrase.terms
    if nouns := [i for i, term in enumerate(terms) if term in lexicon.nouns]:
        before, noun, after = terms[: nouns[-1]], terms[nouns[-1]], terms[nouns[-1] + 1 :]
        is_part = _is_beside_subject(noun, phrase, known, bank)
        # `the coat was shiny` is about a coat; `a coat hanger` is not.
        described = phrase.definite or all(t in (*lexicon.modifiers, "and", "or") for t in after)
        if described and not is_part:
            return listed_fact(bank, noun, *before, *after)

    listed = [term for term in terms if term in lexicon.modifiers]
    if nearest and not nearest.thing and phrase.link in ("in", "wearing") and terms[-1] in listed:
        return Fact(None, "clothes", (*terms,), link="in", article=False)  # `beside a man in black`
    if phrase.definite and terms[0] not in listed and terms[-1] in listed:  # `my cat is black`
        cut = terms.index(listed[0])
        terms = [*terms[cut:], *terms[:cut]]
    asks_trait = bool(asked.slots) and all(s.trait not in (KIND, PRESENCE) for s in asked.slots)
    is_noun = bool(nouns) or phrase.article or bool(phrase.link)
    if terms[-1] in listed or (asks_trait and first and not is_noun and len(terms) <= 2):
        return replace(_referent(listed, phrase, known, nearest, asked, bank), modifiers=(*terms,))

    # A noun that no bank lists. As the first words of a reply, it is the thing that was asked for.
    count = next((i for i, term in enumerate(terms) if term not in (*listed, "and", "or")), 0)
    link = phrase.link or ("with" if phrase.article else "")
    fact = Fact(None, " ".join(terms[count:]), (*terms[:count],), link=link)
    fact = replace(fact, article=phrase.article or phrase.definite)
    kinds = [slot.thing for slot in asked.slots if slot.trait == KIND]
    if first and kinds and not asked.closed and not phrase.negated:
        return replace(fact, thing=kinds[0], link=bank.things[kinds[0]].link)
    return fact


def _is_beside_subject(noun: str, phrase: Phrase, known: list[Fact], bank: Bank) -> bool:
    """In `a cat on a laptop` and `a man with a child`, the second noun is not who is sought."""
    nouns = lexicon_of(bank).nouns
    if nouns[noun][0] != bank.subject or phrase.corrects or phrase.definite or phrase.negated:
        return False
    return any(
        fact.present
        and fact.thing == bank.subject != fact.noun
        and (bool(phrase.link) or (phrase.article and nouns.get(fact.noun) != nouns[noun]))
        for fact in known
    )


def _referent(
    listed: list[str],
    phrase: Phrase,
    known: list[Fact],
    nearest: Fact | None,
    asked: Asked,
    bank: Bank,
) -> Fact:
    """What modifiers with no noun describe: `red`, `actually it was green`."""
    lexicon = lexicon_of(bank)

    def suits(thing: str | None) -> bool:
        return thing is None or not listed or any(lexicon.suits(word, thing) for word in listed)

    if (
        nearest
        and suits(nearest.thing)
        and (nearest.present or not nearest.thing or nearest.modifiers)
    ):
        return nearest
    if phrase.corrects and not asked.supposes:
        for fact in reversed(known):
            traits = {lexicon.trait_of(word, fact.thing) for word in fact.modifiers}
            wanted = {lexicon.trait_of(word, fact.thing) for word in listed}
            if fact.present and (traits & wanted or (traits == {None} and suits(fact.thing))):
                return fact
    groups = [bank.things[thing].group for thing in asked.things] if len(asked.things) > 1 else []
    things = (*filter(None, groups), *asked.things, bank.default, *bank.things)
    thing = next(filter(suits, things), bank.default)
    told = (fact for fact in reversed(known) if fact.present and fact.thing == thing)
    return next(told, listed_fact(bank, thing))
