"""Several processes that do one job, as `accelerate launch` or `torchrun` starts them.

Each runs the same code on the same files. Slow work is shared out, and only the leader writes.
A process that is alone is its own leader, and all of this then costs nothing.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

_T = TypeVar("_T")
_U = TypeVar("_U")
_PATIENCE = timedelta(days=30)  # the others wait while the leader runs a whole stage


@dataclass
class _Place:
    rank: int = 0
    size: int = 1


_place = _Place()


@contextmanager
def process_group() -> Iterator[None]:
    """Join the launcher's other processes, if there are any, each on an accelerator of its own."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    import torch

    if count := torch.accelerator.is_available() and torch.accelerator.device_count():
        torch.accelerator.set_device_index(int(os.environ.get("LOCAL_RANK", "0")) % count)
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    torch.distributed.init_process_group(backend, timeout=_PATIENCE)
    _place.rank, _place.size = torch.distributed.get_rank(), torch.distributed.get_world_size()
    yield
    barrier()
    torch.distributed.destroy_process_group()
    _place.rank, _place.size = 0, 1


def is_main() -> bool:
    return _place.rank == 0


def num_processes() -> int:
    return _place.size


def shard(items: Sequence[_T]) -> Sequence[_T]:
    """This process's run of the items. Neighbours stay together, as they may share a prompt."""
    start, stop = (-(-len(items) * (_place.rank + i) // _place.size) for i in (0, 1))
    return items[start:stop]


def all_gather(mine: Sequence[_T]) -> list[_T]:
    """Every process's results, in the order of their shares. All must call it."""
    if _place.size == 1:
        return list(mine)
    import torch

    parts: list[Any] = [None] * _place.size
    torch.distributed.all_gather_object(parts, list(mine))
    return [result for part in parts for result in part]


def map_sharded(work: Callable[[Sequence[_T]], Sequence[_U]], items: Sequence[_T]) -> list[_U]:
    return all_gather(work(mine) if (mine := shard(items)) else ())


def barrier() -> None:
    all_gather(())


def on_main(work: Callable[[], _T]) -> _T:
    """The leader does it as if it were alone, and all get the result."""
    done, whole = [], _place.size
    if is_main():
        _place.size = 1
        try:
            done.append(work())
        finally:
            _place.size = whole
    return all_gather(done)[0]


def sum_gradients(weights: "Sequence[Tensor]") -> None:
    if _place.size == 1:
        return
    import torch

    gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
    torch.distributed.all_reduce(total := torch.cat([each.flatten() for each in gradients]))
    for weight, part in zip(weights, total.split([w.numel() for w in weights]), strict=True):
        weight.grad = part.view_as(weight)
