"""Keeping a saved search's folder and file filters on their pictures when those move.

A path is saved with anchors: the ids of a few of its items, each with its depth below the path.
"""

from collections import Counter
from pathlib import Path

import numpy as np

from ravel.index.catalog import Catalog
from ravel.index.ingest.scan import lineage

Anchors = tuple[tuple[str, int], ...]
_ANCHORS = 16


def anchors_of(path: str, catalog: Catalog) -> Anchors:
    """Pick some of the items at or under a path."""
    rows = np.flatnonzero(catalog.within(path))
    items = catalog.at(rows[:: max(len(rows) // _ANCHORS, 1)][:_ANCHORS])
    return tuple((item.id, len(Path(item.path).relative_to(path).parts)) for item in items)


def followed(path: str, anchors: Anchors, catalog: Catalog) -> str:
    """Return the path itself while an anchor is still there, and else where most have gone."""
    places = Counter[str]()
    for id, depth in anchors:
        for item in catalog.at(catalog.copies([id])):
            if path in (above := lineage(item.path)):
                return path
            places[above[max(len(above) - 1 - depth, 0)]] += 1
    return places.most_common(1)[0][0] if places else path
