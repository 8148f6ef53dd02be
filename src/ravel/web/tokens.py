"""The token that every request to the server needs."""

import os
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from ravel.errors import RavelError
from ravel.files import cache_folder, read_text, replacing

_TOKEN = r"[A-Za-z0-9_.~-]{16,}"


@dataclass
class Tokens:
    """A server's `lasting` token, and `tickets` that each open its page once."""

    lasting: str
    tickets: set[str] = field(default_factory=set)

    def admit(self, given: str) -> bool:
        def matches(token: str) -> bool:
            return secrets.compare_digest(given.encode(errors="replace"), token.encode())

        ticket = next(filter(matches, self.tickets), "")
        self.tickets.discard(ticket)
        return bool(ticket) or matches(self.lasting)


def token_file() -> Path:
    return cache_folder() / "token"


def new_token() -> str:
    return secrets.token_urlsafe(24)


def server_token() -> str:
    """Return `$RAVEL_TOKEN`, or else the token in a private file, which is made on first use.

    It outlasts a restart, so that open pages go on working.
    """
    if token := os.environ.get("RAVEL_TOKEN"):
        if not re.fullmatch(_TOKEN, token):
            raise RavelError("RAVEL_TOKEN must be at least 16 letters, digits, `-` or `_`")
        return token
    file = token_file()
    if file.exists() and re.fullmatch(_TOKEN, kept := read_text(file).strip()):
        return kept
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with replacing(file, private=True) as written:
        written.write((token := new_token()).encode())
    return token
