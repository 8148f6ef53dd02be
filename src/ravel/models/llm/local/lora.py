"""LoRA adapters on an engine's language model, in PEFT's format."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from safetensors.torch import save_file
from torch import Tensor

from ravel.models.llm.local.engine import Engine
from ravel.models.pretrained import loading


def lora_targets(model: Any, last_layers: int = 0) -> str:
    """Return a pattern for the linear layers of the language model's last layers, or of all."""
    decoder = model.get_decoder()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    numbers = "|".join(map(str, range(len(decoder.layers))[-last_layers:]))
    return rf"{re.escape(prefix)}\.layers\.({numbers})\.(self_attn|mlp)\.\w+_proj"


class Lora:
    """An adapter on `engine`: the one saved in a folder, or a new one that changes nothing yet.

    Its weights are float32 whatever the model's: in 16 bits, a step of 1e-6 rounds away.
    """

    def __init__(self, engine: Engine, source: Path | LoraConfig) -> None:
        if isinstance(source, Path):
            with loading(source), warnings.catch_warnings():
                warnings.filterwarnings("error", "Found missing adapter keys")
                self._peft: Any = PeftModel.from_pretrained(
                    engine.model, source, is_trainable=True, torch_device="cpu"
                )
        else:
            self._peft = get_peft_model(engine.model, source)
        self._peft.eval()
        for module in self._peft.modules():
            if isinstance(module, LoraLayer):  # it would copy each input to float32, past autocast
                module.cast_input_dtype_enabled = False
        self._base, self._four_bit = engine.name, engine.four_bit
        self.weights: dict[str, Tensor] = {
            name: weight for name, weight in self._peft.named_parameters() if weight.requires_grad
        }

    def snapshot(self) -> dict[str, Tensor]:
        return {name: weight.detach().clone() for name, weight in self.weights.items()}

    def equals(self, snapshot: Mapping[str, Tensor]) -> bool:
        return all(torch.equal(weight, snapshot[name]) for name, weight in self.weights.items())

    @torch.no_grad()
    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        for name, weight in self.weights.items():
            weight.copy_(snapshot[name])

    @contextmanager
    def frozen_as(self, snapshot: Mapping[str, Tensor]) -> Iterator[None]:
        """Run the model as it was, without copying it and without gradients."""
        current = {name: weight.data for name, weight in self.weights.items()}
        try:
            for name, weight in self.weights.items():
                weight.data = snapshot[name]
            with torch.no_grad():
                yield
        finally:
            for name, weight in self.weights.items():
                weight.data = current[name]

    @contextmanager
    def dropout(self) -> Iterator[None]:
        """Switch the adapter's dropout on for a while. The model's own stays off."""
        for name, module in self._peft.named_modules():
            if name.endswith(".lora_dropout"):
                module.train()
        try:
            yield
        finally:
            self._peft.eval()

    def prepare_for_inference(self) -> None:
        """End training, and keep the model's results as they are.

        The adapter is merged only into float32 weights: fewer bits would round its steps away.
        """
        dtype = self._peft.get_base_model().dtype
        if dtype == torch.float32 and not self._four_bit:
            self._peft.merge_and_unload()
            return
        for weight in self.weights.values():
            weight.requires_grad_(False).data = weight.data.to(dtype)  # as autocast would each time

    def save(self, folder: Path) -> None:
        config = self._peft.peft_config["default"]
        config.base_model_name_or_path, config.inference_mode = self._base, True
        config.save_pretrained(folder)
        weights = get_peft_model_state_dict(self._peft, save_embedding_layers=False)
        save_file(weights, folder / "adapter_model.safetensors", {"format": "pt"})
