"""The small words of each language that Ravel reads, and its words for the banks' terms."""

import tomllib
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from ravel.files import read_text


class Language(BaseModel):
    """One language's file. `words` gives, for a bank's term, its translations, the plainest first.

    `articles` also holds possessives and forms of `to be`. The number -1 stands for `last`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    articles: list[str]
    conjunctions: list[str]
    prepositions: list[str]
    numbers: dict[int, list[str]]
    words: dict[str, list[str]]


@cache
def load_language(code: str) -> Language:
    return Language(**tomllib.loads(read_text(Path(__file__).with_name(f"{code}.toml"))))
