"""Telling drives apart, so that a second card at one mount point is not taken for the first.

A volume is known by its file system's serial number. Where the system gives none that lasts, as
for a network share, it is known by its files: one of them must still be where it was.
"""

import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

SYSTEM = ""  # the volume of the root file system, and of every file in an index of format 3
_UNNUMBERED = "?"  # starts the name of a volume that has no serial number
_BY_UUID = Path("/dev/disk/by-uuid")
# File systems, by the start of their type's name, whose `f_fsid` is made from their own UUID.
_NUMBERED = ("ext", "btrfs", "zfs", "tmpfs", "bcachefs")
# Those that number their inodes anew at each mount.
_RENUMBERED = ("vfat", "msdos", "exfat", "fuse", "cifs", "smb", "9p", "virtiofs")


@dataclass(frozen=True, slots=True)
class File:
    """A file as a scan saw it, with its drive's mount point and volume.

    `stamp` mixes its change time and inode, which show an edit that keeps the size and `mtime_ns`.
    `link` says that the path may be a symbolic link.
    """

    path: str
    size: int
    mtime_ns: int
    mount: str
    volume: str = SYSTEM
    stamp: int = 0
    link: bool = False

    @property
    def on_drive(self) -> str:
        """The path below the mount point, which a remount leaves as it is."""
        return self.path.removeprefix(self.mount)

    def is_in_place(self) -> bool:
        """Tell whether a file of this size and modification time is at the path."""
        with suppress(OSError):
            status = Path(self.path).stat()
            return (status.st_size, status.st_mtime_ns) == (self.size, self.mtime_ns)
        return False


@dataclass(frozen=True)
class Mount:
    """A mounted file system."""

    point: str
    device: str
    kind: str

    def serial(self) -> str | None:
        """Read a number that only this volume has, wherever it is mounted, if there is one."""
        with suppress(OSError):
            if number := self._number():  # two bind mounts of one drive differ in their inode
                text = f"{number} {Path(self.point).stat().st_ino if os.name == 'posix' else 0}"
                return hashlib.sha256(text.encode()).hexdigest()[:16]
        return None

    def stamp(self, status: os.stat_result) -> int:
        inode = 0 if self.kind.startswith(_RENUMBERED) else status.st_ino
        return (status.st_ctime_ns ^ inode << 20) % 2**63

    def _number(self) -> object:
        if os.name == "nt":
            return Path(self.point).stat().st_dev
        if self.kind.startswith(_NUMBERED):
            return os.statvfs(self.point).f_fsid
        device = Path(self.device).resolve()
        return next((link.name for link in _BY_UUID.glob("*") if link.resolve() == device), None)


def mounts() -> dict[str, Mount]:
    """List the file systems that are mounted now, by mount point."""
    found = (Mount(p.mountpoint, p.device, p.fstype) for p in psutil.disk_partitions(all=True))
    return {mount.point: mount for mount in found}


class Volumes:
    """The drives that are plugged in now, matched with those that the `stored` files were on."""

    def __init__(self, stored: Iterable[File] = ()) -> None:
        self._mounts = mounts()
        self._files = defaultdict[tuple[str, str], list[File]](list)
        for file in stored:
            self._files[file.mount, file.volume].append(file)
        self._serial = cache(lambda point: self._mounts[point].serial())
        self._holds_own = cache(lambda key: any(map(File.is_in_place, self._files.get(key, ()))))
        self.name_at, self.place_of = cache(self._name_at), cache(self._place_of)

    def mount_of(self, path: str) -> Mount:
        real = Path(os.path.realpath(path))
        points = filter(self._mounts.__contains__, map(str, (real, *real.parents)))
        return self._mounts.get(next(points, "")) or Mount(real.anchor, "", "")

    def file(self, path: str, status: os.stat_result, mount: Mount, *, link: bool) -> File:
        volume = self.name_at(mount.point)
        size, changed = status.st_size, status.st_mtime_ns
        return File(path, size, changed, mount.point, volume, mount.stamp(status), link)

    def is_unchanged(self, file: File) -> bool:
        """Tell whether a scan would find a file exactly as it is described."""
        with suppress(OSError):
            stamp = self.mount_of(file.path).stamp(Path(file.path).stat())
            return stamp == file.stamp and file.is_in_place()
        return False

    def _name_at(self, point: str) -> str:
        """Name the volume that is mounted at a point."""
        if point == os.sep or point not in self._mounts:
            return SYSTEM
        if serial := self._serial(point):
            return serial
        known = (v for at, v in self._files if at == point and self._holds_own((at, v)))
        taken = {volume for _, volume in self._files}
        unused = (name for n in itertools.count() if (name := f"{_UNNUMBERED}{n}") not in taken)
        return next(itertools.chain(known, unused))

    def _place_of(self, point: str, volume: str) -> str | None:
        """Find where a volume that was at `point` is mounted now, or None if it is offline."""
        if point == os.sep or (volume == SYSTEM and point not in self._mounts):
            return point if os.path.ismount(point) else None
        numbered = volume != SYSTEM and not volume.startswith(_UNNUMBERED)
        if point in self._mounts:
            if numbered and self._serial(point) == volume:
                return point
            if not (numbered and self._serial(point)) and self._holds_own((point, volume)):
                return point
        return next((p for p in self._mounts if numbered and self._serial(p) == volume), None)


def is_offline(file: File) -> bool:
    """Tell whether a file's drive is absent from the place where the index has it."""
    if file.mount == os.sep or file.is_in_place():
        return False
    return Volumes([file]).place_of(file.mount, file.volume) != file.mount
