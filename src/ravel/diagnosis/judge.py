"""Having a vision-language model judge questions (Table 7). It is never shown the ranks."""

import json
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from ravel.diagnosis.transitions import Transition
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


class JudgeOptions(ModelOptions):
    """The judge's model, and how it is asked.

    `style` is `json`, one request for a whole verdict, or `fields`, one for each of its fields.
    Small models cannot write JSON, and a local model reads what the requests share only once.
    """

    style: Literal["json", "fields"] | None = None
    tries: int = Field(3, ge=1, le=10)


class Verdict(BaseModel):
    """The judge's assessment of one transition.

    `fields` is None if it never gave a whole verdict. `malformed` counts its unusable replies.
    """

    id: str
    fields: dict[str, bool | str] | None
    malformed: int


class Judge:
    """A vision-language model that assesses a question from the candidates and the dialogue."""

    def __init__(self, options: JudgeOptions) -> None:
        wanted = ["candidates", "description", "history", "question", "answer", "task"]
        self._prompt, self._options = PromptTemplate(options.prompt or "judge", wanted), options
        self._model = options.open()

    def verdicts(self, transitions: Sequence[Transition]) -> list[Verdict]:
        malformed = dict.fromkeys(transitions, 0)
        found: dict[Transition, dict[str, Any] | None]
        if (self._options.style or ("json" if self._options.url else "fields")) == "json":
            parsed = self._ask(transitions, {"": _AS_JSON}, 400, parse_verdict, malformed)
            found = {transition: parsed[transition].get("") for transition in transitions}
        else:
            closed = {name: f"{question} Answer yes or no." for name, question in FLAGS.items()}
            flags = self._ask(transitions, closed, 2, parse_flag, malformed)
            texts = self._ask(transitions, TEXTS, 24, lambda reply: reply or None, malformed)
            whole = {
                transition: flags[transition] | texts[transition] for transition in transitions
            }
            found = {
                s: parsed if len(parsed) == len(FLAGS | TEXTS) else None
                for s, parsed in whole.items()
            }
        return [Verdict(id=s.id, fields=found[s], malformed=malformed[s]) for s in transitions]

    def _ask[T](
        self,
        transitions: Sequence[Transition],
        tasks: dict[str, str],
        tokens: int,
        parse: Callable[[str], T | None],
        malformed: dict[Transition, int],
    ) -> dict[Transition, dict[str, T]]:
        """Put each task to the model for each transition, and retry replies that cannot be parsed.

        The first try is greedy. Later ones sample, or they would fail in the same way.
        """
        parsed: dict[Transition, dict[str, T]] = {transition: {} for transition in transitions}
        for attempt in range(self._options.tries):
            pending = [
                (transition, name)
                for transition in transitions
                for name in tasks
                if name not in parsed[transition]
            ]
            requests = [
                self._prompt.request(
                    derive_seed(transition.id, name, attempt),
                    candidates=tuple(map(Path, transition.candidates)),
                    description=transition.dialogue.description,
                    history=" ".join(transition.dialogue.questions) or "none",
                    question=transition.turn.question,
                    answer=transition.turn.answer,
                    task=tasks[name],
                )
                for transition, name in pending
            ]
            replies = self._model.complete(requests, Sampling(tokens, 0.7 if attempt else 0))
            for (transition, name), reply in zip(pending, replies, strict=True):
                if (value := parse(reply)) is None:
                    malformed[transition] += 1
                else:
                    parsed[transition][name] = value
        return parsed


def parse_flag(reply: str) -> bool | None:
    """Parse a reply that starts with yes or no. Return None for any other."""
    word = re.match(r"\W*(yes|no)\b", reply, re.IGNORECASE)
    return word[1].lower() == "yes" if word else None


def parse_verdict(reply: str) -> dict[str, bool | str] | None:
    """Parse a JSON verdict, which may be in a code fence. Return None if a field is wrong."""
    try:
        parsed = json.loads(reply[reply.find("{") : reply.rfind("}") + 1])
    except (ValueError, RecursionError):
        return None
    kinds = dict.fromkeys(FLAGS, bool) | dict.fromkeys(TEXTS, str)
    whole = isinstance(parsed, dict) and all(
        type(parsed.get(n)) is kind for n, kind in kinds.items()
    )
    return {name: parsed[name] for name in kinds} if whole else None
