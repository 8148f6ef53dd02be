"""Encode the vocabulary with the default encoder, and write the vectors that the package ships.

    python scripts/vocabulary_vectors.py

It takes 3 to 12 minutes on one core. Texts are cached, so a second run encodes only what is new.
"""

from ravel.models.encoders.base import DEFAULT_ENCODER
from ravel.models.encoders.loading import open_encoder
from ravel.models.encoders.text_cache import TextVectors
from ravel.questioners.vocabulary_vectors import SHIPPED, save_vectors
from ravel.reading.vocabulary import load_vocabulary

if __name__ == "__main__":
    encoder = open_encoder(DEFAULT_ENCODER, precision="quick")
    prompts = load_vocabulary().prompts()
    save_vectors(SHIPPED, encoder.fingerprint, prompts, TextVectors(encoder)(prompts, keep=True))
    print(f"{len(prompts):,} vectors, {SHIPPED.stat().st_size / 1e6:.1f} MB")
