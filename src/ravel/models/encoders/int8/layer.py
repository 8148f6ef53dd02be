"""One of SigLIP's transformer layers in 8 bits."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from ravel.models.encoders.int8.linear import (
    GeluLinear,
    Linear,
    Pair,
    Quantised,
    SparseGeluLinear,
    quantise,
    rotate,
)
from ravel.models.encoders.pooling import Weights


def quantised_layer(weights: Weights, name: str, heads: int) -> dict[str, Tensor]:
    """Rotate and quantise a layer's four products. Keys are like `NAME.qkv.levels`."""
    query, key, value, out = (
        pair(weights, f"{name}.self_attn.{p}_proj") for p in ("q", "k", "v", "out")
    )
    up, width = pair(weights, f"{name}.mlp.fc1"), len(key[1]) // heads
    # Each head's values are rotated in their weights, and the output's weights undo that.
    weight = torch.cat([query[0] / width**0.5, key[0], rotate(value[0].T, width).T])
    bias = torch.cat([query[1] / width**0.5, key[1], rotate(value[1], width)])
    products = {
        "qkv": quantise(rotate(weight), bias),
        "out": quantise(rotate(out[0], width), out[1]),
        "up": quantise(rotate(up[0]), up[1]),
        "down": quantise(*pair(weights, f"{name}.mlp.fc2")),
    }
    return {
        f"{name}.{product}.{part}": tensor.clone()
        for product, parts in products.items()
        for part, tensor in parts._asdict().items()
    }


class Layer:
    """The products of one layer, between which the caller attends and merges."""

    def __init__(
        self, weights: Weights, quantised: Mapping[str, Tensor], name: str, heads: int, sparse: bool
    ) -> None:
        qkv, out, up, down = (
            Quantised(*(quantised[f"{name}.{product}.{part}"] for part in Quantised._fields))
            for product in ("qkv", "out", "up", "down")
        )
        self._heads, self._norms = heads, [pair(weights, f"{name}.layer_norm{n}") for n in (1, 2)]
        self._qkv, self._out, self._up = Linear(qkv), Linear(out), Linear(up)
        self._down = (
            SparseGeluLinear(*pair(weights, f"{name}.mlp.fc2")) if sparse else GeluLinear(down)
        )

    def qkv(self, hidden: Tensor) -> Tensor:
        """Project to scaled queries, keys and values. [B, T, D] -> [3, B, heads, T, C]."""
        qkv = self._qkv(rotate(normed(hidden, self._norms[0])))
        return qkv.view(*hidden.shape[:2], 3, self._heads, -1).permute(2, 0, 3, 1, 4)

    def out(self, attended: Tensor) -> Tensor:
        return self._out(attended.transpose(1, 2).flatten(2))

    def mlp(self, hidden: Tensor) -> Tensor:
        return self._down(self._up(rotate(normed(hidden, self._norms[1]))))


def pair(weights: Weights, name: str) -> Pair:
    return weights(f"{name}.weight"), weights(f"{name}.bias")


def normed(hidden: Tensor, norm: Pair) -> Tensor:
    return functional.layer_norm(hidden, hidden.shape[-1:], *norm, 1e-6)
