"""Where Ravel keeps its own files, and how it reads and writes small ones."""

import os
from pathlib import Path

import platformdirs

from ravel.errors import blaming


def default_index() -> Path:
    return Path(os.environ.get("RAVEL_INDEX") or platformdirs.user_data_path("ravel") / "index")


def cache_folder() -> Path:
    return Path(os.environ.get("RAVEL_CACHE") or platformdirs.user_cache_path("ravel"))


def read_text(path: Path) -> str:
    with blaming(path):
        return path.read_text(encoding="utf-8-sig")


def write_whole(path: Path, text: str) -> None:
    """Write so that a kill leaves the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with draft.open("w", encoding="utf-8", newline="") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
