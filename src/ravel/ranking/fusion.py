"""The transfer protocol (section 5.3): an interactive score averaged with a base model's."""

from pathlib import Path

import numpy as np

from ravel.dialogue import Floats
from ravel.errors import RavelError, error_context


def fuse(interactive: Floats, base: Floats) -> Floats:
    """Average two rankers' scores, as the paper does with two cosines."""
    return (interactive + base) / 2


def load_scores(path: Path, queries: int, images: int) -> Floats:
    """Load a saved score matrix [queries, images], both in the annotation file's order."""
    with error_context(path):
        scores: Floats = np.load(path, mmap_mode="r", allow_pickle=False)
    if getattr(scores, "shape", None) != (queries, images) or scores.dtype.kind != "f":
        raise RavelError(
            f"{path} must hold one array of floats, {queries:,} queries by {images:,} images"
        )
    if not all(np.isfinite(row).all() for row in scores):
        raise RavelError(f"{path} holds scores that are not finite")
    return scores
