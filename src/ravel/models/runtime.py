"""Loading a transformers model on the best device, in its fastest precision."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers.utils import logging

from ravel.errors import RavelError

_FEW_ROWS = 64


def find_device(name: str | None = None) -> torch.device:
    """The device of this name, such as `cuda:1`, or the best that there is."""
    best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if name is None:
        return best
    count = torch.accelerator.device_count() if best.type != "cpu" else 0
    present = ["cpu", *[best.type][:count], *(f"{best.type}:{i}" for i in range(count))]
    if name.lower() not in present:
        raise RavelError(f"there is no device {name!r} here; there is {', '.join(present)}")
    return torch.device(name.lower())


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
    dtype = dtype or fastest_dtype(place)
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
