"""Choosing the items that a search covers: cut-out people for a person, scenes for a thing."""

import threading
from collections.abc import Sequence

import numpy as np

from ravel.errors import RavelError
from ravel.index.catalog import Catalog
from ravel.index.encoder_check import check_encoder
from ravel.index.store import Store
from ravel.models.encoders.text_cache import TextVectors
from ravel.reading.bank import Bank
from ravel.reading.sought import bank_named_in, bank_seeking
from ravel.roles import Role
from ravel.search.saved import SearchRecord
from ravel.search.scope import SHORTLIST_RANKERS, Scope, open_scope
from ravel.search.snapshots import Snapshot

_NOT_YET = "yet: add a folder with `ravel index`"


class ScopeChooser:
    """Opens the scope of each search, and shares it among searches that cover the same items."""

    def __init__(self, store: Store, banks: Sequence[Bank]) -> None:
        self._store, self._banks, self._lock = store, banks, threading.Lock()

    def scope(
        self, snapshot: Snapshot, texts: TextVectors, ranker: Role, record: SearchRecord
    ) -> Scope:
        catalog = snapshot.catalog
        people = self._seeks_cut_outs(catalog, record.description, record.sought)
        with self._lock:
            if (
                key := (people, record.within, ranker.name in SHORTLIST_RANKERS)
            ) not in snapshot.scopes:
                kept = catalog.person_candidates if people else ~catalog.is_person
                if record.within:
                    kept = kept & np.logical_or.reduce([*map(catalog.within, record.within)])
                if not kept.any():
                    where = f"of {', '.join(record.within)}" if record.within else _NOT_YET
                    raise RavelError(f"the index {self._store.folder} has no pictures {where}")
                check_encoder(self._store, texts.encoder)
                rows = np.flatnonzero(kept)
                snapshot.scopes[key] = open_scope(catalog, rows, texts, self._banks, ranker)
            return snapshot.scopes[key]

    def detector(self, catalog: Catalog, description: str, sought: str | None) -> str | None:
        """Name the detector that found the gallery's people, if this search may be for one."""
        if not self._seeks_cut_outs(catalog, description, sought):
            return None
        return catalog.at([int(catalog.is_person.argmax())])[0].entry.settings.detector

    def _seeks_cut_outs(self, catalog: Catalog, description: str, sought: str | None) -> bool:
        if not catalog.is_person.any():
            return False
        banks = self._banks
        bank = bank_seeking(sought, banks) if sought else bank_named_in(description, banks)
        return bank is None or bank.subject == "person"
