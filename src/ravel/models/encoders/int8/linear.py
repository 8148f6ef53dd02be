"""Linear layers in 8 bits, on oneDNN. Each row has its own scale, so none depends on its batch.

A few channels of a transformer are far larger than the rest, and would leave the others no bits.
So each block of channels is first mixed by a Hadamard matrix, as in QuaRot (Ashkboos et al., 2024).
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_USUAL_ROWS = 256  # for which oneDNN lays the weights out
_LEAST_GELU = -0.17
_INACTIVE = -2.0  # below which a GELU gives less than 0.05

Pair = tuple[Tensor, Tensor]  # a weight and a bias


@cache
def is_usable() -> bool:
    """Tell whether this CPU and this build of torch have 8-bit kernels that are right here.

    They are private to torch, so any release may change them.
    """
    if not torch.cpu.get_capabilities().get("avx2"):
        return False
    try:
        product = Linear(quantise(torch.eye(32), torch.ones(32)))(torch.ones(2, 32))
        return bool(torch.allclose(product, torch.full((2, 32), 2.0), atol=0.05))
    except (AttributeError, RuntimeError, TypeError):
        return False


def rotate(rows: Tensor, block: int = 32) -> Tensor:
    """Multiply each `block` of channels by a Hadamard matrix, which keeps dot products.

    `block` is a power of 2.
    """
    return rows.reshape(-1, block).mm(_hadamard(block)).view(rows.shape)


@cache
def _hadamard(size: int) -> Tensor:
    step = torch.tensor([[1, 1], [1, -1]]) * 0.5**0.5
    return torch.kron(step, _hadamard(size // 2)) if size > 2 else step


class Quantised(NamedTuple):
    """A linear layer's weight in 8 bits, with each row's scale and sum, and its bias."""

    levels: Tensor
    scales: Tensor
    sums: Tensor
    bias: Tensor


def quantise(weight: Tensor, bias: Tensor) -> Quantised:
    # Without VNNI, each two products are added in 16 bits: so their weights share 127 levels.
    pairs = (weight[:, ::2] + weight[:, 1::2]).abs_().amax(dim=1)
    scales = weight.abs().amax(dim=1).maximum(pairs).clamp_min(1e-12) / 127
    levels = (weight / scales[:, None]).round_()
    return Quantised(levels.to(torch.int8), scales, levels.sum(dim=1) * scales, bias)


def _packed(weights: Quantised) -> tuple[Tensor, Tensor, Tensor]:
    """Lay weights out for oneDNN, with their scales and zero points."""
    levels, scales = weights.levels, weights.scales
    packed = torch.ops.onednn.qlinear_prepack(levels, [_USUAL_ROWS, levels.shape[1]])
    return packed, scales, torch.zeros_like(scales).long()


def _as_bytes(values: Tensor) -> Tensor:
    return torch.from_numpy(values.numpy().astype(np.uint8))  # 5x as fast as torch's


class Linear:
    """A linear layer with 8-bit weights and inputs. Calling it overwrites its input."""

    _zero = 128  # the level that stands for 0

    def __init__(self, weights: Quantised) -> None:
        self._weights, self._bias = (*_packed(weights), -self._zero * weights.sums), weights.bias

    def __call__(self, rows: Tensor) -> Tensor:
        steps = self._steps(rows)
        levels = _as_bytes(rows.mul_(1 / steps).add_(self._zero + 0.5))
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, *self._weights, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, product, steps, out=product)

    def _steps(self, rows: Tensor) -> Tensor:
        return rows.amax(-1, keepdim=True).maximum(-rows.amin(-1, keepdim=True)) / 127 + 1e-12


class GeluLinear(Linear):
    """A GELU and then an 8-bit linear layer. A GELU is hardly ever negative, which gains a bit."""

    _zero = 32

    def __call__(self, rows: Tensor) -> Tensor:
        return super().__call__(torch.ops.aten.gelu_(rows))  # by erf: the tanh form is far slower

    def _steps(self, rows: Tensor) -> Tensor:
        return (rows.amax(-1, keepdim=True) / (255 - self._zero)).clamp_(-_LEAST_GELU / self._zero)


class UnsignedLinear:
    """An 8-bit linear layer for inputs that are never negative, with one scale for them all.

    With `relu`, its output passes through one.
    """

    def __init__(self, weights: Quantised, *, relu: bool = False) -> None:
        self._weights, self._activation = (*_packed(weights), weights.bias), ("none", "relu")[relu]

    def __call__(self, rows: Tensor, groups: Tensor | None = None) -> Tensor:
        """Multiply the rows, or with `groups` [N, K], each K of them laid end to end."""
        step = float(rows.max()) / 255 + 1e-12
        levels = _as_bytes(rows.mul(1 / step).add_(0.5))
        if groups is not None:
            levels = levels.index_select(0, groups.flatten()).view(len(groups), -1)
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, step, 0, *self._weights, 1.0, 0, torch.float32, self._activation, [], ""
        )
        return product


class SparseGeluLinear:
    """A GELU and then a linear layer that skips inactive inputs, for use where most are."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._columns, self._bias = weight.T.contiguous(), bias

    def __call__(self, rows: Tensor) -> Tensor:
        values, width = rows.numpy().ravel(), rows.shape[-1]
        active = np.flatnonzero(values > _INACTIVE)
        starts = np.searchsorted(active, np.arange(0, len(values), width))
        inputs, offsets, weights = map(torch.from_numpy, (active % width, starts, values[active]))
        sums = functional.embedding_bag(
            inputs, self._columns, offsets, mode="sum", per_sample_weights=functional.gelu(weights)
        )
        return sums.add_(self._bias).view(*rows.shape[:-1], -1)
