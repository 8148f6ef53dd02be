"""SigLIP's attention pooling, over a whole picture's tokens or over each region's."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ravel.dialogue import Floats
from ravel.models.encoders.embeddings import Embeddings
from ravel.models.encoders.regions import HEIGHTS, REGION_ARRAY, REGION_SHAPE, RegionTexts

# The head attends to a few tokens that sum the picture up. Flattened, it reads the rest too.
_FLATTENING = 0.4
_DECISIVENESS = 4.0  # of a token's choice of region, in log-odds for each standard deviation
_BACKGROUND_PRIOR = 0.5

Weights = Callable[[str], Tensor]


class Pooling:
    """SigLIP's pooling head, rearranged so that no projection runs on every token.

    Its one query is taken back through the keys' projection, and the tokens are averaged before the
    values' projection. `weights` reads the vision tower's by name, and tokens come normalised.
    """

    def __init__(self, weights: Weights, heads: int) -> None:
        probe = weights("head.probe")[0, 0]
        matrix = weights("head.attention.in_proj_weight").view(3, heads, -1, len(probe))
        bias = weights("head.attention.in_proj_bias").view(3, heads, -1)
        query = (matrix[0] @ probe + bias[0]) / (len(probe) / heads) ** 0.5
        self._query = torch.einsum("hc,hcd->hd", query, matrix[1])
        self._value = matrix[2], bias[2]
        self._out, self._norm, self._up, self._down = (
            (weights(f"head.{name}.weight"), weights(f"head.{name}.bias"))
            for name in ("attention.out_proj", "layernorm", "mlp.fc1", "mlp.fc2")
        )

    def attention(self, tokens: Tensor, log_shares: Tensor, scale: float = 1) -> Tensor:
        """Attend to tokens [B, T, D] once for each row of shares [B, R, T]: [B, R, heads, T]."""
        logits = scale * self._query @ tokens.mT
        return (logits[:, None] + log_shares[:, :, None]).softmax(dim=-1)

    def __call__(self, tokens: Tensor, log_shares: Tensor, scale: float = 1) -> Floats:
        """Pool the tokens into a unit vector for each row of shares. -> [B, R, D]."""
        attention = self.attention(tokens, log_shares, scale)
        means = (attention.flatten(1, 2) @ tokens).unflatten(1, attention.shape[1:3])
        values = torch.einsum("brhd,hcd->brhc", means, self._value[0]) + self._value[1]
        pooled = functional.linear(values.flatten(2), *self._out)
        inner = functional.layer_norm(pooled, pooled.shape[-1:], *self._norm, 1e-6)
        inner = functional.gelu(functional.linear(inner, *self._up), approximate="tanh")
        pooled += functional.linear(inner, *self._down)
        return functional.normalize(pooled, dim=-1).cpu().numpy()

    def with_regions(
        self, vectors: Floats, tokens: Tensor, owners: Tensor, texts: RegionTexts
    ) -> Embeddings:
        """Add the array of regions to the pictures' `vectors`.

        `owners` [B, patches] has the token that each patch of the square grid went into.
        """
        stored = np.zeros((len(vectors), *REGION_SHAPE), np.float32)
        if rows := texts.show_people(vectors):
            shares = self._log_shares(tokens[rows], owners[rows], texts)
            stored[rows] = texts.stored(self(tokens[rows], shares, _FLATTENING))
        return Embeddings(vectors, {REGION_ARRAY: stored})

    def _log_shares(self, tokens: Tensor, owners: Tensor, texts: RegionTexts) -> Tensor:
        """Share each token's patches among the regions, by what it shows and by its height.

        What it shows is read without the head's MLP, which costs most and changes the order least.
        """
        prototypes = torch.from_numpy(texts.prototypes).to(tokens.device)
        shown = prototypes @ self._out[0] @ self._value[0].flatten(0, 1) @ tokens.mT
        shown -= shown.mean(dim=2, keepdim=True)
        shown /= shown.std(dim=(1, 2), keepdim=True) + 1e-9

        side = math.isqrt(owners.shape[1])
        heights = (torch.arange(side * side) // side + 0.5) / side
        middles, spreads = torch.from_numpy(HEIGHTS).T[..., None]
        usual = torch.exp(-0.5 * ((heights - middles) / spreads) ** 2)
        usual = functional.pad(usual, (0, 0, 0, 1), value=_BACKGROUND_PRIOR).to(tokens.device)
        members = functional.one_hot(owners, tokens.shape[1]).float()
        priors, sizes = usual @ members, members.sum(dim=1, keepdim=True)
        shares = (_DECISIVENESS * shown + priors.log()).log_softmax(dim=1)
        return (shares + sizes.log())[:, :-1]
