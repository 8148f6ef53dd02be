"""CLIP or SigLIP as IRRA and RDE use it: tall pictures, long texts, and every token's feature."""

import html
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ftfy
import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ravel.errors import RavelError

_CLIP_COLOURS = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
_SIGLIP_COLOURS = ((0.5,) * 3, (0.5,) * 3)


class InputShape(BaseModel):
    """The picture size and text length that a re-id model takes.

    `select_ratio` is the share of tokens that RDE's second embedding reads; IRRA has none.
    """

    height: int = Field(ge=1, le=2048)
    width: int = Field(ge=1, le=2048)
    text_length: int = Field(ge=3, le=4096)
    select_ratio: float | None = Field(default=None, gt=0, le=1)


@dataclass(frozen=True)
class TextBatch:
    """Token ids [B, T], which of them are words, and where each text's end token stands [B]."""

    ids: Tensor
    words: Tensor
    ends: Tensor


@dataclass(frozen=True)
class TowerOutput:
    """A tower's pooled feature [B, E], token features [B, T, E], and unit embeddings."""

    pooled: Tensor
    tokens: Tensor
    embeddings: list[Tensor]

    @property
    def vectors(self) -> Tensor:
        """The embeddings joined as one unit vector, so a product is the mean of their cosines."""
        return functional.normalize(torch.cat(self.embeddings, dim=-1), dim=-1)


class TokenSelection(nn.Module):
    """RDE's TSE: the tokens that the global feature attends to most, max-pooled."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.direct = nn.Linear(size, 2 * size)
        self.mlp = nn.Sequential(
            nn.Linear(size, size), nn.BatchNorm1d(size), nn.ReLU(), nn.Linear(size, 2 * size)
        )

    def forward(self, tokens: Tensor, attention: Tensor, allowed: Tensor, count: int) -> Tensor:
        """Pool the `count` most attended of the `allowed` tokens, or if none is, the first."""
        ranked = attention.masked_fill(~allowed, -1).sort(dim=1, descending=True, stable=True)
        best = ranked.indices[:, : max(count, 1)]
        real = allowed.gather(1, best)
        real[:, 0] = True
        chosen = functional.normalize(tokens.take_along_dim(best[..., None], 1)[real], dim=-1)
        features = self.direct(chosen) + self.mlp(chosen)
        spread = features.new_full((*real.shape, features.shape[-1]), -torch.inf)
        pooled: Tensor = spread.index_put((real,), features).amax(dim=1)
        return pooled


class ReidModel(nn.Module):
    """A transformers CLIP or SigLIP model with its position tables interpolated to `shape`."""

    def __init__(self, towers: Any, tokenizer: Any, shape: InputShape) -> None:
        super().__init__()
        self.towers: Any = towers
        self.tokenizer, self.shape = tokenizer, shape
        self.is_clip: bool = towers.config.model_type == "clip"
        self.size: int = (
            towers.config.projection_dim
            if self.is_clip
            else towers.config.vision_config.hidden_size
        )
        *self._start, self._end = tokenizer("").input_ids
        self._resize_position_tables()
        names = ("image", "text") if shape.select_ratio else ()
        self.selections = nn.ModuleDict({name: TokenSelection(self.size) for name in names})

    def pixels(self, images: Sequence[Image.Image]) -> Tensor:
        """Resize pictures and stack them, with values from 0 to 1. -> [B, 3, H, W]."""
        size = (self.shape.width, self.shape.height)
        arrays = [np.asarray(image.resize(size, Image.Resampling.BILINEAR)) for image in images]
        return torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2) / 255

    def normalised(self, pixels: Tensor) -> Tensor:
        colours = _CLIP_COLOURS if self.is_clip else _SIGLIP_COLOURS
        mean, spread = pixels.new_tensor(colours)[..., None, None]
        centred: Tensor = (pixels - mean) / spread
        return centred

    def tokenize(self, text: str) -> list[int]:
        """Clean a text as CLIP's own tokenizer does, and return its ids, cut to the length."""
        text = html.unescape(html.unescape(ftfy.fix_text(text)))
        ids = self.tokenizer.encode(
            " ".join(text.lower().split()), add_special_tokens=False, split_special_tokens=True
        )
        return list(ids[: self.shape.text_length - len(self._start) - 1])

    def collate(self, texts: Sequence[Sequence[int]]) -> TextBatch:
        """Add the special tokens to tokenized texts, and pad them as one batch.

        SigLIP reads a text padded to full length. Padding cannot reach CLIP's end token.
        """
        rows = [torch.tensor([*self._start, *words, self._end]) for words in texts]
        pad = self.tokenizer.pad_token_id or 0
        ids = pad_sequence(rows, batch_first=True, padding_value=pad)
        if not self.is_clip:
            ids = functional.pad(ids, (0, self.shape.text_length - ids.shape[1]), value=pad)
        ends, places = torch.tensor([len(row) - 1 for row in rows]), torch.arange(ids.shape[1])
        words = (places >= len(self._start)) & (places < ends[:, None])
        return TextBatch(*(tensor.to(self.towers.device) for tensor in (ids, words, ends)))

    def encode_image(self, normalised: Tensor) -> TowerOutput:
        tower = self.towers.vision_model
        with _input_of(last := tower.encoder.layers[-1].self_attn) as layer_input:
            output = tower(normalised.to(self.towers.device), interpolate_pos_encoding=True)
        tokens, pooled = output.last_hidden_state, output.pooler_output
        allowed = torch.ones(tokens.shape[:2], dtype=torch.bool, device=tokens.device)
        if self.is_clip:
            tokens = self.towers.visual_projection(tower.post_layernorm(tokens))
            pooled, allowed[:, 0] = tokens[:, 0], False
        if not self.shape.select_ratio:
            return _tower_output(pooled, tokens)
        if self.is_clip:
            attention = _attention(last, layer_input[0], layer_input[0][:, 0], None)
        else:  # it has no class token, but a probe that pools the patches
            probe = tower.head.probe.expand(len(tokens), -1, -1)
            attention = tower.head.attention(probe, tokens, tokens)[1][:, 0]
        count = int(self.shape.select_ratio * (tokens.shape[1] - self.is_clip))
        return _tower_output(
            pooled, tokens, self.selections["image"](tokens, attention, allowed, count)
        )

    def encode_text(self, texts: TextBatch) -> TowerOutput:
        tower, rows = self.towers.text_model, torch.arange(len(texts.ids))
        with _input_of(last := tower.encoder.layers[-1].self_attn) as layer_input:
            hidden = tower(texts.ids).last_hidden_state
        tokens = (self.towers.text_projection if self.is_clip else tower.head)(hidden)
        last_token = (
            texts.ends if self.is_clip else torch.full_like(texts.ends, tokens.shape[1] - 1)
        )
        pooled = tokens[rows, last_token]
        if not self.shape.select_ratio:
            return _tower_output(pooled, tokens)
        attention = _attention(last, layer_input[0], layer_input[0][rows, last_token], last_token)
        count = int(self.shape.select_ratio * (self.shape.text_length - 2))
        return _tower_output(
            pooled, tokens, self.selections["text"](tokens, attention, texts.words, count)
        )

    def _resize_position_tables(self) -> None:
        """Interpolate the patch grid's positions bilinearly, and the text's linearly."""
        shape, patch = self.shape, self.towers.config.vision_config.patch_size
        if shape.height % patch or shape.width % patch:
            raise RavelError(f"a picture's height and width must be multiples of {patch}")
        vision, text = self.towers.vision_model.embeddings, self.towers.text_model.embeddings
        table, side = vision.position_embedding.weight.detach(), vision.image_size // patch
        grid = table[-(side**2) :].T.unflatten(1, (side, side))[None]
        cells = (shape.height // patch, shape.width // patch)
        tall = functional.interpolate(grid, cells, mode="bilinear")[0].flatten(1).T
        rows = text.position_embedding.weight.detach().T[None]
        long = functional.interpolate(rows, shape.text_length, mode="linear")[0].T
        for embeddings, new in ((vision, torch.cat([table[: -(side**2)], tall])), (text, long)):
            embeddings.position_embedding = nn.Embedding.from_pretrained(new.contiguous(), False)
            embeddings.position_ids = torch.arange(len(new), device="cpu")[None]
        # The stock method assumes a square grid. The table fits already.
        vision.interpolate_pos_encoding = lambda *_: vision.position_embedding.weight[None]


def _tower_output(pooled: Tensor, tokens: Tensor, *selected: Tensor) -> TowerOutput:
    units = [functional.normalize(each.float(), dim=-1) for each in (pooled, *selected)]
    return TowerOutput(pooled, tokens, units)


@contextmanager
def _input_of(attention: nn.Module) -> Iterator[list[Tensor]]:
    seen: list[Tensor] = []
    keys = attention.get_submodule("k_proj")
    with keys.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        yield seen


@torch.no_grad()
def _attention(layer: Any, states: Tensor, query_state: Tensor, last: Tensor | None) -> Tensor:
    """Compute one token's attention over those up to `last`, averaged over heads. -> [B, T]."""
    keys = layer.k_proj(states).unflatten(-1, (layer.num_heads, -1))
    query = layer.q_proj(query_state).unflatten(-1, (layer.num_heads, -1))
    scores = torch.einsum("bhd,bthd->bht", query, keys).float() * layer.scale
    if last is not None:
        later = torch.arange(states.shape[1], device=states.device) > last[:, None, None]
        scores = scores.masked_fill(later, -torch.inf)
    weights: Tensor = scores.softmax(dim=-1).mean(dim=1)
    return weights
