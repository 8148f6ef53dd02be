"""The default witness, which quotes its memory and needs no model."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from ravel.dialogue import Memory, cleaning
from ravel.witnesses.answer_styles import misremembered, reworded, terse
from ravel.witnesses.scenes import phrases_for
from ravel.witnesses.vocabulary import DENIAL, Keywords, keywords, subjects

MAX_SENTENCES = 2
DO_NOT_KNOW = "I don't know."

_Probability = Annotated[float, Field(ge=0, le=1)]
_YES_NO_QUESTION = re.compile(
    r"\s*(is|are|was|were|does|do|did|has|have|had|could)\b", re.IGNORECASE
)


class ExtractiveWitness:
    """A witness that answers with at most two relevant sentences, or says that it does not know.

    `forgetful` is the probability that a sentence is forgotten for the whole dialogue, and
    `mistaken` the probability that a reply is false. With `scenes`, the memory is a photo's
    captions, and the answer is at most two of their phrases.
    """

    def __init__(
        self,
        terse: bool = False,
        reworded: bool = False,
        forgetful: _Probability = 0.0,
        mistaken: _Probability = 0.0,
        scenes: bool = False,
    ) -> None:
        self._scenes = scenes
        self._terse, self._reworded = terse, reworded
        self._forgetful, self._mistaken = forgetful, mistaken

    def answer(self, memories: Sequence[Memory], questions: Sequence[str]) -> list[str]:
        return [self._answer(*pair) for pair in zip(memories, questions, strict=True)]

    def _answer(self, memory: Memory, question: str) -> str:
        remembered = [
            sentence
            for sentence in split_sentences(memory.text)
            if random.Random(f"{memory.seed} {sentence}").random() >= self._forgetful
        ]
        rng = random.Random(f"{memory.seed} {question}")
        sentences = (phrases_for if self._scenes else relevant)(remembered, question)
        if rng.random() < self._mistaken and sentences:
            sentences[0] = misremembered(sentences[0], rng)
        if self._scenes:
            return ", ".join(sentences) or DO_NOT_KNOW
        verdict = _verdict(question, sentences)
        if self._terse:
            return terse(verdict, sentences, question)
        if self._reworded:
            return reworded(verdict, sentences, rng)
        if verdict is None:
            return " ".join(sentences) or DO_NOT_KNOW
        text = " ".join(sentences)
        start = text[0] if re.match(r"I\b", text) else text[0].lower()
        return f"{'Yes' if verdict else 'No'}, {start}{text[1:]}"


def split_sentences(text: str) -> list[str]:
    """Split a memory into sentences that each end in punctuation."""
    return [piece if piece[-1] in ".!?" else f"{piece}." for piece in cleaning.sentences(text)]


def relevant(sentences: Sequence[str], question: str) -> list[str]:
    """Pick the sentences that best answer a question, preferring affirmations to denials."""
    asked = replace(keywords(question), topics=subjects(question))
    # `wearing` widens `what is he wearing?`, but not `wearing on top?` or `is he wearing a tie?`.
    wider = asked.wider if asked.topics <= {"bag"} else frozenset()
    if asked.topics and not re.search(r"\b(and|or)\b", question):
        wider &= keywords("bag").wider
    if asked.others and not asked.topics and _YES_NO_QUESTION.match(question):
        wider = frozenset()

    def relevance(sentence: str) -> float:
        stated = keywords(sentence)
        named, shared = asked.topics & stated.topics, asked.others & stated.others
        if not (named or wider & stated.topics or (shared and not asked.topics)):
            loose = asked.aspects & stated.aspects and not (asked.topics or wider or asked.others)
            return 0.5 if loose else 0
        if not _has_what_is_asked(asked, stated, sentence, question):
            return 0
        shares = (
            len(asked.values & stated.values) + len(asked.aspects & stated.aspects) + len(shared)
        )
        return 1 + 2 * len(named) + shares / 4 + (0 if DENIAL.search(sentence) else 1.5)

    best_first = sorted(sentences, key=relevance, reverse=True)
    return [sentence for sentence in best_first[:MAX_SENTENCES] if relevance(sentence)]


def _has_what_is_asked(asked: Keywords, stated: Keywords, sentence: str, question: str) -> bool:
    """Tell whether a sentence gives the aspect that a question asks for.

    `A red top` does not answer `what pattern is the top?`, but does answer `what, and in what
    colour?`. A denial answers any question about the thing that was not there.
    """
    if not asked.aspects or asked.aspects & stated.aspects or DENIAL.search(sentence):
        return True
    return bool(re.search(r",? and\b", question) or {t for t, _ in asked.values} & stated.topics)


def _verdict(question: str, sentences: Sequence[str]) -> bool | None:
    """Answer yes or no, if the question allows it and the best sentence decides it."""
    if not sentences or not _YES_NO_QUESTION.match(question) or " or " in question:
        return None
    asked, stated = keywords(question), keywords(sentences[0])
    if DENIAL.search(sentences[0]):
        return False if asked.topics <= stated.topics else None
    if {name for name, _ in asked.values - stated.values} & {name for name, _ in stated.values}:
        return False
    return True if asked.values <= stated.values and asked.others <= stated.others else None
