"""LLaVA-ReID's selector (Lu et al., 2025): which three candidates join the best one."""

import math
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from ravel import formats
from ravel.dialogue import Arrays, Floats
from ravel.dialogue.loop import TOP_K
from ravel.errors import RavelError
from ravel.models.encoders.embeddings import PROBE_ARRAY
from ravel.models.encoders.reid.published import read_tensors
from ravel.models.pretrained import loading

POOL, CHOSEN, HEADS = 200, TOP_K - 1, 8
_PROBE_WEIGHT = 2**-12  # of the probes' inputs; a trained selector's weights depend on it


def input_size(vectors: Floats, arrays: Arrays) -> int:
    """Count the features that a selector reads of each of these items."""
    return int(vectors.shape[1] + (arrays[PROBE_ARRAY].shape[1] if PROBE_ARRAY in arrays else 0))


def candidate_features(vectors: Floats, arrays: Arrays) -> Tensor:
    """Join candidates' vectors and any probe log-probabilities as a selector's input."""
    probes = [_PROBE_WEIGHT * arrays[PROBE_ARRAY]] if PROBE_ARRAY in arrays else []
    return torch.from_numpy(np.hstack([vectors, *probes]))


def pool_size(round: int) -> int:
    """Count the candidates to choose from, the best one included. Rounds count from 0."""
    return max(math.ceil(POOL / (round + 1)), TOP_K)


class Selector(nn.Module):
    """A transformer that scores candidates given the text, with the published weight names.

    Inputs of another `size` than `width` are projected to it.
    """

    def __init__(self, size: int, width: int, layers: int, retriever: str | None = None) -> None:
        super().__init__()
        self.size, self.retriever = size, retriever
        self.projector = nn.Identity() if size == width else nn.Linear(size, width)
        self.modality_embed = nn.Embedding(2, width)
        layer = nn.TransformerEncoderLayer(width, HEADS, 4 * width, 0.1, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.selector = nn.Linear(width, 1, bias=False)

    def forward(self, text: Tensor, others: Tensor) -> Tensor:
        """Score candidates from rank 2 on. Text [B, D], features [B, L, size] -> log p [B, L]."""
        text = nn.functional.pad(text, (0, self.size - text.shape[-1]))  # a text has no probes
        vectors = self.projector(math.sqrt(self.size) * torch.cat([text[:, None], others], dim=1))
        kinds = torch.arange(vectors.shape[1], device=vectors.device).clamp_max(1)
        states = self.encoder(vectors + self.modality_embed(kinds))
        scores: Tensor = self.selector(states[:, 1:])[..., 0]
        return scores.log_softmax(dim=1)

    def save(self, file: Path) -> None:
        save_file(
            self.state_dict(),
            file,
            {"format": str(formats.TRAINING.version), "retriever": self.retriever or ""},
        )


def shown(scores: Tensor) -> list[int]:
    """Return the pool's indexes to show, in rank order: the best and the top-scoring others."""
    return [0, *sorted((scores.topk(min(CHOSEN, len(scores))).indices + 1).tolist())]


def relaxed_top_k(scores: Tensor, temperature: float) -> Tensor:
    """Sample a differentiable top-k mask: Gumbel noise once, then a softmax for each choice."""
    scores = scores - torch.empty_like(scores).exponential_().log()
    total = taken = torch.zeros_like(scores)
    for _ in range(CHOSEN):
        scores = scores + (1 - taken).clamp_min(torch.finfo(scores.dtype).tiny).log()
        taken = (scores / temperature).softmax(dim=-1)
        total = total + taken
    return total


def load_selector(file: Path) -> Selector:
    """Load Ravel's own file or the authors' `selector.pth`, without running pickled code."""
    if not file.is_file():
        raise RavelError(f"there is no selector {file}")
    about = {"format": str(formats.TRAINING.version)}
    with loading(file):
        if file.suffix == ".safetensors":
            with safe_open(file, "pt") as saved:
                weights = {key: saved.get_tensor(key) for key in saved.keys()}  # noqa: SIM118
                about |= saved.metadata() or {}
        else:
            weights = read_tensors(file)
        formats.TRAINING.check(int(about["format"]), "it")
        if (score := weights.get("selector.weight")) is None:
            raise ValueError("it is no selector")
        size, width = weights.get("projector.weight", score).shape[1], score.shape[1]
        layers = sum(key.endswith("linear1.weight") for key in weights)
        selector = Selector(size, width, layers, about.get("retriever") or None)
        if odd := selector.state_dict().keys() ^ weights.keys():
            raise ValueError(f"the weight {min(odd)} is missing or unknown")
        selector.load_state_dict(weights)
    return selector.eval()
