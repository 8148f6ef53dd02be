"""Candidates in time: what was taken around one, and the periods that would split them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from ravel.index.catalog import Catalog, Item
from ravel.search.picture_questions import belief_by_rank

_DATED = 0.7  # the share of belief that must be in dated candidates
_LARGEST = 0.7  # the most of that which one period may hold
_RECENT = timedelta(days=14)  # further back, nobody remembers the day
_SUGGESTED = 5
_BATCH = 64


@dataclass(frozen=True)
class Surroundings:
    """What was taken just `before` an item and just `after` it, each in the order of time."""

    before: list[Item]
    after: list[Item]


def surroundings(catalog: Catalog, item: Item, count: int, within: Sequence[str]) -> Surroundings:
    """Find the `count` whole photos or frames on each side of an item, without its copies.

    An undated video has its own frames around it, and an undated photo has nothing.
    """
    scenes = ~catalog.is_person
    if within:
        scenes &= np.logical_or.reduce([*map(catalog.within, within)])
    if item.taken is None:
        frames = catalog.at(np.flatnonzero(scenes & catalog.is_video & catalog.within(item.path)))
        frames.sort(key=lambda frame: frame.time or 0)
        before = [frame for frame in frames if (frame.time or 0) < (item.time or 0)]
        after = [frame for frame in frames if (frame.time or 0) > (item.time or 0)]
        return Surroundings(before[::-1][:count][::-1], after[:count])

    def order(one: Item) -> tuple[datetime | None, str, float]:
        return one.taken, one.path, one.time or 0  # a burst's names order it within a second

    def nearest(rows: NDArray[np.intp], *, later: bool) -> list[Item]:
        rows = rows[np.argsort(abs(catalog.first_time[rows] - moment), kind="stable")]
        found = {}
        for start in range(0, len(rows), _BATCH):
            for one in catalog.at(rows[start : start + _BATCH]):
                same = (one.entry.digest, one.time) == (item.entry.digest, item.time)
                if not same and (order(one) > order(item)) == later:
                    found[one.entry.digest, one.time] = one
            if len(found) >= count:
                break
        return sorted(sorted(found.values(), key=order, reverse=not later)[:count], key=order)

    moment = np.datetime64(item.taken)
    return Surroundings(
        nearest(np.flatnonzero(scenes & (catalog.first_time <= moment)), later=False),
        nearest(np.flatnonzero(scenes & (catalog.last_time >= moment)), later=True),
    )


def periods_splitting(times: Iterable[datetime | None], now: datetime) -> list[str]:
    """Name the years, months or recent days that split these candidates, the likeliest first.

    `times` are in rank order. The list is empty if knowing the time would rule out little.
    """
    times = list(times)
    beliefs = zip(times, belief_by_rank(len(times)).tolist(), strict=True)
    dated = [(time, belief) for time, belief in beliefs if time and time <= now]
    if (total := sum(belief for _, belief in dated)) < _DATED:
        return []
    for by_month, by_day in ((False, False), (True, False), (True, True)):
        shares = defaultdict[str, float](float)
        for time, belief in dated:
            day = f"{time.day} " if by_day and now - time < _RECENT else ""
            shares[f"{day}{time:%B %Y}" if by_month else f"{time:%Y}"] += belief
        if max(shares.values()) <= _LARGEST * total:
            return sorted(shares, key=shares.__getitem__, reverse=True)[:_SUGGESTED]
    return []
