"""Loading a pretrained transformers model onto a device, in 4 bits if asked."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers.utils import logging

from ravel.errors import RavelError
from ravel.models.devices import compute_dtype, find_device

_FEW_ROWS = 64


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
    """Load strictly: a weight missing from the files would otherwise be filled at random."""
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
    return (model if four_bit else model.to(place)).eval()


def quicken_small_products(model: torch.nn.Module) -> None:
    """For the few rows of a decoding step, a processor's W x' is up to twice as quick as x W'."""
    for module in model.modules():
        if type(module) is torch.nn.Linear and module.bias is None and module.weight.is_cpu:
            module.__class__ = _FewRows


class _FewRows(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() or not 1 < input.shape[:-1].numel() <= _FEW_ROWS:
            return super().forward(input)
        rows = input.flatten(0, -2).contiguous()
        return (self.weight @ rows.T).T.contiguous().view(*input.shape[:-1], -1)


def require_four_bit() -> None:
    if not importlib.util.find_spec("bitsandbytes"):
        raise RavelError("4-bit weights need the extra: pip install 'ravel-search[4bit]'")


def _nf4(dtype: torch.dtype) -> Any:
    """QLoRA's storage, for the language model's layers alone."""
    from transformers import BitsAndBytesConfig

    require_four_bit()
    seeing = ("vision_model", "vision_tower", "visual", "connector", "multi_modal_projector")
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
        llm_int8_skip_modules=["lm_head", *(f"model.{name}" for name in seeing)],
    )
