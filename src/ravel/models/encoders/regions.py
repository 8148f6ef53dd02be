"""The regions of a picture of a person, and the phrases through which each is stored.

A region's vector lies in the encoder's space, and is only ever multiplied by texts about that
region. So it is stored as its cosines with a hundred or so such phrases, in a ninth of the room.
"""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from ravel.dialogue import Floats
from ravel.files import read_text

REGION_ARRAY = "regions"  # all zeros for a picture that is not of a person
SUBJECT = "a person"

_DATA = tomllib.loads(read_text(Path(__file__).with_suffix(".toml")))
PHRASES: dict[str, list[str]] = {
    name: [
        f"{SUBJECT} {phrase}."
        for phrase in (
            *(pattern.format(c) for pattern in region["coloured"] for c in _DATA["colours"]),
            *region["others"],
        )
    ]
    for name, region in _DATA["regions"].items()
}
_ENDS = [0, *accumulate(map(len, PHRASES.values()))]
COLUMNS = {name: slice(*ends) for name, ends in zip(PHRASES, pairwise(_ENDS), strict=True)}
REGION_SHAPE = (_ENDS[-1],)
HEIGHTS = np.array([region["height"] for region in _DATA["regions"].values()], np.float32)
_BENEFIT_OF_DOUBT = 0.015  # in cosine, by which a picture must look more like a thing

Texts = Callable[[Sequence[str]], Floats]


def fixed_region_texts() -> list[list[str]]:
    """List in groups each region's names and the background's, the phrases, people and things."""
    names = [*(region["names"] for region in _DATA["regions"].values()), _DATA["background"]]
    return [*names, *PHRASES.values(), _DATA["people"], _DATA["things"]]


@dataclass(frozen=True, eq=False)
class RegionTexts:
    """The text vectors with which an encoder finds and stores regions.

    `prototypes` has a row for each region, and a last one for the background.
    """

    prototypes: Floats
    phrases: dict[str, Floats]
    people: Floats
    things: Floats

    @classmethod
    def of(cls, texts: Texts) -> "RegionTexts":
        groups, named = fixed_region_texts(), len(PHRASES) + 1
        flat = texts([text for group in groups for text in group])
        *vectors, people, things = np.split(flat, [*accumulate(map(len, groups[:-1]))])
        means = np.stack([group.mean(axis=0) for group in vectors[:named]])
        prototypes = means / np.linalg.norm(means, axis=1, keepdims=True)
        return cls(prototypes, dict(zip(PHRASES, vectors[named:], strict=True)), people, things)

    def show_people(self, vectors: Floats) -> list[int]:
        """List the rows of the pictures that may be of a person."""
        margins = (vectors @ self.people.T).max(axis=1) - (vectors @ self.things.T).max(axis=1)
        return [int(row) for row in np.flatnonzero(margins > -_BENEFIT_OF_DOUBT)]

    def stored(self, regions: Floats) -> Floats:
        """Turn unit region vectors into the stored array. [B, regions, D] -> [B, phrases]."""
        parts = [regions[:, i] @ phrases.T for i, phrases in enumerate(self.phrases.values())]
        return np.concatenate(parts, axis=1)
