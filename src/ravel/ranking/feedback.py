"""Pictures as evidence: an example, `more like this` and `not this`. It adds to any ranker.

Cosines are taken about the gallery's centre: what all its pictures share says nothing.
"""

from collections.abc import Sequence

import numpy as np

from ravel.dialogue import Floats

TOWARDS, AWAY = 1.25, 0.5  # in standard deviations of the ranker's scores, for a cosine of 1


def direction(
    liked: Sequence[tuple[Floats, Floats]], rejected: Sequence[Floats], centre: Floats
) -> Floats:
    """Where the marks point. Each liked vector comes with those that were on show beside it.

    They fit the words as well as it does, so it is what sets it apart from them that counts.
    Marks repeat each other in part, so their sum grows as the root of their number.
    """

    def unit(vectors: Floats) -> Floats:
        lengths = np.linalg.norm(vectors - centre, axis=-1, keepdims=True)
        return np.asarray((vectors - centre) / lengths.clip(1e-3), np.float32)

    query = np.zeros_like(centre)
    for vector, beside in liked:
        usual = unit(beside).mean(axis=0) if len(beside) else 0
        query += TOWARDS / len(liked) ** 0.5 * (unit(vector) - usual)
    for vector in rejected:
        query -= AWAY / len(rejected) ** 0.5 * unit(vector)
    return query


def likeness(along: Floats, central: Floats, query: Floats, centre: Floats) -> Floats:
    """From unit vectors' products with the `query` and with the `centre`: [N], [N] -> [N]."""
    lengths = np.sqrt((1 - 2 * central + centre @ centre).clip(1e-6))
    return np.asarray((along - centre @ query) / lengths, np.float32)


def spread(scores: Floats) -> float:
    """Each ranker has its own scale. With no words to go by, the pictures decide alone."""
    return float(np.std(scores, where=np.isfinite(scores))) or 1
