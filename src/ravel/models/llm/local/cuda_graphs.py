"""Decoding on a GPU, by replaying one captured step.

A step of a 7B model with LoRA is some thousands of small kernels, which Python takes several
times as long to launch as the GPU to run. A CUDA graph launches them at once, but needs fixed
shapes. So each reply gets a row of its own in a static key-value cache.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ravel.models.llm.local.attention import grouped_attention, run_decoder
from ravel.models.llm.local.prefix_cache import PrefixCache

_ALIGNMENT = 16  # of a mask's rows, for the fused attention kernel


class GraphRecorder:
    """Captures graphs on one device. Each new graph takes over the memory of the one before."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        self._latest: torch.cuda.CUDAGraph | None = None

    def capture(self, work: Callable[[], object]) -> Callable[[], object]:
        """Return a function that launches the kernels of `work`, which must be safe to repeat."""
        graph, current = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(current)
        with torch.cuda.stream(self._stream):
            if self._latest is None:
                work()  # libraries set themselves up at their first call, which a capture forbids
            # Not `torch.cuda.graph`, which empties the allocator's cache each time.
            pool = self._latest.pool() if self._latest else None
            graph.capture_begin(pool=pool, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
        current.wait_stream(self._stream)
        self._latest = graph
        return graph.replay


class StaticDecoding:
    """Decodes all rows in step, for at most `max_tokens`. With no `recorder`, it runs eagerly.

    The prompts are copied out of the prefix cache, and padded on the left to end in one column.
    """

    def __init__(
        self,
        cache: PrefixCache,
        starts: Sequence[int],
        max_tokens: int,
        recorder: GraphRecorder | None,
    ) -> None:
        self._cache, self._recorder, device = cache, recorder, cache.decoder.device
        self._hidden = cache.hidden(starts)
        paths = {start: cache.path(start) for start in set(starts)}
        self._longest = longest = max(map(len, paths.values()))
        nodes = np.zeros((len(starts), -(-(longest + max_tokens) // _ALIGNMENT) * _ALIGNMENT), int)
        for row, start in zip(nodes, starts, strict=True):
            row[longest - len(paths[start]) : longest] = paths[start]
        index = torch.from_numpy(nodes).to(device)
        self._stored = [
            [each[:, index].transpose(0, 1) for each in cache.keys_and_values(layer)]
            for layer in range(len(cache.decoder.layers))
        ]
        self._columns = torch.arange(nodes.shape[1], device=device)
        self._first = torch.tensor([[longest - len(paths[s])] for s in starts], device=device)
        self._offsets = torch.tensor([[cache.position_after(s) - longest] for s in starts]).to(
            device
        )
        self._inputs = torch.zeros(len(starts) + 1, dtype=torch.long, device=device)
        self._masks: dict[int | None, Tensor] = {}
        self._replay: Callable[[], object] | None = None

    def step(self, replies: Mapping[int, Sequence[int]]) -> tuple[Tensor, dict[int, int]]:
        if done := max(map(len, replies.values())):
            tokens = [replies.get(row, [0])[-1] for row in range(len(self._hidden))]
            self._inputs.copy_(torch.tensor([*tokens, self._longest + done - 1]))
            if self._recorder and not self._replay:
                self._replay = self._recorder.capture(self._forward)
            (self._replay or self._forward)()
        return self._hidden, {row: row for row in replies}

    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        window: int | None,
    ) -> Tensor:
        column, (keys, values) = self._inputs[-1:], self._stored[layer]
        keys.index_copy_(2, column, key)
        values.index_copy_(2, column, value)
        if window not in self._masks:
            first = self._first.maximum(column - window + 1) if window else self._first
            hidden = (self._columns < first) | (self._columns > column)
            self._masks[window] = query.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return grouped_attention(query, keys, values, self._masks[window][:, None, None], scale)

    def _forward(self) -> None:
        """Compute the next hidden states from `_inputs`: each row's token, then their column."""
        decoder, positions = self._cache.decoder, self._offsets + self._inputs[-1]
        hidden = run_decoder(
            decoder,
            self,
            inputs_embeds=decoder.get_input_embeddings()(self._inputs[:-1, None]),
            position_ids=self._cache.position_ids(positions.expand(3, -1, -1)),
        )
        self._hidden.copy_(hidden[:, 0])
        self._masks.clear()
