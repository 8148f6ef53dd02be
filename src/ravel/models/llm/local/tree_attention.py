"""Attention over a tree of tokens, in which each token attends to its ancestors and itself."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ravel.models.llm.local.attention import grouped_attention

ROOT = -1  # the parent of a sequence's first token
_SPARE_KEYS = 512  # that a block may hold in vain: fewer cost less than another call does

# Hears a layer's number, the nodes that are attended to, and the weights [queries, keys].
AttentionHook = Callable[[int, Tensor | slice, Tensor], None]


class GrowingTensor:
    """A tensor [..., rows, D] that takes more rows, in place where no gradient forbids it."""

    def __init__(self) -> None:
        self.values = self._buffer = torch.empty(0, 0)

    def append(self, rows: Tensor) -> Tensor:
        start = self.values.shape[-2]
        stop = start + rows.shape[-2]
        if not start:
            self._buffer = rows
        elif torch.is_grad_enabled():
            self._buffer = torch.cat([self.values, rows], dim=-2)
        else:
            if stop > self._buffer.shape[-2]:
                self._buffer = rows.new_empty(*rows.shape[:-2], stop * 3 // 2, rows.shape[-1])
                self._buffer[..., :start, :] = self.values
            self._buffer[..., start:stop, :] = rows
        self.values = self._buffer[..., :stop, :]
        return self.values


@dataclass(frozen=True)
class Block:
    """Consecutive nodes that attend in one call. `visible` [queries, keys] says to which `keys`."""

    keys: Tensor | slice
    visible: Tensor
    _masks: dict[int | None, Tensor] = field(default_factory=dict)

    def mask(self, query: Tensor, copies: int, window: int | None) -> Tensor:
        """Return the additive mask, with its rows repeated for the heads that share keys."""
        if window not in self._masks:
            visible = self.visible
            if window:  # a node's ancestors stand in order, the nearest last
                visible = visible & (visible.flip(-1).cumsum(-1).flip(-1) <= window)
            mask = query.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
            self._masks[window] = mask.repeat(copies, 1)
        return self._masks[window]


def ancestors(parents: Sequence[int], node: int) -> list[int]:
    """List a node and all that precede it, the node first."""
    path = []
    while node != ROOT:
        path.append(node)
        node = parents[node]
    return path


def split_blocks(
    parents: Sequence[int], nodes: range, most: int, device: torch.device
) -> Iterator[Block]:
    """Split nodes into blocks of at most `most`, each of which shares most of its keys.

    So the cost of attention grows in step with the number of sequences, however little they share.
    """
    start, earlier = nodes.start, set[int]()
    paths: dict[int, list[int]] = {}  # of the block's nodes whose parent lies before it
    for node in nodes:
        full = node - start == most
        if full or parents[node] < start:
            path = ancestors(parents, parents[node])
            held = len(earlier) + node - start
            if full or held > 2 * len(earlier.intersection(path)) + _SPARE_KEYS:
                yield _block(parents, range(start, node), paths, earlier, device)
                start, earlier, paths = node, set(), {}
            earlier.update(path)
            paths[node] = path
    yield _block(parents, range(start, nodes.stop), paths, earlier, device)


def _block(
    parents: Sequence[int],
    nodes: range,
    paths: dict[int, list[int]],
    earlier: set[int],
    device: torch.device,
) -> Block:
    keys = np.array([*sorted(earlier), *nodes])
    if 4 * len(keys) > 3 * nodes.stop:  # then copying them out costs more than it saves
        keys = np.arange(nodes.stop)
    visible = np.zeros((len(nodes), len(keys)), bool)
    for row, node in enumerate(nodes):
        if node in paths:
            visible[row, keys.searchsorted(paths[node])] = True
        else:
            visible[row] = visible[parents[node] - nodes.start]
        visible[row, row - len(nodes)] = True
    index = slice(nodes.stop) if len(keys) == nodes.stop else torch.from_numpy(keys).to(device)
    return Block(index, torch.from_numpy(visible).to(device))


class TreeAttention:
    """The `AttentionContext` of one forward pass over a tree's new nodes. It fills `stored`."""

    def __init__(
        self, stored: dict[object, GrowingTensor], blocks: list[Block], hook: AttentionHook | None
    ) -> None:
        self._stored: dict[object, GrowingTensor] | None = stored
        self._before = {name: rows.values for name, rows in stored.items()}
        self._blocks, self._hook = blocks, hook

    def close(self) -> None:
        """Stop storing. A checkpointed layer that runs again then meets the keys that it met first.

        It also ends the cycle from the stored keys, through their graph, back to this context.
        """
        self._stored = None

    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        window: int | None,
    ) -> Tensor:
        keys, values = self._extend((layer, "keys"), key), self._extend((layer, "values"), value)
        outputs, parts = [], query.split([len(block.visible) for block in self._blocks], dim=2)
        for block, part in zip(self._blocks, parts, strict=True):
            mask = block.mask(part, query.shape[1] // key.shape[1], window)
            own = keys[:, :, block.keys]
            outputs.append(grouped_attention(part, own, values[:, :, block.keys], mask, scale))
            if self._hook:
                self._hook(layer, block.keys, _mean_weights(part, own, mask, scale))
        return torch.cat(outputs, dim=2)

    def _extend(self, name: object, rows: Tensor) -> Tensor:
        if self._stored is not None:
            return self._stored[name].append(rows)
        return torch.cat([self._before[name], rows], dim=-2) if name in self._before else rows


def _mean_weights(query: Tensor, keys: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Compute the attention weights in float32, averaged over heads. -> [queries, keys]."""
    with torch.autocast(query.device.type, enabled=False):
        folded = query.reshape(*keys.shape[:2], -1, query.shape[-1])
        weights = (folded.float() @ keys.float().mT * scale + mask).softmax(dim=-1)
    return weights.view(*query.shape[1:3], -1).mean(dim=0)
