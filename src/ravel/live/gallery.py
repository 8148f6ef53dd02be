"""An index of pictures that can be added to, searched and made to forget."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ravel.dialogue import Items, Loop
from ravel.errors import RavelError
from ravel.files import default_index
from ravel.gallery.indexing import IndexReport, change_encoder, update_index
from ravel.gallery.scan import absolute, is_within
from ravel.gallery.store import Store
from ravel.live.search import Search
from ravel.models.encoder import DEFAULT_ENCODER, DualEncoder, Encoder
from ravel.models.retrievers import open_encoder
from ravel.models.texts import TextVectors
from ravel.ranking.grounding import Grounding
from ravel.reading.bank import load_banks
from ravel.roles import Resources, Role

_Paths = str | Path | Sequence[str | Path]


class Gallery:
    """Opens the index in the folder `index`, or creates it.

    `encoder` is a hub name, a folder or an `Encoder`; an existing index knows its own.
    `banks` are files that extend the built-in question banks.
    """

    def __init__(
        self,
        index: str | Path | None = None,
        encoder: str | Path | Encoder | None = None,
        *,
        banks: Sequence[str | Path] = (),
    ) -> None:
        self._banks = load_banks(banks)
        self._store = Store(Path(absolute(default_index() if index is None else index)))
        made = self._store.manifest()
        if encoder is None:
            encoder = made.encoder if made else DEFAULT_ENCODER
        self._encoder = _opened(encoder)
        self._texts = TextVectors(self._encoder)
        self._loaded: tuple[object, Resources] | None = None
        if made and made.encoder != self._encoder.name:
            self._check_encoder()

    def __len__(self) -> int:
        return len(self._store)

    def add(self, *paths: _Paths) -> IndexReport:
        """Bring the index up to date with these folders and files."""
        with self._store.writing():
            return update_index(self._store, self._encoder, _absolute(paths), self._check_encoder)

    def reindex(self, encoder: str | Path | Encoder) -> None:
        """Encode every item again, and from then on use this encoder. A rerun resumes."""
        encoder = _opened(encoder)
        with self._store.writing():
            if not len(self):
                raise RavelError(f"the index {self._store.folder} has no pictures")
            change_encoder(self._store, encoder)
        self._encoder, self._texts, self._loaded = encoder, TextVectors(encoder), None

    def forget(self, *paths: _Paths) -> int:
        """Erase all that is stored of these folders and files. Returns the number of items."""
        roots = _spellings(paths)
        with self._store.writing():
            doomed = [
                path
                for path in self._store.entries()
                if is_within(path, roots) or is_within(absolute(path), roots)
            ]
            self._store.remove(doomed)
            self._store.purge()
        self._loaded = None
        return len(doomed)

    def search(
        self,
        description: str,
        *,
        within: _Paths = (),
        questioner: str | Path = "planner",
        ranker: str = "evidence",
        questioner_options: Mapping[str, object] | None = None,
    ) -> Search:
        """Start a search of what is committed now, or of the part of it `within` some folders."""
        asking = Role("questioner", str(questioner), questioner_options or {})
        roles = Role("ranker", ranker), asking
        resources = self._resources(_spellings([within]))
        loop = Loop(resources.items, roles[0].build(resources), roles[1].build(resources))
        grounding: Grounding = resources.grounding
        return Search(loop, grounding, description)

    def _resources(self, roots: list[str]) -> Resources:
        key = (self._store.manifest(), self._store.version(), roots)
        if self._loaded is None or self._loaded[0] != key:
            items = self._store.items()
            if roots:
                kept = [i for i, path in enumerate(items.paths) if is_within(path, roots)]
                items = Items([items.paths[i] for i in kept], items.vectors[kept])
            if not items.paths:
                where = (
                    f"of {', '.join(roots)}" if roots else "yet: add a folder with `ravel index`"
                )
                raise RavelError(f"the index {self._store.folder} has no pictures {where}")
            self._check_encoder()
            self._loaded = (key, Resources(items, self._texts, self._banks))
        return self._loaded[1]

    def _check_encoder(self) -> None:
        """Vectors of two encoders cannot be compared. A moved copy of the same one is accepted."""
        made, name = self._store.manifest(), self._encoder.name
        if made is None:
            return
        unfetched = isinstance(self._encoder, DualEncoder) and not Path(name).exists()
        if (unfetched and name != made.encoder) or self._encoder.fingerprint != made.fingerprint:
            other = name if name != made.encoder else "the weights that it has now"
            raise RavelError(
                f"the index {self._store.folder} was made with the encoder {made.encoder}, and "
                f"cannot be used with {other}: choose another index, or change this one's "
                "encoder with `ravel reindex`"
            )


def _opened(encoder: str | Path | Encoder) -> Encoder:
    return open_encoder(encoder) if isinstance(encoder, str | Path) else encoder


def _flat(paths: Sequence[_Paths]) -> list[str | Path]:
    return [p for entry in paths for p in ([entry] if isinstance(entry, str | Path) else entry)]


def _absolute(paths: Sequence[_Paths]) -> list[str]:
    return [absolute(path) for path in _flat(paths)]


def _spellings(paths: Sequence[_Paths]) -> list[str]:
    """Each path with its links followed, and as typed: what lies behind a link is stored so."""
    typed = [os.path.abspath(path) for path in _flat(paths) if os.path.lexists(path)]  # noqa: PTH100
    return list(dict.fromkeys([*_absolute(paths), *typed]))
