"""Loading a transformers model on the best device, in its fastest precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers.utils import logging

from ravel.errors import RavelError


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fastest_dtype(device: torch.device) -> torch.dtype:
    """16 bits only where the hardware computes in them: emulated, they are slower than float32."""
    if device.type == "cpu":
        has = torch.cpu.get_capabilities()
        native = any(has.get(flag) for flag in ("avx512_bf16", "amx_bf16"))
        return torch.bfloat16 if native else torch.float32
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    return torch.float16


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Keep transformers quiet, and report its failure to load as one error."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # transformers, tokenizers and safetensors each have their own
        cause = str(error).strip().partition("\n")[0]
        raise RavelError(f"cannot load the model in {folder}: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_model(auto_class: Any, folder: Path) -> Any:
    """Load strictly: a weight missing from the files would otherwise be filled at random."""
    device = best_device()
    with loading(folder):
        model, report = auto_class.from_pretrained(
            folder, dtype=fastest_dtype(device), output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"it lacks weights such as {min(report['missing_keys'])}")
    return model.to(device).eval()
