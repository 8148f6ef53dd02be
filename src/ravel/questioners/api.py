"""The paper's closed-source baseline: a hosted vision model that sees the Top-4 (Table 10)."""

from collections.abc import Sequence
from pathlib import Path

from ravel.dialogue import Observation
from ravel.models.llm.chat import Request, Sampling
from ravel.models.llm.options import ModelOptions
from ravel.models.llm.prompting import PromptTemplate, transcript

SAMPLING = Sampling(max_tokens=100, temperature=1.0, top_p=0.5)


class ApiOptions(ModelOptions):
    url: str


class ApiQuestioner:
    """A questioner that sends the dialogue and the Top-4 to a hosted vision model."""

    def __init__(self, options: ApiOptions) -> None:
        self._prompt = PromptTemplate(options.prompt or "api", ["candidates", "dialogue"])
        self._model = options.open()

    def ask(self, observations: Sequence[Observation]) -> list[str]:
        return self._model.complete(
            [self._request(observation) for observation in observations], SAMPLING
        )

    def _request(self, observation: Observation) -> Request:
        shown: list[str | Path] = []
        for place, path in enumerate(observation.candidates.paths):
            shown += [f"Look-alike {place}: " if place else "Best match: ", Path(path), "\n"]
        dialogue = transcript(observation.dialogue)
        return self._prompt.request(observation.seed, candidates=tuple(shown), dialogue=dialogue)
