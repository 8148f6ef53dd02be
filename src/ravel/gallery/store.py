"""The index on disk: a LanceDB table of items, and a file that says what made it."""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

os.environ.setdefault("LANCEDB_LOG", "error")

import filelock
import lancedb
import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from ravel.dialogue import Floats, Items
from ravel.errors import RavelError, blaming
from ravel.files import read_text, write_whole
from ravel.gallery.scan import File

FORMAT = 2
_FIRST_TABLE = "items"  # format 1 has no other
_READER_GRACE = timedelta(minutes=5)  # old versions outlive any reader that has them open


class Manifest(BaseModel):
    format: int
    encoder: str
    fingerprint: str
    table: str = Field(default=_FIRST_TABLE, pattern=r"^items(-[0-9a-f]+)?$")


@dataclass(frozen=True)
class Entry:
    file: File
    digest: str


class Store:
    """Readers need no lock: each commit is atomic. Writers hold `writing()`."""

    def __init__(self, folder: Path, table: str | None = None) -> None:
        self.folder, self._draft = folder, table
        self._manifest_path = folder / "index.json"
        with blaming(folder):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            foreign = any(not path.name.startswith(".") for path in folder.iterdir())
        if foreign and not self._manifest_path.exists():
            raise RavelError(f"{folder} holds other files, and is not a Ravel index")
        self._db = lancedb.connect(folder)

    def manifest(self) -> Manifest | None:
        if not self._manifest_path.exists():
            return None
        with blaming(self._manifest_path):
            manifest = Manifest.model_validate_json(read_text(self._manifest_path))
        if manifest.format > FORMAT:
            raise RavelError(
                f"{self.folder} has index format {manifest.format} and this Ravel reads up to "
                f"{FORMAT}: upgrade Ravel"
            )
        return manifest

    def draft(self, fingerprint: str) -> "Store":
        """A table for another encoder's vectors. Nobody reads it before its `record_encoder`."""
        return Store(self.folder, f"{_FIRST_TABLE}-{_id(fingerprint)}")

    def drop_other_tables(self) -> None:
        for path in self.folder.glob(f"{_FIRST_TABLE}*.lance"):
            if path.stem != self._name:
                shutil.rmtree(path)

    def record_encoder(self, name: str, fingerprint: str) -> None:
        manifest = Manifest(format=FORMAT, encoder=name, fingerprint=fingerprint, table=self._name)
        write_whole(self._manifest_path, json.dumps(manifest.model_dump(), indent=2) + "\n")

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            lock = filelock.FileLock(self.folder / ".lock").acquire(timeout=1)
        except filelock.Timeout:
            raise IndexBusy(f"another process is writing to {self.folder}") from None
        with lock:
            yield

    def __len__(self) -> int:
        with self._table() as table:
            return 0 if table is None else int(table.count_rows())

    def version(self) -> int:
        with self._table() as table:
            return 0 if table is None else int(table.version)

    def entries(self) -> dict[str, Entry]:
        rows = self._read(["path", "size", "mtime_ns", "mount", "digest"])
        files = (
            (File(os.fsdecode(path), size, mtime_ns, os.fsdecode(mount)), digest)
            for path, size, mtime_ns, mount, digest in zip(*rows.to_pydict().values(), strict=True)
        )
        return {file.path: Entry(file, digest) for file, digest in files}

    def items(self) -> Items:
        """All items in path order, so that ties do not depend on the order of indexing."""
        rows = self._read(["path", "vector"]).sort_by("path")
        return Items([os.fsdecode(path) for path in rows["path"].to_pylist()], _vectors(rows))

    def vectors_of(self, digests: Collection[str]) -> dict[str, Floats]:
        if not digests:
            return {}
        rows = self._read(["digest", "vector"], _one_of("digest", digests))
        return dict(zip(rows["digest"].to_pylist(), _vectors(rows), strict=True))

    def put(self, entries: Sequence[Entry], vectors: Floats, *, replacing: bool) -> None:
        """One commit. `replacing` says that some paths are in the table already."""
        rows = pa.table(
            {
                "id": [_id(entry.file.path) for entry in entries],
                # Bytes, because a file name need not be valid UTF-8.
                "path": [os.fsencode(entry.file.path) for entry in entries],
                "size": [entry.file.size for entry in entries],
                "mtime_ns": [entry.file.mtime_ns for entry in entries],
                "mount": [os.fsencode(entry.file.mount) for entry in entries],
                "digest": [entry.digest for entry in entries],
                "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
            }
        )
        with self._table() as table:
            if table is None:
                self._db.create_table(self._name, rows, mode="overwrite")
            elif replacing:
                merge = table.merge_insert("id").when_matched_update_all()
                merge.when_not_matched_insert_all().execute(rows)
            else:
                table.add(rows)

    def remove(self, paths: Collection[str]) -> None:
        with self._table() as table:
            if table is not None and paths:
                table.delete(_one_of("id", map(_id, paths)))

    def compact(self) -> None:
        with self._table() as table:
            if table is not None:
                table.optimize(cleanup_older_than=_READER_GRACE)

    def purge(self) -> None:
        """Leave no byte of any removed item on disk.

        A delete only marks rows, and compaction passes over files with few marks. So write the
        table anew, then drop every older version, even from under a reader (which LanceDB warns
        of): that reader gets an error, and the promise to forget is kept.
        """
        self.drop_other_tables()
        with self._table() as table, warnings.catch_warnings(action="ignore", category=UserWarning):
            if table is not None:
                self._db.create_table(self._name, table.to_arrow(), mode="overwrite").optimize(
                    cleanup_older_than=timedelta(0), delete_unverified=True
                )

    def _read(self, columns: list[str], where: str | None = None) -> Any:
        with self._table() as table:
            if table is None:
                return pa.table({column: pa.array([], pa.binary()) for column in columns})
            query = table.search().select(columns).limit(None)
            return (query.where(where) if where else query).to_arrow()

    @property
    def _name(self) -> str:
        return self._draft or (made.table if (made := self.manifest()) else _FIRST_TABLE)

    @contextmanager
    def _table(self) -> Iterator[Any]:
        """The newest version, or None before the first commit."""
        name = self._name
        try:
            committed = any((self.folder / f"{name}.lance" / "_versions").glob("*.manifest"))
            yield self._db.open_table(name) if committed else None
        except (OSError, RuntimeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise RavelError(f"the index {self.folder} failed: {cause}") from error


class IndexBusy(RavelError):
    """Another process holds the index for writing."""


def _id(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:32]


def _one_of(column: str, hex_values: Any) -> str:
    """Filters hold only our own hex digests, never a user's text."""
    return f"{column} IN ({', '.join(map(repr, hex_values))})"


def _vectors(rows: Any) -> Floats:
    if not len(rows):
        return np.empty((0, 0), np.float32)
    flat = rows["vector"].combine_chunks().flatten().to_numpy()
    return np.asarray(flat, np.float32).reshape(len(rows), -1)
