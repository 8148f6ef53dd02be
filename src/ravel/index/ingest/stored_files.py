"""The part of an index that one indexing can affect. The rest is never read whole."""

import os
from collections.abc import Collection, Iterable
from functools import cache

from ravel.index import lookup
from ravel.index.ingest.remounts import Drives
from ravel.index.ingest.scan import lineage
from ravel.index.schema import Entry
from ravel.index.store import Store


class StoredFiles:
    """The entries under the scanned `roots`: by path those on drives that are `present`."""

    def __init__(self, store: Store, drives: Drives, roots: Collection[str]) -> None:
        self._store, self._drives, self._roots = store, drives, roots
        self.present: dict[str, Entry] = {}
        self.offline: list[Entry] = []
        self.remounted = drives.remounted
        self._include(lookup.entries_under(store, roots))

    def all(self) -> list[Entry]:
        return [*self.offline, *self.present.values()]

    def include_sources(self, digests: Collection[str]) -> None:
        """Add the entries from which files with these digests may have been copied or moved.

        With them come all others of a folder that is gone, or of a drive that is offline, since
        those may have moved as a whole.
        """
        sources = lookup.entries_with(self._store, digests, outside=self._roots)
        exists = cache(os.path.lexists)
        above = (lineage(entry.file.path)[:-1] for entry in sources)
        gone = {next((folder for folder in each if not exists(folder)), "") for each in above}
        drives = {(e.file.mount, e.file.volume) for e in (*sources, *self.offline)}
        self._include(sources)
        self._include(lookup.entries_under(self._store, gone - {""}))
        self._include(lookup.entries_on(self._store, drives & self._drives.offline))

    def _include(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if (entry.file.mount, entry.file.volume) in self._drives.offline:
                self.offline.append(entry)
            else:
                self.present[entry.file.path] = entry
        self.offline = [*dict.fromkeys(self.offline)]
