"""`ravel export`: merging a LoRA adapter into its base model, in transformers' plain format."""

import math
import shutil
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForImageTextToText

from ravel.errors import RavelError
from ravel.files import expanded, read_json, replacing_folder, write_json
from ravel.models.pretrained import loading
from ravel.models.training_outputs import (
    PROMPT,
    SELECTORS,
    QuestionerSettings,
    base_of,
    read_settings,
    resolve,
    write_settings,
)
from ravel.models.weights import locate
from ravel.progress import note

_COPIED = ("*.json", "*.txt", "*.model", "*.jinja")  # the tokenizer and the processor


def export_merged(questioner: str | Path, out: str | Path, dtype: str = "float32") -> None:
    """Merge a questioner's adapter into its base model, and write the result to `out`.

    The sum is made in float32, since 16 bits can round away the small steps of GRPO.
    """
    adapter, out = Path(resolve(questioner, "questioner")), require_empty(out)
    if not (base := base_of(adapter)):
        raise RavelError(f"{adapter} is neither a training nor a PEFT adapter")
    folder = locate(base)
    with loading(adapter):
        model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
        merged: Any = PeftModel.from_pretrained(model, adapter).merge_and_unload()
    own = (adapter / name for name in (PROMPT, *SELECTORS, "README.md"))
    with replacing_folder(out) as draft:
        copy_settings(folder, draft)
        for path in filter(Path.exists, own):
            shutil.copyfile(path, draft / path.name)
        merged.to(getattr(torch, dtype)).save_pretrained(draft)
        if settings := read_settings(adapter):
            write_settings(draft, settings.model_copy(update={"four_bit": False}))
        if settings and not _set_processor(draft, merged.config, settings):
            note("A server will give it other image tokens than it was trained on; Ravel will not.")
    note(f"Wrote {out}.")


def require_empty(out: str | Path) -> Path:
    """Return `out` as an absolute path, after checking that it is new or an empty folder."""
    out = expanded(out).resolve()
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise RavelError(f"{out} holds other files: choose a new or empty folder")
    return out


def copy_settings(model: Path, folder: Path) -> None:
    """Copy a model's configuration, tokenizer and processor files, but not its weights."""
    for path in (path for pattern in _COPIED for path in model.glob(pattern)):
        if not path.name.endswith(".index.json"):
            shutil.copyfile(path, folder / path.name)


def _set_processor(folder: Path, config: Any, settings: QuestionerSettings) -> bool:
    """Configure the image processor to match training, and return whether that was possible."""
    if config.model_type == "llava_onevision":
        return settings.image_tokens is None and settings.image_size is None
    if config.model_type not in ("idefics3", "smolvlm"):
        return False
    side = settings.image_size or config.vision_config.image_size
    grid = side // config.vision_config.patch_size // config.scale_factor
    tile = {"longest_edge": side}
    changes = {
        "preprocessor_config.json": {
            "do_image_splitting": False,
            "size": tile,
            "max_image_size": tile,
        },
        "processor_config.json": {"image_seq_len": grid**2},
    }
    paths = [folder / name for name in changes]
    if math.isqrt(settings.image_tokens or grid**2) < grid or not all(map(Path.exists, paths)):
        return False
    for path in paths:
        write_json(path, read_json(path) | changes[path.name])
    return True
