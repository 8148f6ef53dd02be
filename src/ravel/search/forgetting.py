"""Erasing items, with all that was derived from them."""

import re
from datetime import date, datetime, timedelta

from ravel.errors import error_context
from ravel.index.ingest.options import FolderSettings
from ravel.index.ingest.regions import drop_journals
from ravel.index.ingest.scan import absolute, is_within
from ravel.index.schema import Entry
from ravel.index.store import Store
from ravel.index.thumbnails import Thumbnails
from ravel.index.vector_cache import erase_cached
from ravel.search.filters import local_time
from ravel.search.saved import SavedSearches

_HOURS = {"h": 1, "hour": 1, "d": 24, "day": 24, "w": 168, "week": 168, "month": 732}
_HOURS |= {"y": 8766, "year": 8766}


def cutoff(age: str | timedelta | date) -> datetime:
    """`30d`, `12 hours` or a date, as the moment before which things are old."""
    with error_context("older than"):
        if isinstance(age, str) and (
            told := re.fullmatch(r"(\d{1,5}) *([a-z]*?)s?", age.strip().lower())
        ):
            if told[2] not in _HOURS:
                raise ValueError(f"give {age!r} in hours, days, weeks, months or years, as in 30d")
            age = timedelta(hours=int(told[1]) * _HOURS[told[2]])
        if not isinstance(age, timedelta):
            return local_time(age)
        return (now := datetime.now()) - min(age, now - datetime.min)


def forget(store: Store, roots: set[str] | None, before: datetime | None) -> int:
    """What is within `roots` and older than `before`; None sets no bound. Returns the items."""

    def covered(path: str) -> bool:
        return roots is None or is_within(path, roots) or is_within(absolute(path), roots)

    entries, count = store.entries(), len(store)
    doomed = {
        path: entry.digest
        for path, entry in entries.items()
        if covered(path) and (before is None or _age_from(entry) < before)
    }
    erase_cached(digests := set(doomed.values()))
    searches = SavedSearches(store.folder)
    for record, changed in searches.newest_first():
        if (roots is None and before and changed < before) or record.example_digest in digests:
            searches.delete(record.id)
        elif before is None or doomed:
            named = (*record.within, *record.filters.paths())
            if any(covered(path) if before is None else path in doomed for path in named):
                searches.delete(record.id)
    # Last, since after a kill the rows say what is left to erase.
    store.remove(doomed)
    store.purge()
    Thumbnails(store.folder).keep_only({e.digest for p, e in entries.items() if p not in doomed})
    drop_journals(store.folder)
    if roots and before is None:
        folders = FolderSettings(store.folder)
        folders.forget(roots)
        folders.save()
    return count - len(store)


def _age_from(entry: Entry) -> datetime:
    return entry.taken or datetime.fromtimestamp(entry.file.mtime_ns / 1e9)
