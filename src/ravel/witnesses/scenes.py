"""Answering a question about a photo from its captions, with only the phrases that were asked for.

A whole caption would all but name the photo, whatever the question.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from ravel.witnesses.caption_phrases import (
    ASPECTS,
    WORDS,
    Phrase,
    content_stems,
    main_noun,
    phrases_of,
    stem,
    tokens,
)

MAX_PHRASES = 2
_OF_THE_PHOTO = ("writing", "weather", "time", "view")
_ASKING = frozenset(
    stem(word)
    for words in (
        *(asked for asked, _ in ASPECTS.values()),
        *(words for name, words in WORDS.items() if name.startswith("asks_")),
    )
    for word in words
)


def phrases_for(captions: Sequence[str], question: str) -> list[str]:
    """Pick the phrases that answer a question, those that the most captions agree on first.

    A phrase answers if it has what the question's wording asks for, or names one of the choices
    after its colon. To name the thing that is asked about draws out nothing.
    """
    wording, _, choices = question.partition(":")
    phrases = [phrase for caption in captions for phrase in phrases_of(caption)]
    main = content_stems(main_noun(captions))
    named = content_stems(wording) - _ASKING
    subject = named & frozenset().union(*(phrase.stems for phrase in phrases))
    options = [content_stems(c) - main for c in choices.replace(" or ", ",").split(",")]
    asks_for = _test_for(tokens(wording), subject or main, named - main)

    def is_chosen(phrase: Phrase) -> bool:
        return any(option and option <= phrase.stems for option in options)

    agreed = Counter(word for caption in captions for word in content_stems(caption))
    answers = [p for p in phrases if p.stems - main and (is_chosen(p) or asks_for(p))]
    answers.sort(key=lambda p: (not is_chosen(p), -max(agreed[word] for word in p.stems - main)))
    told, said = list[str](), set(main)
    for phrase in answers:
        if len(told) < MAX_PHRASES and said.isdisjoint(phrase.stems - main):
            told.append(str(phrase))
            said |= phrase.stems
    return told


def _test_for(
    words: Sequence[str], subject: frozenset[str], named: frozenset[str]
) -> Callable[[Phrase], bool]:
    """Make the test of whether a phrase has what a question's `words` ask for."""

    def asks(relation: str) -> bool:
        return not WORDS[f"asks_{relation}"].isdisjoint(words)

    def is_subject(phrase: Phrase) -> bool:
        return not subject.isdisjoint(map(stem, phrase.noun))

    def is_other(phrase: Phrase) -> bool:
        return bool(phrase.noun) and not is_subject(phrase)

    for name, (asked, told) in ASPECTS.items():
        if not asked.isdisjoint(words):
            return lambda p: (
                not told.isdisjoint(p.noun) and (name in _OF_THE_PHOTO or is_subject(p))
            )
    if asks("kind"):
        return is_subject
    if asks("verb"):
        return lambda p: bool(p.verb)
    if asks("who"):
        return lambda p: not WORDS["people"].isdisjoint(p.noun)
    if links := [link for link in ("at", "beside") if asks(link)]:
        return lambda p: is_other(p) and any(p.link in WORDS[link] for link in links)
    if asks("else"):
        return is_other
    if words[:1] == ["what"] and not named and (asks("with") or {"on", "in"} & {*words}):
        return lambda p: is_other(p) and p.link in WORDS["with"]
    return lambda p: not named.isdisjoint(p.stems)
