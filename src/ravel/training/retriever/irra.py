"""IRRA (Jiang and Ye, 2023): similarity distribution matching, identity and masked words."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import QuickGELUActivation

from ravel.models.encoders.reid.model import ReidModel
from ravel.training.retriever.augment import mask_token, mask_words

TEMPERATURE, DEPTH, _HEAD_WIDTH = 0.02, 4, 64


def sdm_loss(cosines: Tensor, same: Tensor) -> Tensor:
    """Compute the KL from each row's softmax to a uniform target over its identity, both ways."""
    wanted = (same / same.sum(dim=1, keepdim=True) + 1e-8).log()
    logs = (torch.stack([cosines, cosines.T]) / TEMPERATURE).log_softmax(dim=-1)
    return (logs.exp() * (logs - wanted)).sum(dim=-1).mean(dim=-1).sum()


def identity_loss(image_logits: Tensor, text_logits: Tensor, identities: Tensor) -> Tensor:
    return functional.cross_entropy(torch.cat([image_logits, text_logits]), identities.repeat(2))


class Irra(nn.Module):
    """IRRA's losses, with the modules that only training needs."""

    def __init__(self, size: int, identities: int, vocabulary: int) -> None:
        super().__init__()
        heads, quick = max(size // _HEAD_WIDTH, 1), QuickGELUActivation()
        self.classifier = nn.Linear(size, identities)
        nn.init.normal_(self.classifier.weight, std=0.001)
        nn.init.zeros_(self.classifier.bias)
        self.text_norm, self.image_norm = nn.LayerNorm(size), nn.LayerNorm(size)
        self.cross = nn.MultiheadAttention(size, heads, batch_first=True)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                size, heads, 4 * size, 0, quick, batch_first=True, norm_first=True
            )
            for _ in range(DEPTH)
        )
        self.head = nn.Sequential(
            nn.LayerNorm(size),
            nn.Linear(size, size),
            quick,
            nn.LayerNorm(size),
            nn.Linear(size, vocabulary),
        )

    def forward(
        self,
        model: ReidModel,
        pixels: Tensor,
        words: Sequence[Sequence[int]],
        identities: Tensor,
        rng: random.Random,
    ) -> dict[str, Tensor]:
        """Compute the three losses. SDM and identity read the text unmasked, as in IRRA's paper."""
        image, text = model.encode_image(pixels), model.encode_text(model.collate(words))
        same = (identities[:, None] == identities).float()
        logits = [self.classifier(each.pooled).float() for each in (image, text)]
        with torch.autocast(identities.device.type, enabled=False):
            matching = sdm_loss(text.embeddings[0] @ image.embeddings[0].T, same)
        return {
            "sdm": matching,
            "id": identity_loss(logits[0], logits[1], identities),
            "mlm": self.masked_word_loss(model, image.tokens, words, rng),
        }

    def masked_word_loss(
        self, model: ReidModel, patches: Tensor, words: Sequence[Sequence[int]], rng: random.Random
    ) -> Tensor:
        """Compute the loss of predicting masked words from the picture.

        The words attend once to the picture with no residual, so the picture has to fill their
        gaps.
        """
        changed, picked = zip(
            *(mask_words(each, mask_token(model), rng) for each in words), strict=True
        )
        texts, seen = model.collate(changed), self.image_norm(patches)
        states = self.text_norm(model.encode_text(texts).tokens)
        states = self.cross(states, seen, seen, need_weights=False)[0]
        padding = torch.arange(states.shape[1], device=states.device) > texts.ends[:, None]
        for block in self.blocks:
            states = block(states, src_key_padding_mask=padding)
        rows = [
            row[real][places] for row, real, places in zip(states, texts.words, picked, strict=True)
        ]
        truth = [
            each[place] for each, places in zip(words, picked, strict=True) for place in places
        ]
        logits = self.head(torch.cat(rows)).float()
        return functional.cross_entropy(logits, torch.tensor(truth, device=logits.device))
