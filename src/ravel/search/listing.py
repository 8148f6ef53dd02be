"""Listing saved searches, a page at a time."""

from itertools import islice

from ravel.errors import RavelError
from ravel.search.saved import SavedSearch, SavedSearches
from ravel.search.steps import transcript


def list_searches(saved: SavedSearches, count: int, offset: int, text: str) -> list[SavedSearch]:
    """List the searches whose description, answers or example's name have every word of `text`."""
    if min(count, offset) < 0:
        raise RavelError("the count and the offset of saved searches cannot be negative")
    saved.purge()
    rows = (
        SavedSearch(
            id=record.id,
            description=record.description,
            round=record.round,
            changed=changed.astimezone(),
            answers=[turn.answer for turn in transcript(record) if turn.answer],
            has_example=record.example is not None,
            example_name=record.example_name,
            found=record.found,
            filters=record.filters,
        )
        for record, changed in saved.newest_first()
    )
    words = text.casefold().split()

    def matches(row: SavedSearch) -> bool:
        told = " ".join([row.description, *row.answers, row.example_name or ""]).casefold()
        return all(word in told for word in words)

    return list(islice(filter(matches, rows), offset, offset + count))
