"""SigLIP with weights of 16 or 8 bits, for x86 processors. With torch alone, it starts far sooner.

A few channels of a transformer are far larger than the rest, and would leave the others no bits.
So each block of channels is first mixed by a Hadamard matrix, as in QuaRot (Ashkboos et al., 2024),
and each token has its own scale. No token's result depends on the rest of its batch.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from ravel.dialogue import Floats
from ravel.errors import RavelError
from ravel.files import read_json
from ravel.models.weights import read_config

_BLOCK = 32
_HADAMARD = reduce(torch.kron, [torch.tensor([[1.0, 1], [1, -1]])] * 5) / _BLOCK**0.5
_WEIGHT_LEVELS = 63  # of 127: without VNNI, two products are added in 16 bits
_EPSILON = 1e-6

_Weights = Callable[[str], Tensor]


def has_x86_kernels() -> bool:
    engine = torch.backends.quantized.engine
    return bool(torch.cpu.get_capabilities().get("avx2")) and engine in ("x86", "fbgemm")


def is_quickest() -> bool:
    """Not where the hardware computes in 16 bits."""
    has = torch.cpu.get_capabilities()
    better = has.get("avx512_bf16") or has.get("amx_bf16") or torch.accelerator.is_available()
    return has_x86_kernels() and not better


class _HalfLinear:
    """Only the weights are rounded, to 16 bits; the arithmetic is float32."""

    def __init__(self, weights: _Weights, names: Sequence[str], *, mixed: bool = True) -> None:
        joined = (torch.cat([weights(f"{n}.{part}") for n in names]) for part in ("weight", "bias"))
        self._packed = torch.ops.quantized.linear_prepack_fp16(*joined)

    def __call__(self, rows: Tensor) -> Tensor:
        product: Tensor = torch.ops.quantized.linear_dynamic_fp16(rows, self._packed)
        return product


class _Int8Linear:
    """Of several layers that read the same input, side by side."""

    def __init__(self, weights: _Weights, names: Sequence[str], *, mixed: bool = True) -> None:
        self._mixed, self._bias = mixed, torch.cat([weights(f"{name}.bias") for name in names])
        weight = self._mix(torch.cat([weights(f"{name}.weight") for name in names]))
        scales = weight.abs().amax(dim=1).clamp_min(1e-12) / _WEIGHT_LEVELS
        zeros = torch.zeros(len(weight), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # that torchao is to take this over
            levels = torch.quantize_per_channel(weight, scales.double(), zeros, 0, torch.qint8)
        self._packed = torch.ops.quantized.linear_prepack(levels, None)

    def __call__(self, rows: Tensor) -> Tensor:
        """It may overwrite `rows`."""
        rows = self._mix(rows)
        peak = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True)) + 1e-12
        multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        product = multiply(rows.div_(peak), 1 / 127, 128, self._packed)
        return torch.addcmul(self._bias, product, peak, out=product)

    def _mix(self, rows: Tensor) -> Tensor:
        return (rows.reshape(-1, _BLOCK) @ _HADAMARD).view(rows.shape) if self._mixed else rows


class _Layer:
    def __init__(self, weights: _Weights, name: str, heads: int, bits: int) -> None:
        self._heads, linear = heads, _Int8Linear if bits == 8 else _HalfLinear
        self._norms = [_pair(weights, f"{name}.layer_norm{n}") for n in (1, 2)]
        self._qkv = linear(weights, [f"{name}.self_attn.{part}_proj" for part in "qkv"])
        self._out = linear(weights, [f"{name}.self_attn.out_proj"], mixed=False)
        self._up, self._down = (linear(weights, [f"{name}.mlp.fc{n}"]) for n in (1, 2))

    def __call__(self, hidden: Tensor, *, last_only: bool) -> Tensor:
        """[B, T, D] -> [B, T or 1, D]."""
        qkv = self._qkv(_normed(hidden, self._norms[0])).unflatten(-1, (3, self._heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        if last_only:
            query, hidden = query[:, :, -1:], hidden[:, -1:]
        attended = functional.scaled_dot_product_attention(query, key, value)
        hidden = self._out(attended.transpose(1, 2).flatten(2)).add_(hidden)
        return self._down(_gelu(self._up(_normed(hidden, self._norms[1])))).add_(hidden)


class QuickTowers:
    """Texts take 8 bits, and pictures `picture_bits`. A tower is loaded at its first use."""

    batch_size = 8

    def __init__(self, folder: Path, picture_bits: int) -> None:
        self._picture_bits = picture_bits
        self._folder, self._config = folder, read_config(folder)
        self._resample = read_json(folder / "preprocessor_config.json")["resample"]
        self._file: Any = self._loaded(lambda: safe_open(folder / "model.safetensors", "pt"))

    @torch.inference_mode()
    def images(self, images: Sequence[Image.Image]) -> Floats:
        """Two at a time, which keeps their activations in the processor's cache."""
        return np.concatenate([self._images(images[i : i + 2]) for i in range(0, len(images), 2)])

    @torch.inference_mode()
    def texts(self, texts: Sequence[str]) -> Floats:
        weights = self._weights("text")
        lowered = [text.lower().encode(errors="replace").decode() for text in texts]
        ids = torch.tensor([encoded.ids for encoded in self._tokenizer.encode_batch(lowered)])
        hidden = weights("embeddings.token_embedding.weight")[ids]
        hidden += weights("embeddings.position_embedding.weight")
        for layer in self._text_layers:
            hidden = layer(hidden, last_only=layer is self._text_layers[-1])
        pooled = _normed(hidden[:, -1], _pair(weights, "final_layer_norm"))
        return _unit(functional.linear(pooled, *_pair(weights, "head")))

    def _images(self, images: Sequence[Image.Image]) -> Floats:
        weights, side = self._weights("vision"), self._setting("vision", "image_size", 224)
        resized = [image.resize((side, side), self._resample) for image in images]
        pixels = torch.tensor(np.array(resized)).permute(0, 3, 1, 2) / 127.5 - 1
        kernel, bias = _pair(weights, "embeddings.patch_embedding")
        hidden = functional.conv2d(pixels, kernel, bias, kernel.shape[-1]).flatten(2).mT
        hidden = (hidden + weights("embeddings.position_embedding.weight")).contiguous()
        for layer in self._vision_layers:
            hidden = layer(hidden, last_only=False)
        pooled = self._pooled(_normed(hidden, _pair(weights, "post_layernorm")), weights)
        inner = _normed(pooled, _pair(weights, "head.layernorm"))
        inner = _gelu(functional.linear(inner, *_pair(weights, "head.mlp.fc1")))
        return _unit(pooled + functional.linear(inner, *_pair(weights, "head.mlp.fc2")))

    def _pooled(self, tokens: Tensor, weights: _Weights) -> Tensor:
        """There is one query: so it is taken back through the keys' projection, and the tokens
        are averaged before the values' projection. Neither then runs on every token."""
        heads, size = self._setting("vision", "num_attention_heads", 12), tokens.shape[-1]
        matrix = weights("head.attention.in_proj_weight").view(3, heads, -1, size)
        bias = weights("head.attention.in_proj_bias").view(3, heads, -1)
        query = (matrix[0] @ weights("head.probe")[0, 0] + bias[0]) / (size / heads) ** 0.5
        shares = (tokens @ torch.einsum("hc,hcd->dh", query, matrix[1])).softmax(dim=1)
        values = torch.einsum("bhd,hcd->bhc", shares.mT @ tokens, matrix[2]) + bias[2]
        return functional.linear(values.flatten(1), *_pair(weights, "head.attention.out_proj"))

    @cached_property
    def _text_layers(self) -> list[_Layer]:
        return self._layers("text", 8)

    @cached_property
    def _vision_layers(self) -> list[_Layer]:
        return self._layers("vision", self._picture_bits)

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = self._loaded(lambda: Tokenizer.from_file(str(self._folder / "tokenizer.json")))
        length = self._setting("text", "max_position_embeddings", 64)
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id("<pad>"))
        tokenizer.encode_special_tokens = True  # a user's `<eos>` is text
        return tokenizer

    def _layers(self, tower: str, bits: int) -> list[_Layer]:
        count = self._setting(tower, "num_hidden_layers", 12)
        heads = self._setting(tower, "num_attention_heads", 12)
        return [
            _Layer(self._weights(tower), f"encoder.layers.{n}", heads, bits) for n in range(count)
        ]

    def _setting(self, tower: str, name: str, default: int) -> int:
        return int(self._config[f"{tower}_config"].get(name, default))

    def _weights(self, tower: str) -> _Weights:
        """Mapped from the file, so that only the rows that are used are read."""
        return lambda name: self._file.get_tensor(f"{tower}_model.{name}").float()

    def _loaded(self, load: Callable[[], Any]) -> Any:
        try:
            return load()
        except Exception as error:  # tokenizers and safetensors each have their own
            raise RavelError(f"cannot load the model in {self._folder}: {error}") from error


def _pair(weights: _Weights, name: str) -> tuple[Tensor, Tensor]:
    return weights(f"{name}.weight"), weights(f"{name}.bias")


def _normed(hidden: Tensor, norm: tuple[Tensor, Tensor]) -> Tensor:
    return functional.layer_norm(hidden, hidden.shape[-1:], *norm, _EPSILON)


def _gelu(hidden: Tensor) -> Tensor:
    """The tanh form, by a sigmoid, which is quicker."""
    inner = torch.addcmul(torch.tensor(1.5957691), hidden, hidden, value=0.07135481)
    return hidden.mul_(inner.mul_(hidden).sigmoid_())


def _unit(vectors: Tensor) -> Floats:
    return functional.normalize(vectors, dim=-1).numpy()
