"""A key-value cache for many token sequences, which computes what they have in common once.

The samples of a group share their prompt, a round shares its start with the round before, and
many questions share their first words. So the sequences are held as one tree. Each node attends
to its ancestors alone, and gets the result that it would have in a sequence of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ravel.models.devices import memory_of
from ravel.models.llm.local.architectures import Position, Token
from ravel.models.llm.local.attention import run_decoder
from ravel.models.llm.local.tree_attention import (
    ROOT,
    AttentionHook,
    GrowingTensor,
    TreeAttention,
    ancestors,
    split_blocks,
)

# Nodes in one pass through the layers, and in one call of attention within it.
_CPU_SIZES, _ACCELERATOR_SIZES = (768, 64), (8192, 1024)
ACTIVATION_SHARE = 0.25  # of a device's memory; a pass that would keep more is checkpointed
_SAVED_WIDTHS = (14, 4)  # kept for the backward pass: so many of a layer's width, and its MLP's


def activation_bytes(decoder: Any, tokens: int) -> int:
    """Estimate what a pass over so many tokens keeps for its backward pass, uncheckpointed."""
    config = decoder.config
    widths = _SAVED_WIDTHS[0] * config.hidden_size + _SAVED_WIDTHS[1] * config.intermediate_size
    return int(tokens * len(decoder.layers) * widths * decoder.dtype.itemsize)


def needs_checkpointing(decoder: Any, tokens: int) -> bool:
    """Tell whether a pass over so many tokens would keep too much for its backward pass."""
    if not torch.is_grad_enabled():
        return False
    return activation_bytes(decoder, tokens) > ACTIVATION_SHARE * memory_of(decoder.device)[1]


class _Node(NamedTuple):
    token: Token
    position: Position
    next_position: int  # at which a child starts


class PrefixCache:
    """The tree of one decoder. What it holds is valid only while the weights stay as they are.

    `add` only notes tokens down; `hidden` computes those that are new, with gradients if they are
    on. `axes` is 3 for a model whose positions have a time, a row and a column.
    """

    def __init__(self, decoder: Any, axes: int = 1) -> None:
        self.decoder, self._axes = decoder, axes
        self._nodes: list[_Node] = []
        self._parents: list[int] = []
        self._children: dict[tuple[int, Token], int] = {}
        self._computed = 0
        self._stored: dict[object, GrowingTensor] = defaultdict(GrowingTensor)

    def __len__(self) -> int:
        return len(self._nodes)

    def add(self, tokens: Iterable[Token], node: int = ROOT) -> list[int]:
        """Add a sequence after `node`, and return the node of each of its tokens."""
        path = []
        for token in tokens:
            parent, node = node, self._children.setdefault((node, token), len(self._nodes))
            if node == len(self._nodes):
                at = self.position_after(parent)
                (time, row, column), step = (
                    ((0, 0, 0), 1) if isinstance(token, int) else token.offset
                )
                self._nodes.append(_Node(token, (at + time, at + row, at + column), at + step))
                self._parents.append(parent)
            path.append(node)
        return path

    def find(self, tokens: Iterable[Token], node: int) -> int | None:
        """Return the last node of a sequence that follows `node`, if it has been computed."""
        for token in tokens:
            node = self._children.get((node, token), len(self))
        return node if node < self._computed else None

    def path(self, node: int) -> list[int]:
        """List the nodes of the sequence that ends at `node`."""
        return ancestors(self._parents, node)[::-1]

    def position_after(self, node: int) -> int:
        return 0 if node == ROOT else self._nodes[node].next_position

    def position_ids(self, positions: Tensor) -> Tensor:
        """Shape positions [3, B, T] as this decoder takes them."""
        return positions if self._axes == 3 else positions[0]

    def keys_and_values(self, layer: int) -> tuple[Tensor, Tensor]:
        """Return a layer's keys and values of the computed nodes, each [heads, nodes, D]."""
        return self._stored[layer, "keys"].values[0], self._stored[layer, "values"].values[0]

    def hidden(self, nodes: Sequence[int], hook: AttentionHook | None = None) -> Tensor:
        """Compute the new nodes, and return the last hidden states of these. -> [nodes, D]."""
        device = self.decoder.device
        size, block = _CPU_SIZES if device.type == "cpu" else _ACCELERATOR_SIZES
        checkpoint = needs_checkpointing(self.decoder, len(self))
        while self._computed < len(self):
            new = range(self._computed, min(self._computed + size, len(self)))
            blocks = [*split_blocks(self._parents, new, block, device)]
            context = TreeAttention(self._stored, blocks, hook)
            hidden = run_decoder(self.decoder, context, checkpoint=checkpoint, **self.inputs(new))
            context.close()
            self._stored["hidden"].append(hidden[0])
            self._computed = new.stop
        return self._stored["hidden"].values[list(nodes)]

    def attention(
        self, before: Sequence[Token], tokens: Sequence[Token], groups: Sequence[int], count: int
    ) -> Tensor:
        """Fill an empty cache with `before` and then `tokens`, and return the latter's attention.

        It is averaged over heads, and summed within `count` groups, of which each position is in
        one. No layer's weights outlive that layer. -> [layers, len(tokens), count].
        """
        self.hidden(start := self.add(before)[-1:])
        members = torch.nn.functional.one_hot(torch.tensor(groups), count).double()
        shares: dict[int, list[Tensor]] = defaultdict(list)

        def note(layer: int, keys: Tensor | slice, weights: Tensor) -> None:
            own = members[keys if isinstance(keys, slice) else keys.cpu()]
            shares[layer].append(weights.cpu().double() @ own)  # which autocast leaves as it is

        self.hidden(self.add(tokens, *start), note)
        return torch.stack([torch.cat(blocks) for blocks in shares.values()]).float()

    def copy_for(self, sequences: Iterable[Sequence[Token]]) -> "PrefixCache":
        """Copy, without gradients, as much of this cache as these sequences start with."""
        kept = {ROOT: ROOT}
        for tokens in sequences:
            node = ROOT
            for token in tokens:
                node = self._children.get((node, token), self._computed)
                if node >= self._computed:
                    break
                kept.setdefault(node, len(kept) - 1)
        old, copy = list(kept)[1:], PrefixCache(self.decoder, self._axes)
        for node in old:
            copy.add([self._nodes[node].token], kept[self._parents[node]])
        copy._computed, index = len(old), torch.tensor(old, device=self.decoder.device).long()
        for name, rows in self._stored.items():
            copy._stored[name].append(rows.values.detach().index_select(-2, index))
        return copy

    def inputs(self, new: range) -> dict[str, Any]:
        """Return the decoder's arguments for these nodes: their embeddings and positions."""
        nodes, device = self._nodes[new.start : new.stop], self.decoder.device
        ids = [node.token if isinstance(node.token, int) else 0 for node in nodes]
        embeddings = self.decoder.get_input_embeddings()(torch.tensor(ids, device=device))
        # A hook of checkpointing asks for their gradient, which no weight needs.
        embeddings = embeddings.detach()
        positions = torch.tensor([node.position for node in nodes], device=device).T[:, None]
        inputs: dict[str, Any] = {"position_ids": self.position_ids(positions)}
        visual = {i: n.token.features for i, n in enumerate(nodes) if not isinstance(n.token, int)}
        if visual:
            first, *deeper = torch.stack([*visual.values()], dim=1).to(embeddings)
            embeddings[[*visual]] = first
            if deeper:  # Qwen3-VL adds features to its first layers' outputs as well
                where = torch.zeros(1, len(nodes), dtype=torch.bool, device=device)
                where[0, [*visual]] = True
                inputs |= {"visual_pos_masks": where, "deepstack_visual_embeds": deeper}
        return {"inputs_embeds": embeddings[None], **inputs}
