"""PlugIR's ranker: a language model rewrites the dialogue as one caption."""

from collections.abc import Sequence

from ravel.dialogue import Dialogue, Floats, Items
from ravel.models.encoders.text_cache import TextVectors
from ravel.models.llm.chat import Sampling
from ravel.models.llm.options import ModelOptions
from ravel.models.llm.prompting import PromptTemplate, transcript
from ravel.ranking.append import AppendRanker

_SAMPLING = Sampling(max_tokens=64, temperature=0, may_be_cut=True)


class RewriteOptions(ModelOptions):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"


class RewriteRanker:
    def __init__(self, items: Items, texts: TextVectors, options: RewriteOptions) -> None:
        self._prompt = PromptTemplate(options.prompt or "plugir_rewrite", ["dialogue"])
        self._model, self._cosines = options.open(), AppendRanker(items, texts)

    def score(self, dialogues: Sequence[Dialogue]) -> Floats:
        requests = [self._prompt.request(dialogue=transcript(d)) for d in dialogues if d.turns]
        captions = iter(self._model.complete(requests, _SAMPLING))
        return self._cosines.score([Dialogue(next(captions)) if d.turns else d for d in dialogues])
