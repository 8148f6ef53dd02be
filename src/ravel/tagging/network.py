"""The tagger's forward pass: word vectors, a bidirectional LSTM, and a linear head per output."""

from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from ravel.tagging.labels import Context
from ravel.tagging.tokens import ngram_buckets, vocabulary_rows

WEIGHTS = Path(__file__).parent / "weights"
LAYERS = 2
TOKEN_HEADS, TEXT_HEADS = ("act", "flags", "protected"), ("language", "sought")

Floats = NDArray[np.float32]


class Network:
    """The trained weights in a folder. `words` are real words; the first of them have vectors."""

    def __init__(self, folder: Path) -> None:
        listed = (folder / "words.txt").read_text(encoding="utf-8").split()
        stored = load_file(folder / "vectors.safetensors") | load_file(folder / "lstm.safetensors")
        self._words, self._ngrams = stored.pop("words"), stored.pop("ngrams")  # in 8 bits
        self._weights = {name: weight.astype(np.float32) for name, weight in stored.items()}
        self._rows = dict(zip(listed, range(len(self._words)), strict=False))
        self.words = frozenset(listed)
        self._vector = lru_cache(maxsize=2**14)(self._embed)

    def logits(
        self, keys: Sequence[str], context: Context, asked: Collection[str]
    ) -> dict[str, Floats]:
        """Run on one text's tokens. `asked` holds the question's tokens."""
        weights = self._weights
        states = np.stack([self._vector(key) for key in keys])
        states += weights["context.weight"][context.value - 1]
        states += weights["asked.weight"][[int(key in asked) for key in keys]]
        for layer in range(LAYERS):
            states = self._bidirectional(layer, states)
        inputs = dict.fromkeys(TOKEN_HEADS, states) | dict.fromkeys(TEXT_HEADS, states.max(axis=0))
        return {
            name: given @ weights[f"heads.{name}.weight"].T + weights[f"heads.{name}.bias"]
            for name, given in inputs.items()
        }

    def _embed(self, key: str) -> Floats:
        rows = vocabulary_rows(key, self._rows)
        word = self._words[rows].sum(axis=0) / max(len(rows), 1) * self._weights["words.scale"]
        ngrams = self._ngrams[ngram_buckets(key)].mean(axis=0) * self._weights["ngrams.scale"]
        return np.concatenate([word, ngrams], dtype=np.float32)

    def _bidirectional(self, layer: int, states: Floats) -> Floats:
        """Run both directions of an LSTM layer in step. [T, D] -> [T, 2 H]."""
        into, again, bias = (
            self._weights[f"{layer}.{name}"] for name in ("input", "state", "bias")
        )
        inputs = np.stack([states, states[::-1]]) @ into + bias  # [2, T, 4 H]
        size = again.shape[1]
        hidden = cell = np.zeros((2, 1, size), np.float32)
        outputs = []
        for step in range(len(states)):
            gates = inputs[:, step, None] + hidden @ again  # torch's order: i, f, g, o
            opened = 0.5 + 0.5 * np.tanh(0.5 * gates)
            new = np.tanh(gates[..., 2 * size : 3 * size])
            cell = opened[..., size : 2 * size] * cell + opened[..., :size] * new
            outputs.append(hidden := opened[..., 3 * size :] * np.tanh(cell))
        forward, backward = np.concatenate(outputs, axis=1)
        return np.concatenate([forward, backward[::-1]], axis=1)


@cache
def load_network() -> Network:
    return Network(WEIGHTS)
