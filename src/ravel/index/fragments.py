"""Keeping a Lance table's data files small, so that a change rewrites few of its rows."""

import time
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Any

ROWS = 8_192  # in a full fragment
_LOOSE = 16  # small fragments that are let be
_READER_GRACE = timedelta(minutes=5)  # old versions outlive any reader that has them open


def key_of(fragment: Any) -> str:
    """Name a fragment's content. Its file never changes, and it can only lose rows."""
    return f"{PurePosixPath(fragment.data_files()[0].path).stem}-{fragment.count_rows()}"


def merge_small(table: Any) -> None:
    """Merge the fragments that are under half full, once there are many."""
    fragments = table.get_fragments()
    full = [f.fragment_id for f in fragments if 2 * f.count_rows() >= ROWS]
    if len(fragments) - len(full) > _LOOSE:
        _rewrite(table, but=full)
        table.cleanup_old_versions(_READER_GRACE)


def purge_deleted(table: Any) -> None:
    """Leave no byte of any deleted row in the table's files.

    A delete only marks rows, so write their fragments anew. Then drop every older version, even
    from under a reader: that reader starts again, and the promise to forget is kept.
    """
    _rewrite(table, but=[f.fragment_id for f in table.get_fragments() if not f.num_deletions])
    # Lance spares files that are newer than the last commit, such as those of a killed writer.
    table.update_config({"ravel.purged": str(time.time_ns())})
    table.cleanup_old_versions(retain_versions=1, delete_unverified=True)


def _rewrite(table: Any, but: list[int]) -> None:
    table.optimize.compact_files(
        target_rows_per_fragment=ROWS, materialize_deletions_threshold=0, excluded_fragment_ids=but
    )
