"""How much a questioner's words depend on the pictures: Eqs. 1 to 7, and Figure 3's attention."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel

from ravel.diagnosis.steps import Step
from ravel.questioners.model import QuestionPrompt

if TYPE_CHECKING:
    from ravel.models.llm.local.architectures import Token
    from ravel.models.llm.local.engine import Engine

MEASURES = {"ias": "IAS", "cs": "CS", "rank1": "ΔR1", "shuffle": "ΔShuffle", "vrr": "VRR"}


class Reliance(BaseModel):
    """`by_input` [layers, K + 2] is the attention on each candidate, on the prompt's text, and on
    the question so far. `by_token` [layers, L] is that on the pictures, at each question token."""

    id: str
    loss: float
    ias: float
    cs: float
    rank1: float
    shuffle: float
    vrr: float
    by_input: list[list[float]]
    by_token: list[list[float]]


def visual_reliance(engine: "Engine", prompt: QuestionPrompt, step: Step) -> Reliance:
    """All variants go into one tree, so the text before the first changed picture is run once."""
    import torch  # it takes seconds to import

    from ravel.models.llm.local.architectures import ImageFeatures, ImageToken

    def marks(candidates: Sequence[str]) -> "list[Token]":
        return engine.encode(prompt.request(step.dialogue, candidates).messages)

    full, question = marks(step.candidates), engine.template.reply(step.turn.question)[:-1]
    pictures = [*dict.fromkeys(mark.picture for mark in full if isinstance(mark, ImageToken))]
    best = next(mark.picture for mark in marks(step.candidates[:1]) if isinstance(mark, ImageToken))
    blanks = {
        seen: ImageFeatures(torch.zeros_like(seen.features), seen.columns) for seen in pictures
    }

    def without(zeroed: Collection[ImageFeatures]) -> "list[Token]":
        return [
            ImageToken(blanks[m.picture], m.number)
            if isinstance(m, ImageToken) and m.picture in zeroed
            else m
            for m in full
        ]

    inputs = [
        pictures.index(m.picture) if isinstance(m, ImageToken) else len(pictures) for m in full
    ]
    inputs += [len(pictures) + 1] * (len(question) - 1)
    variants = [
        full,
        without(pictures),
        without({*pictures} - {best}),
        marks(step.candidates[::-1]),
    ]
    variants += [without([seen]) for seen in pictures]
    with torch.no_grad():
        cache = engine.new_cache()
        # [layers, L, K + 2]: the position before each question token is the one that scores it.
        attention = cache.attention(
            full[:-1], [full[-1], *question[:-1]], inputs, len(pictures) + 2
        )
        log_probs = engine.log_probs(cache, variants, [question] * len(variants))  # Eq. 1
    loss, no_images, rank1, shuffled, *one_less = (-log_probs.mean(dim=1)).tolist()  # Eq. 2
    visual = attention[..., : len(pictures)].sum(dim=-1)
    return Reliance(
        id=step.id,
        loss=loss,
        vrr=float(visual.sum() / attention.sum()),  # Eq. 3
        ias=no_images - loss,  # Eq. 4
        cs=sum(each - loss for each in one_less) / len(one_less),  # Eq. 5
        rank1=rank1 - loss,  # Eq. 6
        shuffle=shuffled - loss,  # Eq. 7
        by_input=attention.mean(dim=1).double().round(decimals=5).tolist(),
        by_token=visual.double().round(decimals=5).tolist(),
    )
