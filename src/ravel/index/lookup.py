"""Finding some of an index's files in one pass over a column, with no object made for the rest."""

import os
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ravel.index.ingest.scan import is_within
from ravel.index.schema import Entry, distinct_entries
from ravel.index.store import Drive, Store

_FEW_ROOTS = 8  # for which a pass each is quicker than splitting every path


def entries_under(store: Store, roots: Collection[str]) -> list[Entry]:
    """Return the entries whose path is one of `roots`, or lies under one."""
    if not roots:
        return []
    return distinct_entries(store.files_where(["path"], lambda rows: _is_under(rows, roots)))


def entries_maybe_under(store: Store, roots: Collection[str]) -> list[Entry]:
    """Return the entries under `roots`, and all that a link could place there."""
    parents = {os.path.dirname(root) for root in roots}  # noqa: PTH120

    @cache
    def real_path(folder: str) -> str:
        parent, name = os.path.split(folder)
        if not name or os.path.islink(folder):  # noqa: PTH114
            return os.path.realpath(folder)
        return os.path.join(real_path(parent), name)  # noqa: PTH118

    def may_be_under(folder: str) -> bool:
        real = real_path(folder)
        linked = real != folder and (real in parents or is_within(real, roots))
        return linked or is_within(folder, roots)

    def chosen(rows: Any) -> NDArray[np.bool_]:
        named = _is_one_of(rows["path"], roots) | np.asarray(rows["link"])
        return np.asarray(named | _in_folders(rows, may_be_under))

    return distinct_entries(store.files_where(["path", "link"], chosen))


def entries_with(
    store: Store, digests: Collection[str], outside: Collection[str] = ()
) -> list[Entry]:
    """Return the entries that have one of these digests, less those under `outside`."""
    if not digests:
        return []
    found = store.files_where(["digest"], lambda rows: _is_one_of(rows["digest"], digests))
    return distinct_entries(found.filter(~_is_under(found, outside)))


def entries_on(store: Store, drives: Collection[Drive]) -> list[Entry]:
    """Return the entries of these drives."""

    def chosen(rows: Any) -> NDArray[np.bool_]:
        on = (_is_one_of(rows["mount"], [m]) & _is_one_of(rows["volume"], [v]) for m, v in drives)
        return np.asarray(np.logical_or.reduce([*on]))

    return distinct_entries(store.files_where(["mount", "volume"], chosen)) if drives else []


def _is_under(rows: Any, roots: Collection[str]) -> NDArray[np.bool_]:
    if len(roots) > _FEW_ROOTS:
        inside = [_in_folders(rows, lambda folder: is_within(folder, roots))]
    else:
        starts = (os.fsencode(root.rstrip(os.sep) + os.sep) for root in roots)
        inside = [np.asarray(pc.starts_with(rows["path"], start), bool) for start in starts]
    return np.asarray(np.logical_or.reduce([_is_one_of(rows["path"], roots), *inside]))


def _is_one_of(column: Any, values: Collection[str]) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(column, pa.array([*map(os.fsencode, values)], column.type)), bool)


def _in_folders(rows: Any, wanted: Callable[[str], bool]) -> NDArray[np.bool_]:
    """Tell which rows' files lie right in a folder that is `wanted`, asking once for each."""
    halves = pc.split_pattern(rows["path"], os.fsencode(os.sep), max_splits=1, reverse=True)
    folders = pc.list_element(halves, 0)
    names = (os.fsdecode(name) for name in folders.unique().to_pylist())
    return _is_one_of(folders, [n for n in names if wanted(os.path.normpath(n + os.sep))])
