"""What the roles ask of a language model, local or remote, and what it has cost."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    parts: tuple[str | Path, ...]  # texts and pictures


@dataclass(frozen=True)
class Request:
    """The reply depends on the messages, the sampling and the seed, and not on the batch."""

    messages: tuple[Message, ...]
    seed: int = 0


@dataclass(frozen=True)
class Sampling:
    """Every parameter is explicit: there is no top-k, and no model's own defaults apply."""

    max_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    until: str | None = None  # the reply ends with the first of these characters


class ChatModel(Protocol):
    def complete(self, requests: Sequence[Request], sampling: Sampling) -> list[str]: ...


class Meter:
    """Running totals over every model in this process. Cached replies cost nothing."""

    def __init__(self) -> None:
        self._totals = dict.fromkeys(("requests", "prompt_tokens", "reply_tokens", "dollars"), 0.0)
        self._lock = threading.Lock()

    def add(self, prompt_tokens: int, reply_tokens: int, dollars: float = 0) -> None:
        with self._lock:
            for name, amount in zip(
                self._totals, (1, prompt_tokens, reply_tokens, dollars), strict=True
            ):
                self._totals[name] += amount

    def read(self) -> dict[str, float]:
        return dict(self._totals)


METER = Meter()


def cut(text: str, sampling: Sampling) -> str:
    head, end, _ = text.partition(sampling.until) if sampling.until else (text, "", "")
    return (head + end).strip()
