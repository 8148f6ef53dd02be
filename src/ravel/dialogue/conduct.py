"""What Ravel never asks about or scores, whichever questioner or ranker is in use."""

import re
from functools import lru_cache

from ravel.dialogue.conduct_rules import apply_rules, tidied
from ravel.tagging.tagger import tag

# Harmless words that the tagger takes for protected ones, by the pieces that they share.
_LOOKALIKES = re.compile(r"\b(?:rabbits?|(?:being )?stroked|shih[- ]tzus?)\b", re.IGNORECASE)


@lru_cache(maxsize=2**14)
def screen(text: str) -> tuple[str, tuple[str, ...]]:
    """Return `text` without the parts that conduct rules out, and the topics of those parts.

    Most rules read English alone, and the tagger reads all five languages.
    """
    language, topics = tag(text).language, list[str]()
    while True:  # a cut can bring two words together, and a screened text must stay as it is
        text, matched = apply_rules(text, english=language in ("en", "other"))
        spared = {at for match in _LOOKALIKES.finditer(text) for at in range(*match.span())}
        spans = [span for span in tag(text).protected if span[1] not in spared]
        topics += [*matched, *(topic for topic, _, _ in spans)]
        if not spans:
            return text, tuple(dict.fromkeys(topics))
        for _, start, end in reversed(spans):
            text = text[:start] + text[end:]
        text = tidied(text)
