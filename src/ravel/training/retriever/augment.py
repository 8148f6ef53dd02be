"""IRRA's and RDE's random changes to a picture or a text."""

import math
import random
from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from ravel.models.encoders.reid.model import ReidModel

_PAD_SHARE = 10 / 128  # of the width: 10 pixels at the paper's size
_ERASED_AREA, _ERASED_ASPECT = (0.02, 0.4), (0.3, 3.3)


def augment_image(model: ReidModel, pixels: Tensor, rng: random.Random) -> Tensor:
    """Flip, pad and crop, normalise, and erase a patch. [3, H, W] -> [3, H, W]."""
    _, height, width = pixels.shape
    pad = round(_PAD_SHARE * width)
    top, left = rng.randint(0, 2 * pad), rng.randint(0, 2 * pad)
    padded = functional.pad(pixels.flip(-1) if rng.random() < 0.5 else pixels, (pad,) * 4)
    pixels = model.normalised(padded[:, top : top + height, left : left + width])
    for _ in range(10 if rng.random() < 0.5 else 0):
        area = height * width * rng.uniform(*_ERASED_AREA)
        aspect = math.exp(rng.uniform(*map(math.log, _ERASED_ASPECT)))
        rows, columns = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if rows < height and columns < width:
            top, left = rng.randint(0, height - rows), rng.randint(0, width - columns)
            pixels[:, top : top + rows, left : left + columns] = 0
            break
    return pixels


def mask_token(model: ReidModel) -> int:
    """Return the id that masks a word. CLIP has none, so IRRA reuses its last ordinary one."""
    return int(model.towers.config.text_config.vocab_size) - 3


def mask_words(words: Sequence[int], mask: int, rng: random.Random) -> tuple[list[int], list[int]]:
    """Pick 15% of the words, and one at least, as IRRA does: 80% are masked, 10% random, 10% kept.

    Returns the new words, and the places picked.
    """
    picked = [place for place in range(len(words)) if rng.random() < 0.15]
    picked = picked or rng.sample(range(len(words)), min(len(words), 1))
    changed = list(words)
    for place in picked:
        (changed[place],) = rng.choices([mask, rng.randrange(1, mask), words[place]], [8, 1, 1])
    return changed, picked


def corrupt_words(words: Sequence[int], mask: int, rng: random.Random) -> list[int]:
    """Change 20% of the words, as RDE does: 60% are masked, 20% random, 20% deleted."""
    changed = []
    for word in words:
        (new,) = rng.choices([[word], [mask], [rng.randrange(1, mask)], []], [80, 12, 4, 4])
        changed += new
    return changed
