"""The index on disk: a Lance table of items, and a manifest that names its encoder."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

os.environ.setdefault("LANCE_LOG", "error")

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from ravel import formats
from ravel.batching import batched
from ravel.errors import RavelError, error_context
from ravel.index import fragments, storage
from ravel.index import schema as layout
from ravel.index.folders import LIBRARY
from ravel.index.schema import Entry, Row, file_id, file_key
from ravel.index.volumes import File
from ravel.models.encoders.embeddings import Embedding

_FIRST_TABLE = "items"
_WHOLE = f"length(id) = {layout.ID_LENGTH}"
_COMMITS_TO_COMPACT = 128  # each commit lists all earlier data files
BASIS = "basis"  # starts the name of the one derived file that is of no fragment
BATCH = 2_048  # rows that are read at a time
_SAMPLE = 64
_SCAN_SHARE = 0.02  # of the rows, above which reading all is quicker than picking them

Drive = tuple[str, str]  # a mount point and a volume


class Manifest(BaseModel):
    """The content of `index.json`: the format, the encoder, and the name of the current table."""

    format: int
    encoder: str
    fingerprint: str
    table: str = Field(pattern=r"^items(-[0-9a-f]+)?$")
    purges: int = 0  # tells a reader that what it holds in memory may have been forgotten
    unpurged: bool = False  # bytes may remain of rows that were removed, or never committed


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
        self._options = storage.lance_options(folder)
        self._check_lock = check_lock
        self._sample: tuple[object, dict[Drive, list[File]]] = None, {}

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

    def drop_derived(self, keep: Callable[[str], bool] | None = None) -> None:
        """Delete the files that can be made again from the table, but for some names."""
        if keep is None:
            return storage.remove_folder(self.derived)
        for path in self.derived.glob("*"):
            if not keep(path.name):
                storage.remove_folder(path) if path.is_dir() else path.unlink()

    def drop_other_tables(self) -> None:
        """Delete every table but the current one."""
        self._check_lock()
        for path in self.folder.glob(f"{_FIRST_TABLE}*.lance"):
            if path.stem != self.name:
                storage.remove_folder(path)

    def record_encoder(self, name: str, fingerprint: str) -> None:
        """Write the encoder into the manifest. A draft thereby becomes the index's table."""
        made = self.manifest()
        version = made.format if made and not self._draft else formats.INDEX.version
        self._amend(format=version, encoder=name, fingerprint=fingerprint, table=self.name)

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
        """Count the pictures, which have one row for the whole, and the videos."""
        rows = self.read(["id", "video"])
        wholes = pc.sum(pc.equal(pc.binary_length(rows["id"]), layout.ID_LENGTH), min_count=0)
        videos = pc.utf8_slice_codeunits(rows["id"].filter(rows["video"]), 0, layout.ID_LENGTH)
        return int(wholes.as_py() + pc.count_distinct(videos).as_py())

    def drives(self) -> dict[Drive, list[File]]:
        """List each drive but the system's, with some of its files by which to know it."""
        with self.table() as table:
            if table is not None and (state := (self.name, table.version)) != self._sample[0]:
                rows, drives = layout.read(table, ["mount", "volume"]), {}
                for one in rows.group_by(["mount", "volume"]).aggregate([]).to_pylist():
                    if (mount := os.fsdecode(one["mount"])) != os.sep:
                        on = pc.and_(*(pc.equal(rows[name], one[name]) for name in one))
                        offsets = np.flatnonzero(on)
                        some = offsets[:: len(offsets) // _SAMPLE + 1].tolist()
                        entries = layout.entries_of(layout.read(table, layout.FILE_COLUMNS, some))
                        drives[mount, one["volume"]] = [entry.file for entry in entries]
                self._sample = state, drives
        return self._sample[1]

    def sample_files(self) -> list[File]:
        return [*chain(*self.drives().values())]

    def content_ids(self, keys: Collection[str]) -> dict[str, str]:
        """Return the ids by content of the rows that have these keys."""
        if not (keys := [key for key in keys if re.fullmatch("[0-9a-f]+", key)]):
            return {}
        rows = self.read(["id", "digest"], _one_of("id", keys))
        return dict(zip(rows["id"].to_pylist(), layout.content_ids(rows).to_pylist(), strict=True))

    def entries(self) -> list[Entry]:
        """Return each file's entry."""
        return layout.distinct_entries(self.read(layout.FILE_COLUMNS))

    def files_where(self, columns: Sequence[str], chosen: Callable[[Any], Any]) -> Any:
        """Read the files' columns of the rows that `chosen` marks, when given these `columns`."""
        with self.table() as table:
            if table is None or not table.count_rows():
                return layout.SCHEMA.empty_table()
            mask = chosen(layout.read(table, columns))
            if mask.mean() > _SCAN_SHARE:
                return layout.read(table, layout.FILE_COLUMNS).filter(mask)
            return layout.read(table, layout.FILE_COLUMNS, np.flatnonzero(mask).tolist())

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
                return self._write(new, "overwrite")
            new = new.select([name for name in new.column_names if name in table.schema.names])
            if replacing:
                merge = table.merge_insert("id").when_matched_update_all()
                files = {*also, *(row.entry.file for row in rows)}
                merge = merge.when_not_matched_by_source_delete(_of_files(files))
                merge.when_not_matched_insert_all().execute(new)
            else:
                self._write(new, "append", table)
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
            first = next(batches)
            self._write(
                pa.RecordBatchReader.from_batches(first.schema, chain([first], batches)),
                "overwrite",
            )

    def remove(self, files: Collection[File]) -> None:
        self._check_lock()
        with self.table() as table:
            if table is not None and files:
                table.delete(_of_files(files))

    def compact(self) -> None:
        with self.table() as table:
            if table is not None:
                fragments.merge_small(table)

    def expect_purge(self, *, expected: bool = True) -> None:
        """Note that a change is under way, so that a kill cannot leave stray bytes for good."""
        if (made := self.manifest()) and made.unpurged != expected:
            self._amend(unpurged=expected)

    def announce_erasure(self) -> None:
        """Make readers drop what they hold in memory."""
        if made := self.manifest():
            self._amend(purges=made.purges + 1)

    def purge(self) -> None:
        """Leave no byte of any removed item in the table, or in what is derived from it.

        The derived files go last, since Windows deletes no file that a server has mapped.
        """
        with self.table() as table:
            if table is not None:
                fragments.purge_deleted(table)
            held = set() if table is None else {*map(fragments.key_of, table.get_fragments())}
        storage.drop_drafts(self.folder)
        self.drop_derived(lambda name: name.startswith(BASIS) or name.partition(".")[0] in held)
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

    def _uri(self, name: str) -> str:
        return str(self.folder / f"{name}.lance")

    def _write(self, rows: Any, mode: str, table: Any = None) -> None:
        target = self._uri(self.name) if table is None else table
        lance.write_dataset(
            rows, target, mode=mode, max_rows_per_file=fragments.ROWS, storage_options=self._options
        )

    def _amend(self, **changes: object) -> None:
        self._check_lock()
        made = self.manifest()
        fields = (made.model_dump() if made else {}) | changes
        storage.write_private_json(
            self._manifest_path, Manifest.model_validate(fields).model_dump()
        )

    @property
    def name(self) -> str:
        """The name of the table that this store reads and writes."""
        return self._draft or (made.table if (made := self.manifest()) else _FIRST_TABLE)

    @contextmanager
    def table(self) -> Iterator[Any]:
        """Open the table's newest version, or yield None before the first commit."""
        name = self.name
        try:
            committed = any((self.folder / f"{name}.lance" / "_versions").glob("*.manifest"))
            yield (
                lance.dataset(self._uri(name), storage_options=self._options) if committed else None
            )
        except (OSError, RuntimeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise RavelError(f"the index {self.folder} failed: {cause}") from error


def _of_files(files: Collection[File]) -> str:
    return _one_of(f"substr(id, 1, {layout.ID_LENGTH})", map(file_key, files))


def _one_of(column: str, hex_values: Iterable[str]) -> str:
    """Build an SQL filter. It is given only Ravel's own hex digests, never a user's text."""
    return f"{column} IN ({', '.join(map(repr, hex_values))})"
