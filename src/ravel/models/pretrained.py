"""Loading a pretrained transformers model onto a device, in 4 bits if asked."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from logging import ERROR, getLogger
from pathlib import Path
from typing import Any

import torch
from transformers.utils import logging

from ravel.errors import RavelError
from ravel.models.devices import compute_dtype, find_device

# On some CPUs bitsandbytes advises `trust_remote_code`, for a kernel that Ravel never calls.
getLogger("bitsandbytes.backends.cpu.ops").setLevel(ERROR)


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


def load_model(
    auto_class: Any,
    folder: Path,
    device: str | None = None,
    four_bit: bool = False,
    dtype: torch.dtype | None = None,
    **options: Any,
) -> Any:
    """Load a model, and refuse one that lacks a weight, which would be filled at random."""
    place = find_device(device)
    dtype = dtype or compute_dtype(place)
    if four_bit:
        options |= {"quantization_config": _nf4(dtype), "device_map": {"": place}}
    with loading(folder):
        model, report = auto_class.from_pretrained(
            folder, dtype=dtype, output_loading_info=True, **options
        )
        if report["missing_keys"]:
            raise ValueError(f"it lacks weights such as {min(report['missing_keys'])}")
    if not four_bit:
        return model.to(place).eval()
    for module in model.modules():
        # bitsandbytes would repack the weights for a CPU kernel that has no backward pass.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model.eval()


def require_four_bit() -> None:
    if not importlib.util.find_spec("bitsandbytes"):
        raise RavelError("4-bit weights need the extra: pip install 'ravel-search[4bit]'")


def _nf4(dtype: torch.dtype) -> Any:
    """Return QLoRA's storage settings, for the language model's layers alone."""
    from transformers import BitsAndBytesConfig

    require_four_bit()
    vision = ("vision_model", "vision_tower", "visual", "connector", "multi_modal_projector")
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
        llm_int8_skip_modules=["lm_head", *(f"model.{name}" for name in vision)],
    )
