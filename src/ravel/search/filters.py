"""Narrowing a search by folder, source and capture time."""

from datetime import date, datetime
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from ravel.errors import RavelError, error_context
from ravel.index.catalog import Catalog, Mask
from ravel.index.date_parsing import time_limit
from ravel.index.ingest.scan import absolute
from ravel.index.periods import Period

_KINDS = ("photos", "videos")


class Filters(BaseModel):
    """Limits on the items that a search returns.

    `source` is `photos`, `videos` or one file. A time limit leaves out whatever is undated,
    unless `undated` keeps it. `when` holds the words from which a time limit was read.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    folder: str | None = None
    source: str | None = None
    after: datetime | None = None
    before: datetime | None = None
    undated: bool = False
    when: str | None = Field(default=None, max_length=200)

    @classmethod
    def of(cls, **given: str | Path | date | bool | None) -> "Filters":
        """Build filters from a user's input, with paths relative to the working folder."""
        for key in ("folder", "source"):
            if (path := given.get(key)) is not None:
                kind = key == "source" and cls._kind(str(path)) in _KINDS
                given[key] = str(path) if kind else absolute(str(path))
        with error_context("a filter"):
            return cls.model_validate(given)

    @field_validator("source")
    @classmethod
    def _kind(cls, source: str | None) -> str | None:
        """Accept `photos` and `videos` in any case, and in the singular."""
        kind = f"{str(source).lower().removesuffix('s')}s"
        return kind if kind in _KINDS else source

    @field_validator("after", "before", mode="before")
    @classmethod
    def _local(cls, told: object, info: ValidationInfo) -> datetime | None:
        if told is None or told == "":
            return None
        end = info.field_name == "before"
        moment = time_limit(told if isinstance(told, date) else str(told), end=end)
        if (after := info.data.get("after")) and moment < after:
            raise ValueError(
                f"the range is reversed: it ends at {moment:%Y-%m-%d %H:%M}, "
                f"earlier than `after`, {after:%Y-%m-%d %H:%M}"
            )
        return moment

    @property
    def timed(self) -> bool:
        return bool(self.after or self.before)

    def with_time_of(self, other: "Filters") -> "Filters":
        """Keep the folder and the source, and take all that concerns time from `other`."""
        return other.model_copy(update={"folder": self.folder, "source": self.source})

    def during(self, period: Period, words: str) -> "Filters":
        """Put a period that was told in words in place of the time limit.

        It keeps what is undated, which may be from then. A period with an open end keeps the
        limit at that end, unless the two contradict each other.
        """
        after, before = period.start or self.after, period.end or self.before
        if after and before and before < after:
            after, before = period
        elif self.when and (after, before) != period:
            words = f"{self.when}, {words}"[-200:]
        return self.with_time_of(Filters(after=after, before=before, undated=True, when=words))

    def without(self, denied: Period) -> "Filters":
        """Take off a time limit that was told in words, if all of it is now denied."""
        (start, end), after, before = denied, self.after, self.before
        covers = (not start or (after and start <= after)) and (
            not end or (before and before <= end)
        )
        return self.with_time_of(Filters()) if self.when and covers else self

    def narrowed(self, period: Period, words: str) -> "Filters":
        """Add a period that was told in words to a time limit that was given with it."""
        if not self.timed:
            return self.during(period, words)
        after = max(filter(None, (period.start, self.after)), default=None)
        before = min(filter(None, (period.end, self.before)), default=None)
        if after and before and before < after:
            raise RavelError(f"{words!r} lies outside the time filter, {self.describe_time()}")
        return self.model_copy(update={"after": after, "before": before, "when": words})

    def describe_time(self) -> str:
        """Word the time limit, as in `last week (2026-05-04 to 2026-05-10)`."""
        first = f"{self.after:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if self.after else ""
        last = f"{self.before:%Y-%m-%d %H:%M}".removesuffix(" 23:59") if self.before else ""
        if first and last:
            dates = first if first == last else f"{first} to {last}"
        else:
            dates = f"from {first}" if first else last and f"until {last}"
        return f"{self.when} ({dates})" if self.when and dates else dates

    def check(self, catalog: Catalog) -> None:
        """Raise if a filter names a path of which the catalog has nothing."""
        for path in self.paths():
            if not catalog.within(path).any():
                raise RavelError(f"a filter: the index has nothing of {path}")

    def mask(self, catalog: Catalog) -> Mask:
        """Return whether each item of the catalog passes."""
        kept = np.ones(len(catalog), bool)
        if self.source in _KINDS:
            kept &= catalog.is_video == (self.source == "videos")
        for root in self.paths():
            kept &= catalog.within(root)
        spared = self.undated and np.isnat(catalog.first_time)
        if self.after:
            kept &= spared | (catalog.last_time >= np.datetime64(self.after))
        if self.before:
            kept &= spared | (catalog.first_time <= np.datetime64(self.before))
        return kept

    def paths(self) -> list[str]:
        return [path for path in (self.folder, self.source) if path and path not in _KINDS]
