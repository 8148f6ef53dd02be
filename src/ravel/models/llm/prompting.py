"""Reading prompt files, and filling them in to make chat requests.

Lines `[system]`, `[user]` and `[assistant]` separate the messages, and `{name}` marks a field. What
is filled in is never read as template.
"""

import re
from collections.abc import Collection
from pathlib import Path

from ravel.dialogue import Dialogue
from ravel.errors import RavelError
from ravel.files import read_text
from ravel.models.llm.chat import Message, Request

BUILT_IN = Path(__file__).parent / "prompts"

_ROLE = re.compile(r"^[ \t]*\[(system|user|assistant)\][ \t]*$", re.IGNORECASE | re.MULTILINE)
_FIELD = re.compile(r"\{(\w+)\}")

Filling = str | Path | tuple[str | Path, ...]


class PromptTemplate:
    """A prompt with fields to fill in, from a built-in prompt's name or a user's file.

    The prompt must use each of `fields`, and may use those that are `optional`.
    """

    def __init__(
        self, source: str | Path, fields: Collection[str], optional: Collection[str] = ()
    ) -> None:
        path = BUILT_IN / f"{source}.txt" if isinstance(source, str) else source
        text = read_text(path)
        if odd := (set(_FIELD.findall(text)) - set(optional)) ^ set(fields):
            wanted = ", ".join(f"{{{field}}}" for field in fields)
            raise RavelError(
                f"{path}: {{{min(odd)}}} is unknown or missing; the fields are {wanted}"
            )
        pieces = ["user", *_ROLE.split(text)]
        self._messages = [
            (role.lower(), _FIELD.split(re.sub(r"[ \t]+\n", "\n", body).strip()))
            for role, body in zip(pieces[::2], pieces[1::2], strict=True)
            if body.strip()
        ]

    def request(self, seed: int = 0, **fields: Filling) -> Request:
        """Fill in the fields with texts or pictures, and return the chat request."""
        messages = []
        for role, pieces in self._messages:
            parts: list[str | Path] = []
            for i, piece in enumerate(pieces):
                filling = fields[piece] if i % 2 else piece
                for part in filling if isinstance(filling, tuple) else (filling,):
                    if parts and isinstance(parts[-1], str) and isinstance(part, str):
                        parts[-1] += part
                    elif part:
                        parts.append(part)
            messages.append(Message(role, tuple(parts)))  # type: ignore[arg-type]
        return Request(tuple(messages), seed)


def transcript(dialogue: Dialogue) -> str:
    """Format a dialogue for a prompt: the description, then each question and its raw answer."""
    lines = [f"Witness: {dialogue.description}"]
    for turn in dialogue.turns:
        lines += [f"You: {turn.question}", f"Witness: {turn.answer or 'I cannot answer that.'}"]
    return "\n".join(" ".join(line.split()) for line in lines)
