"""How each vision-language architecture turns a picture into language-model inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

Position = tuple[int, int, int]  # a position in time, rows and columns

_QWEN_SIDE = 448  # it takes any size; a picture gets this many pixels squared


@dataclass(frozen=True, eq=False)
class ImageFeatures:
    """A picture's features [tokens, levels, D]. With `columns`, positions lie on its grid."""

    features: Tensor
    columns: int | None = None


class ImageToken(NamedTuple):
    """One token of a picture."""

    picture: ImageFeatures
    number: int

    @property
    def features(self) -> Tensor:
        return self.picture.features[self.number]

    @property
    def offset(self) -> tuple[Position, int]:
        """The token's offset from the running position, and how far it moves that on."""
        columns, count = self.picture.columns, len(self.picture.features)
        if columns is None:
            return (0, 0, 0), 1
        step = max(columns, count // columns) if self.number == count - 1 else 0
        return (0, *divmod(self.number, columns)), step


Token = int | ImageToken  # what stands at one position of a sequence


@dataclass(frozen=True)
class Architecture:
    """What differs between vision-language models: how a picture is encoded and framed by text.

    `encode_image` takes the model, a picture, its side in pixels and the most tokens it may get.
    """

    encode_image: Callable[[Any, Image.Image, int | None, int | None], ImageFeatures]
    before: str = ""
    after: str = ""
    axes: int = 1


def _smolvlm(model: Any, image: Image.Image, side: int | None, tokens: int | None) -> ImageFeatures:
    """Encode the whole picture as one tile, with no splitting."""
    side = side or model.config.vision_config.image_size
    pixels = _pixels(image.resize((side, side), Image.Resampling.LANCZOS), model)
    features = model.get_image_features(pixels[None]).pooler_output[0]
    return ImageFeatures(_pooled(features, tokens).flatten(0, 1)[:, None])


def _llava_onevision(
    model: Any, image: Image.Image, side: int | None, tokens: int | None
) -> ImageFeatures:
    """Encode the picture padded to a grey square.

    With no limit of tokens, this is the model's multi-image mode. With one it is the paper's: pool,
    project, drop the padding, and end each row with a newline.
    """
    side, longest = side or model.config.vision_config.image_size, max(image.size)
    square = ImageOps.pad(image, (longest, longest), color=(127, 127, 127))
    pixels = _pixels(square.resize((side, side), Image.Resampling.BICUBIC), model)
    layers = model.model.vision_tower(pixels, output_hidden_states=True).hidden_states
    patches = layers[model.config.vision_feature_layer][0]
    grid = model.model.multi_modal_projector(_pooled(patches, tokens))
    newline = model.model.image_newline
    if tokens is None:
        return ImageFeatures(torch.cat([grid.flatten(0, 1), newline[None]])[:, None])
    size = len(grid)
    left, top = ((size - max(size * length // longest, 1)) // 2 for length in image.size)
    grid = grid[top : size - top, left : size - left]
    return ImageFeatures(
        torch.cat([grid, newline.expand(len(grid), 1, -1)], dim=1).flatten(0, 1)[:, None]
    )


def _qwen_vl(model: Any, image: Image.Image, side: int | None, tokens: int | None) -> ImageFeatures:
    """Encode the picture in its own shape, scaled to fill its tokens."""
    vision = model.config.vision_config
    cell = vision.patch_size * vision.spatial_merge_size
    room = max(((side or _QWEN_SIDE) // cell) ** 2, 1)
    room = min(room, tokens) if side and tokens else tokens or room
    columns = min(max(round(math.sqrt(room * image.width / image.height)), 1), room)
    image = image.resize((columns * cell, room // columns * cell), Image.Resampling.BICUBIC)
    inputs = _qwen_processor(model.name_or_path)(image, do_resize=False, return_tensors="pt")
    output = model.get_image_features(**inputs.to(model.device))
    levels = [output.pooler_output, *output.get("deepstack_features", ())]
    return ImageFeatures(torch.stack([level[0] for level in levels], dim=1), columns)


@cache
def _qwen_processor(folder: str) -> Any:
    from transformers import Qwen2VLImageProcessorPil

    return Qwen2VLImageProcessorPil.from_pretrained(folder)


def _pixels(image: Image.Image, model: Any) -> Tensor:
    """Convert a picture for a SigLIP tower, which takes [1, 3, H, W] from -1 to 1."""
    values = torch.from_numpy(np.asarray(image, np.float32) / 127.5 - 1)
    return values.permute(2, 0, 1)[None].to(model.device, model.dtype)


def _pooled(features: Tensor, tokens: int | None) -> Tensor:
    """Average a square grid [N, D] down to at most `tokens` cells. -> [side, side, D]."""
    side = math.isqrt(len(features))
    grid = features.T.unflatten(1, (side, side))
    wanted = min(side, math.isqrt(tokens or len(features)))
    return torch.nn.functional.adaptive_avg_pool2d(grid, wanted).permute(1, 2, 0)


_FENCE = "<fake_token_around_image>"
ARCHITECTURES = {
    **dict.fromkeys(
        ("idefics3", "smolvlm"), Architecture(_smolvlm, f"{_FENCE}<global-img>", _FENCE)
    ),
    "llava_onevision": Architecture(_llava_onevision),
    **dict.fromkeys(
        ("qwen2_vl", "qwen2_5_vl", "qwen3_vl"),
        Architecture(_qwen_vl, "<|vision_start|>", "<|vision_end|>", axes=3),
    ),
}
