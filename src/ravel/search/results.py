"""What a search returns: its ranked candidates, and a summary of it for exports."""

from dataclasses import dataclass
from typing import Any

from ravel.dialogue import Turn
from ravel.index.catalog import Item
from ravel.ranking.explanation import Explanation
from ravel.search.filters import Filters


@dataclass(frozen=True, kw_only=True)
class Result(Item):
    """A candidate for a person to check. The score orders one ranking; it is no probability."""

    score: float
    similar: tuple["Result", ...] = ()

    def as_json(self) -> dict[str, Any]:
        similar = [result.as_json() for result in self.similar]
        return super().as_json() | {"score": self.score, "similar": similar}


@dataclass(frozen=True, kw_only=True)
class SearchSummary:
    """All that an export shows of a search. `example` is a JPEG in base 64; marks are item ids."""

    description: str
    example: str | None
    turns: tuple[Turn, ...]
    understood: list[str]
    filters: Filters
    liked: set[str]
    rejected: set[str]
    candidates: int
    results: list[Result]
    explanations: list[Explanation]
    ranks: list[int | None]
    chosen: bool  # the results are those that were chosen, and not the best
    found: str | None
    nothing_fits: bool
