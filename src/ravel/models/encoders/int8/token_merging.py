"""Merging tokens as they pass through the layers, so that later ones have less to do.

It follows ToMe (Bolya et al., 2023), but weighs each token by the attention that it draws. By
likeness alone, the few tokens that SigLIP reads its vector from would be merged away.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass
class Tokens:
    """A batch of token states [B, T, D], with the patch count and attention of each [B, T].

    `owners` [B, patches] has the token that each of the picture's patches was merged into.
    """

    hidden: Tensor
    sizes: Tensor
    attention_score: Tensor
    owners: Tensor

    @classmethod
    def of(cls, hidden: Tensor) -> "Tokens":
        shape = hidden.shape[:2]
        return cls(
            hidden, torch.ones(shape), torch.zeros(shape), torch.arange(shape[1]).expand(shape)
        )

    def row(self, i: int) -> "Tokens":
        """Take one member of the batch, as a batch of its own."""
        return Tokens(*(values[i : i + 1] for values in vars(self).values()))

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Apply attention in which a token counts as often as its size, and update the scores.

        Each input is [B, heads, T, C], with `query` already scaled.
        """
        attended, received = torch.empty(query.shape), torch.empty(query.shape[:3])
        for i, sizes in enumerate(self.sizes):  # one picture's weights fit the CPU's cache
            weights = torch.baddbmm(sizes.log(), query[i], key[i].mT).softmax(dim=-1)
            torch.bmm(weights, value[i], out=attended[i])
            received[i] = sizes @ weights
        # A root mean square over the heads, so that a token that one head needs is kept.
        attention_score = received.square_().mean(dim=1).sqrt_()
        self.attention_score = self.attention_score.lerp(
            attention_score / attention_score.mean(dim=1, keepdim=True), 0.25
        )
        return attended

    def merge(self, count: int, attention_score: Tensor) -> None:
        """Merge the tokens into `count` groups: each is its members' mean, at their mean length."""
        groups = _groups(
            functional.layer_norm(self.hidden, self.hidden.shape[-1:]), attention_score, count
        )
        places = (groups + count * torch.arange(len(groups))[:, None]).flatten()

        def summed(values: Tensor) -> Tensor:
            sums = torch.zeros(len(groups) * count, *values.shape[2:])
            sums.index_add_(0, places, values.flatten(0, 1))
            return sums.view(-1, count, *values.shape[2:])

        sizes, sums = summed(self.sizes), summed(self.hidden * self.sizes[..., None])
        lengths = summed(self.hidden.norm(dim=-1) * self.sizes) / sizes
        self.hidden = sums.mul_((lengths / sums.norm(dim=-1))[..., None])
        self.sizes, self.attention_score = sizes, summed(self.attention_score)
        self.owners = groups.gather(1, self.owners)


def _groups(points: Tensor, weights: Tensor, count: int) -> Tensor:
    """Assign each point to one of `count` groups. [B, T, D] and [B, T] -> [B, T].

    To join two costs what it does in Ward's clustering. The points that would be dearest to join to
    a heavier one lead the groups.
    """
    products, lightness = points @ points.mT, 1 / (weights + 1e-9)
    squares = products.diagonal(dim1=1, dim2=2)
    own, other = lightness[:, :, None], lightness[:, None]
    costs = (squares[:, :, None] + squares[:, None] - 2 * products) / (own + other)
    leaders = costs.masked_fill(own <= other, torch.inf).amin(dim=2).topk(count).indices
    nearest = costs.take_along_dim(leaders[:, None], dim=2).argmin(dim=2)
    return nearest.scatter_(1, leaders, torch.arange(count).expand_as(leaders))
