"""The image and text towers of a loaded CLIP or SigLIP model."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from transformers import AutoModel, AutoTokenizer
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from ravel.dialogue import Floats
from ravel.errors import RavelError
from ravel.models.encoders.embeddings import Embeddings
from ravel.models.encoders.pooling import Pooling
from ravel.models.encoders.regions import RegionTexts
from ravel.models.pretrained import load_model, loading


class StockTowers:
    """The towers of a model as transformers runs it, with its weights in `dtype`."""

    def __init__(self, folder: Path, device: str | None, dtype: torch.dtype) -> None:
        self.folder = folder
        self.model = load_model(AutoModel, folder, device, dtype=dtype)
        if self.model.config.model_type != "clip":
            # SigLIP reads its text vector at the last position: the last MLP needs no other.
            last = self.model.text_model.encoder.layers[-1].mlp
            last.register_forward_pre_hook(lambda _, inputs: inputs[0][:, -1:])
        self.vision_layers = self.model.vision_model.encoder.layers
        # On a CPU, larger batches only spill out of its cache.
        self.batch_size = 8 if self.model.device.type == "cpu" else 64

    @cached_property
    def processor(self) -> Any:
        with loading(self.folder):
            return AutoImageProcessor.from_pretrained(self.folder, backend="pil")

    @cached_property
    def tokenizer(self) -> Any:
        with loading(self.folder):
            return AutoTokenizer.from_pretrained(self.folder)

    @cached_property
    def _pooling(self) -> Pooling:
        tower = self.model.vision_model
        heads = tower.config.num_attention_heads
        return Pooling(lambda name: tower.get_parameter(name).detach().float(), heads)

    def encode_images(self, images: Sequence[Image]) -> Floats:
        return self.embed_images(images, None).vectors

    @torch.inference_mode()
    def embed_images(self, images: Sequence[Image], texts: RegionTexts | None) -> Embeddings:
        # Left to guess, the processor takes a picture 1 or 3 pixels high for channels-first.
        inputs = self.processor(
            images=list(images), return_tensors="pt", input_data_format="channels_last"
        )
        output = self.model.get_image_features(**inputs.to(self.model.device, self.model.dtype))
        if texts is None:
            return Embeddings(self._unit(output))
        tokens = output.last_hidden_state.float()
        owners = torch.arange(tokens.shape[1], device=tokens.device).expand(tokens.shape[:2])
        return self._pooling.with_regions(self._unit(output), tokens, owners, texts)

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> Floats:
        # SigLIP was trained on lower-case text, padded to full length, with no mask.
        # CLIP attends causally and pools at its end token, so padding cannot reach its vector.
        ids = self.tokenizer(
            [text.lower().encode(errors="replace").decode() for text in texts],
            padding="longest" if self.model.config.model_type == "clip" else "max_length",
            padding_side="right",
            max_length=self.model.config.text_config.max_position_embeddings,
            truncation=True,
            split_special_tokens=True,
            return_tensors="pt",
        ).input_ids
        return self._unit(self.model.get_text_features(input_ids=ids.to(self.model.device)))

    def _unit(self, output: Any) -> Floats:
        vectors = torch.nn.functional.normalize(output.pooler_output.float(), dim=-1)
        if not vectors.isfinite().all():
            raise RavelError(f"the model in {self.folder} gave vectors that are not numbers")
        return vectors.cpu().numpy()
