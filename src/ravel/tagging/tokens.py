"""Splitting text into the tagger's tokens, and the features of each."""

import re
import unicodedata
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

BUCKETS = 2**14  # for hashed character n-grams
_HAN = "\u3400-\u9fff"  # written with no spaces, so each character is a token
_TOKEN = re.compile(rf"[{_HAN}]|(?:[^\W_{_HAN}]|[\u0300-\u036f])+|\n|\S")
_MARKS = dict.fromkeys(range(0x300, 0x370)) | dict.fromkeys(map(ord, "\u2018\u2019`"), "'")
_SHORTEST_PART, _LONGEST_WORD = 4, 32


class Token(NamedTuple):
    """A word or a punctuation mark, folded, and where it stands in the text."""

    key: str
    start: int
    end: int


def fold(word: str) -> str:
    """Drop letter case, accents and the difference between wide and narrow characters."""
    return unicodedata.normalize("NFKD", word.casefold()).translate(_MARKS)


def tokenize(text: str) -> list[Token]:
    return [Token(fold(match[0]), *match.span()) for match in _TOKEN.finditer(text)]


@lru_cache(maxsize=2**16)
def ngram_buckets(key: str) -> list[int]:
    """Hash a token, its script and its character n-grams, which let a misspelt word be read."""
    framed = f"<{key[:_LONGEST_WORD]}>"
    grams = [framed[i : i + n] for n in (3, 4) for i in range(len(framed) - n + 1)]
    script = unicodedata.name((key or " ")[0], "?").split()[0]
    return [zlib.crc32(ascii(gram).encode()) % BUCKETS for gram in (framed, framed, script, *grams)]


def vocabulary_rows(key: str, rows: Mapping[str, int]) -> list[int]:
    """Find a word's row among the pretrained vectors, or those of its longest start and end.

    The start serves an inflected word, and the end a compound such as `Lederjacke`.
    """
    if key in rows:
        return [rows[key]]
    lengths = range(min(len(key), _LONGEST_WORD) - 1, _SHORTEST_PART - 1, -1)
    starts = [rows[key[:n]] for n in lengths if key[:n] in rows]
    ends = [rows[key[-n:]] for n in lengths if key[-n:] in rows]
    return starts[:1] + ends[:1]
