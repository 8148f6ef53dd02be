"""What Ravel never asks about or scores, whichever questioner or ranker is in use."""

from functools import lru_cache

from ravel.dialogue.conduct_rules import apply_rules, tidied
from ravel.tagging.tagger import tag


@lru_cache(maxsize=2**14)
def screen(text: str) -> tuple[str, tuple[str, ...]]:
    """Return `text` without the parts that conduct rules out, and the topics of those parts.

    The rules read English, and the tagger reads all five languages.
    """
    language, topics = tag(text).language, list[str]()
    while True:  # a cut can bring two words together, and a screened text must stay as it is
        text, matched = apply_rules(text) if language in ("en", "other") else (text, ())
        spans = tag(text).protected
        topics += [*matched, *(topic for topic, _, _ in spans)]
        if not spans:
            return text, tuple(dict.fromkeys(topics))
        for _, start, end in reversed(spans):
            text = text[:start] + text[end:]
        text = tidied(text)
