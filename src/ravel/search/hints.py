"""Hints that tell a user how a search could go better."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ravel.index.catalog import Item
from ravel.index.thumbnails import Thumbnails
from ravel.reading.dialogue_state import Reading
from ravel.search.filters import Filters
from ravel.search.scope import Scope

CANDIDATES = 12
SCENES = (
    "These look like whole scenes. Ravel finds a person far better once each is cut out: "
    "index the folder again with --people."
)
UNREAD = (
    "Ravel reads English, Spanish, French, German and Chinese. It searches by that text as it "
    "stands, and cannot tell a denial, a doubt or a protected trait in it."
)
WIDE = ["a wide shot of a place with several people in it", "a group of people"]
CLOSE = ["a photo of one person", "a drawing of one person", "a close-up photo of a thing"]
_TALL = 1.6  # a picture of this shape has been cut out already


def hints_for(
    scope: Scope, best: NDArray[np.intp], reading: Reading, filters: Filters, thumbnails: Thumbnails
) -> list[str]:
    """Return the hints that apply, given the catalog's rows of the `best` candidates."""
    catalog, hints = scope.catalog, [UNREAD] * reading.unread
    if reading.bank.subject == "person" and len(best):
        fits = catalog.vectors(best) @ scope.grounding.texts([*WIDE, *CLOSE], keep=True).T
        scenes = [
            not item.entry.settings.people
            and (item.time is not None or (wide and not _is_tall(item, thumbnails)))
            for item, wide in zip(catalog.at(best), fits.argmax(axis=1) < len(WIDE), strict=True)
        ]
        hints += [SCENES] if np.mean(scenes) >= 0.5 else []
    return hints + (_time_hints(scope, filters) if filters.timed else [])


def _time_hints(scope: Scope, filters: Filters) -> list[str]:
    """Say if nothing was taken then, and what became of the undated items in the chosen folder."""
    dated = ~np.isnat(scope.catalog.first_time[scope.rows])
    hints = []
    if not (dated & scope.allowed(filters, ())).any():
        hints.append(f"Nothing here is dated {filters.describe_time()}.")
    if undated := np.count_nonzero(~dated & scope.allowed(filters.with_time_of(Filters()), ())):
        fate = "kept" if filters.undated else "left out"
        hints.append(f"Items with no capture time are {fate}: {undated:,}.")
    return hints


def _is_tall(item: Item, thumbnails: Thumbnails) -> bool:
    if not (path := thumbnails.path(item.entry.digest, item.locations[0])).exists():
        return False
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        return image.height >= _TALL * image.width
