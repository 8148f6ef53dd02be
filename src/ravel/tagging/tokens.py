"""Splitting text into words and punctuation marks, in any script."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_HAN = "\u3400-\u9fff"  # written with no spaces, so each character is a token
_TOKEN = re.compile(rf"[{_HAN}]|(?:[^\W_{_HAN}]|[\u0300-\u036f])+|\S")
_MARKS = dict.fromkeys(range(0x300, 0x370)) | dict.fromkeys(map(ord, "\u2018\u2019`"), "'")


class Token(NamedTuple):
    """A word or a punctuation mark, folded, and where it stands in the text."""

    key: str
    start: int
    end: int


@lru_cache(maxsize=2**14)
def fold(word: str) -> str:
    """Drop letter case, accents and the difference between wide and narrow characters."""
    return unicodedata.normalize("NFKD", word.casefold()).translate(_MARKS)


def tokenize(text: str) -> list[Token]:
    return [Token(fold(match[0]), *match.span()) for match in _TOKEN.finditer(text)]
