"""The questioner under training: a model, its adapter and its prompt."""

from collections.abc import Sequence
from pathlib import Path

import torch
from peft import LoraConfig
from torch import Tensor

from ravel import distributed
from ravel.dialogue import Dialogue
from ravel.files import read_text, replacing_folder, write_whole
from ravel.models.llm.local.architectures import Token
from ravel.models.llm.local.engine import Engine
from ravel.models.llm.local.lora import Lora, lora_targets
from ravel.models.selector import Selector
from ravel.models.training_outputs import (
    PROMPT,
    SELECTORS,
    QuestionerSettings,
    base_of,
    write_settings,
)
from ravel.models.weights import locate
from ravel.questioners.model import ModelQuestioner, QuestionerOptions, QuestionPrompt, prompt_file
from ravel.training.recipe import Recipe


class Policy:
    """A trainable questioner: the adapter that `options` names, or a new one on a plain model."""

    def __init__(self, options: QuestionerOptions, recipe: Recipe) -> None:
        self.options = options
        self._prompt_file = prompt_file(options.prompt or "full")
        self._prompt = QuestionPrompt(self._prompt_file)
        base = base_of(folder := locate(options.model))
        shown = (options.image_size, options.image_tokens)
        self.engine = Engine(base or options.model, *shown, options.device, options.four_bit)
        torch.manual_seed(recipe.seed)
        new = LoraConfig(
            r=recipe.lora.rank,
            lora_alpha=recipe.lora.alpha,
            lora_dropout=recipe.lora.dropout,
            target_modules=lora_targets(self.engine.model, recipe.lora.last_layers),
        )
        self.lora = Lora(self.engine, folder if base else new)

    def prompt(
        self, dialogue: Dialogue, candidates: Sequence[str], scales: Tensor | None = None
    ) -> list[Token]:
        """Encode a state's prompt. `scales`, if given, multiply each candidate's tokens."""
        factors = {} if scales is None else dict(zip(map(Path, candidates), scales, strict=True))
        return self.engine.encode(self._prompt.request(dialogue, candidates).messages, factors)

    def questioner(self) -> ModelQuestioner:
        """Return a questioner that samples as in an evaluation, valid until the weights change."""
        self.engine.clear_cache()
        return ModelQuestioner(self.options, self.engine)

    def save(self, folder: Path, card: str, selector: Selector | None = None) -> None:
        if not distributed.is_main():
            return
        settings = QuestionerSettings.model_validate(self.options, from_attributes=True)
        with replacing_folder(folder) as draft:
            self.lora.save(draft)
            write_settings(draft, settings)
            write_whole(draft / PROMPT, read_text(self._prompt_file))
            write_whole(draft / "README.md", card)
            if selector:
                selector.save(draft / SELECTORS[0])
