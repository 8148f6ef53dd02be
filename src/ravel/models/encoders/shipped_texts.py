"""The default encoder's vectors for Ravel's own texts, which would take minutes to encode."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue import Floats

FILE = Path(__file__).with_suffix(".npz")


class _Stored(NamedTuple):
    """Vectors in 8 bits: each is `mean` plus its row of `codes` times its scale."""

    fingerprint: str
    rows: dict[str, int]
    mean: Floats
    codes: NDArray[np.int8]
    scales: Floats


def is_shipped_for(fingerprint: str) -> bool:
    return _load().fingerprint == fingerprint


def shipped(texts: Sequence[str], fingerprint: str) -> dict[str, Floats]:
    """Return the vectors of those of these texts that are shipped for an encoder's weights."""
    stored = _load()
    rows = {t: stored.rows[t] for t in texts if t in stored.rows and is_shipped_for(fingerprint)}
    return {
        text: stored.mean + stored.codes[row] * stored.scales[row] for text, row in rows.items()
    }


def save(fingerprint: str, prompts: Sequence[str], vectors: Floats) -> None:
    """Write an encoder's vectors for these prompts, in 8 bits about their mean."""
    mean = vectors.mean(axis=0)
    scales = np.abs(vectors - mean).max(axis=1) / 127
    codes = np.round((vectors - mean) / scales[:, None]).astype(np.int8)
    listed = np.frombuffer("\n".join(prompts).encode(), np.uint8)
    np.savez_compressed(
        FILE, fingerprint=fingerprint, prompts=listed, mean=mean, codes=codes, scales=scales
    )


@cache
def _load() -> _Stored:
    with np.load(FILE) as file:
        prompts = file["prompts"].tobytes().decode().split("\n")
        rows = {prompt: row for row, prompt in enumerate(prompts)}
        return _Stored(str(file["fingerprint"]), rows, file["mean"], file["codes"], file["scales"])
