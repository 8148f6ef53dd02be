"""SigLIP's text layers, with most of each text's padding merged away.

The model was trained with no mask, and computes in its padding, so that cannot just be dropped.
But by the second layer it is plain which of those tokens the others read.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ravel.models.encoders.int8.layer import Layer
from ravel.models.encoders.int8.token_merging import Tokens

_SPARE = 26  # tokens that a text keeps beyond its length; with 20, the worst error is five times
_HEAVIEST = 1e6


def last_states(layers: Sequence[Layer], hidden: Tensor, lengths: Sequence[int]) -> Tensor:
    """Compute the state of each text's last token, which gives its vector. [B, T, D] -> [B, D].

    `lengths` has the number of each text's tokens that are not padding.
    """
    first, second, *rest = layers
    tokens = Tokens.of(hidden)
    tokens.hidden += first.out(tokens.attend(*first.qkv(tokens.hidden)))
    tokens.hidden += first.mlp(tokens.hidden)
    tokens.hidden += second.out(tokens.attend(*second.qkv(tokens.hidden)))
    tokens.attention_score[:, -1] = _HEAVIEST
    texts = [tokens.row(i) for i in range(len(hidden))]
    for text, length in zip(texts, lengths, strict=True):
        if length + _SPARE < hidden.shape[1]:
            text.merge(length + _SPARE, text.attention_score)

    # From here the texts lie end to end in one row, so that each product serves them all.
    counts = torch.tensor([text.sizes.shape[1] for text in texts])
    lasts = counts.cumsum(0) - counts + torch.cat([text.owners[:, -1] for text in texts])
    log_sizes = [text.sizes.log() for text in texts]
    hidden = torch.cat([text.hidden for text in texts], dim=1)
    hidden += second.mlp(hidden)
    for layer in rest:
        each = zip(layer.qkv(hidden).split(counts.tolist(), dim=3), log_sizes, strict=True)
        attended = torch.cat([_attend(qkv, sizes) for qkv, sizes in each], dim=2)
        if layer is rest[-1]:
            attended, hidden, lasts = (
                attended[:, :, lasts],
                hidden[:, lasts],
                torch.arange(len(lasts)),
            )
        hidden += layer.out(attended)
        hidden += layer.mlp(hidden)
    return hidden[0, lasts]


def _attend(qkv: Tensor, log_sizes: Tensor) -> Tensor:
    query, key, value = qkv
    return functional.scaled_dot_product_attention(query, key, value, log_sizes, scale=1.0)
