"""Reading the reply to a question that offers options.

The tagger knows replies about looks, and takes `it was sleeping` for a no. So an English reply is
read clause by clause, and the tagger says only which clauses tell nothing of the picture.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ravel.reading.dialogue_state import Reading
from ravel.reading.facts import Fact, read_phrase
from ravel.reading.languages import load_language
from ravel.reading.lexicon import keys, lexicon_of
from ravel.reading.mentions import Mention
from ravel.reading.phrases import phrases_in
from ravel.reading.questions import context_of
from ravel.reading.reply import ReplyReader, subject_question
from ravel.reading.topic_choice import content_words, slots_settled
from ravel.reading.topic_questions import EXPLAINED, TopicQuestion, parse_topic_question
from ravel.reading.vocabulary import load_vocabulary
from ravel.tagging.labels import LANGUAGES, MARKS, PHRASES, Act, Context
from ravel.tagging.tagger import Span, Tagged, tag

_CLAUSE_BREAK = re.compile(r"[,;.!?\n]+| - |\bbut\b|(?=\b(?:maybe|perhaps)\b)")


class _Claim(NamedTuple):
    text: str
    present: bool = True
    sure: bool = True


def read_topic_reply(before: Reading, question: TopicQuestion, answer: str) -> Reading:
    """Add what a reply tells and denies. A correction or a mark alone leaves the question open."""
    bank, tagged = before.bank, tag(answer, Context.OPEN_ANSWER, question.text)
    after = replace(before, pending=None, ambiguity=None, unread=tagged.language == "other")
    if any(span.corrects for span in tagged.spans):
        reader = ReplyReader(before.facts, subject_question(bank), bank)
        reader.read(phrases_in(answer, tagged, bank))
        if reader.corrected and not _names_an_option(answer, question):
            facts, ambiguity = tuple(reader.facts), reader.ambiguity
            return replace(after, facts=facts, pending=question.text, ambiguity=ambiguity)
    claims = _picked(question, answer)
    if not claims and tagged.language == "en":
        claims = _english_claims(question, answer, tagged)
    elif not claims:
        claims = [*_tagged_claims(question, answer, tagged)]
    if not claims and tagged.of(Act.EXPLAIN) and not question.text.startswith(EXPLAINED):
        return replace(after, pending=EXPLAINED + question.text)
    if not claims and tagged.of(*MARKS):
        return replace(after, pending=question.text)
    return replace(
        after,
        facts=_with_claims(before, claims, question, tagged.language),
        spent=before.spent | slots_settled(question.topic),
        spent_topics=before.spent_topics | {question.topic.text},
    )


def without_corrected_answers(before: Reading, question: str, answer: str) -> Reading:
    """Take back `on a sofa` if a later reply corrects it: `actually it was on the bed`."""
    if not any(fact.topic for fact in before.facts):
        return before
    spans = tag(answer, context_of(question), question).of(Act.TELL, Act.SCENE)
    corrects = not {*load_vocabulary().replies.corrections}.isdisjoint(keys(answer))
    words = content_words(
        " ".join(answer[s.start : s.end] for s in spans if s.corrects or corrects)
    )

    def is_corrected(fact: Fact) -> bool:
        topic = load_vocabulary().topics[fact.topic] if fact.topic else None
        options = load_vocabulary().options(*topic.lists) if topic and not topic.several else []
        others = (content_words(option.text) for option in options)
        return fact.present and any(o <= words - content_words(fact.text) for o in others)

    return replace(before, facts=tuple(fact for fact in before.facts if not is_corrected(fact)))


def picks_options(question: str, answer: str) -> bool:
    """Tell whether a reply such as `the first one` means a question's option, and no candidate."""
    parsed = parse_topic_question(question)
    return bool(parsed and _picked(parsed, answer))


def _picked(question: TopicQuestion, answer: str) -> list[_Claim]:
    """Read a reply that only points at options: `the first one`, `not the last`, `all of them`."""
    words, options = load_vocabulary().replies, question.options
    said, places = _ordinals_joined(answer), _ordinals()
    small = {*words.filler, *words.picking, *words.hedges, *words.yeses, *_small_words()}
    present, sure, picked = True, {*words.hedges}.isdisjoint(said), {}
    for word, previous in zip(said, ("", *said), strict=False):
        place = int(word[:2]) if word.isdecimal() and previous == "option" else places.get(word)
        if place and place <= len(options):
            picked[options[place - (place > 0)]] = present
            present |= "or" not in said  # a denial reaches across `or` alone
        elif word in words.every and present:
            picked |= dict.fromkeys(options, True)
        elif word in words.denials:
            present = word in words.noes
        elif word not in small:
            return []
    sure &= "or" not in said or not all(picked.values())
    return [_Claim(option, told, sure) for option, told in picked.items()]


def _english_claims(question: TopicQuestion, answer: str, tagged: Tagged) -> list[_Claim]:
    words = load_vocabulary().replies
    sure, refused, agreed, claims = {*words.hedges}.isdisjoint(keys(answer)), False, False, []
    for clause, spans in _clauses(answer.lower(), tagged):
        if not _is_about_the_picture(clause, spans, answer, question):
            continue
        clause = re.sub(r"n['\u2019]t\b|(?<=was|did)nt\b", " not", clause)
        told, *denied = _denial().split(clause)
        is_sure = {*words.hedges}.isdisjoint(keys(clause))
        agreed |= not {*words.yeses}.isdisjoint(keys(told))
        claims += [_Claim(text, True, is_sure) for text in [_trimmed(told)] if text]
        for denial, rest in zip(denied[::2], denied[1::2], strict=True):
            text = _trimmed(rest)
            goes_on = denial in words.noes and _opens_a_phrase(rest)  # `no it was in a car`
            refused |= goes_on or not text
            parts = [text] if goes_on else map(_trimmed, text.split(" or "))
            claims += [_Claim(part, goes_on, is_sure) for part in parts if part]
    if refused:
        return [*_denials(question, claims, sure=sure), *claims]
    if agreed and not claims:
        return [_Claim(option, sure=False) for option in question.options]
    return claims


def _tagged_claims(question: TopicQuestion, answer: str, tagged: Tagged) -> Iterator[_Claim]:
    """Read a reply in another language as the tagger does. One that it cannot read is kept."""
    if tagged.language == "other" or (keys(answer) and not tagged.spans):
        yield _Claim(" ".join(answer.lower().split()).strip(" .!?"))
        return
    for span in tagged.of(Act.NO)[:1]:
        yield from _denials(question, (), sure=not span.hedged)
    for span in tagged.of(*PHRASES):
        text = " ".join(answer[span.start : span.end].lower().split())
        yield _Claim(text, span.act is not Act.DENY, not span.hedged)


def _denials(question: TopicQuestion, claims: Sequence[_Claim], *, sure: bool) -> list[_Claim]:
    """Deny each option but those that the reply goes on to speak of."""
    told = frozenset[str]().union(*(content_words(claim.text) for claim in claims))
    options = [option for option in question.options if not content_words(option) <= told]
    return [_Claim(option, False, sure) for option in options]


def _with_claims(
    before: Reading, claims: Sequence[_Claim], question: TopicQuestion, language: str
) -> tuple[Fact, ...]:
    """Add the claims as facts. Each takes back an earlier answer that it contradicts."""
    bank, facts, topic = before.bank, list(before.facts), question.topic
    turn = 1 + max((fact.turn for fact in facts), default=0)
    for text, present, sure in claims:
        phrase = read_phrase(text, lexicon_of(bank, language))
        if phrase.listed and phrase.head.modifiers and not (phrase.thing or topic.link):
            reader = ReplyReader(facts, subject_question(bank), bank)  # `red` is said of the thing
            reader.read([(Span(Act.TELL, 0, 0), replace(phrase, present=present, sure=sure))])
            facts = reader.facts
            continue
        new = Fact(text, (Mention(None),), language, False, present, sure, False, turn)
        facts = [old for old in facts if not (old.topic and sure and _contradicts(new, old))]
        facts += [replace(new, topic=question.name)] * all(old.text != text for old in facts)
    return tuple(facts)


def _contradicts(new: Fact, old: Fact) -> bool:
    told, denied = (new, old) if new.present else (old, new)
    is_opposite = new.present != old.present and old.turn < new.turn
    return is_opposite and frozenset() < content_words(denied.text) <= content_words(told.text)


def _clauses(text: str, tagged: Tagged) -> Iterator[tuple[str, list[Span]]]:
    """Split a reply into clauses, each with the tagger's spans that reach into it."""
    start = 0
    for end, after in [*(found.span() for found in _CLAUSE_BREAK.finditer(text)), (len(text), 0)]:
        yield text[start:end], [s for s in tagged.spans if s.start < end and s.end > start]
        start = after


def _is_about_the_picture(
    clause: str, spans: Sequence[Span], answer: str, question: TopicQuestion
) -> bool:
    """Tell a clause that answers from chat, from not knowing, and from talk of a candidate."""
    if _denial().fullmatch(clause.strip()):
        return True
    for span in spans:
        is_aside = span.act in (Act.UNKNOWN, Act.EXPLAIN, *MARKS)
        if is_aside and not _names_an_option(answer[span.start : span.end], question):
            return False
    nouns = any(map(load_vocabulary().kinds_named, keys(clause)))
    return bool(spans or nouns or _denial().search(clause) or _names_an_option(clause, question))


def _names_an_option(text: str, question: TopicQuestion) -> bool:
    listed = (option.text for option in load_vocabulary().options(*question.topic.lists))
    return any(content_words(o) <= content_words(text) for o in (*question.options, *listed))


def _trimmed(clause: str) -> str:
    """Cut the words that frame a clause: `I think it was on a sofa` -> `on a sofa`."""
    words = load_vocabulary().replies
    framing, kept = {*words.filler, *words.hedges, *words.yeses}, clause.split()
    english = load_language("en")
    small = {*framing, *words.every, *english.articles, *english.prepositions, "and", "or"}
    if small.issuperset(keys(clause)):
        return ""
    while (framing | {"and"}).issuperset(keys(kept[0])):
        kept.pop(0)
    while (small - {"it", "them", "above"}).issuperset(keys(kept[-1])):
        kept.pop()
    return " ".join(kept)


def _opens_a_phrase(text: str) -> bool:
    """Tell whether the words after `no` start anew, as `in a car` does and `people` does not."""
    english = load_language("en")
    openers = {*english.articles, *english.prepositions, *load_vocabulary().replies.filler}
    return not openers.isdisjoint(keys(text)[:1])


def _ordinals_joined(answer: str) -> list[str]:
    """Split a reply into words, and keep whole an ordinal of several Chinese characters."""
    text = " ".join(keys(answer))
    for ordinal in sorted(_ordinals(), key=len, reverse=True):
        if not ordinal.isascii():
            text = text.replace(" ".join(ordinal), ordinal)
    return text.split()


@cache
def _ordinals() -> dict[str, int]:
    """Map the ordinals of every language to their numbers. A language lists the cardinal first."""
    return {"former": 1, "latter": -1} | {
        "".join(keys(word)): number
        for code in LANGUAGES[:-1]
        for number, words in load_language(code).numbers.items()
        for word in words[number > 0 :]
    }


@cache
def _small_words() -> frozenset[str]:
    english = load_language("en")
    articles = [word for code in LANGUAGES[:-1] for word in load_language(code).articles]
    words = map(keys, (*articles, *english.conjunctions, *english.prepositions))
    return frozenset(word[0] for word in words if len(word) == 1)


@cache
def _denial() -> re.Pattern[str]:
    words = sorted(load_vocabulary().replies.denials, key=len, reverse=True)
    return re.compile(rf"(?<![\w-])({'|'.join(words)})(?![\w-])")
