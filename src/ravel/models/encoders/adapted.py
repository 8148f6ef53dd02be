"""An encoder with small heads on its frozen vectors, fitted to a labelled set.

A text's vector is the sum of its sentences'. So each sentence adds its own evidence to a score,
a denial can count against a picture, and no answer is lost past the encoder's text length.

With probes, each picture has the array `probes`: their log-probabilities, slot after slot.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL.Image import Image
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ravel.dialogue import Arrays, Floats
from ravel.dialogue.cleaning import sentences
from ravel.errors import RavelError, error_context
from ravel.models.encoders.base import (
    DualEncoder,
    Encoder,
    array_shapes,
    embed_images,
    number_format,
)
from ravel.models.encoders.embeddings import PROBE_ARRAY, Embeddings

if TYPE_CHECKING:
    from ravel.models.encoders.probes import Probes

HEADS, PROBES = "heads.safetensors", "probes.safetensors"
LEAST_LOG = -4.0  # a probe can be wrong: this bounds what it costs a picture


class FittedSlot(NamedTuple):
    """A slot of a bank, and the values that its probe tells apart."""

    bank: str
    thing: str
    trait: str
    values: tuple[str, ...]
    used: bool


@dataclass(frozen=True)
class SlotProbe:
    """The values that one slot's probe tells apart, and their columns in the array `probes`."""

    values: tuple[str, ...]
    columns: slice

    def probabilities(self, arrays: Arrays) -> Floats:
        """Read the probability of each value from some items' named arrays. -> [values, N]."""
        probabilities: Floats = np.exp(arrays[PROBE_ARRAY][:, self.columns].T)
        return probabilities


def head(
    weights: Mapping[str, Any], tower: str, vectors: Any, noisy: Any = None, logs: Any = None
) -> Any:
    """Add a two-layer correction to vectors and normalise them. It takes numpy's or torch's.

    In training, the correction is computed from a `noisy` copy. The probes' `logs` add to it.
    """
    inner, bias, outer = (weights[f"{tower}.{name}"] for name in ("inner", "bias", "outer"))
    hidden = (vectors if noisy is None else noisy) @ inner + bias
    corrected = vectors + (hidden * (hidden > 0)) @ outer
    if logs is not None:
        corrected = corrected + (logs.clip(LEAST_LOG) - weights["probes.usual"]) @ weights["probes"]
    return _unit(corrected)


class AdaptedEncoder:
    """A frozen `base` encoder with the heads, and any probes, that `ravel train adapt` fitted."""

    def __init__(
        self, folder: Path, base: Encoder, fitted_to: str, slots: Sequence[FittedSlot] = ()
    ) -> None:
        self.slots = slots
        self.name, self.base, self._fitted_to = str(folder), base, fitted_to
        try:
            self._weights = load_file(folder / HEADS)
        except SafetensorError as error:
            raise RavelError(f"{folder / HEADS} is damaged: {error}") from None

    @cached_property
    def fingerprint(self) -> str:
        if self.base.fingerprint != self._fitted_to:
            raise RavelError(f"{self.name} was fitted to other weights than {self.base.name} has")
        files = [Path(self.name) / name for name in (HEADS, PROBES)[: 1 + bool(self.slots)]]
        with error_context(self.name):
            weights = b"".join(map(Path.read_bytes, files))
        return hashlib.sha256(self.base.fingerprint.encode() + weights).hexdigest()[:16]

    @property
    def number_format(self) -> str:
        return number_format(self.base)

    @property
    def batch_size(self) -> int:
        return self.base.batch_size

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        own = {PROBE_ARRAY: (sum(len(slot.values) for slot in self.slots),)} if self.slots else {}
        return {**array_shapes(self.base), **own}

    def embed_images(self, images: Sequence[Image]) -> Embeddings:
        if not self.slots:
            return self.adapt_images(embed_images(self.base, images))
        assert isinstance(self.base, DualEncoder)
        return self.adapt_images(*self._probes.predict(self.base, images))

    def encode_images(self, images: Sequence[Image]) -> Floats:
        return self.embed_images(images).vectors

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return self.adapt_texts(texts, self.base.encode_texts)

    def adapt_images(self, stock: Embeddings, logs: Floats | None = None) -> Embeddings:
        """Apply the image head to the base encoder's vectors and the probes' log-probabilities.

        Pictures pass one at a time, since a product rounds differently in a batch.
        """
        if logs is None:
            adapted = [head(self._weights, "image", vector) for vector in stock.vectors]
            return Embeddings(np.stack(adapted), stock.arrays)
        pairs = zip(stock.vectors, logs, strict=True)
        adapted = [head(self._weights, "image", vector, logs=row) for vector, row in pairs]
        return Embeddings(np.stack(adapted), {**stock.arrays, PROBE_ARRAY: logs})

    def adapt_texts(self, texts: Sequence[str], base: Callable[[list[str]], Floats]) -> Floats:
        """Encode each text as the normalised sum of its sentences' adapted `base` vectors."""
        parts = [sentences(text) or [text] for text in texts]
        distinct = list(dict.fromkeys(sentence for part in parts for sentence in part))
        vectors = {
            sentence: head(self._weights, "text", vector)
            for sentence, vector in zip(distinct, base(distinct), strict=True)
        }
        return np.stack([_unit(sum(vectors[sentence] for sentence in part)) for part in parts])

    @cached_property
    def _probes(self) -> "Probes":
        from ravel.models.encoders.probes import Probes  # torch takes seconds to import

        return Probes.load(Path(self.name) / PROBES, [len(slot.values) for slot in self.slots])


def probes_of(encoder: Encoder, bank: str) -> dict[tuple[str, str], SlotProbe]:
    """Return the probes that an encoder uses for a bank, by thing and trait. Most have none."""
    found, start = {}, 0
    for slot in encoder.slots if isinstance(encoder, AdaptedEncoder) else ():
        columns = slice(start, start := start + len(slot.values))
        if slot.used and slot.bank == bank:
            found[slot.thing, slot.trait] = SlotProbe(slot.values, columns)
    return found


def _unit(vectors: Any) -> Any:
    return vectors / (vectors**2).sum(-1)[..., None] ** 0.5
