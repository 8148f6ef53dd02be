"""Walking folders, and passing over what is no part of anyone's library."""

import os
import stat
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ravel.errors import RavelError
from ravel.files import cache_folder, expanded
from ravel.index.volumes import File, Volumes

# Folders of thumbnails, deleted files and snapshots, in lower case.
_CLUTTER = {"__macosx", "@eadir", "@__thumb", "@transcode", "system volume information"}
_CLUTTER |= {"#recycle", "@recycle", "$recycle.bin", "recycler", "network trash folder"}
_CLUTTER |= {"#snapshot", "@recently-snapshot", "@sharesnap", "~snapshot", "lost+found"}
# What marks an index, a run, a diagnosis, a data set of copied pictures, and any program's cache.
_OWN_FOLDERS = (
    {"index.json", ".lock"},
    {"index.json", "thumbnails"},
    {"settings.json", "dialogues.jsonl"},
    {"diagnosis.json", "report.html"},
    {".ravel-describe"},
    {".ravel-searches"},
    {"CACHEDIR.TAG"},
)


@dataclass
class Scan:
    """The files that a scan found, the paths that it could not read, and what it left out."""

    files: dict[str, File] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)  # path -> reason
    passed_over: set[str] = field(default_factory=set)


def absolute(path: str | Path) -> str:
    if path == "":  # an unset shell variable must not stand for the working folder
        raise RavelError("a path is empty")
    return os.path.realpath(expanded(path))


def is_passed_over(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def lineage(path: str) -> tuple[str, ...]:
    """Return the folders above an absolute path, the topmost first, and then the path itself."""
    return (*_above(folder), path) if (folder := os.path.dirname(path)) != path else (path,)  # noqa: PTH120


_above = lru_cache(maxsize=4096)(lineage)


def is_within(path: str, roots: Collection[str]) -> bool:
    """Tell whether a path is one of `roots` or lies under one. Pass many roots as a set."""
    return any(folder in roots for folder in lineage(path))


def rebased(path: str, old: str, new: str) -> str:
    """Return where a path is, after the folder `old` has become `new`."""
    return str(Path(new, Path(path).relative_to(old))) if old in lineage(path) else path


def scan(
    roots: Sequence[str], confined: Sequence[str] | None = None, volumes: Volumes | None = None
) -> Scan:
    """List each regular file under `roots` once. Links come last, so a file keeps its own path.

    A link that leads out of the folders `confined` is not followed.
    """
    for root in roots:
        if not Path(root).exists():
            raise RavelError(f"{root} does not exist; if it is on a drive, plug the drive in")
        if index := _index_around(root):
            raise RavelError(f"{root} is part of the index {index}, and cannot be indexed")
    volumes, found, seen = volumes or Volumes(), Scan(), set[tuple[int, int]]()
    links, cache = deque(roots), absolute(cache_folder())
    while links:
        start = links.popleft()
        real = absolute(start)
        if confined is not None and not is_within(real, confined):
            continue
        if start not in roots and (is_within(real, [cache]) or _index_around(real)):
            found.passed_over.add(start)
            continue
        pending = [(start, volumes.mount_of(start))]
        while pending:
            path, mount = pending.pop()
            try:
                status = os.stat(path)  # noqa: PTH116 (a Path for each file doubles a rescan)
                is_folder = stat.S_ISDIR(status.st_mode)
                identity = (status.st_dev, status.st_ino)
                if status.st_ino and identity in seen and (is_folder or path == start):
                    continue
                seen.add(identity)
                if stat.S_ISREG(status.st_mode):
                    found.files[path] = volumes.file(
                        path, status, mount, link=path == start != real
                    )
                elif is_folder:
                    mount = volumes.mount_of(path)
                    for entry in _entries(path, found, is_cache=path == cache, named=path in roots):
                        if entry.is_symlink():
                            links.append(entry.path)
                        else:
                            pending.append((entry.path, mount))
            except OSError as error:
                if path == start or not isinstance(error, FileNotFoundError):  # else it just left
                    found.unreachable[path] = error.strerror or str(error)
    return found


def _entries(folder: str, found: Scan, *, is_cache: bool, named: bool) -> list[os.DirEntry[str]]:
    """List what a scan looks at in a folder, the last name first, and note what it leaves out."""
    entries = {entry.name: entry for entry in os.scandir(folder)}
    if not named and (is_cache or any(own <= entries.keys() for own in _OWN_FOLDERS)):
        found.passed_over.add(folder)
        return []
    found.passed_over |= {e.path for name, e in entries.items() if name.lower() in _CLUTTER}
    return [entries[name] for name in sorted(entries, reverse=True) if not is_passed_over(name)]


def _index_around(path: str) -> str | None:
    """Return the Ravel index that a path is, or lies in."""
    return next((folder for folder in lineage(path) if _is_index(Path(folder))), None)


def _is_index(folder: Path) -> bool:
    return (folder / "index.json").exists() and any(folder.glob("items*.lance"))
