"""SigLIP in 8 bits and with fewer tokens, for x86 CPUs. It starts without transformers."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor
from torch import Tensor
from torch.nn import functional

from ravel.batching import batched
from ravel.dialogue import Floats
from ravel.errors import RavelError
from ravel.files import read_json
from ravel.models.devices import worker_pool
from ravel.models.encoders.embeddings import Embeddings
from ravel.models.encoders.int8.layer import Layer, normed, pair, quantised_layer
from ravel.models.encoders.int8.tensor_cache import cached_tensors
from ravel.models.encoders.int8.text_tower import last_states
from ravel.models.encoders.int8.token_merging import Tokens
from ravel.models.encoders.pooling import Pooling, Weights
from ravel.models.encoders.regions import RegionTexts
from ravel.models.weights import fingerprint, read_config

# Of a picture's 196 tokens, those that each layer leaves. Early merges cost the most.
TOKENS_KEPT = {
    "quick": (196, 196, 196, 196, 184, 160, 140, 124, 108, 96, 84, 68),
    "fast": (196, 196, 196, 196, 152, 128, 108, 92, 76, 64, 52, 40),
}
# The first of the picture layers that are sparse, and predict what the pooling reads.
_FIRST_SPARSE = 8
_PICTURES_PER_CORE = 4


class Int8Towers:
    """SigLIP's towers in 8 bits, each loaded at its first use.

    `kept` has the number of a picture's tokens that each layer leaves.
    """

    def __init__(self, folder: Path, kept: Sequence[int]) -> None:
        self._folder, self._config, self._kept = folder, read_config(folder), kept
        self._resample = read_json(folder / "preprocessor_config.json")["resample"]
        self._file: Any = self._loaded(lambda: safe_open(folder / "model.safetensors", "pt"))
        self._cores = torch.get_num_threads()
        self._workers = worker_pool(self._cores, cores_each=1)
        self.batch_size = _PICTURES_PER_CORE * self._cores

    @property
    def vision_layers(self) -> Sequence[torch.nn.Module]:
        raise RavelError("the 8-bit encoder merges tokens, so probes cannot read its layers")

    def encode_images(self, images: Sequence[Image.Image]) -> Floats:
        return self.embed_images(images, None).vectors

    def embed_images(self, images: Sequence[Image.Image], texts: RegionTexts | None) -> Embeddings:
        """Encode a batch with a share of it on each core, which beats splitting every product."""
        _ = self._vision_layers, self._pooling
        chunks = batched(images, math.ceil(len(images) / self._cores))
        return Embeddings.join([*self._workers.map(self._on_one_core, chunks, repeat(texts))])

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> Floats:
        weights = self._weights("text")
        ids = torch.tensor([*map(self._ids, texts)])
        hidden = weights("embeddings.token_embedding.weight")[ids]
        hidden += weights("embeddings.position_embedding.weight")
        last = last_states(self._text_layers, hidden, ids.count_nonzero(dim=1).tolist())
        pooled = normed(last, pair(weights, "final_layer_norm"))
        return _unit(functional.linear(pooled, *pair(weights, "head")))

    @torch.inference_mode()
    def _on_one_core(self, images: Sequence[Image.Image], texts: RegionTexts | None) -> Embeddings:
        tokens = Tokens.of(self._patches(images))
        for n, (layer, count) in enumerate(zip(self._vision_layers, self._kept, strict=True)):
            tokens.hidden += layer.out(tokens.attend(*layer.qkv(tokens.hidden)))
            if count < (now := tokens.hidden.shape[1]):
                score = tokens.attention_score
                if n >= _FIRST_SPARSE:
                    pooled = self._pooling.attention(*self._final(tokens))
                    score = score + now * pooled[:, 0].mean(dim=1)
                tokens.merge(count, score)
            tokens.hidden += layer.mlp(tokens.hidden)
        final, log_sizes = self._final(tokens)
        vectors = self._pooling(final, log_sizes)[:, 0]
        if texts is None:
            return Embeddings(vectors)
        return self._pooling.with_regions(vectors, final, tokens.owners, texts)

    def _final(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Return the tokens as the pooling takes them, and their log sizes [B, 1, T]."""
        norm = pair(self._weights("vision"), "post_layernorm")
        return normed(tokens.hidden, norm), tokens.sizes.log()[:, None]

    def _patches(self, images: Sequence[Image.Image]) -> Tensor:
        weights, side = self._weights("vision"), self._setting("vision", "image_size", 224)
        resized = [image.resize((side, side), self._resample) for image in images]
        kernel, bias = pair(weights, "embeddings.patch_embedding")
        size = kernel.shape[-1]
        pixels = torch.from_numpy(np.array(resized)).unfold(1, size, size).unfold(2, size, size)
        patches = pixels.flatten(3).flatten(1, 2) / 127.5 - 1
        embedded = functional.linear(patches, kernel.flatten(1), bias)
        return embedded.add_(weights("embeddings.position_embedding.weight"))

    @cached_property
    def _pooling(self) -> Pooling:
        return Pooling(self._weights("vision"), self._setting("vision", "num_attention_heads", 12))

    @cached_property
    def _text_layers(self) -> list[Layer]:
        return self._layers("text", sparse_from=math.inf)

    @cached_property
    def _vision_layers(self) -> list[Layer]:
        return self._layers("vision", sparse_from=_FIRST_SPARSE)

    @cached_property
    def _tokenizer(self) -> Any:
        """The SentencePiece tokenizer, which loads ten times as fast as `tokenizer.json`."""
        return self._loaded(lambda: SentencePieceProcessor(str(self._folder / "tokenizer.model")))

    def _ids(self, text: str) -> list[int]:
        """Tokenize a text in lower case, cut or padded to full length."""
        tokenizer, length = self._tokenizer, self._setting("text", "max_position_embeddings", 64)
        ids = tokenizer.encode(text.lower().encode(errors="replace").decode())[: length - 1]
        return [*ids, tokenizer.eos_id(), *[tokenizer.pad_id()] * (length - 1 - len(ids))]

    def _layers(self, tower: str, sparse_from: float) -> list[Layer]:
        count = self._setting(tower, "num_hidden_layers", 12)
        heads = self._setting(tower, "num_attention_heads", 12)
        weights, names = self._weights(tower), [f"encoder.layers.{n}" for n in range(count)]
        quantised = cached_tensors(
            f"int8-{fingerprint(self._folder)}-{tower}.v1",
            lambda: {
                k: v for name in names for k, v in quantised_layer(weights, name, heads).items()
            },
        )
        return [
            Layer(weights, quantised, name, heads, n >= sparse_from) for n, name in enumerate(names)
        ]

    def _setting(self, tower: str, name: str, default: int) -> int:
        return int(self._config[f"{tower}_config"].get(name, default))

    def _weights(self, tower: str) -> Weights:
        """Return a reader of a tower's memory-mapped weights, whose unused rows stay unread."""
        return lambda name: self._file.get_tensor(f"{tower}_model.{name}").float()

    def _loaded(self, load: Callable[[], Any]) -> Any:
        try:
            return load()
        except Exception as error:  # sentencepiece and safetensors each have their own
            raise RavelError(f"cannot load the model in {self._folder}: {error}") from error


def _unit(vectors: Tensor) -> Floats:
    return functional.normalize(vectors, dim=-1).numpy()
