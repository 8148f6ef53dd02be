"""Gathering what an export shows of a search."""

from collections.abc import Sequence

from ravel.errors import RavelError
from ravel.index.catalog import Item
from ravel.search.results import Result, SearchSummary
from ravel.search.state import SearchState
from ravel.search.steps import transcript
from ravel.threads import one_thread

_MAX_DEPTH = 4_096  # ranks that are looked through for a chosen item


def summarise(state: SearchState, count: int, chosen: Sequence[Item] | None) -> SearchSummary:
    """Summarise a search with its best `count` folded results, or with the `chosen` items alone.

    An item that was found is always among the best, wherever it ranks.
    """
    record = state.record
    if chosen is None:
        ranked: list[tuple[int | None, Result]] = [*enumerate(state.results(count, fold=True), 1)]
        listed = {one.id for _, result in ranked for one in (result, *result.similar)}
        ranked += _ranked(
            state, [i for i in state.items([record.found or ""]) if i.id not in listed]
        )
    elif not (ranked := _ranked(state, chosen)):
        raise RavelError("choose at least one item to export")
    ids = [result.id for _, result in ranked]
    with one_thread():
        explanations = state.scope.explain(record.dialogue, ids) if ids else []
    return SearchSummary(
        description=record.description,
        example=record.example,
        turns=tuple(transcript(record)),
        understood=[str(fact) for fact in state.reading.facts],
        filters=record.filters,
        liked={item.id for item in state.items([*record.marks("like")])},
        rejected={item.id for item in state.items([*record.marks("reject")])},
        candidates=state.candidates,
        results=[result for _, result in ranked],
        explanations=explanations,
        ranks=[rank for rank, _ in ranked],
        chosen=chosen is not None,
        found=record.found,
        nothing_fits=state.nothing_fits,
    )


def _ranked(state: SearchState, items: Sequence[Item]) -> list[tuple[int | None, Result]]:
    """Order items by rank. Those that are no candidates, or very far down, come last with none."""
    wanted = {item.id: item for item in items}
    results = enumerate(state.results(_MAX_DEPTH) if wanted else [], 1)
    ranked: list[tuple[int | None, Result]] = [(n, r) for n, r in results if wanted.pop(r.id, None)]
    return ranked + [(None, Result(**vars(item), score=-float("inf"))) for item in wanted.values()]
