"""Keeping the newest catalog of an index in memory, while others write to it."""

import gc
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import LRUCache

from ravel.errors import RavelError
from ravel.index.catalog import Catalog
from ravel.index.store import Manifest, Store
from ravel.search.scope import Scope

_QUICK = 0.25  # seconds: a catalog that loads faster than this is never left behind
_COOLDOWN = 10  # times as long as a load took, before the next


@dataclass
class Snapshot:
    """One version of an index in memory, with the scopes that have been opened on it."""

    manifest: Manifest | None
    version: int
    catalog: Catalog
    scopes: LRUCache[object, Scope] = field(default_factory=lambda: LRUCache(3))

    def can_lag(self, manifest: Manifest | None) -> bool:
        """Tell whether nothing was forgotten or encoded anew from this to a later `manifest`."""
        ours, theirs = (m and m.model_dump(exclude={"unpurged"}) for m in (self.manifest, manifest))
        return ours == theirs


class Snapshots:
    """Hands out the newest snapshot of a store, and loads another when the store changes.

    If `prepare` is set, a large catalog is renewed in the background, and may lag behind additions.
    It never lags behind what was forgotten, or behind a change of encoder.
    """

    def __init__(self, store: Store, load: Callable[[], Catalog]) -> None:
        self.prepare: Callable[[Snapshot], None] | None = None
        self._store, self._read, self._lock = store, load, threading.Lock()
        self._held: Snapshot | None = None
        self._took, self._next_renewal = 0.0, 0.0

    def newest(self) -> Snapshot:
        manifest, version = self._store.manifest(), self._store.version()
        with self._lock:
            held = self._held
            if held and (held.manifest, held.version) == (manifest, version):
                return held
            may_lag = self.prepare and self._took > _QUICK
            if not (held and held.can_lag(manifest) and may_lag):
                if held:
                    self._held = held = None
                    gc.collect()  # its caches hold it in cycles, and its memory is needed
                self._held = self._load()
                return self._held
            if time.monotonic() > self._next_renewal:
                self._next_renewal = float("inf")
                threading.Thread(target=self.renew, daemon=True).start()
            return held

    def renew(self) -> None:
        """Load and prepare the newest catalog, while searches go on in the old one."""
        start = time.monotonic()
        with suppress(RavelError):  # the next search meets the fault, and reports it
            new = self._load()
            if self.prepare:
                self.prepare(new)
            with self._lock:
                held = self._held
                if held is None or (held.can_lag(new.manifest) and held.version < new.version):
                    self._held = new
            del held, new
            gc.collect()
        self._next_renewal = start + (1 + _COOLDOWN) * (time.monotonic() - start)

    def _load(self) -> Snapshot:
        start = time.monotonic()
        state = self._store.manifest(), self._store.version()
        try:
            new = Snapshot(*state, self._read())
        except RavelError:
            if state == (self._store.manifest(), self._store.version()):
                raise
            return self._load()  # a writer erased the version that was being read
        self._took = time.monotonic() - start
        return new
