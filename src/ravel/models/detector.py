"""Finding the people in a picture, with any of transformers' object detectors."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoConfig, AutoModelForObjectDetection
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from ravel.dialogue import Floats
from ravel.errors import RavelError
from ravel.models.encoders.int8.linear import Linear, UnsignedLinear, is_usable, quantise, rotate
from ravel.models.pretrained import load_model, loading
from ravel.models.sparse_resnet import Activations, SparseResNet
from ravel.models.weights import locate

LEAST_SCORE = 0.7

# DETR's ResNet-50 is stored under timm's names. transformers has the same network, and timm
# would bring in torchvision, whose build must match torch's.
_TIMM_NAMES = {
    r"model\.conv1\.": "model.embedder.embedder.convolution.",
    r"model\.bn1\.": "model.embedder.embedder.normalization.",
} | {
    rf"layer{stage + 1}\.(\d+)\.{theirs}\.": rf"encoder.stages.{stage}.layers.\1.{ours}."
    for stage in range(4)
    for theirs, ours in {
        r"downsample\.0": "shortcut.convolution",
        r"downsample\.1": "shortcut.normalization",
        **{f"conv{i + 1}": f"layer.{i}.convolution" for i in range(3)},
        **{f"bn{i + 1}": f"layer.{i}.normalization" for i in range(3)},
    }.items()
}


class Detector:
    """A pretrained object detector, of which only the class `person` is used."""

    def __init__(self, name: str) -> None:
        folder = locate(name)
        options = _without_timm(folder)
        self._model = load_model(AutoModelForObjectDetection, folder, **options)
        labels = {text.lower(): number for number, text in self._model.config.id2label.items()}
        if "person" not in labels:
            raise RavelError(f"the detector {name} has no class named person")
        self._person = labels["person"]
        with loading(folder):
            self._processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
        _fold_batch_norms(list(self._model.modules()))
        self._model.to(memory_format=torch.channels_last)
        self._resnet: Any = None  # DETR's, which a CPU runs apart from the rest
        if options and self._model.device.type == "cpu":
            self._resnet = self._model.model.backbone.model
            self._sparse = SparseResNet(self._resnet)
            self._model.model.backbone = _GivenFeatures()
            if is_usable() and self._model.dtype == torch.float32:
                for layer in (*self._model.model.encoder.layers, *self._model.model.decoder.layers):
                    layer.mlp = _Int8Mlp(layer.mlp)

    def __call__(self, image: Image, side: int) -> Floats:
        """Detect people. -> [people, 5]: left, top, right, bottom (from 0 to 1), and the score.

        `side` is the input's short side, where the model takes any size.
        """
        return self._detect(image, side, None)

    def following(self) -> Callable[[Image, int], Floats]:
        """Return a detector for the frames of one video, which reuses what has not changed."""
        return partial(self._detect, kept=Activations())

    @torch.inference_mode()
    def _detect(self, image: Image, side: int, kept: Activations | None) -> Floats:
        any_size = self._processor.size.get("shortest_edge")
        size = {"size": {"shortest_edge": side, "longest_edge": 2 * side}} if any_size else {}
        inputs = self._processor(
            images=image, return_tensors="pt", input_data_format="channels_last", **size
        )
        inputs = inputs.to(self._model.device, self._model.dtype)
        if self._resnet is not None:
            pixels = inputs["pixel_values"]
            features = self._resnet(pixels)[0][-1] if kept is None else self._sparse(pixels, kept)
            inputs = {"pixel_values": features.to(pixels.dtype)}
        outputs = self._model(**inputs)
        (found,) = self._processor.post_process_object_detection(outputs, LEAST_SCORE, [(1, 1)])
        rows = torch.cat([found["boxes"].clip(0, 1), found["scores"][:, None]], dim=1)
        return np.asarray(rows[found["labels"] == self._person].float().cpu())


class _GivenFeatures(torch.nn.Module):
    """A backbone for inputs that are features already."""

    def forward(self, features: Tensor, mask: Tensor) -> list[tuple[Tensor, Tensor]]:
        return [(features, mask.bool())]


class _Int8Mlp(torch.nn.Module):
    """One of DETR's MLPs in 8 bits."""

    def __init__(self, mlp: Any) -> None:
        super().__init__()
        self._up = Linear(quantise(rotate(mlp.fc1.weight.detach()), mlp.fc1.bias.detach()))
        self._down = UnsignedLinear(quantise(mlp.fc2.weight.detach(), mlp.fc2.bias.detach()))

    def forward(self, hidden: Tensor) -> Tensor:
        return self._down(self._up(rotate(hidden)).relu_())


def _without_timm(folder: Path) -> dict[str, Any]:
    """Return the loading options that give DETR transformers' own ResNet-50 in place of timm's."""
    with loading(folder):
        config = AutoConfig.from_pretrained(folder)
    timm_name = getattr(getattr(config, "backbone_config", None), "backbone", None)
    if config.model_type != "detr" or timm_name != "resnet50" or config.dilation:
        return {}
    config.backbone_config = AutoConfig.for_model("resnet", out_features=["stage4"])
    return {"config": config, "key_mapping": _TIMM_NAMES}


@torch.no_grad()
def _fold_batch_norms(modules: Sequence[Any]) -> None:
    """Fuse each frozen batch normalisation into the convolution before it."""
    for layer in modules:
        if hasattr(layer, "convolution") and hasattr(
            getattr(layer, "normalization", 0), "running_var"
        ):
            conv, norm = layer.convolution, layer.normalization
            conv.weight, conv.bias = torch.nn.utils.fuse_conv_bn_weights(
                conv.weight,
                conv.bias,
                norm.running_mean,
                norm.running_var,
                getattr(norm, "eps", 1e-5),
                norm.weight,
                norm.bias,
            )
            layer.normalization = torch.nn.Identity()
