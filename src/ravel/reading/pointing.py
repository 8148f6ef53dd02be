"""Finding the candidates that a reply points at: `the second one is close`."""

from ravel.reading.languages import load_language
from ravel.reading.lexicon import keys
from ravel.reading.questions import context_of
from ravel.tagging.labels import LANGUAGES, MARKS, Act
from ravel.tagging.tagger import tag

LAST = -1


def pointed_at(question: str, answer: str) -> list[tuple[Act, int]]:
    """List each mark in a reply, with its candidate's number from 1, or `LAST`."""
    tagged = tag(answer, context_of(question), question)
    numbers = {
        "".join(keys(word)): number
        for code in LANGUAGES[:-1]
        for number, words in load_language(code).numbers.items()
        for word in words
    }
    marks = []
    for span in tagged.of(*MARKS):
        words = keys(answer[span.start : span.end])
        for word in ["".join(words)] if "".join(words) in numbers else words:
            digits = "".join(filter(str.isdecimal, word))[:9]  # `2nd`, `no3`
            if number := int(digits) if digits else numbers.get(word):
                marks.append((span.act, number))
    return marks
