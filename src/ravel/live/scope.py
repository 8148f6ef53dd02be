"""The part of a catalog that searches rank, with the roles and caches that they share."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np

from ravel.dialogue import Floats, Items
from ravel.live.catalog import Catalog, Mask
from ravel.live.filters import Filters
from ravel.models.texts import TextVectors
from ravel.ranking.feedback import Likeness
from ravel.reading.bank import Bank
from ravel.roles import Resources, Role

Liked = tuple[tuple[str, tuple[str, ...]], ...]  # each id, with the ids that it was preferred to


class Scope:
    """`rows` are the catalog's rows of its items."""

    def __init__(self, catalog: Catalog, kept: Mask, texts: TextVectors, banks: list[Bank]) -> None:
        self.catalog, self.rows, items = catalog, np.flatnonzero(kept), catalog.items
        if not kept.all():
            items = Items(
                [items.paths[row] for row in self.rows.tolist()], items.vectors[self.rows]
            )
        self.resources = Resources(items, texts, banks)
        self.grounding = self.resources.grounding
        self.asking = threading.Lock()  # a model, or a user's own class, asks one at a time
        self._likeness = Likeness(items.vectors, self.grounding.centre)
        self._roles: dict[str, Any] = {}
        self._building = threading.Lock()
        self.allowed = lru_cache(maxsize=32)(self._allowed)
        self.feedback = lru_cache(maxsize=32)(self._feedback)

    def role(self, role: Role) -> Any:
        with self._building:
            if repr(role) not in self._roles:
                self._roles[repr(role)] = role.build(self.resources)
            return self._roles[repr(role)]

    def _allowed(self, filters: Filters, rejected: tuple[str, ...]) -> Mask:
        kept = filters.mask(self.catalog)
        kept[self._find(rejected)] = False
        return kept[self.rows]

    def _feedback(self, example: bytes | None, liked: Liked, rejected: tuple[str, ...]) -> Floats:
        """`example` is a vector's bytes. Items that have left the index no longer count."""
        vectors = self.catalog.items.vectors
        pairs = [
            (vectors[row], vectors[self._find(beside)])
            for id, beside in liked
            for row in self._find((id,))
        ]
        if example:
            pairs.append((np.frombuffer(example, np.float32), vectors[:0]))
        return self._likeness.evidence(pairs, list(vectors[self._find(rejected)]))

    def _find(self, ids: tuple[str, ...]) -> list[int]:
        return [row for row in map(self.catalog.find, ids) if row is not None]
