"""Checking that an encoder is the one whose vectors an index holds."""

from pathlib import Path

from ravel.errors import RavelError
from ravel.index.store import Store
from ravel.models.encoders.base import DualEncoder, Encoder


def check_encoder(store: Store, encoder: Encoder) -> None:
    """Raise unless the index is new, or was made with these weights, wherever they lie now.

    A model of another name is refused without being downloaded.
    """
    made, name = store.manifest(), encoder.name
    if made is None:
        return
    on_hub = isinstance(encoder, DualEncoder) and not Path(name).exists()
    if (on_hub and name != made.encoder) or encoder.fingerprint != made.fingerprint:
        other = name if name != made.encoder else "the weights that it has now"
        raise RavelError(
            f"the index {store.folder} was made with the encoder {made.encoder}, and "
            f"cannot be used with {other}: choose another index, or change this one's "
            "encoder with `ravel reindex`"
        )
