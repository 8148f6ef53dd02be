"""Encode Ravel's own texts with the default encoder, and write the vectors that the package ships.

    python scripts/shipped_texts.py

From nothing it takes 5 to 20 minutes on one core. Texts are cached, so a second run encodes only
what is new.
"""

import numpy as np

from ravel.models.encoders import shipped_texts
from ravel.models.encoders.base import DEFAULT_ENCODER
from ravel.models.encoders.loading import open_encoder
from ravel.models.encoders.text_cache import TextVectors
from ravel.search.fixed_texts import fixed_texts

if __name__ == "__main__":
    encoder, texts = open_encoder(DEFAULT_ENCODER, precision="quick"), fixed_texts()
    vectors = np.stack([*map(TextVectors(encoder).through_disk(texts).get, texts)])
    shipped_texts.save(encoder.fingerprint, texts, vectors)
    print(f"{len(texts):,} vectors, {shipped_texts.FILE.stat().st_size / 1e6:.1f} MB")
