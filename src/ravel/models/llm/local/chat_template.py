"""A model's chat template and tokenizer: from messages to tokens, and back."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from ravel.files import read_json
from ravel.models.llm.chat import Message
from ravel.models.llm.local.architectures import Architecture

_PICTURE = "\0"  # holds a picture's place through the chat template


class ChatTemplate:
    """Turns messages into tokens and back. A text-only model has no `architecture`."""

    def __init__(
        self, folder: Path, ends: int | list[int] | None, architecture: Architecture | None
    ) -> None:
        self._architecture = architecture
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        if (file := folder / "chat_template.json").exists():
            self.tokenizer.chat_template = read_json(file)["chat_template"]
        if not self.tokenizer.chat_template:
            raise ValueError("it has no chat template")
        special = self.tokenizer.get_added_vocab()
        self._special = re.compile("|".join(map(re.escape, special)) or "$^")
        named = [self.tokenizer.eos_token_id, special.get("<end_of_utterance>")]
        listed = ends if isinstance(ends, list) else [ends]
        self.ends = {token for token in (*listed, *named) if token is not None}
        after_turn = self._render([Message("user", (Path(),))]).partition(_PICTURE)[2]
        self._end = next(token for token in (*self._ids(after_turn), *named) if token in self.ends)
        self._lead = "" if after_turn[-1:].isspace() else " "

    def prompt(self, messages: Sequence[Message]) -> list[int | Path]:
        """Render messages as token ids, with each picture's path where it stands."""
        pictures = [p for message in messages for p in message.parts if isinstance(p, Path)]
        texts = self._render(messages).split(_PICTURE)
        tokens: list[int | Path] = [*self._ids(texts[0])]
        for picture, text in zip(pictures, texts[1:], strict=True):
            tokens += [picture, *self._ids(text)]
        return tokens

    def reply(self, text: str) -> list[int]:
        """Return the ids that the model would sample to say `text` and stop."""
        return [*self._ids(self._lead + self._defused(text)), self._end]

    def text(self, ids: Sequence[int]) -> str:
        kept = [token for token in ids if token not in self.ends]
        return str(self.tokenizer.decode(kept, skip_special_tokens=True))

    def _render(self, messages: Sequence[Message]) -> str:
        chat = [{"role": message.role, "content": self._content(message)} for message in messages]
        text = self.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        return str(text)

    def _content(self, message: Message) -> object:
        """Render a message, with its pictures in place and any special token broken up."""
        architecture = self._architecture
        picture = (
            f"{architecture.before}{_PICTURE}{architecture.after}" if architecture else _PICTURE
        )
        text = "".join(
            picture if isinstance(part, Path) else self._defused(part) for part in message.parts
        )
        return [{"type": "text", "text": text}] if architecture else text

    def _defused(self, text: str) -> str:
        text = text.replace(_PICTURE, "").encode(errors="replace").decode()
        return self._special.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))
