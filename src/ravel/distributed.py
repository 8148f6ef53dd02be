"""Data parallelism over the processes that `accelerate launch` or `torchrun` starts.

Each runs the same code on the same files. Slow work is sharded, and only the main process writes.
With no launcher there is one process, and neither accelerate nor torch is imported.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accelerate import PartialState
    from torch import Tensor

_TIMEOUT = timedelta(days=30)  # the others wait while the main process runs a whole stage

_state: "PartialState | None" = None  # None while a process works alone


@contextmanager
def _using(state: "PartialState | None") -> Iterator[None]:
    global _state
    before, _state = _state, state
    try:
        yield
    finally:
        _state = before


@contextmanager
def process_group() -> Iterator[None]:
    """Join the launcher's other processes, if there are any, each on a GPU of its own."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    import torch
    from accelerate import PartialState

    state = PartialState(cpu=not torch.cuda.is_available(), timeout=_TIMEOUT)
    with _using(state):
        yield
        barrier()
    state.destroy_process_group()


def is_main() -> bool:
    return _state is None or bool(_state.is_main_process)


def num_processes() -> int:
    return int(_state.num_processes) if _state else 1


def shard[T](items: Sequence[T]) -> Sequence[T]:
    """Return this process's part of the items. Neighbours stay together, for a shared prompt.

    Unlike accelerate's `split_between_processes`, it repeats no item when there are too few.
    """
    rank = _state.process_index if _state else 0
    start, stop = (-(-len(items) * (rank + i) // num_processes()) for i in (0, 1))
    return items[start:stop]


def all_gather[T](mine: Sequence[T]) -> list[T]:
    """Collect every process's results, in the order of their shards. All must call it."""
    if _state is None:
        return list(mine)
    import torch

    parts: list[Any] = [None] * num_processes()
    torch.distributed.all_gather_object(parts, list(mine))
    return [result for part in parts for result in part]


def map_sharded[T, U](work: Callable[[Sequence[T]], Sequence[U]], items: Sequence[T]) -> list[U]:
    """Run `work` on each process's shard, and give every process all the results."""
    return all_gather(work(mine) if (mine := shard(items)) else ())


def barrier() -> None:
    all_gather(())


def on_main[T](work: Callable[[], T]) -> T:
    """Run `work` on the main process as if it were alone, and give every process the result."""
    done = []
    if is_main():
        with _using(None):
            done.append(work())
    return all_gather(done)[0]


def sum_gradients(weights: "Sequence[Tensor]") -> None:
    """Replace each weight's gradient with its sum over the processes."""
    if _state is None:
        return
    import torch

    gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
    torch.distributed.all_reduce(total := torch.cat([each.flatten() for each in gradients]))
    for weight, part in zip(weights, total.split([w.numel() for w in weights]), strict=True):
        weight.grad = part.view_as(weight)
