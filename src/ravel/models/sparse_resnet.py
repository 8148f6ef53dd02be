"""A ResNet for footage, which computes again only where a frame differs from those before it.

Each convolution is a product on the rows of the positions that changed. The others keep their
activations, and still serve as neighbours, as in SBNet (Ren et al., 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ravel.models.encoders.int8.linear import UnsignedLinear, is_usable, quantise

_CHANGE = 0.25  # in the mean of 4 by 4 normalised pixels: more than noise and compression make
_SPREAD = (2, 1, 1, 1)  # positions by which a change spreads in each stage
_WIDE = 128  # channels, from which 8 bits save more than rounding to them costs


@dataclass
class Activations:
    """What is kept between the frames of one video."""

    pixels: Tensor | None = None
    maps: dict[object, Tensor] = field(default_factory=dict)

    def updated(self, key: object, rows: Tensor, values: Tensor, count: int) -> Tensor:
        """Write some rows of a map of `count` positions, whose one further row stays zero."""
        if key not in self.maps:
            self.maps[key] = values.new_zeros(count + 1, values.shape[1])
        return self.maps[key].index_copy_(0, rows, values)


class SparseResNet:
    """Runs transformers' bottleneck ResNet, whose batch norms are folded, on one picture."""

    def __init__(self, resnet: Any) -> None:
        self._stem, stages = resnet.embedder, resnet.encoder.stages
        self._shortcuts = [_product(stage.layers[0].shortcut) for stage in stages]
        self._blocks = [[[*map(_product, b.layer)] for b in stage.layers] for stage in stages]

    def __call__(self, pixels: Tensor, kept: Activations) -> Tensor:
        """Compute the last stage's features. [1, 3, H, W] -> [1, C, H / 32, W / 32]."""
        changed = _changes(pixels.float(), kept)
        maps = self._stem(pixels)[0].float().permute(1, 2, 0).flatten(0, 1)
        for stage, spread in enumerate(_SPREAD):
            before, stride = changed, 2 if stage else 1
            changed = functional.max_pool2d(changed, stride, ceil_mode=True)
            changed = functional.max_pool2d(changed, 2 * spread + 1, 1, spread)
            if changed.any():
                self._stage(stage, maps, before if stage else changed, changed, kept)
            maps = kept.maps[stage]
        return kept.maps[stage][:-1].view(1, *changed.shape[1:], -1).permute(0, 3, 1, 2)

    def _stage(
        self, stage: int, maps: Tensor, before: Tensor, after: Tensor, kept: Activations
    ) -> None:
        """Update a stage's output where `after` is set, from inputs that changed at `before`."""
        rows, size = after.flatten().nonzero()[:, 0], after.numel()
        inputs, count = before.flatten().nonzero()[:, 0], before.numel()
        around = _neighbours(before, 2 if stage else 1)[rows]
        hidden, residual = maps[inputs], self._shortcuts[stage](maps[around[:, 4]])
        for number, (narrow, mix, widen) in enumerate(self._blocks[stage]):
            inner = kept.updated((stage, number), inputs, narrow(hidden).relu_(), count)
            mixed = mix(inner.index_select(0, around.flatten()).view(len(rows), -1)).relu_()
            residual = widen(mixed).add_(residual).relu_()
            hidden = residual.clone()
            if not number:
                inputs, count, around = rows, size, _neighbours(after, 1)[rows]
        kept.updated(stage, rows, residual, size)


def _product(layer: Any) -> Callable[[Tensor], Tensor]:
    """Turn a convolution into a product on rows, which may overwrite its input."""
    weight = layer.convolution.weight.detach().float().permute(0, 2, 3, 1).flatten(1)
    bias = layer.convolution.bias.detach().float()
    if min(weight.shape) >= _WIDE and is_usable():
        return UnsignedLinear(quantise(weight, bias))
    return partial(functional.linear, weight=weight, bias=bias)


def _changes(pixels: Tensor, kept: Activations) -> Tensor:
    """Mark where a frame differs from what was last computed there. -> [1, H / 4, W / 4]."""
    means = functional.avg_pool2d(pixels[0], 4, ceil_mode=True)
    if kept.pixels is None or kept.pixels.shape != means.shape:
        kept.pixels, kept.maps = torch.full_like(means, torch.inf), {}
    changed = (means - kept.pixels).abs().amax(dim=0, keepdim=True) > _CHANGE
    kept.pixels = means.where(changed, kept.pixels)
    return changed.float()


def _neighbours(grid: Tensor, stride: int) -> Tensor:
    """List the 3 by 3 positions that each output reads. Past the edge, that is the zero row."""
    positions = torch.arange(grid.numel()).view(grid.shape[1:])
    padded = functional.pad(positions, (1, 1, 1, 1), value=grid.numel())
    return padded.unfold(0, 3, stride).unfold(1, 3, stride).reshape(-1, 9)
