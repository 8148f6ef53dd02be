"""The paper's answerer: a language model that is given the memory and one question."""

from collections.abc import Sequence

from pydantic import Field

from ravel.dialogue import Memory
from ravel.models.llm.chat import Request, Sampling
from ravel.models.llm.options import ModelOptions
from ravel.models.llm.prompting import PromptTemplate
from ravel.witnesses.extractive import DO_NOT_KNOW

MIN_QUESTION = 15  # characters; a shorter question never reaches the model


class LlmOptions(ModelOptions):
    model: str = "Qwen/Qwen2.5-7B-Instruct"
    max_tokens: int = Field(64, ge=1)


class LlmWitness:
    """A witness whose answers a language model writes from the memory's text."""

    _template = ("llm_witness", ("memory", "question"))

    def __init__(self, options: LlmOptions) -> None:
        name, fields = self._template
        self._prompt, self._model = PromptTemplate(options.prompt or name, fields), options.open()
        self._sampling = Sampling(options.max_tokens, temperature=0.01, top_p=0.1)

    def answer(self, memories: Sequence[Memory], questions: Sequence[str]) -> list[str]:
        requests = {
            i: self._request(memory, question)
            for i, (memory, question) in enumerate(zip(memories, questions, strict=True))
            if len(question) >= MIN_QUESTION
        }
        replies = self._model.complete([*requests.values()], self._sampling)
        answers = dict(zip(requests, replies, strict=True))
        return [answers.get(i, DO_NOT_KNOW) for i in range(len(questions))]

    def _request(self, memory: Memory, question: str) -> Request:
        text = memory.text.replace("I saw ", "You saw ")
        return self._prompt.request(memory.seed, memory=text, question=question)
