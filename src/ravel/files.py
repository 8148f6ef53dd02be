"""Where Ravel keeps its own files, and how it reads and writes small ones."""

import hashlib
import io
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import platformdirs
from pydantic import BaseModel
from safetensors import SafetensorError

from ravel import distributed
from ravel.errors import RavelError, error_context

DRAFT = ".ravel-draft"


def default_index() -> str | Path:
    return os.environ.get("RAVEL_INDEX") or platformdirs.user_data_path("ravel") / "index"


def cache_folder() -> Path:
    return Path(os.environ.get("RAVEL_CACHE") or platformdirs.user_cache_path("ravel"))


def expanded(path: str | Path) -> Path:
    """Expand `~` to the home folder. Unlike pathlib, leave a name such as `~Desktop` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def short_digest(path: Path) -> str:
    """Return the first 16 hex digits of a file's SHA-256."""
    with error_context(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark."""
    with error_context(path):
        return path.read_text(encoding="utf-8-sig")


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file to write atomically: a kill leaves the old file or the new one, never a part.

    A `private` file is its owner's alone.
    """
    if not isinstance(path, Path):  # an object store takes an object whole, or not at all
        yield (content := io.BytesIO())
        path.write_bytes(content.getvalue())
        return
    draft = path.with_name(f".{secrets.token_hex(12)}{DRAFT}")
    try:
        draft.touch(0o600 if private else 0o666)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder to fill, so that `folder` appears whole or not at all."""
    draft = folder.with_name(f".{folder.name}{DRAFT}")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    except SafetensorError as error:  # which is how it reports a full disk
        raise RavelError(f"cannot write {folder}: {error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_whole(path: Path, text: str) -> None:
    """Write a text file atomically."""
    with replacing(path) as file:
        file.write(text.encode())


def as_json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2, default=str) + "\n"


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_whole(path, as_json(content))


def read_json(path: Path) -> dict[str, Any]:
    with error_context(path):
        if not isinstance(content := json.loads(read_text(path)), dict):
            raise ValueError("it must hold a JSON object")
    return content


def append_lines(path: Path, records: Iterable[BaseModel]) -> None:
    """Append records to a JSON Lines file, and flush them to disk.

    In a distributed run every process passes the same records, and the main one writes them.
    """
    if not distributed.is_main():
        return
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(record.model_dump()) + "\n" for record in records)
        file.flush()
        os.fsync(file.fileno())


def read_lines[Model: BaseModel](path: Path, model: type[Model]) -> list[Model]:
    """Read a JSON Lines file, validating each line as a `model`."""
    records = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            with error_context(f"{path}, line {number}"):
                records.append(model.model_validate(json.loads(line)))
    return records


def resume_lines[Model: BaseModel](path: Path, model: type[Model]) -> list[Model]:
    """Read what `append_lines` has written, after cutting the half line that a kill can leave."""

    def read() -> list[Model]:
        if not path.exists():
            return []
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
        return read_lines(path, model)

    return distributed.on_main(read)


@contextmanager
def only_writer(folder: Path) -> Iterator[None]:
    """Lock `folder` against other writers, or fail at once if one holds it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not distributed.is_main():
        yield
        return
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise RavelError(f"another process is writing to {folder}") from None
    with lock:
        for draft in filter(Path.is_file, folder.glob(f".*{DRAFT}")):
            draft.unlink()  # which a kill has left
        yield


def holds_files(folder: Path) -> bool:
    """Tell whether `folder` exists and holds anything but hidden files."""
    return folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir())
