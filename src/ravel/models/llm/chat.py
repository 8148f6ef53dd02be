"""The interface to a chat model, local or remote, and a meter of its tokens and cost."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol


@dataclass(frozen=True)
class Message:
    """One message of a chat, made of texts and the paths of pictures."""

    role: Literal["system", "user", "assistant"]
    parts: tuple[str | Path, ...]  # texts and pictures


@dataclass(frozen=True)
class Request:
    """A chat to complete. Its reply depends on the seed and the sampling, not on the batch."""

    messages: tuple[Message, ...]
    seed: int = 0


@dataclass(frozen=True)
class Sampling:
    """Sampling parameters. There is no top-k, and a model's own defaults never apply."""

    max_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    until: str | None = None  # the reply ends with the first of these characters
    may_be_cut: bool = False  # the method counts a reply that reaches `max_tokens` as it stands


class ChatModel(Protocol):
    """A model that writes one reply for each request in a batch."""

    def complete(self, requests: Sequence[Request], sampling: Sampling) -> list[str]: ...


class Meter:
    """A count of requests, tokens and dollars over all models. Cached replies are not counted."""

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
    """Cut a reply after the first `sampling.until`, and strip the space around it."""
    head, end, _ = text.partition(sampling.until) if sampling.until else (text, "", "")
    return (head + end).strip()
