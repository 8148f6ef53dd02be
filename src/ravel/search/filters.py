"""Narrowing a search by folder, source and capture time."""

from datetime import date, datetime
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from ravel.errors import RavelError, error_context
from ravel.index.catalog import Catalog, Mask
from ravel.index.date_parsing import local_time
from ravel.index.ingest.scan import absolute

_KINDS = ("photos", "videos")


class Filters(BaseModel):
    """Limits on the items that a search returns.

    `source` is `photos`, `videos` or one file. A time limit leaves out whatever is undated.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    folder: str | None = None
    source: str | None = None
    after: datetime | None = None
    before: datetime | None = None

    @classmethod
    def of(cls, **given: str | Path | date | None) -> "Filters":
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
        if told is None:
            return None
        moment = local_time(
            told if isinstance(told, date) else str(told), day_end=info.field_name == "before"
        )
        if info.data.get("after") and moment < info.data["after"]:
            raise ValueError("it is earlier than `after`")
        return moment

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
        if self.after:
            kept &= catalog.last_time >= np.datetime64(self.after)
        if self.before:
            kept &= catalog.first_time <= np.datetime64(self.before)
        return kept

    def paths(self) -> list[str]:
        return [path for path in (self.folder, self.source) if path and path not in _KINDS]
