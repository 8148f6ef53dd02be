"""Drives that can be plugged in without privileges: a folder is renamed onto its mount point."""

from pathlib import Path

from ravel.index import volumes


class Drives:
    """The mounted drives. One whose name starts with `share` has no serial number."""

    def __init__(self, shelf):
        self.shelf, self.mounted = Path(shelf), {}

    def install(self, setattr):
        def mounts():
            plugged = {
                str(p): volumes.Mount(str(p), name, "fake") for name, p in self.mounted.items()
            }
            return {"/": volumes.Mount("/", "share", "fake")} | plugged

        setattr(volumes, "mounts", mounts)
        setattr(volumes.Mount, "_number", lambda m: not m.device.startswith("share") and m.device)
        return self

    def root(self, name):
        (root := self.mounted.get(name, self.shelf / name)).mkdir(parents=True, exist_ok=True)
        return root

    def plug(self, name, point):
        point.mkdir(parents=True, exist_ok=True)
        self.mounted[name] = self.root(name).replace(point)
        return point

    def unplug(self, name):
        point = self.mounted.pop(name)
        point.rename(self.shelf / name)
        point.mkdir()
