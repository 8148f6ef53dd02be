"""Linear layers in 8 bits, on oneDNN. No row's result depends on the rest of its batch.

A few channels of a transformer are far larger than the rest, and would leave the others no bits.
So each block of channels is mixed by a Hadamard matrix, as in QuaRot (Ashkboos et al., 2024).
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-6  # of SigLIP's layer norms

_CLIP = 5.5  # standard deviations of a normed input
_GAIN_IN_WEIGHTS = 0.6  # the power of a norm's gain that they take, as in SmoothQuant
_USUAL_ROWS = 256  # for which oneDNN lays the weights out

Pair = tuple[Tensor, Tensor]  # a weight and a bias


def mixed(rows: Tensor, block: int = 32) -> Tensor:
    """It keeps the products of rows. `block` is a power of 2."""
    return rows.reshape(-1, block).mm(_hadamard(block)).view(rows.shape)


@cache
def _hadamard(size: int) -> Tensor:
    step = torch.tensor([[1, 1], [1, -1]]) * 0.5**0.5
    return torch.kron(step, _hadamard(size // 2)) if size > 2 else step


class NormedLinear:
    """A layer norm, a linear layer and perhaps a GELU. After the norm, one scale fits all rows."""

    def __init__(self, norm: Pair, linear: Pair, *, gelu: bool = False) -> None:
        (gain, shift), (weight, bias) = norm, linear
        left = gain.abs().clamp_min(1e-3) ** (1 - _GAIN_IN_WEIGHTS)
        self._gain = left / left.square().mean().sqrt() * 127 / _CLIP
        self._product = _Product(mixed(weight * (gain / self._gain)), 128, gelu=gelu)
        self._product.bias += bias + weight @ shift

    def __call__(self, rows: Tensor) -> Tensor:
        normed = functional.layer_norm(rows, rows.shape[-1:], self._gain, None, EPSILON)
        return self._product(mixed(normed).clamp_(-128, 127))


class Linear:
    """Each row has its own scale. A GELU's output is hardly ever negative, and so gains a bit."""

    def __init__(self, linear: Pair, *, after_gelu: bool = False) -> None:
        weight, self._bias = linear
        self._zero = 32 if after_gelu else 128
        self._product = _Product(weight, self._zero)

    def __call__(self, rows: Tensor) -> Tensor:
        """It overwrites `rows`."""
        high = rows.amax(-1, keepdim=True) / (255 - self._zero)
        steps = torch.maximum(high, rows.amin(-1, keepdim=True) / -self._zero) + 1e-12
        product = self._product(rows.mul_(1 / steps))
        return torch.addcmul(self._bias, product, steps, out=product)


class _Product:
    """Of rows that lie within 0 and 255, once `zero` is added."""

    def __init__(self, weight: Tensor, zero: int, *, gelu: bool = False) -> None:
        # Without VNNI, each two products are added in 16 bits: so their weights share 127 levels.
        pairs = (weight[:, ::2] + weight[:, 1::2]).abs_().amax(dim=1)
        peak = weight.abs().amax(dim=1).maximum(pairs)
        self._scales, self._zeros = peak.clamp_min(1e-12) / 127, torch.zeros(len(peak)).long()
        levels = (weight / self._scales[:, None]).round_()
        shape = [_USUAL_ROWS, weight.shape[1]]
        self._packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), shape)
        self._zero, self.bias = zero, -zero * levels.sum(dim=1) * self._scales
        self._then = "gelu" if gelu else "none"  # by erf: oneDNN's tanh form is far slower

    def __call__(self, rows: Tensor) -> Tensor:
        levels = rows.add_(self._zero + 0.5).numpy().astype(np.uint8)  # 5x as fast as torch's
        weights = (self._packed, self._scales, self._zeros, self.bias)
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(levels),
            1.0,
            0,
            *weights,
            1.0,
            0,
            torch.float32,
            self._then,
            [],
            "none",
        )
        return product
