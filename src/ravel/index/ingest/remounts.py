"""Following the drives of an index to where they are mounted now."""

from dataclasses import dataclass, replace
from itertools import chain

from ravel.index.folders import Folders
from ravel.index.ingest.scan import rebased
from ravel.index.lookup import entries_on
from ravel.index.store import Drive, Store
from ravel.index.volumes import File, Volumes, mounts


@dataclass(frozen=True)
class Drives:
    """The drives that are plugged in, and those of an index that are `offline`.

    `remounted` has the paths that have just been changed to follow their drive.
    """

    volumes: Volumes
    offline: set[Drive]
    remounted: set[str]


def follow_drives(store: Store, folders: Folders) -> Drives:
    """Bring the paths and volumes of stored files up to date. The caller holds the write lock."""
    samples, mounted = store.drives(), mounts()
    # A drive may be known by its files alone, and all of a sample may have been deleted.
    doubtful = [
        (mount, volume)
        for (mount, volume), files in samples.items()
        if mount in mounted and not any(map(File.is_in_place, files))
    ]
    volumes = Volumes(chain(*samples.values(), (e.file for e in entries_on(store, doubtful))))
    offline, moved = set[Drive](), dict[Drive, Drive]()
    for mount, volume in {*samples, *((one.mount, one.volume) for one in folders.added)}:
        if (now := volumes.place_of(mount, volume)) is None:
            offline.add((mount, volume))
        elif (drive := (now, volumes.name_at(now))) != (mount, volume):
            folders.move(mount, now, volume, {"mount": now, "volume": drive[1]})
            moved[mount, volume] = drive
    folders.save()

    changes = {}
    for entry in entries_on(store, moved):
        now, volume = moved[(file := entry.file).mount, file.volume]
        path = rebased(file.path, file.mount, now)
        changes[file] = replace(entry, file=replace(file, path=path, mount=now, volume=volume))
    store.relabel(changes)
    remounted = {entry.file.path for file, entry in changes.items() if entry.file.path != file.path}
    return Drives(volumes, offline, remounted)
