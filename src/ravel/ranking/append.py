"""The paper's ranker: one text, to which each cleaned answer is appended."""

from collections.abc import Sequence

import numpy as np

from ravel.dialogue import Dialogue, Floats, Items, retrieval_text
from ravel.models.encoders.text_cache import TextVectors

_BLOCK = 128  # vectors, which stay in the CPU's cache for all of the queries


class AppendRanker:
    """Scores each item by its cosine with the dialogue's text.

    Past the encoder's text length, the newest answers are lost.
    """

    def __init__(self, items: Items, texts: TextVectors) -> None:
        self._vectors, self._texts = items.vectors, texts

    def score(self, dialogues: Sequence[Dialogue]) -> Floats:
        queries = self._texts([retrieval_text(dialogue) for dialogue in dialogues])
        # One product each: a batched product rounds differently at each batch size.
        scores = np.empty((len(queries), len(self._vectors), 1), np.float32)
        for start in range(0, len(self._vectors), _BLOCK):
            rows = slice(start, start + _BLOCK)
            np.matmul(self._vectors[rows], queries[..., None], out=scores[:, rows])
        return scores[..., 0]
