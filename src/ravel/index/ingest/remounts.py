"""Following the drives of an index to where they are mounted now."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ravel.index.folders import Folders
from ravel.index.ingest.scan import rebased
from ravel.index.schema import Entry
from ravel.index.store import Store
from ravel.index.volumes import Volumes


@dataclass(frozen=True)
class StoredFiles:
    """An index's entries: by path those on drives that are `present`, and the rest.

    `remounted` has the paths that have just been changed to follow their drive.
    """

    present: Mapping[str, Entry]
    offline: list[Entry]
    remounted: set[str]

    def all(self) -> list[Entry]:
        return [*self.offline, *self.present.values()]


def follow_drives(store: Store, folders: Folders) -> tuple[StoredFiles, Volumes]:
    """Bring the paths and volumes of stored files up to date. The caller holds the write lock."""
    entries = store.entries()
    volumes = Volumes(entry.file for entry in entries)
    drives = {(one.mount, one.volume) for one in folders.added}
    for mount, volume in drives | {(entry.file.mount, entry.file.volume) for entry in entries}:
        if (now := volumes.place_of(mount, volume)) and (now, volumes.name_at(now)) != (
            mount,
            volume,
        ):
            folders.move(mount, now, volume, {"mount": now, "volume": volumes.name_at(now)})
    folders.save()

    present, offline, changes = {}, [], {}
    for entry in entries:
        file = entry.file
        if (now := volumes.place_of(file.mount, file.volume)) is None:
            offline.append(entry)
            continue
        if (now, volume := volumes.name_at(now)) != (file.mount, file.volume):
            path = rebased(file.path, file.mount, now)
            entry = replace(entry, file=replace(file, path=path, mount=now, volume=volume))
            changes[file] = entry
        present[entry.file.path] = entry
    store.relabel(changes)
    moved = {entry.file.path for file, entry in changes.items() if entry.file.path != file.path}
    return StoredFiles(present, offline, moved), volumes
