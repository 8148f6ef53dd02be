"""Labelling pictures with a vision-language model.

The model names what each picture shows, then answers the bank's questions about it, one at a time:
a small model can do that where it cannot write a whole description.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field

from ravel.dialogue import Dialogue, Turn, why_invalid
from ravel.dialogue.cleaning import sentences
from ravel.dialogue.conduct import screen
from ravel.models.llm.chat import Sampling
from ravel.models.llm.options import ModelOptions
from ravel.models.llm.prompting import PromptTemplate
from ravel.reading.bank import KIND, Bank, Slot
from ravel.reading.dialogue_state import Reading
from ravel.reading.facts import Fact, listed_fact, settles
from ravel.reading.mentions import Mention
from ravel.reading.reader import read_dialogue
from ravel.reading.sought import bank_named_in

SENTENCE_WORDS = 4  # a shorter reply is rewritten as a sentence
_ANYONE, _WHO, _WHAT = (
    "Is there a person in the picture?",
    "Is it a man or a woman?",
    "What is this?",
)
_FRAME = re.compile(
    r"^((this|it|that) is |these are )?(an? (picture|photo|image) of )?", re.IGNORECASE
)


class LabellerOptions(ModelOptions):
    """The labelling model, the number of questions for each picture and the length of a reply."""

    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    questions: int = Field(6, ge=1, le=100)
    max_tokens: int = Field(32, ge=1, le=4096)


class Label(BaseModel):
    """One picture's description, and its question and answer pairs.

    An empty description means that the model could tell nothing of the picture.
    """

    digest: str
    description: str
    pairs: list[tuple[str, str]]


class Labeller:
    """A vision-language model that describes pictures by answering a bank's questions."""

    def __init__(self, options: LabellerOptions, banks: Sequence[Bank]) -> None:
        self._prompt = PromptTemplate(options.prompt or "describe", ["image", "question"])
        self._sampling, self._questions = Sampling(options.max_tokens, 0), options.questions
        self._model, self._banks = options.open(), banks

    def label(self, pictures: Mapping[str, Path]) -> list[Label]:
        """Label pictures, given by digest. Each question depends on the answers so far."""
        dialogues = {digest: Dialogue(text) for digest, text in self._describe(pictures).items()}
        labels = {
            d: Label(digest=d, description=dialogues[d].description, pairs=[]) for d in dialogues
        }
        for _ in range(self._questions):
            asked = {
                d: q
                for d in dialogues
                if labels[d].description and (q := self._next_question(dialogues[d]))
            }
            for digest, reply in self._ask(pictures, asked).items():
                before = self._read(dialogue := dialogues[digest])
                dialogues[digest] = replace(
                    dialogue, turns=(*dialogue.turns, Turn(asked[digest], reply))
                )
                if answer := _as_sentences(reply, before, self._read(dialogues[digest])):
                    labels[digest].pairs.append((asked[digest], answer))
        return [*labels.values()]

    def _ask(self, pictures: Mapping[str, Path], questions: Mapping[str, str]) -> dict[str, str]:
        """Ask about each picture, and return each reply's first sentence, screened for conduct."""
        requests = [
            self._prompt.request(image=pictures[digest], question=question)
            for digest, question in questions.items()
        ]
        replies = self._model.complete(requests, self._sampling) if requests else []
        return {
            digest: next(iter(sentences(screen(reply)[0])), "")
            for digest, reply in zip(questions, replies, strict=True)
        }

    def _read(self, dialogue: Dialogue) -> Reading:
        bank = bank_named_in(dialogue.description, self._banks) or self._banks[0]
        return read_dialogue(dialogue, bank)

    def _describe(self, pictures: Mapping[str, Path]) -> dict[str, str]:
        """Name the subject of each picture, and leave its details to the questions.

        A small model sees a person in any garment, so it is asked whether there is one only if it
        names no kind of thing that a bank lists.
        """
        what = self._ask(pictures, dict.fromkeys(pictures, _WHAT))
        facts = {digest: self._subject(reply) for digest, reply in what.items()}
        unclear = {digest: _ANYONE for digest, fact in facts.items() if not (fact and fact.thing)}
        anyone = self._ask(pictures, unclear)
        people = {digest: _WHO for digest in anyone if anyone[digest].lower().startswith("yes")}
        facts |= {digest: self._subject(who) for digest, who in self._ask(pictures, people).items()}
        return {d: f"{fact.text.capitalize()}." if fact else "" for d, fact in facts.items()}

    def _subject(self, reply: str) -> Fact | None:
        """Read the subject from a reply. Its `thing` is None unless a bank lists the noun."""
        reading = self._read(Dialogue(_FRAME.sub("", reply)))
        facts = [fact for fact in reading.facts if fact.present]
        for fact in facts:
            if settles(fact, reading.bank).get(Slot(reading.bank.subject, KIND)):
                return listed_fact(reading.bank, fact.head.noun)
        return replace(facts[0], mentions=(Mention(None),)) if facts else None

    def _next_question(self, dialogue: Dialogue) -> str | None:
        """Choose the valid question whose answer a witness is most likely to remember."""
        questions = sorted(self._read(dialogue).askable(), key=lambda question: -question.recall)
        return next(
            (q.text for q in questions if not why_invalid(q.text, dialogue.questions)), None
        )


def _as_sentences(reply: str, before: Reading, after: Reading) -> str:
    """Turn a reply into the whole sentences that a witness quotes: `I saw a blue jacket.`

    A reply that settles nothing of the bank is dropped: from a small model, it is mostly babble.
    """
    new = [fact for fact in after.facts if fact not in before.facts]
    if not (new := [fact for fact in new if any(settles(fact, after.bank).values())]):
        return ""
    if len(reply.split()) >= SENTENCE_WORDS and reply.endswith((".", "!")):
        return reply
    return " ".join(_sentence(fact) for fact in new)


def _sentence(fact: Fact) -> str:
    return f"It was {fact}." if fact.scene else f"I saw {replace(fact, sure=True)}."
