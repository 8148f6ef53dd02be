"""Working out which stored files and folders have moved, and which are gone."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ravel.index.folders import Folders
from ravel.index.ingest.scan import Scan, absolute, is_within, lineage
from ravel.index.ingest.stored_files import StoredFiles
from ravel.index.schema import Entry
from ravel.index.volumes import File, Volumes

_COPIES = 8  # of a missing file, that are tried as its new self


@dataclass(frozen=True)
class Moves:
    """What became of the stored files that a scan did not find as they were."""

    origins: dict[str, Entry]  # by a file's new path, its entry under the old one
    gone: list[Entry]  # deleted, or moved away
    kept: int  # out of reach


def find_moves(
    found: Scan,
    digests: Mapping[str, str],
    stored: StoredFiles,
    roots: Collection[str],
    folders: Folders,
    volumes: Volumes,
) -> Moves:
    """Match the scanned files, whose content is in `digests`, with the stored ones.

    `folders` is told of each folder that has moved.
    """
    missing = [entry for path, entry in stored.present.items() if path not in found.files]
    by_content = defaultdict[str, list[File]](list)
    for path, digest in digests.items() if missing or stored.offline else ():
        by_content[digest].append(found.files[path])
    gone, kept = _deleted(found, missing, roots, by_content.keys(), folders, volumes)
    gone += _on_replugged_drives(stored.offline, by_content, folders)
    gone += _in_moved_folders(gone, missing, by_content, roots, folders)

    vacated = defaultdict[str, list[Entry]](list)
    changed = {p: e for p, e in stored.present.items() if digests.get(p, e.digest) != e.digest}
    for entry in (*gone, *changed.values()):
        vacated[entry.digest].append(entry)
    origins = {}
    for path, digest in digests.items() if vacated else ():
        if vacated.get(digest) and (path in changed or path not in stored.present):
            origins[path] = vacated[digest].pop()
    left = {entry.file for entry in gone}
    absent = sum(is_within(e.file.path, roots) and e.file not in left for e in stored.offline)
    return Moves(origins, gone, kept + absent)


def _deleted(
    found: Scan,
    missing: list[Entry],
    roots: Collection[str],
    contents: Collection[str],
    folders: Folders,
    volumes: Volumes,
) -> tuple[list[Entry], int]:
    """List the missing files that were deleted or moved, and count those merely out of reach."""
    if not missing:
        return [], 0
    empty = set(roots).difference(*map(lineage, found.files))
    named = {folder.path for folder in folders.added if is_within(folder.path, found.passed_over)}
    real_paths = cache(lambda: set(map(absolute, found.files)))
    mount_of = cache(lambda folder: volumes.mount_of(folder).point)

    def is_out_of_reach(file: File) -> bool:
        mount = mount_of(os.path.dirname(file.path))  # noqa: PTH120
        hidden = mount != file.mount and is_within(mount, [file.mount])  # by a drive on top
        stand_in = any(_is_stand_in(root, file, folders) for root in empty & {*lineage(file.path)})
        return hidden or stand_in or is_within(file.path, found.unreachable)

    gone, kept = [], 0
    for entry in missing:
        path, moved = entry.file.path, entry.digest in contents
        if not ((scanned := is_within(path, roots)) or moved):
            continue
        if os.path.exists(path):  # noqa: PTH110
            clutter = is_within(path, found.passed_over) and not is_within(path, named)
            if clutter or absolute(path) in real_paths():  # or found through a link
                gone.append(entry)
        elif is_out_of_reach(entry.file) and not moved:
            kept += scanned
        else:
            gone.append(entry)
    return gone, kept


def _is_stand_in(root: str, file: File, folders: Folders) -> bool:
    """Tell whether an empty folder is not the one that was indexed, like a bare mount point."""
    if added := folders.find(root, file.volume):
        return added.inode != Path(root).stat().st_ino
    return not file.stamp  # format 3 noted no folder


def _on_replugged_drives(
    offline: list[Entry], by_content: Mapping[str, list[File]], folders: Folders
) -> list[Entry]:
    """List the files of offline drives that are back under another name.

    A drive is back if most of its files are found at their own paths on another.
    """
    twins = defaultdict[tuple[str, str, str, str], list[Entry]](list)
    for entry in offline:
        old = entry.file
        for new in by_content.get(entry.digest, ()):
            if new.on_drive == old.on_drive:
                twins[old.mount, old.volume, new.mount, new.volume].append(entry)
    sizes, back = Counter((e.file.mount, e.file.volume) for e in offline), list[Entry]()
    for (mount, volume, new_mount, new_volume), entries in twins.items():
        if 2 * len(entries) > sizes[mount, volume]:
            folders.move(mount, new_mount, volume, {"mount": new_mount, "volume": new_volume})
            back += entries
    return [*dict.fromkeys(back)]


def _in_moved_folders(
    gone: list[Entry],
    missing: list[Entry],
    by_content: Mapping[str, list[File]],
    roots: Collection[str],
    folders: Folders,
) -> list[Entry]:
    """List what else was stored under the old names of folders that have moved.

    A folder has moved if it is gone, and a scanned one has its inode or most of its files.
    """
    exists = cache(os.path.lexists)
    votes = defaultdict[tuple[str, str], list[tuple[File, File]]](list)
    for entry in set(gone).intersection(missing):
        for copy in by_content.get(entry.digest, ())[:_COPIES]:
            for pair in _parents(entry.file.path, copy.path):
                if is_within(pair[1], roots) and not exists(pair[0]):
                    votes[pair].append((entry.file, copy))
    if not votes:
        return []
    sizes = Counter(folder for entry in missing for folder in lineage(entry.file.path))
    moved = set[str]()
    for (old, new), pairs in sorted(votes.items(), key=lambda vote: (-len(vote[1]), vote[0])):
        if is_within(old, moved):
            continue
        before, after = pairs[0]
        added = folders.find(old, before.volume)
        if 2 * len(pairs) > sizes[old] or (added and added.inode == Path(new).stat().st_ino):
            folders.move(old, new, before.volume, {"mount": after.mount, "volume": after.volume})
            moved.add(old)
    listed = set(gone)
    return [e for e in missing if e not in listed and is_within(e.file.path, moved)]


def _parents(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yield the pairs of folders whose move would take a file from `old` to `new`."""
    before, after = Path(old), Path(new)
    while before.name and before.name == after.name:
        before, after = before.parent, after.parent
        yield str(before), str(after)
