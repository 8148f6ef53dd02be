"""Turning a text's tagged spans into phrases: whole, tidy, and each of one thing."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ravel.reading.bank import Bank
from ravel.reading.facts import Fact, read_phrase
from ravel.reading.lexicon import ARTICLE, CONJUNCTION, PREPOSITION, UNLISTED, Lexicon, lexicon_of
from ravel.reading.spelling import respelt
from ravel.tagging.labels import PHRASES, Act
from ravel.tagging.tagger import Span, Tagged

Phrase = tuple[Span, Fact]
_ENDS_IN_NO = re.compile(r"(?<![\w-])(?<!no )no $", re.IGNORECASE)
_SMALL_WORDS = (ARTICLE, CONJUNCTION, PREPOSITION)


def phrases_in(text: str, tagged: Tagged, bank: Bank, *, keep: bool = False) -> list[Phrase]:
    """List a text's phrases, each as its span and as a fact that is still to be completed.

    The whole text is one if it cannot be read, or if it has no phrase and is either to `keep` or
    all in the bank's words.
    """
    lexicon = lexicon_of(bank, tagged.language)
    spans: list[Span] = []
    for span in tagged.of(*PHRASES, Act.SAME_AS):
        if spans and _continues(text, spans[-1], span, lexicon):
            spans[-1] = replace(spans[-1], end=span.end, bare=spans[-1].bare and span.bare)
        else:
            spans.append(span)
    if tagged.language == "other":
        spans = []
    phrases = [(span, fact) for span in spans for fact in _facts(text, span, lexicon)]
    if not phrases and lexicon.terms(text):
        whole = _read(" ".join(text.lower().split()).strip(" .!?"), lexicon)
        is_known = whole.listed and bool(whole.thing or whole.head.modifiers)
        if keep or tagged.language == "other" or is_known:
            return [(Span(Act.TELL, 0, len(text)), whole)]
    return phrases


def with_plain_denials(text: str, tagged: Tagged, bank: Bank) -> Tagged:
    """Read a `no` right before a thing as its denial, in a text that answers no yes-or-no.

    Before rare words, as in `no mauve cape`, the tagger takes it for a `no` with its comma missing.
    """
    lexicon, spans = lexicon_of(bank, tagged.language), list[Span]()
    for span in tagged.spans:
        terms = lexicon.terms(text[span.start : span.end])
        no = span.act is Act.TELL and _ENDS_IN_NO.search(text[: span.start])
        if no and terms and not span.corrects:
            is_quality = terms[-1].name in lexicon.modifiers.keys() - lexicon.nouns.keys()
            if not is_quality and terms[0].name not in _SMALL_WORDS:
                spans = [earlier for earlier in spans if earlier.end <= no.start()]
                span = replace(span, act=Act.DENY, bare=False)
        spans.append(span)
    return replace(tagged, spans=tuple(spans))


def _continues(text: str, first: Span, second: Span, lexicon: Lexicon) -> bool:
    """Tell whether two spans are one phrase, as are `a white bag` with `black chevrons`."""
    if (first.act, first.hedged, first.corrects) != (second.act, second.hedged, second.corrects):
        return False
    gap = text[first.end : second.start].strip().lower()
    one, other = (read_phrase(text[s.start : s.end], lexicon) for s in (first, second))
    if first.act is Act.SCENE or not (gap or one.thing):
        return not gap
    if gap == "," and one.listed and not one.head.noun:  # `a long, red coat`
        return one.head.terms[0].name == ARTICLE and bool(other.thing)
    is_part = one.thing != lexicon.bank.subject or one.thing == lexicon.bank.default
    return gap in ("", "with") and is_part and not other.thing


def _facts(text: str, span: Span, lexicon: Lexicon) -> Iterator[Fact]:
    """Read a span without small words at its end. A denied list gives a fact for each thing."""
    words = " ".join(text[span.start : span.end].lower().split())
    terms, cuts = lexicon.terms(words), [0]
    if span.act is Act.DENY:
        later = [mention.terms[0] for mention in read_phrase(words, lexicon).mentions[1:]]
        cuts += [term.end for term in later if term.name == CONJUNCTION]
    for start, end in pairwise([*cuts, len(words)]):
        ends = [t.end for t in terms if start < t.end <= end and t.name not in _SMALL_WORDS]
        if ends:
            fact = _read(words[start : ends[-1]].strip(), lexicon)
            if span.bare and fact.thing == lexicon.bank.subject and not fact.listed:
                fact = replace(
                    fact, mentions=(replace(fact.head, thing=None, noun=""),)
                )  # a simile
            yield replace(fact, present=span.act is not Act.DENY, sure=not span.hedged)


def _read(words: str, lexicon: Lexicon) -> Fact:
    """Read a phrase in its text's language, or in English if that makes as much sense of it."""
    english = lexicon_of(lexicon.bank)
    as_typed = read_phrase(words, english)
    if as_typed.listed:
        return as_typed
    mended = respelt(words, english.words)
    unlisted = [
        sum(term.name == UNLISTED for term in each.terms(text))
        for each, text in ((english, mended), (lexicon, words))
    ]
    if lexicon is english or (unlisted[0] <= unlisted[1] and words.isascii()):
        return read_phrase(mended if lexicon is english or not unlisted[0] else words, english)
    return read_phrase(words, lexicon)
