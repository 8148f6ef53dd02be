import numpy as np
import pytest
from doubles import WordEncoder, paint

from ravel import Gallery
from ravel.models.encoders import shipped_texts
from ravel.models.encoders.text_cache import TextVectors
from ravel.search.fixed_texts import fixed_texts


def default_encoder(precision):
    encoder = WordEncoder(shipped_texts._load().fingerprint)
    encoder.precision = precision
    return encoder


def test_a_first_search_encodes_only_what_its_user_says(tmp_path):
    encoder = default_encoder("quick")
    vectors = TextVectors(encoder)(fixed_texts(), keep=True)
    assert not encoder.texts, "run scripts/shipped_texts.py"
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=0.01)

    (gallery := Gallery(tmp_path / "index", encoder)).add(paint(tmp_path / "a.png", 1))
    for noun in ("man", "dog"):
        search = gallery.search(f"a {noun}")
        _ = search.hints, search.nothing_fits, search.suggestions
    assert len(encoder.texts) < 10


def test_exact_precision_takes_shipped_vectors_only_where_rough_ones_do():
    texts = TextVectors(encoder := default_encoder("exact"))
    texts.rough(fixed_texts()[:2])
    assert not encoder.texts
    texts(fixed_texts()[:2], keep=True)
    assert len(encoder.texts) == 2
