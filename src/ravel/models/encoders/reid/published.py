"""Reading the published IRRA, RDE and LLaVA-ReID retrievers, without running pickled code."""

import math
import re
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor
from transformers import CLIPConfig

from ravel.errors import RavelError, error_context
from ravel.files import read_text
from ravel.models.encoders.reid.model import InputShape

_HEAD_WIDTH, _TALLNESS, _SELECT_RATIO = 64, 3, 0.3  # where no configs.yaml says otherwise

_UNUSED = re.compile(
    r"(classifier|cross_attn|cross_modal_transformer|ln_pre_[ti]|ln_post|mlm_head)\."
    r"|visul_emb_layer\.linear\.|\w+_emb_layer\.mlp\.bns\.1\.|logit_scale$"
)
_VISION, _TEXT = "towers.vision_model.", "towers.text_model."
_RENAMES = [
    (r"^base_model\.token_embedding", f"{_TEXT}embeddings.token_embedding"),
    (r"^base_model\.positional_embedding", f"{_TEXT}embeddings.position_embedding.weight"),
    (r"^base_model\.transformer\.resblocks", f"{_TEXT}encoder.layers"),
    (r"^base_model\.ln_final", f"{_TEXT}final_layer_norm"),
    (r"^base_model\.text_projection", "towers.text_projection.weight"),
    (r"^base_model\.visual\.proj$", "towers.visual_projection.weight"),
    (r"^base_model\.visual\.", _VISION),
    (r"\.conv1", ".embeddings.patch_embedding"),
    (r"\.class_embedding", ".embeddings.class_embedding"),
    (r"\.positional_embedding", ".embeddings.position_embedding.weight"),
    (r"\.transformer\.resblocks", ".encoder.layers"),
    (r"\.ln_pre", ".pre_layrnorm"),
    (r"\.ln_post", ".post_layernorm"),
    (r"\.ln_([12])", r".layer_norm\1"),
    (r"\.attn\.", ".self_attn."),
    (r"\.c_fc", ".fc1"),
    (r"\.c_proj", ".fc2"),
    (r"^visul_emb_layer", "selections.image"),  # the spellings are RDE's
    (r"^texual_emb_layer", "selections.text"),
    (r"^(selections\.\w+)\.(fc|linear)", r"\1.direct"),
    (r"\.mlp\.layers\.0", ".mlp.0"),
    (r"\.mlp\.bns\.0", ".mlp.1"),
    (r"\.mlp\.layers\.1", ".mlp.3"),
]


def read_published(path: Path) -> tuple[Any, InputShape, dict[str, Tensor]]:
    """Read a checkpoint as a `ReidModel`'s config, input shape and renamed weights."""
    saved, arguments = read_tensors(path), _arguments(path.with_name("configs.yaml"))
    weights: dict[str, Tensor] = {}
    for key, tensor in saved.items():
        if _UNUSED.match(key):
            continue
        for old, new in _RENAMES:
            key = re.sub(old, new, key)
        if "in_proj_" in key:
            thirds = zip("qkv", tensor.chunk(3), strict=False)
            weights |= {key.replace("in_proj_", f"{x}_proj."): third for x, third in thirds}
        else:
            weights[key] = tensor.T if key.endswith("_projection.weight") else tensor
    try:
        config, shape = _settings(weights, arguments)
    except (KeyError, IndexError, ValueError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise RavelError(f"{path} is no IRRA, RDE or LLaVA-ReID retriever: {cause}") from None
    return config, shape, weights | {"towers.logit_scale": torch.zeros(())}


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read a state dict, bare or under `model`, with torch's reader that runs no pickled code."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        tensors = {
            k.removeprefix("module."): v.detach() for k, v in saved.get("model", saved).items()
        }
    except Exception:  # zip, pickle and torch each have their own
        raise RavelError(
            f"{path} is damaged, or holds more than tensors and plain values: Ravel runs no "
            "pickled code"
        ) from None
    return tensors


def _arguments(path: Path) -> dict[str, Any]:
    """Read a checkpoint's `configs.yaml` as texts, lists and tables, whatever tags it has."""
    if not path.is_file():
        return {}
    with error_context(path):
        try:
            return dict(yaml.load(read_text(path), yaml.BaseLoader))
        except (yaml.YAMLError, TypeError) as error:
            raise ValueError(str(error).partition("\n")[0]) from None


def _settings(weights: dict[str, Tensor], arguments: dict[str, Any]) -> tuple[Any, InputShape]:
    def tower(prefix: str) -> dict[str, Any]:
        inner, width = weights[f"{prefix}encoder.layers.0.mlp.fc1.weight"].shape
        layers = sum(key.startswith(prefix) and key.endswith("fc1.weight") for key in weights)
        heads = max(width // _HEAD_WIDTH, 1)
        sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
        return sizes | {"num_attention_heads": heads, "hidden_act": "quick_gelu"}

    patch = weights[f"{_VISION}embeddings.patch_embedding.weight"].shape[-1]
    if int(arguments.get("stride_size", patch)) != patch:
        raise ValueError("its patches overlap")
    columns = math.isqrt(
        len(weights[f"{_VISION}embeddings.position_embedding.weight"]) // _TALLNESS
    )
    height, width = arguments.get("img_size", (_TALLNESS * columns * patch, columns * patch))
    selects = any(key.startswith("selections.") for key in weights)
    shape = InputShape(
        height=height,
        width=width,
        text_length=len(weights[f"{_TEXT}embeddings.position_embedding.weight"]),
        select_ratio=arguments.get("select_ratio", _SELECT_RATIO) if selects else None,
    )
    words = len(weights[f"{_TEXT}embeddings.token_embedding.weight"])
    ends = {"bos_token_id": words - 2, "eos_token_id": words - 1}
    config = CLIPConfig(
        text_config=tower(_TEXT) | {"vocab_size": words, **ends},
        vision_config=tower(_VISION) | {"patch_size": patch, "image_size": patch},
        projection_dim=len(weights["towers.text_projection.weight"]),
    )
    return config, shape
