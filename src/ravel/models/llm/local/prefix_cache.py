"""Token sequences as one tree, so that what they have in common is computed once.

The samples of a group share their prompt, a round shares its start with the round before, and
many questions share their first words. Each node attends to its ancestors and to nothing else,
so its result is the one that it would have in a sequence of its own. There is no padding.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from ravel.models.llm.local.architectures import Place, Token

ROOT = -1
ATTENTION = "ravel_tree"

_Watcher = Callable[[int, Tensor | slice, Tensor], None]  # a layer, its keys, [queries, keys]

# Nodes in one pass through the layers, and in one call of attention within it.
_CPU_SIZES, _ACCELERATOR_SIZES = (768, 64), (8192, 2048)


def supports_prefix_cache(decoder: Any) -> bool:
    """Whether its only memory is plain softmax attention: no recurrence, sinks or capped scores."""
    kinds = set(getattr(decoder.config, "layer_types", None) or ())
    return (
        decoder._supports_attention_backend
        and decoder._supports_sdpa
        and not any(isinstance(module, torch.nn.Conv1d) for module in decoder.modules())
        and kinds <= {"full_attention", "sliding_attention"}
        and not getattr(decoder.config, "attn_logit_softcapping", None)
    )


class PrefixCache:
    """`decoder` is a transformers language model without its head, set to `ATTENTION`.

    `add` only notes tokens down; `hidden` computes those that are new, with gradients if they are
    on. `axes` is 3 for a model whose positions have a time, a row and a column.
    """

    def __init__(self, decoder: Any, axes: int = 1) -> None:
        self._decoder, self._axes = decoder, axes
        self._nodes: list[_Node] = []
        self._children: dict[tuple[int, Token], int] = {}
        self._computed = 0
        self._stored: dict[object, _Rows] = defaultdict(_Rows)
        self._watcher: _Watcher | None = None

    def __len__(self) -> int:
        return len(self._nodes)

    def add(self, marks: Iterable[Token], node: int = ROOT) -> list[int]:
        """The nodes of a sequence that follows `node`."""
        path = []
        for mark in marks:
            parent, node = node, self._children.setdefault((node, mark), len(self._nodes))
            if node == len(self._nodes):
                self._nodes.append(self._child(parent, mark))
            path.append(node)
        return path

    def is_computed(self, node: int) -> bool:
        return node < self._computed

    def hidden(self, nodes: Sequence[int]) -> Tensor:
        """The last hidden states of these nodes. -> [len(nodes), D]."""
        on_cpu = self._decoder.device.type == "cpu"
        size, block = _CPU_SIZES if on_cpu else _ACCELERATOR_SIZES
        while self._computed < len(self):
            new = range(self._computed, min(self._computed + size, len(self)))
            blocks = [self._block(new[i : i + block]) for i in range(0, len(new), block)]
            output = self._decoder(
                **self._inputs(new),
                use_cache=False,
                tree=_Pass(self._stored, blocks, self._watcher),
            )
            self._stored["hidden"].append(output.last_hidden_state[0])
            self._computed = new.stop
        return self._stored["hidden"].values[list(nodes)]

    def attention(
        self, before: Sequence[Token], marks: Sequence[Token], groups: Sequence[int], count: int
    ) -> Tensor:
        """Start an empty tree with `before`, then `marks`, and give the latter's attention.

        It is averaged over heads, and summed within `count` groups, of which each position is in
        one. No layer's weights outlive that layer. -> [layers, len(marks), count].
        """
        self.hidden(start := self.add(before)[-1:])
        members = torch.nn.functional.one_hot(torch.tensor(groups), count).float()
        shares: dict[int, list[Tensor]] = defaultdict(list)
        self._watcher = lambda layer, keys, weights: shares[layer].append(
            weights.cpu() @ members[keys if isinstance(keys, slice) else keys.cpu()]
        )
        self.hidden(self.add(marks, *start))
        self._watcher = None
        return torch.stack([torch.cat(blocks) for blocks in shares.values()])

    def serving(self, sequences: Iterable[Sequence[Token]]) -> "PrefixCache":
        """A copy, without gradients, of as much of this tree as these sequences start with."""
        kept = {ROOT: ROOT}
        for marks in sequences:
            node = ROOT
            for mark in marks:
                node = self._children.get((node, mark), self._computed)
                if node >= self._computed:
                    break
                kept.setdefault(node, len(kept) - 1)
        old = list(kept)[1:]
        tree = PrefixCache(self._decoder, self._axes)
        for node in old:
            tree._nodes.append(new := copy.copy(self._nodes[node]))
            new.parent = kept[new.parent]
            tree._children[new.parent, new.mark] = kept[node]
        tree._computed = len(old)
        for name, rows in self._stored.items():
            tree._stored[name].append(rows.values.detach()[..., old, :])
        return tree

    def _child(self, parent: int, mark: Token) -> "_Node":
        depth, at = (0, 0) if parent == ROOT else self._nodes[parent].next
        (time, row, column), step = ((0, 0, 0), 1) if isinstance(mark, int) else mark.placed
        return _Node(parent, mark, (at + time, at + row, at + column), (depth + 1, at + step))

    def _inputs(self, new: range) -> dict[str, Any]:
        nodes, device = self._nodes[new.start : new.stop], self._decoder.device
        ids = [node.mark if isinstance(node.mark, int) else 0 for node in nodes]
        embeddings = self._decoder.get_input_embeddings()(torch.tensor(ids, device=device))
        places = torch.tensor([node.place for node in nodes], device=device).T[:, None]
        inputs = {"position_ids": places if self._axes == 3 else places[0]}
        seen = {i: n.mark.features for i, n in enumerate(nodes) if not isinstance(n.mark, int)}
        if seen:
            first, *deeper = torch.stack([*seen.values()], dim=1).to(embeddings)
            embeddings[[*seen]] = first
            if deeper:  # Qwen3-VL adds features to its first layers' outputs as well
                where = torch.zeros(1, len(nodes), dtype=torch.bool, device=device)
                where[0, [*seen]] = True
                inputs |= {"visual_pos_masks": where, "deepstack_visual_embeds": deeper}  # type: ignore[dict-item]
        return {"inputs_embeds": embeddings[None], **inputs}

    def _block(self, nodes: range) -> "_Block":
        sees = np.zeros((len(nodes), nodes.stop), bool)
        for row, node in enumerate(nodes):
            ancestors, parent = [node], self._nodes[node].parent
            while ROOT < parent < nodes.start:
                ancestors.append(parent)
                parent = self._nodes[parent].parent
            if parent != ROOT:
                sees[row] = sees[parent - nodes.start]
            sees[row, ancestors] = True
        keys = np.flatnonzero(sees.any(axis=0))
        if 4 * len(keys) > 3 * nodes.stop:  # then copying them out costs more than it saves
            keys = np.arange(nodes.stop)
        device = self._decoder.device
        index = slice(nodes.stop) if len(keys) == nodes.stop else torch.from_numpy(keys).to(device)
        return _Block(index, torch.from_numpy(sees[:, keys]).to(device), {})


@dataclass(slots=True)
class _Node:
    parent: int
    mark: Token
    place: Place
    next: tuple[int, int]  # the depth and the position at which a child starts


class _Rows:
    """A tensor [..., rows, D] that grows, in place where no gradient forbids it."""

    def __init__(self) -> None:
        self.values = self._room = torch.empty(0, 0)

    def append(self, rows: Tensor) -> Tensor:
        start = self.values.shape[-2]
        stop = start + rows.shape[-2]
        if not start:
            self._room = rows
        elif torch.is_grad_enabled():
            self._room = torch.cat([self.values, rows], dim=-2)
        else:
            if stop > self._room.shape[-2]:
                self._room = rows.new_empty(*rows.shape[:-2], stop * 3 // 2, rows.shape[-1])
                self._room[..., :start, :] = self.values
            self._room[..., start:stop, :] = rows
        self.values = self._room[..., :stop, :]
        return self.values


@dataclass(frozen=True)
class _Block:
    """Which of the stored nodes `keys` each node of a block sees: [queries, keys]."""

    keys: Tensor | slice
    sees: Tensor
    _masks: dict[object, Tensor]

    def mask(self, query: Tensor, copies: int, window: int | None) -> Tensor:
        if (copies, window) not in self._masks:
            sees = self.sees
            if window:  # a node's ancestors stand in order, the nearest last
                sees = sees & (sees.flip(-1).cumsum(-1).flip(-1) <= window)
            mask = query.new_zeros(sees.shape).masked_fill_(~sees, -torch.inf)
            self._masks[copies, window] = mask.repeat(copies, 1)
        return self._masks[copies, window]


@dataclass(frozen=True)
class _Pass:
    stored: dict[object, _Rows]
    blocks: list[_Block]
    watcher: _Watcher | None


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _: object,
    *,
    tree: _Pass,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **__: object,
) -> tuple[Tensor, None]:
    """[1, heads, T, D] -> [1, T, heads, D]. Heads that share keys are folded into the queries."""
    keys = tree.stored[module.layer_idx, "keys"].append(key)
    values = tree.stored[module.layer_idx, "values"].append(value)
    heads, groups = query.shape[1], key.shape[1]
    outputs = []
    parts = query.split([len(block.sees) for block in tree.blocks], dim=2)
    for block, part in zip(tree.blocks, parts, strict=True):
        folded, seen = part.reshape(1, groups, -1, part.shape[-1]), keys[:, :, block.keys]
        mask = block.mask(part, heads // groups, sliding_window)
        output = torch.nn.functional.scaled_dot_product_attention(
            folded, seen, values[:, :, block.keys], mask, scale=scaling
        )
        if tree.watcher:
            logits = folded.float() @ seen.float().mT * (scaling or part.shape[-1] ** -0.5) + mask
            weights = logits.softmax(dim=-1).view(heads, len(block.sees), -1)
            tree.watcher(module.layer_idx, block.keys, weights.mean(dim=0))
        outputs.append(output.reshape(1, heads, len(block.sees), -1).transpose(1, 2))
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(ATTENTION, _attend)
