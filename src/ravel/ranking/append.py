"""The paper's ranker: one text, to which each cleaned answer is appended."""

from collections.abc import Sequence

import numpy as np

from ravel.dialogue import Dialogue, Floats, Items, retrieval_text
from ravel.models.texts import TextVectors


class AppendRanker:
    """Scores are cosines. Past the encoder's text length, the newest answers are lost."""

    def __init__(self, items: Items, texts: TextVectors) -> None:
        self._vectors, self._texts = items.vectors, texts

    def score(self, dialogues: Sequence[Dialogue]) -> Floats:
        queries = self._texts([retrieval_text(dialogue) for dialogue in dialogues])
        # One product each: a batched product rounds differently at each batch size.
        return np.stack([self._vectors @ query for query in queries])
