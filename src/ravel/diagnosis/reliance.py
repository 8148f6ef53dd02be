"""Measuring how much a questioner's words depend on the pictures (Eqs. 1 to 7, Figure 3)."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel

from ravel.diagnosis.transitions import Transition
from ravel.questioners.model import QuestionPrompt

if TYPE_CHECKING:
    from ravel.models.llm.local.architectures import Token
    from ravel.models.llm.local.engine import Engine

MEASURES = {"ias": "IAS", "cs": "CS", "rank1": "ΔR1", "shuffle": "ΔShuffle", "vrr": "VRR"}


class Reliance(BaseModel):
    """The measures of visual reliance for one question.

    `by_input` [layers, K + 2] is the attention on each candidate, on the prompt's text, and on the
    question so far. `by_token` [layers, L] is that on the pictures, at each question token.
    """

    id: str
    loss: float
    ias: float
    cs: float
    rank1: float
    shuffle: float
    vrr: float
    by_input: list[list[float]]
    by_token: list[list[float]]


def visual_reliance(engine: "Engine", prompt: QuestionPrompt, transition: Transition) -> Reliance:
    """Eqs. 1 to 7: score a question with its candidates intact, blanked and reordered.

    All variants share one prefix cache, so the text before the first changed picture is run once.
    """
    import torch  # it takes seconds to import

    from ravel.models.llm.local.architectures import ImageFeatures, ImageToken

    def encode(candidates: Sequence[str]) -> "list[Token]":
        return engine.encode(prompt.request(transition.dialogue, candidates).messages)

    full, question = (
        encode(transition.candidates),
        engine.template.reply(transition.turn.question)[:-1],
    )
    pictures = [*dict.fromkeys(token.picture for token in full if isinstance(token, ImageToken))]
    best = next(
        token.picture
        for token in encode(transition.candidates[:1])
        if isinstance(token, ImageToken)
    )
    blanks = {
        picture: ImageFeatures(torch.zeros_like(picture.features), picture.columns)
        for picture in pictures
    }

    def without(zeroed: Collection[ImageFeatures]) -> "list[Token]":
        return [
            ImageToken(blanks[token.picture], token.number)
            if isinstance(token, ImageToken) and token.picture in zeroed
            else token
            for token in full
        ]

    inputs = [
        pictures.index(token.picture) if isinstance(token, ImageToken) else len(pictures)
        for token in full
    ]
    inputs += [len(pictures) + 1] * (len(question) - 1)
    variants = [
        full,
        without(pictures),
        without({*pictures} - {best}),
        encode(transition.candidates[::-1]),
    ]
    variants += [without([picture]) for picture in pictures]
    with torch.no_grad():
        cache = engine.new_cache()
        # [layers, L, K + 2]: the position before each question token is the one that scores it.
        attention = cache.attention(
            full[:-1], [full[-1], *question[:-1]], inputs, len(pictures) + 2
        )
        log_probs = engine.log_probs(cache, variants, [question] * len(variants))  # Eq. 1
    loss, no_images, rank1, shuffled, *one_blanked = (-log_probs.mean(dim=1)).tolist()  # Eq. 2
    visual = attention[..., : len(pictures)].sum(dim=-1)
    return Reliance(
        id=transition.id,
        loss=loss,
        vrr=float(visual.sum() / attention.sum()),  # Eq. 3
        ias=no_images - loss,  # Eq. 4
        cs=sum(each - loss for each in one_blanked) / len(one_blanked),  # Eq. 5
        rank1=rank1 - loss,  # Eq. 6
        shuffle=shuffled - loss,  # Eq. 7
        by_input=attention.mean(dim=1).double().round(decimals=5).tolist(),
        by_token=visual.double().round(decimals=5).tolist(),
    )
