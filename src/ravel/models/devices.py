"""Choosing the device that a model runs on, and the precision that it computes in."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import psutil
import torch
from threadpoolctl import threadpool_limits

from ravel.errors import RavelError
from ravel.progress import note

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def find_device(name: str | None = None) -> torch.device:
    """Return the device of this name, such as `cuda:1`, or else that of `RAVEL_DEVICE`.

    With neither, it is the best one that torch can compute on.
    """
    name = name or os.environ.get("RAVEL_DEVICE", "").strip() or None
    if name and name.lower() == "cpu":
        return torch.device("cpu")
    best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if name is None:
        return _or_cpu(best)
    count = torch.accelerator.device_count() if best.type != "cpu" else 0
    present = ["cpu", *[best.type][:count], *(f"{best.type}:{i}" for i in range(count))]
    if name.lower() not in present:
        raise RavelError(f"there is no device {name!r} here; there is {', '.join(present)}")
    if failure := _failure(device := torch.device(name.lower())):
        raise RavelError(f"torch {torch.__version__} cannot use {device}: {failure}")
    return device


@cache
def _or_cpu(device: torch.device) -> torch.device:
    """Return a device if torch can compute on it, or else the CPU, with a note."""
    if device.type == "cpu" or not (failure := _failure(device)):
        return device
    note(f"Using the CPU, since torch {torch.__version__} cannot use this GPU: {failure}")
    return torch.device("cpu")


@cache
def _failure(device: torch.device) -> str | None:
    """Run one kernel on a device, and return why it failed. torch lists GPUs it has none for."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        if "out of memory" not in str(error):  # a full GPU is reported by what needs its memory
            return str(error).strip().partition("\n")[0]
    return None


def compute_dtype(device: torch.device) -> torch.dtype:
    """Return `RAVEL_DTYPE`, or else bfloat16 where the hardware has it and float32 elsewhere.

    Emulated bfloat16 is slower than float32. float16 is never used: Qwen's activations overflow it.
    """
    if name := os.environ.get("RAVEL_DTYPE", "").strip().lower():
        if name not in _DTYPES:
            raise RavelError(f"RAVEL_DTYPE is {name!r}; it must be {' or '.join(_DTYPES)}")
        return _DTYPES[name]
    if device.type == "cpu":
        has = torch.cpu.get_capabilities()
        native = any(has.get(flag) for flag in ("avx512_bf16", "amx_bf16"))
    else:
        native = device.type != "cuda" or torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Return a context in which float32 weights are multiplied in `dtype`."""
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def memory_of(device: torch.device) -> tuple[int, int]:
    """Return the free and the total bytes of a device. Only CUDA's are apart from main memory."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)
    main = psutil.virtual_memory()
    return main.available, main.total


def worker_pool(workers: int, cores_each: int) -> ThreadPoolExecutor:
    """Make a pool of threads in each of which torch uses only so many cores."""

    def limit() -> None:  # `torch.set_num_threads` would reach other threads too
        torch.get_num_threads()  # which sets the thread up, and would later undo the limit
        threadpool_limits(cores_each, user_api="openmp")

    return ThreadPoolExecutor(workers, initializer=limit)
