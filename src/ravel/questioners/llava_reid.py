"""LLaVA-ReID (Lu et al., 2025): a selector picks the candidates that the questioner is shown."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import model_validator

from ravel.dialogue import Candidates, Items, Observation, retrieval_text, take_rows
from ravel.errors import RavelError
from ravel.models.encoders.text_cache import TextVectors
from ravel.models.selector import (
    POOL,
    candidate_features,
    input_size,
    load_selector,
    pool_size,
    shown,
)
from ravel.models.training_outputs import selector_of
from ravel.questioners.model import ModelQuestioner, QuestionerOptions


class SelectorOptions(QuestionerOptions):
    """A model questioner's options and the selector's file, by default in the model's folder."""

    selector: Path

    @model_validator(mode="before")
    @classmethod
    def _beside_the_model(cls, given: dict[str, Any]) -> dict[str, Any]:
        own = selector_of(given["model"]) if "model" in given else None
        return {"selector": own} | given if own else given


class LlavaReid(ModelQuestioner):
    """A model questioner that sees the candidates a trained selector picks, not the Top-4."""

    looks_at = POOL

    def __init__(self, items: Items, texts: TextVectors, options: SelectorOptions) -> None:
        self._selector, self._texts = load_selector(options.selector), texts
        own = self._selector.retriever in (None, texts.encoder.fingerprint)
        if not own or self._selector.size != input_size(items.vectors, items.arrays):
            raise RavelError(
                f"{options.selector} reads the vectors of the retriever that it was trained with, "
                f"which is not {texts.encoder.name}"
            )
        super().__init__(options)

    def ask(self, observations: Sequence[Observation]) -> list[str]:
        return super().ask([replace(seen, candidates=self._chosen(seen)) for seen in observations])

    @torch.no_grad()
    def _chosen(self, seen: Observation) -> Candidates:
        pool, text = seen.candidates, self._texts([retrieval_text(seen.dialogue)])
        features = candidate_features(pool.vectors, pool.arrays)
        others = features[None, 1 : pool_size(len(seen.dialogue.turns))]
        places = shown(self._selector(torch.tensor(text), others)[0])
        paths = tuple(pool.paths[place] for place in places)
        return Candidates(
            paths, pool.vectors[places], pool.scores[places], take_rows(pool.arrays, places)
        )
