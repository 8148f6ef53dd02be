"""Scanning again the folders that were added to an index, wherever their drives are now."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from ravel.index.folders import AddedFolder, Folders
from ravel.index.ingest.options import IndexOptions
from ravel.index.ingest.report import IndexReport
from ravel.index.ingest.scan import is_within
from ravel.index.ingest.update import update_index
from ravel.index.library import locate
from ravel.index.store import Store
from ravel.index.volumes import Volumes
from ravel.models.encoders.base import Encoder


def present_folders(store: Store) -> dict[str, AddedFolder]:
    """Find the added folders that can be scanned now, by the paths that they have now."""
    located = locate(Folders(store.folder), Volumes(store.sample_files()))
    return {path: folder for folder, path in located if path and Path(path).is_dir()}


def refresh_index(
    store: Store, encoder: Encoder, within: Collection[str] | None, settle: float
) -> IndexReport:
    """Bring the present folders up to date, or those of them `within` some paths.

    Nothing that was forgotten comes back. The caller holds the write lock.
    """
    groups = defaultdict[tuple[str, ...] | None, list[str]](list)
    for path, folder in present_folders(store).items():
        if within is None or is_within(path, within) or is_within(folder.path, within):
            groups[None if folder.confined is None else tuple(folder.confined)].append(path)
    report = IndexReport(items=len(store), files=store.count_files())
    for confined, roots in groups.items():
        options = IndexOptions(confined=confined, restore=False, settle=settle)
        report += update_index(store, encoder, roots, options)
    return report
