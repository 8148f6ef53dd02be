"""Keeping prepared weights in the cache folder, from which a later start only maps them."""

from collections.abc import Callable
from contextlib import suppress

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from ravel.files import cache_folder, replacing


def cached_tensors(name: str, make: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Load these tensors, or make and save them. A cache that fails costs only time."""
    path = cache_folder() / f"{name}.safetensors"
    with suppress(OSError, SafetensorError):
        return load_file(path)
    tensors = make()
    with suppress(OSError), replacing(path, private=True) as file:
        file.write(save(tensors))
    return tensors
