"""Mending typos in the words that a bank lists."""

import re
from collections.abc import Set
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spellchecker import SpellChecker

_WORD = re.compile(r"\b[a-z]{4,20}\b")  # a shorter word is one slip away from too many


def respelt(text: str, listed: Set[str]) -> str:
    """Replace each word that is not English, and is one slip away from `listed` words."""

    def meant(match: re.Match[str]) -> str:
        word = match[0]
        if word in listed or word in _english():
            return word
        near = [other for other in _english().edit_distance_1(word) & listed if other[0] == word[0]]
        joined = [f"{word[:i]} {word[i:]}" for i in range(3, len(word) - 2)]
        near = near or [both for both in joined if {*both.split()} <= listed]
        # A letter is more often dropped or swapped than added or changed.
        return min(near, key=lambda other: (len({*word} ^ {*other}), other), default=word)

    return _WORD.sub(meant, text)


@cache
def _english() -> "SpellChecker":
    from spellchecker import SpellChecker  # it takes a tenth of a second

    return SpellChecker(distance=1)
