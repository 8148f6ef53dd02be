"""A chat model behind an OpenAI-compatible API."""

import base64
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import openai

from ravel.errors import RavelError
from ravel.media.pictures import as_jpeg
from ravel.media.views import read_view
from ravel.models.disk_cache import Cache
from ravel.models.llm.chat import METER, Request, Sampling, cut

_OPENAI = "api.openai.com"


class RemoteModel:
    """A client of an OpenAI-compatible server, with concurrent requests and cached replies.

    The `openai` client does the retrying: it backs off, and waits as long as Retry-After says.
    `prices` are dollars for a million prompt tokens and a million reply tokens.
    """

    def __init__(
        self,
        name: str,
        url: str,
        *,
        key_env: str | None = None,
        concurrency: int = 16,
        timeout: float = 60,
        retries: int = 5,
        prices: tuple[float, float] = (0, 0),
        reasoning_effort: str | None = None,
    ) -> None:
        self._hosted = urlsplit(url).hostname == _OPENAI
        # OpenAI's key goes to OpenAI alone, unless the user names it.
        variable = key_env or ("OPENAI_API_KEY" if self._hosted else "RAVEL_API_KEY")
        self._key = os.environ.get(variable, "").strip()
        if not self._key and (key_env or self._hosted):
            raise RavelError(f"set the environment variable {variable} to the key for {url}")
        if not (self._key.isascii() and self._key.isprintable()):
            raise RavelError(f"{variable} holds characters that no key has")
        self._client = openai.OpenAI(
            base_url=url, api_key=self._key or "none", timeout=timeout, max_retries=retries
        )
        self._name, self._url, self._concurrency, self._prices = name, url, concurrency, prices
        self._extra = {"reasoning_effort": reasoning_effort} if reasoning_effort else {}
        self._cache = Cache("replies")

    def complete(self, requests: Sequence[Request], sampling: Sampling) -> list[str]:
        distinct = list(dict.fromkeys(requests))
        with ThreadPoolExecutor(self._concurrency) as pool:
            replies = pool.map(lambda request: self._reply(request, sampling), distinct)
            answered = dict(zip(distinct, replies, strict=True))
        return [cut(answered[request], sampling) for request in requests]

    def _reply(self, request: Request, sampling: Sampling) -> str:
        body = {
            "model": self._name,
            "messages": [{"role": m.role, "content": _content(m.parts)} for m in request.messages],
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": request.seed,
            # OpenAI's newer models refuse the older name, and most other servers know only that.
            "max_completion_tokens" if self._hosted else "max_tokens": sampling.max_tokens,
            **self._extra,
        }
        key = json.dumps([self._url, body])
        if (stored := self._cache.get([key]).get(key)) is not None:
            return stored.decode()
        text = self._send(body).encode(errors="replace")
        self._cache.put({key: text})
        return text.decode()

    def _send(self, body: dict[str, Any]) -> str:
        try:
            response = self._client.chat.completions.create(**body)
            text = response.choices[0].message.content or ""
            used = response.usage
            tokens = (int(used.prompt_tokens), int(used.completion_tokens)) if used else (0, 0)
            METER.add(*tokens, (tokens[0] * self._prices[0] + tokens[1] * self._prices[1]) / 1e6)
            return self._without_key(text)
        except openai.OpenAIError as error:
            cause = self._without_key(str(error))[:300]
            raise RavelError(f"{self._name} at {self._url} failed: {cause}") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise RavelError(f"{self._url} sent something that is not a chat completion") from None

    def _without_key(self, text: str) -> str:
        """Redact the API key, since some servers quote the key that they refuse.

        A short key is a placeholder such as `EMPTY`, and is left in.
        """
        return text.replace(self._key if len(self._key) > 7 else "\0", "[key]")


def _content(parts: Sequence[str | Path]) -> object:
    if all(isinstance(part, str) for part in parts):
        return "".join(map(str, parts))
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": _data_url(part)}}
        for part in parts
    ]


def _data_url(path: Path) -> str:
    """Re-encode a picture as a data URL, so that neither its name nor its EXIF data is sent."""
    jpeg = as_jpeg(read_view(path), quality=95)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
