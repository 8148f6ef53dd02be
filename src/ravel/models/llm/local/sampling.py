"""Choosing the next token."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ravel.models.llm.chat import Sampling

_NUCLEUS = 512  # tokens that are sorted first, which nearly always hold all of top-p


def sample(logits: Tensor, sampling: Sampling, uniforms: Sequence[float]) -> Tensor:
    """Sample from each row's nucleus, at that row's own point in [0, 1). [B, V] -> [B]."""
    if sampling.temperature == 0:
        return logits.argmax(dim=-1)
    probabilities = (logits.float() / sampling.temperature).softmax(dim=-1)
    points = torch.tensor(uniforms, device=logits.device)[:, None]
    order = None
    if sampling.top_p < 1:
        best, order = probabilities.topk(min(_NUCLEUS, probabilities.shape[-1]))
        if (best.sum(dim=-1) < sampling.top_p).any():
            best, order = probabilities.sort(descending=True)
        probabilities = best * (best.cumsum(dim=-1) - best < sampling.top_p)
    totals = probabilities.cumsum(dim=-1)
    picks = torch.searchsorted(totals, points * totals[:, -1:], right=True)
    picks = picks.clamp_max(totals.shape[-1] - 1)
    return (picks if order is None else order.gather(-1, picks))[:, 0]
