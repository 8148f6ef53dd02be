"""Walking folders, and telling a deleted file from one that is out of reach."""

import os
import stat
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ravel.errors import RavelError
from ravel.files import expanded

# Folders of thumbnails, sidecars and deleted files. Names that start with a dot are passed too.
_PASSED_OVER = {"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information"}


@dataclass(frozen=True, slots=True)
class File:
    """A file's path, size and modification time, and the mount point of its drive."""

    path: str
    size: int
    mtime_ns: int
    mount: str


@dataclass
class Scan:
    """The files that a scan found, and the paths that it could not read."""

    files: dict[str, File] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)  # path -> reason


def absolute(path: str | Path) -> str:
    if path == "":  # an unset shell variable must not stand for the working folder
        raise RavelError("a path is empty")
    return os.path.realpath(expanded(path))


def is_passed_over(name: str) -> bool:
    return name.startswith(".") or name in _PASSED_OVER


def lineage(path: str) -> tuple[str, ...]:
    """Return the folders above an absolute path, the topmost first, and then the path itself."""
    return (*_above(folder), path) if (folder := os.path.dirname(path)) != path else (path,)  # noqa: PTH120


_above = lru_cache(maxsize=4096)(lineage)


def is_within(path: str, roots: Collection[str]) -> bool:
    """Tell whether a path is one of `roots` or lies under one. Pass many roots as a set."""
    return any(folder in roots for folder in lineage(path))


def scan(roots: Sequence[str], confined: Sequence[str] | None = None) -> Scan:
    """List each regular file under `roots` once. Links come last, so a file keeps its own path.

    A link that leads out of the folders `confined` is not followed.
    """
    for root in roots:
        if not Path(root).exists():
            raise RavelError(f"{root} does not exist; if it is on a drive, plug the drive in")
    found, seen = Scan(), set[tuple[int, int]]()
    links = deque(roots)
    while links:
        start = links.popleft()
        if confined is not None and not is_within(absolute(start), confined):
            continue
        pending = [(start, _mount_of(start), -1)]
        while pending:
            path, mount, device = pending.pop()
            try:
                status = os.stat(path)  # noqa: PTH116 (a Path for each file doubles a rescan)
                is_folder = stat.S_ISDIR(status.st_mode)
                identity = (status.st_dev, status.st_ino)
                if status.st_ino and identity in seen and (is_folder or path == start):
                    continue
                seen.add(identity)
                if stat.S_ISREG(status.st_mode):
                    found.files[path] = File(path, status.st_size, status.st_mtime_ns, mount)
                elif is_folder:
                    mount = mount if status.st_dev == device else _mount_of(path)
                    for entry in sorted(os.scandir(path), key=lambda e: e.name, reverse=True):
                        if is_passed_over(entry.name):
                            continue
                        if entry.is_symlink():
                            links.append(entry.path)
                        else:
                            pending.append((entry.path, mount, status.st_dev))
            except OSError as error:
                found.unreachable[path] = error.strerror or str(error)
    return found


def is_mounted(mount: str) -> bool:
    return os.path.ismount(mount)


def _mount_of(path: str) -> str:
    real = Path(os.path.realpath(path))
    return next((str(p) for p in (real, *real.parents) if is_mounted(str(p))), real.anchor)
