"""A vision-language model's verdict on a step (Table 7). It is never shown the ranks."""

import json
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from ravel.diagnosis.steps import Step
from ravel.dialogue import derive_seed
from ravel.models.llm.chat import Sampling
from ravel.models.llm.options import ModelOptions
from ravel.models.llm.prompting import PromptTemplate

DISCRIMINATIVE, USEFUL = "discriminative_attribute", "likely_useful_for_retrieval"

_FIELDS = tomllib.loads(Path(__file__).with_name("judge.toml").read_text(encoding="utf-8"))
FLAGS: dict[str, str] = _FIELDS["flags"]
TEXTS: dict[str, str] = _FIELDS["texts"]
_AS_JSON = "\n".join(
    [
        "Reply with one JSON object and nothing else. These keys take true or false:",
        *(f"{name}: {question}" for name, question in FLAGS.items()),
        "These take a short string:",
        *(f"{name}: {question}" for name, question in TEXTS.items()),
    ]
)
_T = TypeVar("_T")


class JudgeOptions(ModelOptions):
    """`style` is `json`, one request for a verdict, or `fields`, one for each of its fields.

    Small models cannot write JSON, and a local model reads what the requests share only once.
    """

    style: Literal["json", "fields"] | None = None
    tries: int = Field(3, ge=1, le=10)


class Verdict(BaseModel):
    """`fields` is None where the judge never gave a whole verdict. `malformed` counts replies."""

    id: str
    fields: dict[str, bool | str] | None
    malformed: int


class Judge:
    def __init__(self, options: JudgeOptions) -> None:
        wanted = ["candidates", "description", "history", "question", "answer", "task"]
        self._prompt, self._options = PromptTemplate(options.prompt or "judge", wanted), options
        self._model = options.open()

    def verdicts(self, steps: Sequence[Step]) -> list[Verdict]:
        malformed = dict.fromkeys(steps, 0)
        found: dict[Step, dict[str, Any] | None]
        if (self._options.style or ("json" if self._options.url else "fields")) == "json":
            told = self._ask(steps, {"": _AS_JSON}, 400, parse_verdict, malformed)
            found = {step: told[step].get("") for step in steps}
        else:
            closed = {name: f"{question} Answer yes or no." for name, question in FLAGS.items()}
            flags = self._ask(steps, closed, 2, parse_flag, malformed)
            texts = self._ask(steps, TEXTS, 24, lambda reply: reply or None, malformed)
            whole = {step: flags[step] | texts[step] for step in steps}
            found = {
                s: told if len(told) == len(FLAGS | TEXTS) else None for s, told in whole.items()
            }
        return [Verdict(id=s.id, fields=found[s], malformed=malformed[s]) for s in steps]

    def _ask(
        self,
        steps: Sequence[Step],
        tasks: dict[str, str],
        tokens: int,
        parse: Callable[[str], _T | None],
        malformed: dict[Step, int],
    ) -> dict[Step, dict[str, _T]]:
        """The first try is greedy. Later ones sample, or they would fail in the same way."""
        told: dict[Step, dict[str, _T]] = {step: {} for step in steps}
        for attempt in range(self._options.tries):
            pending = [(step, name) for step in steps for name in tasks if name not in told[step]]
            requests = [
                self._prompt.request(
                    derive_seed(step.id, name, attempt),
                    candidates=tuple(map(Path, step.candidates)),
                    description=step.dialogue.description,
                    history=" ".join(step.dialogue.questions) or "none",
                    question=step.turn.question,
                    answer=step.turn.answer,
                    task=tasks[name],
                )
                for step, name in pending
            ]
            replies = self._model.complete(requests, Sampling(tokens, 0.7 if attempt else 0))
            for (step, name), reply in zip(pending, replies, strict=True):
                if (value := parse(reply)) is None:
                    malformed[step] += 1
                else:
                    told[step][name] = value
        return told


def parse_flag(reply: str) -> bool | None:
    word = re.match(r"\W*(yes|no)\b", reply, re.IGNORECASE)
    return word[1].lower() == "yes" if word else None


def parse_verdict(reply: str) -> dict[str, bool | str] | None:
    """One object with every field, each of its type. A code fence about it does no harm."""
    try:
        told = json.loads(reply[reply.find("{") : reply.rfind("}") + 1])
    except (ValueError, RecursionError):
        return None
    kinds = dict.fromkeys(FLAGS, bool) | dict.fromkeys(TEXTS, str)
    whole = isinstance(told, dict) and all(type(told.get(n)) is kind for n, kind in kinds.items())
    return {name: told[name] for name in kinds} if whole else None
