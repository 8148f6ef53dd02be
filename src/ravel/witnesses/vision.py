"""The witness of the transfer setting (section 5.3): its memory is the target's picture."""

from ravel.dialogue import Memory
from ravel.errors import RavelError
from ravel.models.llm.chat import Request
from ravel.witnesses.llm import LlmOptions, LlmWitness


class VisionOptions(LlmOptions):
    model: str = "llava-hf/llava-onevision-qwen2-7b-ov-hf"


class VisionWitness(LlmWitness):
    """A witness whose answers a vision-language model writes from the target's picture."""

    _template = ("vision_witness", ("image", "question"))

    def __init__(self, options: VisionOptions) -> None:
        super().__init__(options)

    def _request(self, memory: Memory, question: str) -> Request:
        if memory.image is None:
            raise RavelError("the vision witness needs the target's picture")
        return self._prompt.request(memory.seed, image=memory.image, question=question)
