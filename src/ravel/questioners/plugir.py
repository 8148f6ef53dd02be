"""PlugIR (Lee et al., 2024): questions grounded in captions of representative candidates.

Its last step, rewriting the dialogue as a caption, is the ranker `rewrite`.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field
from scipy.special import log_softmax, softmax
from scipy.stats import entropy
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from ravel.dialogue import Floats, Observation, derive_seed, retrieval_text
from ravel.models.encoders.text_cache import TextVectors
from ravel.models.llm.chat import Sampling
from ravel.models.llm.prompting import PromptTemplate, transcript
from ravel.questioners.chatir import QUESTION_SAMPLING, ChatIROptions

POOL_SHRINKS_BY = 50  # each round
KL_FROM_RANK = 11
TRIES = 3
LAST_RESORT = "What other objects are there in the picture?"
_CAPTION_SAMPLING = Sampling(max_tokens=32, temperature=0, until=".")
_FILTER_SAMPLING = Sampling(max_tokens=10, temperature=0, until=".")


class PlugIROptions(ChatIROptions):
    captioner: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    pool: int = Field(500, ge=1)
    clusters: int = Field(10, ge=1)
    questions: int = Field(5, ge=1)


class PlugIR:
    """A questioner that writes several questions from captions of candidates, and picks one."""

    def __init__(self, texts: TextVectors, options: PlugIROptions) -> None:
        self._texts, self._options, self.looks_at = texts, options, options.pool
        self._ask = PromptTemplate(
            options.prompt or "plugir_question", ["captions", "dialogue", "rejected"]
        )
        self._ask_blind = PromptTemplate("chatir", ["dialogue"])
        self._filter = PromptTemplate("plugir_filter", ["context", "question"])
        self._caption = PromptTemplate("plugir_caption", ["image"])
        self._model, self._captioner = options.open(), options.open(options.captioner)
        self._captions: dict[str, str] = {}

    def ask(self, observations: Sequence[Observation]) -> list[str]:
        pools = [self._pool(observation) for observation in observations]
        shown = [
            [
                observation.candidates.paths[i]
                for i in representatives(pool, self._options.clusters, observation.seed)
            ]
            for observation, pool in zip(observations, pools, strict=True)
        ]
        new = sorted({path for paths in shown for path in paths} - self._captions.keys())
        requests = [self._caption.request(image=Path(path)) for path in new]
        self._captions |= zip(
            new, self._captioner.complete(requests, _CAPTION_SAMPLING), strict=True
        )
        listings = [
            "\n".join(f"{n}. {self._captions[path]}" for n, path in enumerate(paths, 1))
            for paths in shown
        ]
        offered = self._unanswered_questions(observations, listings)
        return [self._choose(*each) for each in zip(observations, pools, offered, strict=True)]

    def _pool(self, observation: Observation) -> Floats:
        size = self._options.pool - POOL_SHRINKS_BY * len(observation.dialogue.turns)
        return observation.candidates.vectors[: max(size, POOL_SHRINKS_BY)]

    def _unanswered_questions(
        self, observations: Sequence[Observation], listings: Sequence[str]
    ) -> list[list[str]]:
        """Generate questions that each dialogue does not already answer.

        Each question gets three tries with its rejected versions fed back, then one with no
        captions.
        """
        slots = [(i, n) for i in range(len(observations)) for n in range(self._options.questions)]
        rejected: dict[tuple[int, int], str] = dict.fromkeys(slots, "")
        found = dict.fromkeys(slots, LAST_RESORT)
        for attempt in range(TRIES + 1):
            prompt = self._ask if attempt < TRIES else self._ask_blind
            requests = [
                prompt.request(
                    derive_seed(observations[i].seed, n, attempt),
                    captions=listings[i],
                    dialogue=transcript(observations[i].dialogue),
                    rejected=earlier,
                )
                for (i, n), earlier in rejected.items()
            ]
            questions = self._model.complete(requests, QUESTION_SAMPLING)
            checks = [
                self._filter.request(context=retrieval_text(observations[i].dialogue), question=q)
                for (i, _), q in zip(rejected, questions, strict=True)
            ]
            verdicts = self._model.complete(checks, _FILTER_SAMPLING)
            for slot, question, verdict in zip([*rejected], questions, verdicts, strict=True):
                if "uncertain" in verdict.lower():
                    found[slot] = question
                    del rejected[slot]
                else:
                    rejected[slot] += f"Already answered, do not ask: {question}\n"
        count = self._options.questions
        return [[found[i, n] for n in range(count)] for i in range(len(observations))]

    def _choose(self, observation: Observation, pool: Floats, questions: list[str]) -> str:
        context = retrieval_text(observation.dialogue)
        vectors = self._texts([context, *(f"{context} {question}" for question in questions)])
        tail = pool[KL_FROM_RANK - 1 :] if len(pool) > KL_FROM_RANK else pool
        return questions[least_kl_question(vectors @ tail.T)]


def representatives(pool: Floats, clusters: int, seed: int) -> list[int]:
    """Pick from each k-means cluster the item whose similarities to the pool have least entropy."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # duplicates
        labels = KMeans(min(clusters, len(pool)), random_state=seed).fit_predict(pool)
    entropies = entropy(softmax((pool @ pool.T).astype(np.float64), axis=1), axis=1)
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return sorted(int(group[entropies[group].argmin()]) for group in members)


def least_kl_question(cosines: Floats) -> int:
    """Return the index of the question with the least KL(p_context || p_context+question).

    Row 0 of `cosines` is for the context alone, and each later row for one question.
    """
    logs = log_softmax(cosines.astype(np.float64), axis=1)
    return int((np.exp(logs[0]) * (logs[0] - logs[1:])).sum(axis=1).argmin())
