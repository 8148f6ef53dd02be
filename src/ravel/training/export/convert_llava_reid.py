"""`ravel convert`: converting the LLaVA-ReID authors' questioner to transformers' format.

Their weights are in LLaVA-NeXT's layout. They train the language model alone, so all other weights
are the base model's.
"""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoModelForImageTextToText

from ravel.errors import RavelError
from ravel.files import read_json, replacing_folder
from ravel.models.encoders.reid.published import read_tensors
from ravel.models.pretrained import load_model, loading
from ravel.models.selector import load_selector
from ravel.models.training_outputs import (
    PROMPT,
    SELECTORS,
    QuestionerSettings,
    write_settings,
)
from ravel.models.weights import canonical_name, locate, read_config
from ravel.progress import note
from ravel.questioners.model import PROMPTS
from ravel.training.export.merge_lora import copy_settings, require_empty

IMAGE_TOKENS = 196  # their 14 x 14 grid

# They train on plain ChatML. The base's own template has a space after a role, and no line breaks.
_CHATML = Path(__file__).with_name("chatml.jinja")
_FROZEN = re.compile(r"model\.(vision_tower|mm_projector|image_newline|vision_resampler)")
_LORA = re.compile(r"base_model\.model\.(.+)\.lora_A\.(default\.)?weight")
_PADDED = ("model.embed_tokens.weight", "lm_head.weight")  # transformers' have a few rows more


def convert_questioner(sources: Sequence[Path], base: str, out: Path, dtype: str) -> None:
    """Apply the authors' weights to the `base` model, and write it to `out` as a questioner.

    Each source is a merged model or a LoRA adapter, and goes on top of those before it.
    """
    out = require_empty(out)
    if absent := [source for source in sources if not source.is_dir()]:
        raise RavelError(f"there is no folder {absent[0]}")
    files = [source / SELECTORS[-1] for source in sources]
    selectors = [load_selector(file) for file in files if file.exists()]
    folder = locate(canonical_name(base))
    if read_config(folder).get("model_type") != "llava_onevision":
        raise RavelError(f"{base} is no LLaVA-OneVision model in transformers' format")
    model = load_model(AutoModelForImageTextToText, folder, "cpu", dtype=getattr(torch, dtype))
    weights = {f"model.{name}": weight for name, weight in model.get_decoder().state_dict().items()}
    weights["lm_head.weight"] = model.get_output_embeddings().weight.data
    for source in sources:
        note(f"Reading {source}.")
        with loading(source):
            (_add_lora if (source / "adapter_config.json").exists() else _replace)(source, weights)
    with replacing_folder(out) as draft:
        copy_settings(folder, draft)
        (draft / "chat_template.json").unlink(missing_ok=True)
        shutil.copyfile(_CHATML, draft / "chat_template.jinja")
        model.save_pretrained(draft)
        settings = QuestionerSettings(image_size=None, image_tokens=IMAGE_TOKENS, max_tokens=100)
        write_settings(draft, settings)
        shutil.copyfile(PROMPTS["full"], draft / PROMPT)
        if selectors:
            selectors[-1].save(draft / SELECTORS[0])
    note(f"Wrote {out}.")


def _replace(source: Path, weights: dict[str, Tensor]) -> None:
    """Overwrite the language model's `weights` with those of a merged model."""
    left = set(weights)
    for shard in _shards(source, "model", "pytorch_model"):
        for name, theirs in shard.items():
            if not _FROZEN.match(name):
                _matching_weight(weights, name, theirs).copy_(theirs)
                left.discard(name)
    if weights[_PADDED[0]].data_ptr() == weights[_PADDED[1]].data_ptr():
        left.discard(_PADDED[1])
    if left:
        raise ValueError(f"it lacks weights such as {min(left)}")


def _add_lora(source: Path, weights: dict[str, Tensor]) -> None:
    """Add a LoRA adapter's updates to the language model's `weights`."""
    config: dict[str, Any] = read_json(source / "adapter_config.json")
    if any(config.get(key) for key in ("use_rslora", "use_dora", "alpha_pattern", "rank_pattern")):
        raise ValueError("it is not a plain LoRA adapter")
    for shard in _shards(source, "adapter_model"):
        for name in [name for name in shard if _LORA.fullmatch(name)]:
            down, up = shard.pop(name).float(), shard.pop(name.replace("lora_A", "lora_B")).float()
            change = config["lora_alpha"] / config["r"] * up @ down
            weight = _matching_weight(weights, _LORA.sub(r"\1.weight", name), change)
            weight.copy_(weight + change)
        if shard:
            raise ValueError(f"it has an unknown weight {min(shard)}")


def _matching_weight(weights: dict[str, Tensor], name: str, theirs: Tensor) -> Tensor:
    """Return the base model's weight that `theirs` belongs in, after checking its shape."""
    if name not in weights:
        raise ValueError(f"it has an unknown weight {name}")
    ours = weights[name][: len(theirs)] if name in _PADDED else weights[name]
    if ours.shape != theirs.shape:
        raise ValueError(f"{name} is {tuple(theirs.shape)}, and the base's is {tuple(ours.shape)}")
    return ours


def _shards(source: Path, *stems: str) -> Iterator[dict[str, Tensor]]:
    safe = sorted(source.glob(f"{stems[0]}*.safetensors"))
    if not (files := safe or sorted(source.glob(f"{stems[-1]}*.bin"))):
        raise ValueError("it holds neither a model's weights nor an adapter's")
    return (load_file(file) if safe else read_tensors(file) for file in files)
