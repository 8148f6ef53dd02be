"""Deciding what kind of thing is sought, if the vocabulary lists its noun twice or never."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ravel.dialogue import Floats
from ravel.models.encoders.shipped_texts import is_shipped_for
from ravel.models.encoders.text_cache import TextVectors
from ravel.reading.nouns import Noun
from ravel.reading.vocabulary import NOUN_PROMPT, UNKNOWN, load_vocabulary

NEIGHBOURS, AGREEING = 5, 4
_LEADERS = 4  # the candidates that show what a noun of several meanings means here
_FEW = 2  # nouns that stand for each kind, where they have to be encoded


def kind_sought(noun: Noun, candidates: Floats, texts: TextVectors) -> str:
    """Choose a noun's kind. For `a mouse`, the best `candidates` [K, D] decide."""
    if len(noun.kinds) == 1:
        return noun.kinds[0]
    if not noun.kinds:
        return kind_by_neighbours(noun.text, texts)
    kinds, vectors = _examples(noun.kinds, texts, without=noun.text)
    return kinds[int((vectors @ candidates[:_LEADERS].sum(axis=0)).argmax())]


def kind_by_neighbours(phrase: str, texts: TextVectors) -> str:
    """Find the narrowest kind that most of the listed nouns nearest to a phrase are of.

    Where they disagree, that is a wide kind or `unknown`, whose questions suit more things.
    """
    vocabulary = load_vocabulary()
    kinds, vectors = _examples([*vocabulary.kinds], texts)
    centre = vectors.mean(axis=0)
    vectors = vectors - centre
    vector = texts([NOUN_PROMPT.format(phrase)])[0] - centre
    nearest = np.argsort(-(vectors @ vector) / np.linalg.norm(vectors, axis=1))[:NEIGHBOURS]
    votes = Counter(name for row in nearest for name in vocabulary.lineage(kinds[row]))
    needed = AGREEING if is_shipped_for(texts.encoder.fingerprint) else _FEW
    agreed = (name for name in vocabulary.lineage(kinds[nearest[0]]) if votes[name] >= needed)
    kind = next(agreed, UNKNOWN)
    return kind if vocabulary.kinds[kind].parent else UNKNOWN


def _examples(
    kinds: Sequence[str], texts: TextVectors, without: str = ""
) -> tuple[list[str], Floats]:
    """Return the vectors of these kinds' nouns, and the kind of each."""
    vocabulary = load_vocabulary()
    count = None if is_shipped_for(texts.encoder.fingerprint) else _FEW
    examples = [
        (kind, vocabulary.noun_option(noun).prompt)
        for kind in kinds
        for noun in vocabulary.kinds[kind].nouns[:count]
        if noun != without
    ]
    return [kind for kind, _ in examples], texts.rough([prompt for _, prompt in examples])
