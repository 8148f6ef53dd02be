"""A chat model behind an OpenAI-compatible API."""

import base64
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from time import sleep, time
from typing import Any
from urllib.parse import urlsplit

import openai

from ravel.errors import RavelError
from ravel.media.pictures import as_jpeg
from ravel.media.views import read_view
from ravel.models.disk_cache import Cache
from ravel.models.llm.chat import METER, Request, Sampling, cut
from ravel.progress import duration, note

_OPENAI = "api.openai.com"
_CLIENTS_PATIENCE, MAX_WAIT = 120, 3600  # seconds of a Retry-After
# Some chat templates open the part themselves, and a reply that is cut off never closes it.
_THINKING = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_WHOLE_SENTENCES = re.compile(r".*[.!?](?=\s|\Z)", re.DOTALL)


class _NoAnswer(Exception):
    """A reply is empty, refused or cut off."""


class RemoteModel:
    """A client of an OpenAI-compatible server, with concurrent requests and cached replies.

    The `openai` client does the retrying: it backs off, and waits as long as Retry-After says. It
    gives up on a wait of over two minutes, which is then sat out here.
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
        add_fields: Mapping[str, Any] | None = None,
        drop_fields: Collection[str] = (),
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
        if not self._hosted:  # which the client has taken from OpenAI's variables
            self._client.organization = self._client.project = None
        self._name, self._url, self._concurrency, self._prices = name, url, concurrency, prices
        self._extra, self._dropped = add_fields or {}, drop_fields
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
        body = {name: value for name, value in body.items() if name not in self._dropped}
        key = json.dumps([self._url, body])
        if stored := _THINKING.sub("", self._cache.get([key]).get(key, b"").decode()).strip():
            return stored
        text = self._send(body, sampling).encode(errors="replace")
        self._cache.put({key: text})
        return text.decode()

    def _send(self, body: dict[str, Any], sampling: Sampling) -> str:
        try:
            response = self._post(body)
            used = response.usage
            tokens = (int(used.prompt_tokens), int(used.completion_tokens)) if used else (0, 0)
            METER.add(*tokens, (tokens[0] * self._prices[0] + tokens[1] * self._prices[1]) / 1e6)
            return self._without_key(_answer_in(response.choices[0], sampling))
        except (openai.OpenAIError, _NoAnswer) as error:
            cause = self._without_key(str(error))[:300]
            raise RavelError(f"{self._name} at {self._url} failed: {cause}") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise RavelError(f"{self._url} sent something that is not a chat completion") from None

    def _post(self, body: dict[str, Any]) -> Any:
        for left in range(self._client.max_retries, -1, -1):
            try:
                return self._client.chat.completions.create(
                    model=self._name, messages=body["messages"], extra_body=body
                )
            except openai.APIStatusError as error:
                wait = _seconds_until(error.response.headers.get("retry-after", ""))
                if not (left and _CLIENTS_PATIENCE < wait <= MAX_WAIT):
                    raise
                note(f"{self._url} asks for a pause of {duration(wait)}. Waiting.")
                sleep(wait)

    def _without_key(self, text: str) -> str:
        """Redact the API key, since some servers quote the key that they refuse.

        A short key is a placeholder such as `EMPTY`, and is left in.
        """
        return text.replace(self._key if len(self._key) > 7 else "\0", "[key]")


def _answer_in(choice: Any, sampling: Sampling) -> str:
    """Take the answer from a reply: without its thinking, and if cut off, its whole sentences."""
    refusal, ending = choice.message.refusal, choice.finish_reason
    if refusal or ending == "content_filter":
        raise _NoAnswer(f"it refused to answer: {refusal or 'its content filter stopped it'}")
    text = _THINKING.sub("", choice.message.content or "").strip()
    if ending == "length" and not (text and sampling.may_be_cut):
        if not (whole := _WHOLE_SENTENCES.match(text)):
            raise _NoAnswer(
                "its reply was cut off at the limit of tokens. Raise max_tokens, or if it is a "
                "reasoning model, lower its reasoning_effort"
            )
        return whole[0]
    if not text:
        raise _NoAnswer("its reply was empty")
    return text


def _seconds_until(retry_after: str) -> float:
    """Read a Retry-After header, which holds seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time()
    return 0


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
