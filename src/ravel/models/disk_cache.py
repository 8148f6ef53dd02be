"""Results of slow model calls, kept on disk. Deleting the cache folder loses only time."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

from ravel.errors import RavelError
from ravel.files import cache_folder


class Cache:
    """An SQLite table of bytes that threads and processes can share. Keys are stored hashed."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.v1.sqlite"

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Return the entries of those keys that are in the cache."""
        with self._open() as db:
            query = "SELECT value FROM entries WHERE key = ?"
            rows = {key: db.execute(query, (_hashed(key),)).fetchone() for key in keys}
        return {key: row[0] for key, row in rows.items() if row}

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._open() as db:
            rows = [(_hashed(key), value) for key, value in entries.items()]
            db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    def erase(self, keys: Iterable[str]) -> None:
        """Delete these entries, and overwrite their bytes on disk."""
        with self._open() as db:
            db.execute("PRAGMA secure_delete = ON")
            db.executemany("DELETE FROM entries WHERE key = ?", [(_hashed(key),) for key in keys])

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not self.path.exists():
            self.path.touch(0o600)
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)")
                yield db
        except sqlite3.Error as error:
            raise RavelError(
                f"the cache {self.path} failed: {error}; it is safe to delete"
            ) from None


def _hashed(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()
