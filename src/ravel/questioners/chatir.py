"""ChatIR (Levy et al., 2023): a language model that reads the dialogue and sees no candidate."""

from collections.abc import Sequence

from ravel.dialogue import Observation
from ravel.models.llm.chat import Sampling
from ravel.models.llm.options import ModelOptions
from ravel.models.llm.prompting import PromptTemplate, transcript

QUESTION_SAMPLING = Sampling(max_tokens=32, temperature=0.5, until="?")


class ChatIROptions(ModelOptions):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"


class ChatIR:
    """A questioner that has a language model continue the dialogue with a question."""

    def __init__(self, options: ChatIROptions) -> None:
        self._prompt = PromptTemplate(options.prompt or "chatir", ["dialogue"])
        self._model = options.open()

    def ask(self, observations: Sequence[Observation]) -> list[str]:
        requests = [
            self._prompt.request(o.seed, dialogue=transcript(o.dialogue)) for o in observations
        ]
        return self._model.complete(requests, QUESTION_SAMPLING)
