"""The index on disk: a LanceDB table of items, and a manifest that names its encoder."""

import os
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from ravel import formats

os.environ.setdefault("LANCEDB_LOG", "error")

from dataclasses import replace

import lancedb
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from ravel.batching import batched
from ravel.errors import RavelError, error_context
from ravel.index import schema as layout
from ravel.index import storage
from ravel.index.folders import LIBRARY
from ravel.index.schema import Entry, Row, file_id, file_key
from ravel.index.volumes import File
from ravel.models.encoders.embeddings import Embedding

_FIRST_TABLE = "items"
_WHOLE = f"length(id) = {layout.ID_LENGTH}"
_COMMITS_TO_COMPACT = 256  # each commit lists all earlier data files
BATCH = 2_048  # rows that are read at a time
_SAMPLE = 64
_READER_GRACE = timedelta(minutes=5)  # old versions outlive any reader that has them open


class Manifest(BaseModel):
    """The content of `index.json`: the format, the encoder, and the name of the current table."""

    format: int
    encoder: str
    fingerprint: str
    table: str = Field(pattern=r"^items(-[0-9a-f]+)?$")
    purges: int = 0  # tells a reader that what it holds in memory may have been forgotten
    unpurged: bool = False  # rows have been removed, or are about to be, and their bytes remain


class Store:
    """Reads and writes one index's table.

    Each commit is atomic, so readers need no lock. Writers hold `writing()`.
    """

    def __init__(
        self, folder: Path, table: str | None = None, check_lock: Callable[[], None] = lambda: None
    ) -> None:
        self.folder, self._draft = folder, table
        self._manifest_path, self.derived = folder / "index.json", folder / "derived"
        with error_context(folder):
            storage.make_folder(folder)
            foreign = any(not path.name.startswith(".") for path in folder.glob("*"))
        if foreign and self.is_new():
            raise RavelError(f"{folder} holds other files, and is not a Ravel index")
        storage.make_private(folder)
        self._db = lancedb.connect(str(folder), storage_options=storage.lance_options(folder))
        self._check_lock = check_lock
        self._sample: tuple[object, list[File]] = None, []

    def is_new(self) -> bool:
        return not (self._manifest_path.exists() or (self.folder / LIBRARY).exists())

    def manifest(self) -> Manifest | None:
        if not self._manifest_path.exists():
            return None
        with error_context(self._manifest_path):
            return Manifest.model_validate(formats.INDEX.read(self._manifest_path))

    def draft(self, fingerprint: str, arrays: Collection[str]) -> "Store":
        """Open a second table, which no reader sees until its `record_encoder` is called."""
        key = file_id(f"{fingerprint} {formats.INDEX.version} {sorted(arrays)}")
        return Store(self.folder, f"{_FIRST_TABLE}-{key}", self._check_lock)

    def drop_derived(self) -> None:
        """Delete the files that can be made again from the table."""
        storage.remove_folder(self.derived)

    def drop_other_tables(self) -> None:
        """Delete every table but the current one."""
        self._check_lock()
        for path in self.folder.glob(f"{_FIRST_TABLE}*.lance"):
            if path.stem != self._name:
                storage.remove_folder(path)

    def record_encoder(self, name: str, fingerprint: str) -> None:
        """Write the encoder into the manifest. A draft thereby becomes the index's table."""
        made = self.manifest()
        version = made.format if made and not self._draft else formats.INDEX.version
        self._amend(format=version, encoder=name, fingerprint=fingerprint, table=self._name)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the index's write lock, or raise `IndexBusy`."""
        with storage.write_lock(self.folder) as self._check_lock:
            yield

    def __len__(self) -> int:
        with self.table() as table:
            return 0 if table is None else int(table.count_rows())

    def version(self) -> int:
        with self.table() as table:
            return 0 if table is None else int(table.version)

    def lacks(self, arrays: Collection[str]) -> bool:
        """Tell whether the table has no column for one of these named arrays."""
        with self.table() as table:
            return table is not None and not layout.array_names(table.schema).issuperset(arrays)

    def has_format_3_table(self) -> bool:
        with self.table() as table:
            return table is not None and not {*table.schema.names} >= {*layout.METADATA_COLUMNS}

    def count_files(self) -> int:
        keys = pc.utf8_slice_codeunits(self.read(["id"])["id"], 0, layout.ID_LENGTH)
        return int(pc.count_distinct(keys).as_py())

    def sample_files(self) -> list[File]:
        """Return some of the files on each drive but the system's, by which to know the drive."""
        if (state := (self._name, self.version())) != self._sample[0]:
            rows = self.read(layout.FILE_COLUMNS, f"mount != X'{os.fsencode(os.sep).hex()}'")
            drives = (rows.filter(pc.equal(rows["volume"], v)) for v in rows["volume"].unique())
            samples = (d.take([*range(0, len(d), len(d) // _SAMPLE + 1)]) for d in drives)
            self._sample = state, [e.file for some in samples for e in layout.entries_of(some)]
        return self._sample[1]

    def content_ids(self, keys: Collection[str]) -> dict[str, str]:
        """Return the ids by content of the rows that have these keys."""
        if not (keys := [key for key in keys if re.fullmatch("[0-9a-f]+", key)]):
            return {}
        rows = self.read(["id", "digest"], _one_of("id", keys))
        return dict(zip(rows["id"].to_pylist(), layout.content_ids(rows).to_pylist(), strict=True))

    def entries(self) -> list[Entry]:
        """Return each file's entry. If its rows disagree, the unfinished one counts."""
        entries = layout.entries_of(self.read(layout.FILE_COLUMNS))
        entries.sort(key=lambda entry: not entry.done)
        return [*{(entry.file.volume, entry.file.path): entry for entry in entries}.values()]

    def embeddings_of(self, digests: Collection[str]) -> dict[str, Embedding]:
        """Return the embeddings of the whole pictures that have these digests."""
        if not digests:
            return {}
        rows = self.read(["digest"], f"{_one_of('digest', digests)} AND {_WHOLE}", embeddings=True)
        embeddings = layout.embeddings_of(rows).unstack()
        return dict(zip(rows["digest"].to_pylist(), embeddings, strict=True))

    def rows_of(self, files: Collection[File]) -> list[Row]:
        if not files:
            return []
        return layout.rows_of(self.read(layout.METADATA_COLUMNS, _of_files(files), embeddings=True))

    def rows_not_in(self, other: "Store") -> list[Row]:
        rows = self.read(layout.METADATA_COLUMNS, embeddings=True)
        there = pc.is_in(rows["id"], other.read(["id"])["id"].combine_chunks())
        return layout.rows_of(rows.filter(pc.invert(there)))

    def put(self, rows: Sequence[Row], *, replacing: bool, also: Collection[File] = ()) -> None:
        """Add rows in one commit. With `replacing`, they become the only items of their files.

        That removes the items of the files `also`. An array for which the table has no column is
        left out, so that all items rank alike.
        """
        new = layout.as_table(rows)
        self._check_lock()
        with self.table() as table:
            if table is None:
                self._db.create_table(self._name, new, mode="overwrite")
                return
            new = new.select([name for name in new.column_names if name in table.schema.names])
            if replacing:
                merge = table.merge_insert("id").when_matched_update_all()
                files = {*also, *(row.entry.file for row in rows)}
                merge = merge.when_not_matched_by_source_delete(_of_files(files))
                merge.when_not_matched_insert_all().execute(new)
            else:
                table.add(new)
            if table.version % _COMMITS_TO_COMPACT == 0:
                self.compact()

    def relabel(self, entries: Mapping[File, Entry]) -> None:
        """Give the items of each of these files a new entry."""
        for files in batched([*entries], 2 * BATCH):
            new = {file_key(file): entries[file] for file in files}
            rows = [replace(r, entry=new[file_key(r.entry.file)]) for r in self.rows_of(files)]
            distinct = {(file_key(row.entry.file), row.part): row for row in rows}
            self.put([*distinct.values()], replacing=True, also=files)

    def overwrite(self, batches: Iterator[Any]) -> None:
        """Replace the whole table with these Arrow record batches, in one commit."""
        self._check_lock()
        with self.table():
            self._db.create_table(self._name, batches, mode="overwrite")

    def remove(self, files: Collection[File]) -> None:
        self._check_lock()
        with self.table() as table:
            if table is not None and files:
                table.delete(_of_files(files))

    def compact(self) -> None:
        with self.table() as table:
            if table is not None:
                table.optimize(cleanup_older_than=_READER_GRACE)

    def expect_purge(self) -> None:
        """Note that items are about to be removed, so that a kill cannot leave their bytes."""
        if (made := self.manifest()) and not made.unpurged:
            self._amend(unpurged=True)

    def announce_erasure(self) -> None:
        """Make readers drop what they hold in memory."""
        if made := self.manifest():
            self._amend(purges=made.purges + 1)

    def purge(self) -> None:
        """Leave no byte of any removed item on disk.

        A delete only marks rows, and compaction passes over files with few marks. So write the
        table anew, then drop every older version, even from under a reader (which LanceDB warns
        of): that reader starts again, and the promise to forget is kept. The derived files go last,
        since Windows deletes no file that a server has mapped.
        """
        with self.table() as table, warnings.catch_warnings(action="ignore", category=UserWarning):
            if table is not None:
                rows = table.search().limit(None).to_batches(BATCH)
                self._db.create_table(self._name, rows, mode="overwrite").optimize(
                    cleanup_older_than=timedelta(0), delete_unverified=True
                )
        storage.drop_drafts(self.folder)
        self.drop_derived()
        self._amend(unpurged=False)

    def read(
        self, columns: Sequence[str], where: str | None = None, *, embeddings: bool = False
    ) -> Any:
        """Read these columns as an Arrow table, and with `embeddings` the vectors and arrays."""
        with self.table() as table:
            schema = layout.SCHEMA if table is None else table.schema
            wanted = [*columns, *(layout.embedding_columns(schema) if embeddings else ())]
            if table is None:
                return schema.empty_table().select(wanted)
            return layout.read(table, wanted, where)

    def _amend(self, **changes: object) -> None:
        self._check_lock()
        made = self.manifest()
        fields = (made.model_dump() if made else {}) | changes
        storage.write_private_json(
            self._manifest_path, Manifest.model_validate(fields).model_dump()
        )

    @property
    def _name(self) -> str:
        return self._draft or (made.table if (made := self.manifest()) else _FIRST_TABLE)

    @contextmanager
    def table(self) -> Iterator[Any]:
        """Open the table's newest version, or yield None before the first commit."""
        name = self._name
        try:
            committed = any((self.folder / f"{name}.lance" / "_versions").glob("*.manifest"))
            yield self._db.open_table(name) if committed else None
        except (OSError, RuntimeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise RavelError(f"the index {self.folder} failed: {cause}") from error


def _of_files(files: Collection[File]) -> str:
    return _one_of(f"substr(id, 1, {layout.ID_LENGTH})", map(file_key, files))


def _one_of(column: str, hex_values: Iterable[str]) -> str:
    """Build an SQL filter. It is given only Ravel's own hex digests, never a user's text."""
    return f"{column} IN ({', '.join(map(repr, hex_values))})"
