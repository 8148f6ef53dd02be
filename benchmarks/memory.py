"""Measure the peak memory of the recipe `paper` at its real width, with no GPU.

    python benchmarks/memory.py [--layers 2 4]

The questioner and the witness are cut to a few layers, in 16 bits, and the peaks are extrapolated
to all 28. A peak counts the bytes of all live tensors, so it leaves out an allocator's overhead.
Large operations allocate their result, but are not computed. Dialogues have the most rounds, and
questions the most tokens, that the recipe allows.
"""

import argparse
import gc
import os
import re
import tempfile
import weakref
from pathlib import Path
from unittest import mock

import gpu
import numpy as np
import random_models
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ravel.models.llm.local import prefix_cache
from ravel.models.llm.options import load_engine
from ravel.training.questioner.policy import Policy

CARD, ALL_LAYERS, LARGE = 80e9, random_models.QWEN_7B["layers"], 2**22
# The vision tower is cut to one layer. It keeps no activations, so the rest are weights alone.
REST_OF_TOWER = 25 * 2 * (4 * 1152**2 + 2 * 1152 * 4304)


class LiveBytes(TorchDispatchMode):
    """Counts each tensor's storage, from the first operation that meets it until it is freed."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        result = _unless_large(operation, args, kwargs or {})
        for tensor in tree_leaves((args, result)):
            if torch.is_tensor(tensor) and not tensor.is_meta:
                self._count(tensor.untyped_storage())
        self.peak = max(self.peak, sum(self.live.values()))
        return result

    def _count(self, storage):
        if id(storage) not in self.live:
            self.live[id(storage)] = storage.nbytes()
            weakref.finalize(storage, self.live.pop, id(storage))


def _unless_large(operation, args, kwargs):
    """Run an operation. If it is large, only allocate its result, as zeros that take no time."""
    tensors = [*filter(torch.is_tensor, tree_leaves((args, kwargs)))]
    limit = LARGE // 16 if re.search("mm$|attention|convolution", operation._opname) else LARGE
    if operation.is_view or not any(
        t.is_cpu and t.is_floating_point() and t.numel() > limit for t in tensors
    ):
        return operation(*args, **kwargs)
    if operation._schema.is_mutable:
        return args[0].zero_() if operation._opname in ("normal_", "uniform_") else args[0]
    kwargs = {name: value for name, value in kwargs.items() if name != "device"}
    shaped, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), (args, kwargs))
    return tree_map_only(torch.Tensor, _zeros, operation(*shaped, **kwargs))


def _zeros(like):
    memory = torch.from_numpy(np.zeros(like.untyped_storage().nbytes() or 8, np.uint8))
    return torch.empty(0, dtype=like.dtype).set_(
        memory.untyped_storage(), 0, like.shape, like.stride()
    )


def peaks(layers, folder):
    """Run an SFT step and then a GRPO update beside the witness. Returns each one's peak."""
    counter, found = LiveBytes(), []

    def once(label, work, *_engines):
        gc.collect()
        counter.peak = 0
        for _ in range(2):  # the second time with the optimiser's state
            work()
        found.append(counter.peak)
        print(f"{layers} layers, {label}: {counter.peak / 1e9:.2f} GB", flush=True)
        return 0

    card = (CARD * layers / ALL_LAYERS,) * 2  # so that it checkpoints when the whole model would
    with (
        mock.patch.dict(random_models.QWEN_7B, layers=layers),
        mock.patch.dict(random_models.SIGLIP_SO400M, layers=1),
        mock.patch.multiple(
            random_models, CLIP_TEXT=random_models.TINY, CLIP_VISION=random_models.TINY
        ),
        mock.patch.multiple(gpu, compare=once, HISTORY=4, REPLY_TOKENS=100),
        mock.patch.object(prefix_cache, "memory_of", lambda _: card),
    ):
        with counter:
            benchmark = gpu.Benchmark(
                gpu.prepare(folder, four_bit=False, tiny=False, identities=60)
            )
            policy = Policy(benchmark.training.options(), benchmark.recipe)
            benchmark.sft_step(policy)
            benchmark.grpo_update(policy, None)
        load_engine.cache_clear()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--layers", type=int, nargs=2, default=[2, 4])
    few, more = parser.parse_args().layers
    measured = []
    for layers in (few, more):
        with tempfile.TemporaryDirectory() as name:
            os.environ |= {"RAVEL_CACHE": f"{name}/cache", "RAVEL_DTYPE": "bfloat16"}
            measured.append(peaks(layers, Path(name)))
    for stage, low, high in zip(("SFT", "GRPO with the witness"), *measured, strict=True):
        whole = low + (high - low) / (more - few) * (ALL_LAYERS - few) + REST_OF_TOWER
        print(f"{stage}, {ALL_LAYERS} layers: {whole / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
