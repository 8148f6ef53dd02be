"""Saving and loading an IRRA or RDE retriever, and running one as an encoder's towers."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL.Image import Image
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoTokenizer

from ravel import formats
from ravel.dialogue import Floats
from ravel.errors import RavelError
from ravel.files import replacing_folder, write_json
from ravel.models.devices import autocast
from ravel.models.encoders.reid.model import InputShape, ReidModel, TowerOutput
from ravel.models.encoders.reid.published import read_published
from ravel.models.pretrained import loading
from ravel.models.training_outputs import RETRIEVER, SETTINGS

CLIP_TOKENIZER = "openai/clip-vit-base-patch16"  # the published checkpoints come with none


def save_reid(model: ReidModel, folder: Path) -> None:
    with replacing_folder(folder) as draft:
        model.towers.config.save_pretrained(draft)
        model.tokenizer.save_pretrained(draft)
        save_file({k: v.contiguous() for k, v in model.state_dict().items()}, draft / RETRIEVER)
        write_json(
            draft / SETTINGS, {"format": formats.TRAINING.version, **model.shape.model_dump()}
        )


def load_reid(file: Path) -> ReidModel:
    """Load Ravel's own or a published checkpoint, in float32.

    Every weight must be there, of the right shape, and none may be left over.
    """
    folder = file.parent
    if file.name == RETRIEVER:
        settings = formats.TRAINING.read(folder / SETTINGS)
        with loading(folder):
            config, weights = AutoConfig.from_pretrained(folder), load_file(file)
            shape = InputShape.model_validate(settings)
    else:
        config, shape, weights = read_published(file)
    source = folder if (folder / "tokenizer_config.json").exists() else CLIP_TOKENIZER
    with loading(Path(source)):
        tokenizer = AutoTokenizer.from_pretrained(source)
    with loading(file), torch.device("meta"):
        model = ReidModel(AutoModel.from_config(config), tokenizer, shape)
    wanted = model.state_dict()
    for key in sorted(wanted.keys() | weights.keys()):
        if key not in wanted or key not in weights:
            raise RavelError(
                f"{file} {'lacks' if key in wanted else 'has an unknown'} weight {key}"
            )
        if wanted[key].shape != weights[key].shape:
            sizes = f"{tuple(weights[key].shape)}, not {tuple(wanted[key].shape)}"
            raise RavelError(f"{file}: the weight {key} is {sizes}")
    if len(tokenizer) > config.text_config.vocab_size:
        raise RavelError(f"the tokenizer of {source} has more tokens than {file} knows")
    converted = {key: weight.to(wanted[key].dtype).contiguous() for key, weight in weights.items()}
    model.load_state_dict(converted, assign=True)
    return model.eval()


class ReidTowers:
    """The towers of a `ReidModel`, whose float32 weights are multiplied in `dtype`.

    That is how training computes. Weights cast to bfloat16 would rank otherwise than they did
    when the best epoch was chosen.
    """

    def __init__(self, model: ReidModel, dtype: torch.dtype) -> None:
        self._model, self._dtype = model, dtype
        self.vision_layers = model.towers.vision_model.encoder.layers
        self.batch_size = 8 if model.towers.device.type == "cpu" else 64

    @torch.no_grad()
    def encode_images(self, images: Sequence[Image]) -> Floats:
        pixels: Tensor = self._model.normalised(self._model.pixels(images))
        with autocast(self._model.towers.device, self._dtype):
            return _vectors(self._model.encode_image(pixels))

    @torch.no_grad()
    def encode_texts(self, texts: Sequence[str]) -> Floats:
        batch = self._model.collate([*map(self._model.tokenize, texts)])
        with autocast(self._model.towers.device, self._dtype):
            return _vectors(self._model.encode_text(batch))


def _vectors(encoded: TowerOutput) -> Floats:
    if not (vectors := encoded.vectors).isfinite().all():
        raise RavelError("the retriever gave vectors that are not numbers")
    return vectors.cpu().numpy()
