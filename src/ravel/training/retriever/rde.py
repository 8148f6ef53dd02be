"""RDE (Qin et al., 2024): a triplet alignment loss, on the pairs that two embeddings trust."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor

from ravel.models.encoders.reid.model import ReidModel

MARGIN, TEMPERATURE, SELECT_RATIO = 0.1, 0.015, 0.3
_NEVER = -1e4  # a logit that counts for nothing, and keeps gradients finite


def triplet_alignment(cosines: Tensor, same: Tensor) -> Tensor:
    """Compute each pair's triplet alignment loss, summed over both directions. [B, B] -> [B]."""
    scores = torch.stack([cosines, cosines.T])
    weights = (scores.detach() / TEMPERATURE).masked_fill(~same, _NEVER).softmax(dim=-1)
    negatives = TEMPERATURE * (scores / TEMPERATURE).masked_fill(same, _NEVER).logsumexp(dim=-1)
    return (MARGIN - (weights * scores).sum(dim=-1) + negatives).clamp_min(0).sum(dim=0)


def pair_losses(
    model: ReidModel, pixels: Tensor, words: Sequence[Sequence[int]], identities: Tensor
) -> Tensor:
    """Compute each pair's loss under the global and the selected-token embedding. -> [2, B]."""
    images, texts = (
        model.encode_image(pixels).embeddings,
        model.encode_text(model.collate(words)).embeddings,
    )
    same = identities[:, None] == identities
    with torch.autocast(identities.device.type, enabled=False):
        return torch.stack(
            [
                triplet_alignment(text @ image.T, same)
                for image, text in zip(images, texts, strict=True)
            ]
        )


def consensus_division(losses: NDArray[np.float32], seed: int) -> NDArray[np.bool_]:
    """Trust each pair that both embeddings find clean, and toss a coin where only one does."""
    votes = np.sum([_clean(row, seed) for row in losses], axis=0)
    trusted: NDArray[np.bool_] = (
        votes + np.random.default_rng(seed).integers(2, size=len(votes)) > 1
    )
    return trusted


def _clean(losses: NDArray[np.float32], seed: int) -> NDArray[np.bool_]:
    """Mark the losses in the lower of two Gaussians. If all are, the least likely 1% are not."""
    if not (span := np.ptp(losses)):
        return np.ones(len(losses), bool)
    scaled = ((losses - losses.min()) / span).astype(float)[:, None]
    mixture = GaussianMixture(2, max_iter=100, tol=1e-4, reg_covar=1e-6, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        probabilities = mixture.fit(scaled).predict_proba(scaled)[:, mixture.means_.argmin()]
    clean: NDArray[np.bool_] = probabilities > 0.5
    if clean.all():
        clean[np.argsort(probabilities)[: len(probabilities) // 100]] = False
    return clean
