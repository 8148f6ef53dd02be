"""Probes that classify each slot of a bank by attending to the vision tower's inner tokens.

A pooled vector keeps little of where a colour is, or of a small bag. The tokens still have it.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from PIL.Image import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from ravel.dialogue import Floats
from ravel.models.encoders.base import DualEncoder
from ravel.models.encoders.embeddings import Embeddings
from ravel.models.pretrained import loading

DEPTHS = (2 / 6, 3 / 6, 4 / 6, 5 / 6, 1)  # of the layers that are read
BANDS, CELLS = 14, 7  # tokens are averaged down to so many rows of so many
COMPONENTS, WIDTH, MEMBERS = 112, 256, 3


def encode_tokens(encoder: DualEncoder, images: Sequence[Image]) -> tuple[Embeddings, Tensor]:
    """Encode pictures in one pass as embeddings, and tokens [B, depths, cells, hidden]."""
    layers, outputs = encoder.vision_layers, [list[Tensor]() for _ in DEPTHS]
    with ExitStack() as hooks:
        for depth, kept in zip(DEPTHS, outputs, strict=True):
            hook = layers[max(round(depth * len(layers)), 1) - 1].register_forward_hook(
                lambda _, __, output, kept=kept: kept.append(_pool_cells(output))
            )
            hooks.enter_context(hook)
        embeddings = encoder.embed_images(images)
    return embeddings, torch.stack([torch.cat(kept) for kept in outputs], dim=1)


def _pool_cells(tokens: Tensor) -> Tensor:
    tokens = functional.layer_norm(tokens.float(), tokens.shape[-1:])
    return functional.adaptive_avg_pool1d(tokens.mT, BANDS * CELLS).mT.cpu()


def principal_axes(tokens: Tensor) -> dict[str, Tensor]:
    """Compute each layer's mean token and principal axes.

    The axes are half whitened, which did best on held-out people.
    """
    mean = tokens.mean(dim=0)
    rows = (tokens - mean).transpose(0, 1).flatten(1, 2)
    variances, axes = torch.linalg.eigh(rows.mT @ rows / rows.shape[1])
    spreads = variances[:, None, -COMPONENTS:].clamp_min(1e-6).sqrt()
    scales = (spreads * spreads.mean(dim=-1, keepdim=True)).rsqrt()
    return {"mean": mean, "axes": (axes[..., -COMPONENTS:] * scales).contiguous()}


def project_tokens(tokens: Tensor, basis: dict[str, Tensor]) -> Tensor:
    """Project tokens onto the principal axes. -> [B, cells, depths x components]."""
    return ((tokens - basis["mean"]) @ basis["axes"]).transpose(1, 2).flatten(2)


class Probe(nn.Module):
    """One classifier for all slots, in which each slot pools the cells by its own attention.

    `sizes` has each slot's number of values.
    """

    def __init__(self, features: int, size: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.inner, self.attention = nn.Linear(features, WIDTH), nn.Linear(WIDTH, len(sizes))
        self.bands = nn.Parameter(torch.zeros(BANDS, WIDTH))
        self.places = nn.Parameter(torch.zeros(BANDS * CELLS, len(sizes)))
        self.outer, self.whole = nn.Linear(WIDTH, sum(sizes)), nn.Linear(size, sum(sizes))
        nn.init.zeros_(self.whole.weight)
        self._slots = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))

    def forward(self, tokens: Tensor, cells: Tensor, vectors: Tensor) -> Tensor:
        """Compute logits [B, values] from these `cells`' tokens and the pooled vectors."""
        # The factors let these few weights move faster than the rest.
        hidden = functional.gelu(self.inner(tokens) + 5 * self.bands[cells // CELLS])
        weights = (self.attention(hidden) + 10 * self.places[cells]).softmax(dim=1)
        pooled = functional.dropout(weights.mT @ hidden, 0.2, self.training)[:, self._slots]
        whole = self.whole(functional.dropout(vectors, 0.3, self.training))
        logits: Tensor = (pooled * self.outer.weight).sum(dim=-1) + self.outer.bias + whole
        return logits


class Probes(nn.Module):
    """An ensemble of probes that were trained apart, whose logits are averaged."""

    def __init__(self, basis: dict[str, Tensor], centre: Tensor, sizes: Sequence[int]) -> None:
        super().__init__()
        self.sizes, features = list(sizes), len(DEPTHS) * basis["axes"].shape[-1]
        self.members = nn.ModuleList(Probe(features, len(centre), sizes) for _ in range(MEMBERS))
        self.centre = nn.Buffer(centre)
        self.mean, self.axes = nn.Buffer(basis["mean"]), nn.Buffer(basis["axes"])

    @classmethod
    def load(cls, file: Path, sizes: Sequence[int]) -> "Probes":
        with loading(file):
            weights = load_file(file)
            probes = cls(weights, weights["centre"], sizes)
            probes.load_state_dict(weights)
        return probes.eval()

    @torch.no_grad()
    def forward(self, tokens: Tensor, vectors: Tensor) -> Tensor:
        """Compute every slot's log-probabilities from projected tokens. -> [B, values]."""
        given = (tokens.float(), torch.arange(tokens.shape[1]), vectors - self.centre)
        logits = torch.stack([member(*given) for member in self.members]).mean(dim=0)
        return torch.cat([part.log_softmax(dim=1) for part in logits.split(self.sizes, 1)], dim=1)

    def predict(self, encoder: DualEncoder, images: Sequence[Image]) -> tuple[Embeddings, Floats]:
        """Encode pictures, and return their embeddings and the probes' log-probabilities."""
        stock, tokens = encode_tokens(encoder, images)
        tokens = project_tokens(tokens, {"mean": self.mean, "axes": self.axes})
        return stock, np.asarray(self(tokens, torch.from_numpy(stock.vectors)), np.float32)
