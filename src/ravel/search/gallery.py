"""`Gallery`, the entry point for indexing pictures and video, searching and forgetting them."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from functools import lru_cache, partial
from pathlib import Path

from pydantic import TypeAdapter

from ravel.dialogue import Floats
from ravel.errors import RavelError, error_context
from ravel.files import default_index
from ravel.index import forgetting, loading
from ravel.index.catalog import Catalog, Item
from ravel.index.date_parsing import cutoff
from ravel.index.encoder_check import check_encoder
from ravel.index.ingest.options import IndexOptions
from ravel.index.ingest.refresh import present_folders, refresh_index
from ravel.index.ingest.report import IndexReport
from ravel.index.ingest.scan import absolute
from ravel.index.ingest.update import update_index
from ravel.index.library import Library, survey
from ravel.index.migration import count_packed
from ravel.index.reindexing import add_regions, change_encoder
from ravel.index.storage import index_path
from ravel.index.store import Store
from ravel.index.vector_cache import digests_of
from ravel.models.encoders.base import DEFAULT_ENCODER, Encoder
from ravel.models.encoders.loading import Precision, open_encoder
from ravel.models.encoders.text_cache import TextVectors
from ravel.progress import note
from ravel.reading.bank import load_banks
from ravel.reading.sought import bank_seeking, sought_with
from ravel.roles import Role
from ravel.search import examples
from ravel.search.filters import Filters
from ravel.search.listing import list_searches
from ravel.search.media import Media, copy_originals
from ravel.search.replies import screen_text
from ravel.search.saved import SavedSearch, SavedSearches, SearchRecord, example_folders, new_id
from ravel.search.scoping import ScopeChooser
from ravel.search.search import Search
from ravel.search.snapshots import Snapshot, Snapshots

_Paths = str | Path | Sequence[str | Path]
_Options = Mapping[str, object] | None


class Gallery:
    """Opens the index in the folder `index`, or creates it. Threads can share one.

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
        self._store = Store(index_path(default_index() if index is None else index))
        made = self._store.manifest()
        if encoder is None:
            encoder = made.encoder if made else DEFAULT_ENCODER
        self._use(_open_encoder(encoder))
        self.media, self._saved = (
            Media(self._store.folder),
            SavedSearches(self._store, lambda: self.catalog),
        )
        self._snapshots = Snapshots(self._store, self._load)
        self._scopes = ScopeChooser(self._store, self._banks)
        if made and made.encoder != self._encoder.name:
            check_encoder(self._store, self._encoder)

    def __len__(self) -> int:
        return len(self._store)

    @property
    def catalog(self) -> Catalog:
        return self._snapshots.newest().catalog

    @property
    def saved(self) -> SavedSearches:
        return self._saved

    def add(
        self,
        *paths: _Paths,
        people: bool | None = None,
        detector: str | Path | None = None,
        fps: float | None = None,
        start: float | None = None,
        end: float | None = None,
        taken: str | date | None = None,
        zone: str | None = None,
        restore: bool | None = None,
        confined: Sequence[str] | None = None,
        ray: bool = False,
        upgrade: bool = True,
    ) -> IndexReport:
        """Bring the index up to date with these folders and files.

        An option that is None keeps the value that the folder or the file had before. A forgotten
        path comes back if it is named; with `restore` True all under it does, and with False none.
        With `upgrade`, an index that has no regions gets them, which encodes every item again.
        """
        given = {"people": people, "detector": detector, "fps": fps, "zone": zone}
        given |= {"start": start, "end": end}
        options = IndexOptions.of(given, taken, confined=confined, ray=ray, restore=restore)
        with self._writing():
            report = update_index(self._store, self._encoder, _absolute(paths), options)
            if upgrade:
                add_regions(self._store, self._encoder)
        return report

    def refresh(self, *within: _Paths, settle: float = 0) -> IndexReport:
        """Scan again the added folders whose drives are present, or those `within` some paths.

        A file that changed in the last `settle` seconds is left for later.
        """
        with self._writing():
            return refresh_index(self._store, self._encoder, _absolute(within) or None, settle)

    def watch(self, stop: threading.Event | None = None) -> None:
        """Index each change in the added folders, until `stop` is set or the user interrupts."""
        from ravel.index.watching import SETTLE, Watcher

        with suppress(KeyboardInterrupt):
            Watcher(
                lambda: [*present_folders(self._store)],
                lambda roots: self.refresh([*roots], settle=SETTLE),
                {str(self._store.folder)},
                stop or threading.Event(),
            ).run()

    def library(self) -> Library:
        """List the added folders, with the state of their drives, and the problem files."""
        return survey(self._store, self.catalog)

    def reindex(self, encoder: str | Path | Encoder) -> None:
        """Encode every item again, and from then on use this encoder. A rerun resumes."""
        encoder = _open_encoder(encoder)
        with self._writing():
            if not len(self):
                raise RavelError(f"the index {self._store.folder} has no pictures")
            change_encoder(self._store, encoder)
            self._use(encoder)

    def forget(
        self,
        *paths: _Paths,
        older_than: str | timedelta | date | None = None,
        missing_ok: bool = True,
    ) -> int:
        """Erase these files, or old ones, and keep them out. Returns the number of items.

        Unless `missing_ok`, a path of which the index knows nothing is an error.
        """
        before = None if older_than is None else cutoff(older_than)
        roots = set(_spellings(paths)) if paths or before is None else None
        if self._store.is_new():
            raise RavelError(f"there is no index in {self._store.folder}, so nothing to forget")
        with self._writing():
            erasure = forgetting.plan_erasure(self._store, roots, before)
            searches = self._saved.forget(erasure)
            count = forgetting.erase(self._store, erasure)
        if erasure.copies:
            first = erasure.copies[0].file.path
            note(f"Copies elsewhere stay in the index: {len(erasure.copies):,}, such as {first}.")
        unknown = [str(path) for path in _flat(paths) if not erasure.knows(_spellings([path]))]
        if unknown and not (missing_ok or searches):
            others = f" (of the other paths, {count:,} items are forgotten)" if count else ""
            raise RavelError(f"the index has nothing of {', '.join(unknown)}{others}")
        return count

    def search(
        self,
        description: str = "",
        *,
        like: str | Path | None = None,
        sought: str | None = None,
        within: _Paths = (),
        filters: Filters | None = None,
        questioner: str | Path = "planner",
        ranker: str = "evidence",
        questioner_options: _Options = None,
    ) -> Search:
        """Search what is committed now, from words, from the picture `like`, or from both.

        `sought` is `person` or `thing`. By default the description and the gallery decide.
        """
        roles = _roles(ranker, questioner, questioner_options)
        description, left_out = screen_text(description, "description")
        sought = sought_with(bank_seeking(sought, self._banks)) if sought else None
        example = None
        if like is not None:
            example = examples.read_example(
                like, self._scopes.detector(self.catalog, description, sought)
            )
        if not any(character.isalnum() for character in description):
            if example is None:
                cause = f"Ravel does not search by {left_out[0]}" if left_out else "it is empty"
                raise RavelError(f"describe clothing, carried things or the scene: {cause}")
            description = examples.subject_of(self._example(example), self._texts, self._banks)
        record = SearchRecord(
            id=new_id(),
            description=description,
            sought=sought,
            example=example,
            example_digest=None if like is None else digests_of([str(like)])[str(like)],
            example_folders=() if like is None else example_folders(absolute(like)),
            example_name=None if like is None else Path(like).name,
            within=tuple(_spellings([within])),
            filters=filters or Filters(),
        )
        search = self._open_search(record, roles)
        search.left_out = left_out
        search.begin()
        return search

    def resume(
        self,
        id: str,
        *,
        questioner: str | Path = "planner",
        ranker: str = "evidence",
        questioner_options: _Options = None,
    ) -> Search:
        """Go on with a saved search, in the gallery as it is now."""
        roles = _roles(ranker, questioner, questioner_options)
        return self._open_search(self._saved.read(id), roles)

    def searches(self, count: int = 50, *, offset: int = 0, text: str = "") -> list[SavedSearch]:
        """List the saved searches that have every word of `text`, the latest first."""
        return list_searches(self._saved, count, offset, text)

    def discard(self, id: str) -> None:
        """Delete a saved search."""
        self._saved.delete(id)

    def item(self, id: str) -> Item:
        """Look up an item by its id."""
        return self.catalog.item(id)

    def copy(self, items: Item | Iterable[Item], folder: str | Path) -> list[Path]:
        """Copy these items' original files into a folder. Nothing there is overwritten."""
        return copy_originals([items] if isinstance(items, Item) else items, Path(absolute(folder)))

    def keep_ready(
        self,
        *,
        questioner: str | Path = "planner",
        ranker: str = "evidence",
        questioner_options: _Options = None,
    ) -> None:
        """Load what a search needs now, and each newer catalog in the background, for a server."""
        roles = _roles(ranker, questioner, questioner_options)

        def prepare(snapshot: Snapshot) -> None:
            if len(snapshot.catalog):
                record = SearchRecord(id="", description="a man in a red top")
                search = self._open_search(record, roles, snapshot)
                _ = search.nothing_fits
                search.like(search.results(1)[0])
                _ = search.hints

        self._snapshots.prepare = prepare
        if len(self):
            self._encoder.encode_texts(["a man"])
        prepare(self._snapshots.newest())

    @contextmanager
    def warming(self) -> Iterator[None]:
        """Load the text encoder in the background while the block runs.

        No other model may load meanwhile, because their imports clash.
        """
        with ThreadPoolExecutor(1) as pool:
            if len(self):
                pool.submit(self._texts.warm)  # if it fails, so does the next text, which says why
            yield

    def _load(self) -> Catalog:
        return Catalog(self._store, count_packed(self._store, self._encoder))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Hold the write lock, and afterwards make the changed index ready to be searched."""
        with self._store.writing():
            before = self._store.manifest(), self._store.version()
            self._saved.upgrade()
            yield
            loading.prepare(self._store, count_packed(self._store, self._encoder))
        if self._snapshots.prepare and before != (self._store.manifest(), self._store.version()):
            self._snapshots.renew()

    def _use(self, encoder: Encoder) -> None:
        def encode(example: str) -> Floats:
            vector: Floats = encoder.encode_images([examples.example_image(example)])[0]
            return vector

        self._encoder, self._texts = encoder, TextVectors(encoder)
        self._example = lru_cache(maxsize=64)(encode)

    def _open_search(
        self, record: SearchRecord, roles: tuple[Role, Role], snapshot: Snapshot | None = None
    ) -> Search:
        scope_for = partial(
            self._scopes.scope, snapshot or self._snapshots.newest(), self._texts, roles[0]
        )
        example = self._example(record.example).tobytes() if record.example else None
        return Search(record, self.media, scope_for, *roles, example, self._saved)


def _roles(ranker: str, questioner: str | Path, options: _Options) -> tuple[Role, Role]:
    asking = Role("questioner", str(questioner), options or {})
    return Role("ranker", ranker), asking


def _open_encoder(encoder: str | Path | Encoder) -> Encoder:
    with error_context("RAVEL_PRECISION"):
        chosen = os.environ.get("RAVEL_PRECISION", "").lower() or "quick"
        precision: Precision = TypeAdapter(Precision).validate_python(chosen)
    return (
        open_encoder(encoder, precision=precision) if isinstance(encoder, str | Path) else encoder
    )


def _flat(paths: Sequence[_Paths]) -> list[str | Path]:
    return [p for entry in paths for p in ([entry] if isinstance(entry, str | Path) else entry)]


def _absolute(paths: Sequence[_Paths]) -> list[str]:
    return [absolute(path) for path in _flat(paths)]


def _spellings(paths: Sequence[_Paths]) -> list[str]:
    """Return each path with its links followed, and as typed.

    A file behind a link is stored under the typed form.
    """
    typed = [os.path.abspath(path) for path in _flat(paths) if os.path.lexists(path)]  # noqa: PTH100
    return list(dict.fromkeys([*_absolute(paths), *typed]))
