"""The index on disk: a LanceDB table of items, and a manifest that names its encoder."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from ravel import formats

os.environ.setdefault("LANCEDB_LOG", "error")

import lancedb
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from ravel.errors import RavelError, error_context
from ravel.files import write_json
from ravel.index import schema as layout
from ravel.index import storage
from ravel.index.schema import Entry, Row, file_id
from ravel.models.encoders.embeddings import Embedding

_FIRST_TABLE = "items"
_WHOLE = f"length(id) = {layout.ID_LENGTH}"
_COMMITS_TO_COMPACT = 256  # each commit lists all earlier data files
BATCH = 2_048  # rows that are read at a time
_READER_GRACE = timedelta(minutes=5)  # old versions outlive any reader that has them open


class Manifest(BaseModel):
    """The content of `index.json`: the format, the encoder, and the name of the current table."""

    format: int
    encoder: str
    fingerprint: str
    table: str = Field(pattern=r"^items(-[0-9a-f]+)?$")
    purges: int = 0  # tells a reader that what it holds in memory may have been forgotten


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
        if foreign and not self._manifest_path.exists():
            raise RavelError(f"{folder} holds other files, and is not a Ravel index")
        self._db = lancedb.connect(str(folder))
        self._check_lock = check_lock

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
        """Delete every table but the current one, and the derived files."""
        self._check_lock()
        self.drop_derived()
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

    def entries(self) -> dict[str, Entry]:
        """Return each file's entry by path. If its rows disagree, the unfinished one counts."""
        entries = layout.entries_of(self.read(layout.FILE_COLUMNS))
        return {entry.file.path: entry for entry in sorted(entries, key=lambda e: not e.done)}

    def embeddings_of(self, digests: Collection[str]) -> dict[str, Embedding]:
        """Return the embeddings of the whole pictures that have these digests."""
        if not digests:
            return {}
        rows = self.read(["digest"], f"{_one_of('digest', digests)} AND {_WHOLE}", embeddings=True)
        embeddings = layout.embeddings_of(rows).unstack()
        return dict(zip(rows["digest"].to_pylist(), embeddings, strict=True))

    def rows_of(self, paths: Collection[str]) -> list[Row]:
        if not paths:
            return []
        return layout.rows_of(self.read(layout.METADATA_COLUMNS, _of_files(paths), embeddings=True))

    def rows_not_in(self, other: "Store") -> list[Row]:
        rows = self.read(layout.METADATA_COLUMNS, embeddings=True)
        there = pc.is_in(rows["id"], other.read(["id"])["id"].combine_chunks())
        return layout.rows_of(rows.filter(pc.invert(there)))

    def put(self, rows: Sequence[Row], *, replacing: bool) -> None:
        """Add rows in one commit. With `replacing`, they become the only items of their files.

        An array for which the table has no column is left out, so that all items rank alike.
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
                paths = {row.entry.file.path for row in rows}
                merge = merge.when_not_matched_by_source_delete(_of_files(paths))
                merge.when_not_matched_insert_all().execute(new)
            else:
                table.add(new)
            if table.version % _COMMITS_TO_COMPACT == 0:
                self.compact()

    def overwrite(self, batches: Iterator[Any]) -> None:
        """Replace the whole table with these Arrow record batches, in one commit."""
        self._check_lock()
        with self.table():
            self._db.create_table(self._name, batches, mode="overwrite")

    def remove(self, paths: Collection[str]) -> None:
        self._check_lock()
        with self.table() as table:
            if table is not None and paths:
                table.delete(_of_files(paths))

    def compact(self) -> None:
        with self.table() as table:
            if table is not None:
                table.optimize(cleanup_older_than=_READER_GRACE)

    def purge(self) -> None:
        """Leave no byte of any removed item on disk.

        A delete only marks rows, and compaction passes over files with few marks. So write the
        table anew, then drop every older version, even from under a reader (which LanceDB warns
        of): that reader gets an error, and the promise to forget is kept.
        """
        self.drop_other_tables()
        with self.table() as table, warnings.catch_warnings(action="ignore", category=UserWarning):
            if table is not None:
                rows = table.search().limit(None).to_batches(BATCH)
                self._db.create_table(self._name, rows, mode="overwrite").optimize(
                    cleanup_older_than=timedelta(0), delete_unverified=True
                )
                self._amend(purges=(made.purges if (made := self.manifest()) else 0) + 1)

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
        write_json(self._manifest_path, Manifest.model_validate(fields).model_dump())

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


def _of_files(paths: Collection[str]) -> str:
    return _one_of(f"substr(id, 1, {layout.ID_LENGTH})", map(file_id, paths))


def _one_of(column: str, hex_values: Iterable[str]) -> str:
    """Build an SQL filter. It is given only Ravel's own hex digests, never a user's text."""
    return f"{column} IN ({', '.join(map(repr, hex_values))})"
