"""An overview of what an index holds: its folders, their drives, and the files that failed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from ravel.index.catalog import Catalog
from ravel.index.folders import AddedFolder, Folders
from ravel.index.ingest.scan import rebased
from ravel.index.store import Store
from ravel.index.volumes import Volumes

State = Literal["present", "offline", "missing"]


class FolderStatus(BaseModel):
    """A folder that was added. One that is `missing` is gone from a drive that is present."""

    path: str
    items: int
    state: State
    people: bool


class ProblemFile(BaseModel):
    """A file that was skipped, or if `partly_read`, of which the index has only a part."""

    path: str
    reason: str
    partly_read: bool


class Library(BaseModel):
    """What an index holds. `elsewhere` counts the items that lie in none of its `folders`."""

    items: int
    folders: list[FolderStatus]
    elsewhere: int
    problems: list[ProblemFile]


def survey(store: Store, catalog: Catalog) -> Library:
    """Describe an index, and look for each of its folders."""
    folders, covered, listed = Folders(store.folder), np.zeros(len(catalog), bool), []
    for folder, path in locate(folders, Volumes(store.sample_files())):
        inside = catalog.within(folder.path)
        covered |= inside
        count = int((inside & catalog.on_volume(folder.volume)).sum() or inside.sum())
        people = bool(folders.settings_of(folder.path).get("people"))
        state: State = (
            "offline" if path is None else "present" if Path(path).is_dir() else "missing"
        )
        listed.append(FolderStatus(path=folder.path, items=count, state=state, people=people))
    problems = [
        ProblemFile(path=p.path, reason=p.reason, partly_read=bool(p.digest))
        for p in folders.problems
    ]
    return Library(
        items=len(catalog), folders=listed, elsewhere=int((~covered).sum()), problems=problems
    )


def locate(folders: Folders, volumes: Volumes) -> Iterator[tuple[AddedFolder, str | None]]:
    """Yield each added folder with the path that it has now, or None if its drive is offline."""
    for folder in folders.added:
        mount = volumes.place_of(folder.mount, folder.volume)
        yield folder, mount and rebased(folder.path, folder.mount, mount)
