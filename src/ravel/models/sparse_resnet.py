"""A ResNet for footage, which computes again only where a frame differs from those before it.

Each convolution is a product on the rows of the positions that changed. The others keep their
activations, and still serve as neighbours, as in SBNet (Ren et al., 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ravel.models.encoders.int8.linear import Pair, UnsignedLinear, is_usable, quantise

# A change in the mean of 4 by 4 normalised pixels: as a share of the contrast, so that a dim
# scene is followed as closely, and at the least, which is more than noise and compression make.
_CHANGE, _LEAST_CHANGE = 0.4, 0.2
_SPREAD = (2, 1, 1, 1)  # positions by which a change spreads in each stage
_WIDE = 128  # inputs, from which 8 bits save more than rounding to them costs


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
        self._stem, stages = _in_floats(resnet.embedder.embedder, relu=True), resnet.encoder.stages
        self._shortcuts = [_product(stage.layers[0].shortcut) for stage in stages]
        self._blocks = [[_bottleneck(*block.layer) for block in stage.layers] for stage in stages]

    def __call__(self, pixels: Tensor, kept: Activations) -> Tensor:
        """Compute the last stage's features. [1, 3, H, W] -> [1, C, H / 32, W / 32]."""
        changed = _changes(pixels.float(), kept)
        for stage, spread in enumerate(_SPREAD):
            before, stride = changed, 2 if stage else 1
            changed = functional.max_pool2d(changed, stride, ceil_mode=True)
            changed = functional.max_pool2d(changed, 2 * spread + 1, 1, spread)
            if changed.any():
                if not stage:
                    self._embed(pixels[0].float(), changed, kept)
                self._stage(stage, before if stage else changed, changed, kept)
        return kept.maps[stage][:-1].view(1, *changed.shape[1:], -1).permute(0, 3, 1, 2)

    def _embed(self, pixels: Tensor, changed: Tensor, kept: Activations) -> None:
        """Update the first stage's input: a 7 by 7 convolution and a pooling, each of stride 2."""
        padded = functional.pad(pixels.permute(1, 2, 0), (0, 0, 3, 3, 3, 3))
        patches = padded.unfold(0, 7, 2).unfold(1, 7, 2).permute(0, 1, 3, 4, 2)
        height, width = patches.shape[:2]
        rows = changed.flatten().nonzero()[:, 0]
        read, around = _distinct(_neighbours(height, width, 2)[rows])
        inside = read[read < height * width]
        convolved = self._stem(patches[inside // width, inside % width].flatten(1))
        convolved = functional.pad(convolved, (0, 0, 0, 1))
        pooled = convolved.index_select(0, around.flatten()).view(len(rows), 9, -1).amax(dim=1)
        kept.updated(-1, rows, pooled, changed.numel())

    def _stage(self, stage: int, before: Tensor, after: Tensor, kept: Activations) -> None:
        """Update a stage's output where `after` is set, from inputs that changed at `before`."""
        rows, size = after.flatten().nonzero()[:, 0], after.numel()
        inputs, count = before.flatten().nonzero()[:, 0], before.numel()
        around = _neighbours(*before.shape[1:], 2 if stage else 1)[rows]
        maps = kept.maps[stage - 1]
        hidden, residual = maps[inputs], self._shortcuts[stage](maps[around[:, 4]])
        read, around = _distinct(around)
        for number, (narrow, mix, widen) in enumerate(self._blocks[stage]):
            inner = kept.updated((stage, number), inputs, narrow(hidden), count)
            mixed = mix(inner.index_select(0, read), around)
            hidden = residual = widen(mixed).add_(residual).relu_()
            if not number:
                inputs, count = rows, size
                read, around = _distinct(_neighbours(*after.shape[1:], 1)[rows])
        kept.updated(stage, rows, residual, size)


def _bottleneck(narrow: Any, mix: Any, widen: Any) -> tuple[Callable[..., Tensor], ...]:
    return _product(narrow, relu=True), _product(mix, relu=True), _product(widen)


def _product(layer: Any, *, relu: bool = False) -> Callable[..., Tensor]:
    """Turn a convolution into a product on rows, or on groups of them, as in `UnsignedLinear`."""
    weight, bias = _as_matrix(layer)
    if weight.shape[1] >= _WIDE and is_usable():
        return UnsignedLinear(quantise(weight, bias), relu=relu)
    return _in_floats(layer, relu=relu)


def _in_floats(layer: Any, *, relu: bool) -> Callable[..., Tensor]:
    weight, bias = _as_matrix(layer)

    def multiply(rows: Tensor, groups: Tensor | None = None) -> Tensor:
        inputs = rows if groups is None else rows[groups].flatten(1)
        product = functional.linear(inputs, weight, bias)
        return product.relu_() if relu else product

    return multiply


def _as_matrix(layer: Any) -> Pair:
    weight, bias = layer.convolution.weight.detach(), layer.convolution.bias.detach()
    return weight.float().permute(0, 2, 3, 1).flatten(1), bias.float()


def _changes(pixels: Tensor, kept: Activations) -> Tensor:
    """Mark where a frame differs from what was last computed there. -> [1, H / 4, W / 4]."""
    means = functional.avg_pool2d(pixels[0], 4, ceil_mode=True)
    if kept.pixels is None or kept.pixels.shape != means.shape:
        kept.pixels, kept.maps = torch.full_like(means, torch.inf), {}
    limit = max(_CHANGE * float(means.std()), _LEAST_CHANGE)
    changed = (means - kept.pixels).abs().amax(dim=0, keepdim=True) > limit
    kept.pixels = means.where(changed, kept.pixels)
    return changed.float()


def _distinct(positions: Tensor) -> tuple[Tensor, Tensor]:
    """List the positions that occur, in order, and give each one's place in that list."""
    occurs = positions.flatten().bincount() > 0
    return occurs.nonzero()[:, 0], (occurs.cumsum(0) - 1)[positions]


@lru_cache(maxsize=16)
def _neighbours(height: int, width: int, stride: int) -> Tensor:
    """List the 3 by 3 positions that each output reads. Past the edge, that is the zero row."""
    positions = torch.arange(height * width).view(height, width)
    padded = functional.pad(positions, (1, 1, 1, 1), value=height * width)
    return padded.unfold(0, 3, stride).unfold(1, 3, stride).reshape(-1, 9)
