"""The vocabulary's text vectors: shipped for the default encoder, and encoded on demand for others.

Encoding all of them would take minutes on a CPU.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue import Floats
from ravel.models.encoders.text_cache import TextVectors

SHIPPED = Path(__file__).with_suffix(".npz")


class _Stored(NamedTuple):
    """Vectors in 8 bits: each is `mean` plus its row of `codes` times its scale."""

    fingerprint: str
    rows: dict[str, int]
    mean: Floats
    codes: NDArray[np.int8]
    scales: Floats


def is_shipped(texts: TextVectors) -> bool:
    return _load(SHIPPED).fingerprint == texts.encoder.fingerprint


def vectors_of(prompts: Sequence[str], texts: TextVectors) -> Floats:
    """Return the vectors of the vocabulary's prompts. -> [T, D]."""
    stored = _load(SHIPPED)
    if not (is_shipped(texts) and all(prompt in stored.rows for prompt in prompts)):
        return texts(prompts, keep=True)
    rows = [stored.rows[prompt] for prompt in prompts]
    vectors: Floats = stored.mean + stored.codes[rows] * stored.scales[rows, None]
    return vectors


def save_vectors(path: Path, fingerprint: str, prompts: Sequence[str], vectors: Floats) -> None:
    """Write an encoder's vectors for these prompts, in 8 bits about their mean."""
    mean = vectors.mean(axis=0)
    scales = np.abs(vectors - mean).max(axis=1) / 127
    codes = np.round((vectors - mean) / scales[:, None]).astype(np.int8)
    listed = np.frombuffer("\n".join(prompts).encode(), np.uint8)
    np.savez_compressed(
        path, fingerprint=fingerprint, prompts=listed, mean=mean, codes=codes, scales=scales
    )


@cache
def _load(path: Path) -> _Stored:
    with np.load(path) as file:
        prompts = file["prompts"].tobytes().decode().split("\n")
        rows = {prompt: row for row, prompt in enumerate(prompts)}
        return _Stored(str(file["fingerprint"]), rows, file["mean"], file["codes"], file["scales"])
