"""The options by which a role names its language model."""

import json
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator

from ravel.models.llm.chat import ChatModel
from ravel.models.training_outputs import base_of
from ravel.models.weights import canonical_name, locate

if TYPE_CHECKING:
    from ravel.models.llm.local.engine import Engine


class ModelOptions(BaseModel):
    """Names a model and how to reach it. With no `url` it runs here, and nothing is sent out."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str
    prompt: Path | None = None
    image_size: int | None = Field(None, ge=16, le=2048)
    image_tokens: int | None = Field(None, ge=1, le=4096)
    device: str | None = None
    four_bit: bool = False
    url: str | None = None
    key_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    concurrency: int = Field(16, ge=1, le=256)
    timeout: float = Field(60, gt=0)
    retries: int = Field(5, ge=0, le=20)
    prompt_price: float = Field(0, ge=0)
    reply_price: float = Field(0, ge=0)
    reasoning_effort: str | None = None
    add_fields: dict[str, Any] = {}
    drop_fields: tuple[str, ...] = ()

    @field_validator("add_fields", mode="before")
    @classmethod
    def _from_json(cls, fields: object) -> object:
        return json.loads(fields) if isinstance(fields, str) else fields

    @field_validator("drop_fields", mode="before")
    @classmethod
    def _listed(cls, names: object) -> object:
        return names.replace(",", " ").split() if isinstance(names, str) else names

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "http://local")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("it must start with http:// or https://")
        if parts.username or parts.password or parts.query:
            raise ValueError("it is saved with the run, so put the key in RAVEL_API_KEY instead")
        return url

    def open(self, name: str | None = None) -> ChatModel:
        """Open the model, or another of this `name` in the same place."""
        if self.url is None:
            shown = (self.image_size, self.image_tokens)
            return load_engine(
                canonical_name(name or self.model), *shown, self.device, self.four_bit
            )
        from ravel.models.llm.remote import RemoteModel

        effort = {"reasoning_effort": self.reasoning_effort} if self.reasoning_effort else {}
        return RemoteModel(
            name or self.model,
            self.url,
            key_env=self.key_env,
            concurrency=self.concurrency,
            timeout=self.timeout,
            retries=self.retries,
            prices=(self.prompt_price, self.reply_price),
            add_fields=effort | self.add_fields,
            drop_fields=self.drop_fields,
        )


@lru_cache(maxsize=3)
def load_engine(
    name: str, image_size: int | None, image_tokens: int | None, device: str | None, four_bit: bool
) -> "Engine":
    """Load a model, or a PEFT adapter on its base. Roles that name the same one share it."""
    from ravel.models.llm.local.engine import Engine

    base = base_of(folder := locate(name))
    engine = Engine(base or name, image_size, image_tokens, device, four_bit)
    if base:
        from ravel.models.llm.local.lora import Lora

        Lora(engine, folder).prepare_for_inference()
    return engine
