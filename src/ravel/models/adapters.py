"""How each vision-language architecture turns a picture into language-model inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

# (model, a function from text to its token embeddings, picture, side in pixels) -> [tokens, D]
Adapter = Callable[[Any, Callable[[str], Tensor], Image.Image, int], Tensor]


def _smolvlm(model: Any, embed: Callable[[str], Tensor], image: Image.Image, side: int) -> Tensor:
    """The whole picture as one tile, with no splitting."""
    pixels = _pixels(image.resize((side, side), Image.Resampling.LANCZOS), model)
    features = model.get_image_features(pixels[None]).pooler_output[0]
    fence = "<fake_token_around_image>"
    return torch.cat([embed(f"{fence}<global-img>"), features, embed(fence)])


def _llava_onevision(
    model: Any, _: Callable[[str], Tensor], image: Image.Image, side: int
) -> Tensor:
    """Its multi-image mode: the picture padded to a grey square, then a newline embedding."""
    longest = max(image.size)
    square = ImageOps.pad(image, (longest, longest), color=(127, 127, 127))
    pixels = _pixels(square.resize((side, side), Image.Resampling.BICUBIC), model)
    layers = model.model.vision_tower(pixels, output_hidden_states=True).hidden_states
    features = model.model.multi_modal_projector(layers[model.config.vision_feature_layer])[0]
    return torch.cat([features, model.model.image_newline[None]])


def _pixels(image: Image.Image, model: Any) -> Tensor:
    """Both use a SigLIP tower, which takes [1, 3, H, W] from -1 to 1."""
    values = torch.from_numpy(np.asarray(image, np.float32) / 127.5 - 1)
    return values.permute(2, 0, 1)[None].to(model.device, model.dtype)


ADAPTERS: dict[str, Adapter] = {
    "idefics3": _smolvlm,
    "smolvlm": _smolvlm,
    "llava_onevision": _llava_onevision,
}
