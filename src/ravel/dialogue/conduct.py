"""What Ravel never asks about or scores, whichever questioner or ranker is in use."""

import re
from functools import lru_cache

from ravel.dialogue.conduct_rules import apply_rules, tidied
from ravel.tagging.labels import PHRASES
from ravel.tagging.tagger import tag

# Harmless words that the tagger takes for protected ones, by the pieces that they share.
_LOOKALIKES = re.compile(r"\b(?:rabbits?|(?:being )?stroked|shih[- ]tzus?)\b", re.IGNORECASE)
# It does the same to some replies that are all pronouns, such as `c'est elle`.
_PRONOUNS = re.compile(
    r"(?:\b(?:c|est|elles?|lui|ils?|es|ella|él|das|ist|sie|er)\b\W*)+", re.IGNORECASE
)
_MARKS = ",;.!?\n\uff0c\u3002 "
_CLAUSE = re.compile(f"[^{_MARKS[:-1]}]+[{_MARKS}]*")
_UNFINISHED = re.compile(
    r"(?:'s|'re|是|\b(?:is|was|were|are|be|ha[sd]|an?|not|very|probably|maybe|look(?:s|ed)?"
    r"|seem(?:s|ed)?|s?he|they|es|era|est|était|ist|war))$",
    re.IGNORECASE,
)


@lru_cache(maxsize=2**14)
def screen(text: str) -> tuple[str, tuple[str, ...]]:
    """Return `text` without the parts that conduct rules out, and the topics of those parts.

    Most rules read English alone, and the tagger reads all five languages.
    """
    kept, topics = _without_protected_words(text)
    if not topics:
        return kept, topics
    whole = {clause.strip(_MARKS) for clause in _CLAUSE.findall(text)}
    clauses = [c for c in _CLAUSE.findall(kept) if c.strip(_MARKS) in whole or not _is_husk(c)]
    kept, more = _without_protected_words(tidied("".join(clauses)))
    return kept, tuple(dict.fromkeys((*topics, *more)))


def _is_husk(clause: str) -> bool:
    """Tell whether a cut has left only words such as `she is`, which would be read as a yes."""
    return bool(_UNFINISHED.search(clause.strip(_MARKS))) and not tag(clause).of(*PHRASES)


def _without_protected_words(text: str) -> tuple[str, tuple[str, ...]]:
    language, topics = tag(text).language, list[str]()
    while True:  # a cut can bring two words together, and a screened text must stay as it is
        text, matched = apply_rules(text, english=language in ("en", "other"))
        spared = {at for match in _LOOKALIKES.finditer(text) for at in range(*match.span())}
        spans = [
            (topic, start, end)
            for topic, start, end in tag(text).protected
            if start not in spared and not _PRONOUNS.fullmatch(text[start:end])
        ]
        topics += [*matched, *(topic for topic, _, _ in spans)]
        if not spans:
            return text, tuple(dict.fromkeys(topics))
        for _, start, end in reversed(spans):
            text = text[:start] + text[end:]
        text = tidied(text)
