"""Finding the words of a text that say when, and cutting them out.

dateparser resolves a phrase, but its own search takes `a second bag`, `sun hat` and `she may` for
dates. So the phrases are found by the patterns of `time_words.toml`.
"""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from ravel.files import read_text
from ravel.index.periods import SECOND, Closed, Period, around_clock, part_of, resolve

_NEVER = "(?!)"
_QUOTED = re.compile(r"""["“«„][^"”»“]*["”»“]|(?<!\w)'[^']+'(?!\w)""")


@dataclass(frozen=True)
class TimeTold:
    """The `period` that some `words` of a text name, and the `rest` of the text.

    A time that is denied, as in `not last week`, is cut and gives no `period`.
    """

    rest: str
    words: str = ""
    period: Period | None = None
    denied: Period | None = None


class _Grammar:
    """The patterns of one language."""

    def __init__(self, language: str, table: dict[str, Any]) -> None:
        entry = partial(_pattern, table)

        def moment(n: int) -> str:
            return (
                f"(?:(?P<dated{n}>{entry('dated')})|(?P<bare{n}>{entry('bare')})){edge}"
                f"(?:,?{gap}(?P<part{n}>{'|'.join(self._parts.values())}){edge})?"
                f"(?:,?{gap}(?P<clock{n}>{entry('clock')}){edge})?"
            )

        self.language, self._rewrites, self._parts = language, table["rewrites"], table["parts"]
        spaced = language != "zh"
        gap, edge = (" ", r"(?![\w'\u2019])") if spaced else (" ?", "")
        bounds = "|".join(f"(?P<{name}>{entry(name)})" for name in ("since", "after", "before"))
        self.phrase = re.compile(
            (r"(?<![\w#/-])" if spaced else r"(?<!\d)")
            + f"(?P<framing>{entry('framing')})(?P<words>(?:(?:{entry('about')}){gap})?"
            f"(?:(?P<led>{bounds}|{entry('between')}|{entry('lead')}){gap})?"
            f"(?:(?:{entry('about')}){gap})?{moment(1)}"
            f"(?:{gap}(?:{entry('to')}){gap}{moment(2)})?)(?:{entry('trailing')})?",
            re.IGNORECASE,
        )
        self.denial = re.compile(rf"(?:{entry('denial')}) ?$", re.IGNORECASE)
        self.quoting = re.compile(rf"(?:{entry('quoting')}):? $", re.IGNORECASE)
        self.lost = re.compile(entry("lost"), re.IGNORECASE)

    def period(self, match: re.Match[str], now: datetime) -> Period | None:
        """Resolve a match of `phrase`."""
        if not (first := self._moment(match, 1, now)):
            return None
        if second := self._moment(match, 2, now):
            if match["bare1"] and not re.search(r"\d{4}", match["bare1"]):  # `May to July 2019`
                first = self._moment(match, 1, second[1]) or first
            return Period(min(first[0], second[0]), max(first[1], second[1]))
        if match["before"]:
            inclusive = match["before"].lower().startswith(("until", "hasta", "bis"))
            return Period(None, first[1] if inclusive else first[0] - SECOND)
        if match["after"] or match["since"]:
            return Period(first[0] if match["since"] else first[1] + SECOND, None)
        return Period(*first)

    def _moment(self, match: re.Match[str], n: int, now: datetime) -> Closed | None:
        if not (phrase := (match[f"dated{n}"] or match[f"bare{n}"] or "").lower()):
            return None
        for pattern, replacement in self._rewrites:
            phrase = re.sub(pattern, replacement, phrase)
        if not (period := resolve(phrase, self.language, now)):
            return None
        if clock := match[f"clock{n}"]:
            return around_clock(period, clock)
        said = (match[f"part{n}"] or "").lower()
        part = next((name for name, words in self._parts.items() if re.fullmatch(words, said)), "")
        return part_of(period, part) if part else period


def find_time(text: str, language: str = "en", now: datetime | None = None) -> TimeTold:
    """Cut the words that say when from a text in `language`. Of several times, the last counts.

    What was lost at some time may have been photographed at any time since.
    """
    now, told = now or datetime.now(), TimeTold(text)
    for code in dict.fromkeys([language if language in _tables() else "en", "en"]):
        if not re.search(_pattern(_tables()[code], "cue", ""), text, re.IGNORECASE):
            continue
        grammar, spaced = _grammar(code), " ".join(told.rest.split())
        for match, period in reversed([*_times_in(spaced, grammar, now)]):
            denial = grammar.denial.search(spaced[: match.start()])
            start = (denial or match).start()
            if not denial and told.period is None:
                lost = grammar.lost.search(text) and period.start
                period = Period(period.start, None) if lost else period
                told = replace(told, words=match["words"], period=period)
            spaced = f"{spaced[:start]} {spaced[match.end() :]}"
            told = replace(told, rest=_tidied(spaced), denied=period if denial else told.denied)
    return told


def read_period(text: str, now: datetime | None = None) -> Period | None:
    """Read a text that says when and nothing else, in any of the languages."""
    text = " ".join(text.split()).strip(".?!。")
    for grammar in map(_grammar, _tables()):
        match = grammar.phrase.fullmatch(text)
        if match and (period := grammar.period(match, now or datetime.now())):
            return period
    return None


def lifts_time_limit(text: str, limit: str | None) -> bool:
    """Tell whether a text asks for any time, as `drop` does before the words of the `limit`."""
    text = " ".join(text.lower().split()).strip(".!。")
    named = text.removeprefix("drop ")
    return (named != text and f" {limit}".lower().endswith(f" {named}")) or any(
        re.fullmatch(table["any_time"], text) for table in _tables().values()
    )


def _times_in(
    text: str, grammar: _Grammar, now: datetime
) -> Iterator[tuple[re.Match[str], Period]]:
    """Yield the phrases that say when, and not those that are written on the thing sought."""
    quoted = [range(*quote.span()) for quote in _QUOTED.finditer(text)]
    for match in grammar.phrase.finditer(text):
        unled = match["bare1"] and not (match["led"] or match["dated2"] or match["framing"])
        written = grammar.quoting.search(text[: match.start()])
        if unled or written or any(match.start() in quote for quote in quoted):
            continue
        if (period := grammar.period(match, now)) and (period.start or now).date() <= now.date():
            yield match, period


def _pattern(table: dict[str, Any], name: str, default: str = _NEVER) -> str:
    """Join one entry of a language's table into a pattern, with its `<words>` filled in."""
    listed = table.get(name, default)
    pattern = "|".join(listed) if isinstance(listed, list) else listed
    return re.sub(r"<(\w+)>", lambda word: f"(?:{table['words'][word[1]]})", pattern)


def _tidied(text: str) -> str:
    """Close the gap that a cut leaves."""
    text = re.sub(r"\(\s*\)", "", text)
    text = re.sub(r"(?:\s*[,;])*\s*([,;.!?])", r"\1", " ".join(text.split()))
    text = text.lstrip(" ,;.:\uff0c").rstrip(" ,;\uff0c")
    return text if any(character.isalnum() for character in text) else ""


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(read_text(Path(__file__).with_suffix(".toml")))


@cache
def _grammar(language: str) -> _Grammar:
    return _Grammar(language, _tables()[language])
