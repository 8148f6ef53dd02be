"""Saving a search in its index, as the list of steps that its person took."""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ravel import formats
from ravel.dialogue import Dialogue, Retraction, Turn
from ravel.errors import RavelError, error_context
from ravel.index.catalog import Catalog, NotFound
from ravel.index.forgetting import Erasure
from ravel.index.forgotten import hashed
from ravel.index.ingest.scan import lineage
from ravel.index.storage import make_folder, write_private_json
from ravel.index.store import Store
from ravel.reading.questions import edit_question
from ravel.search.filters import Filters
from ravel.search.following import Anchors, anchors_of, followed

MAX_SAVED = 10_000
RESTORABLE = 600  # seconds for which a search that was set aside can be restored

QuestionKind = Literal["words", "pictures", "confirm", "time"]


class Step(BaseModel):
    """One answer, edit or mark in a search.

    `about` is the edited fact or the marked item's id. `question` is the one that was pending.
    """

    model_config = ConfigDict(frozen=True)

    kind: Literal["answer", "edit", "like", "reject", "unmark", "found", "choose", "time"]
    question: str | None
    text: str = ""
    about: str = ""
    beside: tuple[str, ...] = ()  # the ids of what a liked item was preferred to
    regions: tuple[str, ...] = ()  # those in which it was liked, if not as a whole
    spoken: bool = False  # it came with the step before it, and one undo takes back both
    by_meaning: bool = False  # the edit is from format 1, which worded facts its own way
    question_kind: QuestionKind = "words"
    choices: tuple[str, ...] = ()  # the ids of the items that the pending question showed
    typed: str | None = None  # an answer as it was given, if only `text` is for the ranker
    aside: bool = False  # the answer's `text` does not answer the pending question
    copies: tuple[str, ...] = ()  # the ids of what was folded into a rejected item
    earlier: Filters | None = None  # the filters before a `time` step


class SearchRecord(BaseModel):
    """All that is stored of a search.

    `example` is a JPEG in base 64, and `revision` counts the changes.
    """

    model_config = ConfigDict(frozen=True)

    format: int = formats.SEARCH.version
    id: str
    description: str
    example: str | None = None
    example_digest: str | None = None  # of its file, so that forgetting the file reaches it
    example_folders: tuple[str, ...] = ()  # the hashes of its path and of the folders above
    anchors: dict[str, Anchors] = {}  # of each path in `within` and `filters`
    sought: str | None = None  # if the person chose it
    within: tuple[str, ...] = ()
    filters: Filters = Filters()
    steps: tuple[Step, ...] = ()
    question: str | None = None
    revision: int = 0
    question_kind: QuestionKind = "words"
    choices: tuple[str, ...] = ()
    timeless: str | None = None  # the description without its words of time, if it had any
    example_name: str | None = None
    requests: tuple[str, ...] = ()  # digests of the latest HTTP requests, so that each acts once

    @property
    def paths(self) -> list[str]:
        return [*self.within, *self.filters.paths()]

    @property
    def round(self) -> int:
        return sum(step.kind == "answer" for step in self.steps)

    @property
    def dialogue(self) -> Dialogue:
        turns: list[Turn] = []
        retracted = []
        for step in self.steps:
            if step.kind == "answer" and step.aside:
                turns += [Turn("", step.text)] if step.text else []
            elif step.kind == "answer":
                turns.append(Turn(step.question or "", step.text))
            elif step.kind == "edit":
                retracted.append(Retraction(len(turns), step.about, step.by_meaning))
                turns += [Turn(edit_question(step.about), step.text)] if step.text else []
        description = self.description if self.timeless is None else self.timeless
        return Dialogue(description, tuple(turns), tuple(retracted), self.sought)

    def marks(self, kind: str) -> dict[str, Step]:
        """Return, by item id, the steps that left their items with this mark."""
        marking = (step for step in self.steps if step.kind in ("like", "reject", "unmark"))
        latest = {id: step for step in marking for id in (step.about, *step.copies)}
        return {id: step for id, step in latest.items() if step.kind == kind}

    @property
    def found(self) -> str | None:
        """The id of the item that ended the search. Any later answer, edit or mark reopens it."""
        return self.steps[-1].about if self.steps and self.steps[-1].kind == "found" else None


def example_folders(path: str) -> tuple[str, ...]:
    return tuple(map(hashed, lineage(path)))


def _migrated(record: SearchRecord, store: Store) -> SearchRecord:
    """Convert a search of format 1, whose marks hold ids that were made from paths."""
    ids = store.content_ids({id for step in record.steps for id in (step.about, *step.beside)})
    steps = [
        step.model_copy(
            update={
                "by_meaning": step.kind == "edit",
                "about": ids.get(step.about, step.about),
                "beside": tuple(ids.get(id, id) for id in step.beside),
            }
        )
        for step in record.steps
    ]
    return record.model_copy(update={"format": formats.SEARCH.version, "steps": tuple(steps)})


class SavedSearch(BaseModel):
    """A saved search as it appears in a list."""

    id: str
    description: str
    round: int
    changed: datetime
    answers: list[str] = []
    has_example: bool = False
    example_name: str | None = None
    found: str | None = None
    filters: Filters = Filters()


def new_id() -> str:
    return secrets.token_hex(12)


class SavedSearches:
    """The folder of saved searches in an index, with a JSON file for each."""

    def __init__(self, store: Store, catalog: Callable[[], Catalog]) -> None:
        self._store, self._catalog, self._folder = store, catalog, store.folder / "searches"

    def write(self, record: SearchRecord) -> None:
        anchors = {p: record.anchors.get(p) or anchors_of(p, self._catalog()) for p in record.paths}
        record = record.model_copy(update={"anchors": anchors})
        make_folder(self._folder)
        path = self._path(record.id)
        if not path.exists() and len(self._paths()) >= MAX_SAVED:
            raise RavelError(
                f"an index keeps at most {MAX_SAVED:,} searches: delete some, or run "
                "`ravel forget --older-than`"
            )
        write_private_json(path, record.model_dump())

    def read(self, id: str) -> SearchRecord:
        """Read a search, with its filters on the paths where their pictures are now."""
        return self._followed(self._read(id))

    def upgrade(self) -> None:
        """Rewrite the searches of format 1, before any path that their marks depend on changes."""
        if not self._store.has_format_3_table():
            return
        paths = {entry.digest: entry.file.path for entry in self._store.entries()}
        for record, changed in self.newest_first():
            if source := paths.get(record.example_digest or ""):
                record = record.model_copy(update={"example_folders": example_folders(source)})
            self.write(record)
            if isinstance(path := self._path(record.id), Path):
                os.utime(path, (changed.timestamp(),) * 2)

    def delete(self, id: str) -> None:
        self._existing(id).unlink()

    def set_aside(self, id: str) -> None:
        """Delete a search so that `restore` can bring it back for a while. A repeat is harmless."""
        self.purge()
        if not self._set_aside(id):
            self._existing(id).rename(self._folder / f"{id}.{int(time.time())}.deleted")

    def restore(self, id: str) -> None:
        """Bring back a search that was set aside. A repeat is harmless."""
        self.purge()
        for path in self._set_aside(id):
            path.rename(self._path(id))
        self._existing(id)

    def purge(self, older_than: float = RESTORABLE) -> None:
        """Erase the searches that were set aside at least this many seconds ago."""
        for path in self._folder.glob("*.*.deleted"):
            since = path.name.split(".")[1]
            if not (since.isdecimal() and 0 <= time.time() - int(since) < older_than):
                path.unlink(missing_ok=True)

    def forget(self, erasure: Erasure) -> int:
        """Delete the searches that began from a forgotten file, or are limited to one.

        An erasure by age alone also deletes the searches of that age. Returns their number.
        """
        self.purge(0)
        before, count = erasure.before, 0
        sources = {*map(hashed, erasure.paths if before else erasure.roots or ())}
        for record, changed in self.newest_first():
            old = erasure.roots is None and before is not None and changed < before
            named = any(map(erasure.covers, {*record.paths, *self._followed(record).paths}))
            shown = record.example_digest in erasure.digests or sources & {*record.example_folders}
            if old or named or shown:
                self._path(record.id).unlink(missing_ok=True)
                count += 1
        return count

    def newest_first(self) -> Iterator[tuple[SearchRecord, datetime]]:
        """Yield each readable search with the time of its last change, the latest first."""
        dated = []
        for path in self._paths():
            with suppress(FileNotFoundError):
                dated.append((path.stat().st_mtime, path.stem))
        for changed, id in sorted(dated, reverse=True):
            with suppress(RavelError):
                yield self._read(id), datetime.fromtimestamp(changed)

    def _read(self, id: str) -> SearchRecord:
        with error_context(path := self._existing(id)):
            record = SearchRecord.model_validate(formats.SEARCH.read(path))
        return _migrated(record, self._store) if record.format == 1 else record

    def _followed(self, record: SearchRecord) -> SearchRecord:
        now = {path: followed(path, held, self._catalog()) for path, held in record.anchors.items()}
        filters = {k: now[v] for k, v in record.filters if k in ("folder", "source") and v in now}
        changes = {
            "within": tuple(now.get(path, path) for path in record.within),
            "filters": record.filters.model_copy(update=filters),
            "anchors": {now[path]: held for path, held in record.anchors.items()},
        }
        return record.model_copy(update=changes)

    def _set_aside(self, id: str) -> list[Path]:
        return [path for path in self._folder.glob("*.deleted") if path.name.startswith(f"{id}.")]

    def _existing(self, id: str) -> Path:
        if not (re.fullmatch("[0-9a-f]{24}", id) and self._path(id).exists()):
            raise NotFound("there is no such search")
        return self._path(id)

    def _path(self, id: str) -> Path:
        return self._folder / f"{id}.json"

    def _paths(self) -> list[Path]:
        return list(self._folder.glob("[0-9a-f]*.json"))
