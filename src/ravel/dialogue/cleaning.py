"""The paper's answer cleaning and retrieval text (section 3.1), as its reference code does them.

The rules suit a simulated witness that writes full sentences. They drop `red shoes`.
"""

import re

from ravel.dialogue.records import Dialogue

_OPTION_LETTER = re.compile(r"^[A-Z]\)\s*")
_SENTENCE_BREAK = re.compile(r"(?<!\w\.\w.)(?<![A-Z][a-z]\.)(?<=[.?])\s")
_COMPLETE = re.compile(r".*[.?!]$")


def clean_answer(answer: str) -> str:
    """Strip an answer of `Yes, ` and `No, `, of `I don't` sentences, and of an unfinished end."""
    text = _OPTION_LETTER.sub("", answer.replace("Yes, ", "").replace("No, ", ""))
    if len(text) > 1:
        text = text[0].upper() + text[1:]
    pieces = [
        piece
        for piece in _SENTENCE_BREAK.split(text)
        if not piece.startswith(("I don't", "I do not"))
    ]
    if pieces and not _COMPLETE.match(pieces[-1]):
        pieces.pop()
    return " ".join(pieces)


def retrieval_text(dialogue: Dialogue) -> str:
    """Build the paper's R_t: the description, then each cleaned answer, without the questions."""
    text = dialogue.description
    for turn in dialogue.turns:
        text = f"{text} {clean_answer(turn.answer)}".strip()
    return text


def sentences(text: str) -> list[str]:
    """Split a text into sentences, at each line's end and after `.`, `!` or `?`."""
    return list(filter(None, map(str.strip, re.split(r"(?<=[.!?])\s+|\n+", text))))
