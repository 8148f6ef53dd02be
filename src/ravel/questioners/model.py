"""The paper's questioner: a vision-language model that sees the Top-4, trained or not."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from ravel.dialogue import Dialogue, Observation
from ravel.models.llm.chat import ChatModel, Request, Sampling
from ravel.models.llm.options import ModelOptions
from ravel.models.llm.prompting import BUILT_IN, PromptTemplate, transcript
from ravel.models.training_outputs import PROMPT, read_settings, resolve

PROMPTS = {name: BUILT_IN / f"questioner_{name}.txt" for name in ("full", "brief")}
_PLACES = ("first", "second", "third", "fourth")


class QuestionPrompt:
    """The prompt that shows a model the dialogue and the candidates, in training and in use."""

    def __init__(self, path: Path) -> None:
        self._prompt = PromptTemplate(path, [*_PLACES, "dialogue"], optional=["round"])

    def request(self, dialogue: Dialogue, candidates: Sequence[str], seed: int = 0) -> Request:
        shown: dict[str, str | Path] = dict.fromkeys(_PLACES, "")  # a gallery may have fewer
        shown |= zip(_PLACES, map(Path, candidates), strict=False)
        texts = {"dialogue": transcript(dialogue), "round": str(len(dialogue.turns) + 1)}
        return self._prompt.request(seed, **texts, **shown)


def prompt_file(name: str | Path) -> Path:
    """Return the file of a built-in prompt (`full` or `brief`), or any other name as a path."""
    return PROMPTS.get(str(name).lower(), Path(name))


class QuestionerOptions(ModelOptions):
    """A model questioner's options. Sampling defaults to that of the paper's evaluation."""

    max_tokens: int = Field(100, ge=1, le=4096)
    temperature: float = Field(1, ge=0)
    top_p: float = Field(0.5, gt=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _as_trained(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Fill in a trained questioner's own prompt and sizes, and refuse other picture sizes."""
        if "model" not in given:
            return given
        folder = Path(found := resolve(given["model"], "questioner"))
        name = given["model"] if given.get("url") else found
        if not (settings := read_settings(folder)):
            return given | {"model": name}
        trained = settings.model_dump()
        for key in ("image_size", "image_tokens"):
            if str(given.get(key, trained[key])) != str(trained[key]):
                raise ValueError(f"{folder} was trained with {key}={trained[key]}, and needs it")
        return trained | {"prompt": folder / PROMPT} | given | {"model": name}


class ModelQuestioner:
    """A questioner that samples its question from a vision-language model."""

    def __init__(self, options: QuestionerOptions, model: ChatModel | None = None) -> None:
        self._prompt = QuestionPrompt(prompt_file(options.prompt or "full"))
        self._sampling = Sampling(options.max_tokens, options.temperature, options.top_p)
        self._model = model or options.open()

    def ask(self, observations: Sequence[Observation]) -> list[str]:
        requests = [
            self._prompt.request(
                observation.dialogue, observation.candidates.paths, observation.seed
            )
            for observation in observations
        ]
        return self._model.complete(requests, self._sampling)
