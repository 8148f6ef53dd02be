"""The one engine for local generation, with or without pictures.

A prompt is computed once however many replies it gets, and from where it parts from the prompt
before it. Replies are decoded together, each from its own seed, and leave the batch as they end.
"""

import json
import operator
import random
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    DynamicCache,
)

from ravel.errors import RavelError
from ravel.files import read_text
from ravel.models.adapters import ADAPTERS
from ravel.models.chat import METER, Message, Request, Sampling, cut
from ravel.models.runtime import load_model, loading
from ravel.models.weights import locate, read_config
from ravel.pictures import read_picture

BATCH = 32  # replies decoded together
CACHED_PICTURES = 256
_NUCLEUS = 512  # tokens that are sorted first, which nearly always hold all of top-p
_PICTURE = "\0"  # holds a picture's place through the chat template

_Layers = list[tuple[Tensor, Tensor]]  # keys and values, [B, heads, T, D]


class Engine:
    def __init__(self, name: str, image_size: int | None = None) -> None:
        self.name, folder = name, locate(name)
        config = read_config(folder)
        self._adapter = ADAPTERS.get(config.get("model_type", ""))
        if "vision_config" in config and not self._adapter:
            raise RavelError(f"{name} cannot run locally ({', '.join(ADAPTERS)} can): serve it")
        auto = AutoModelForImageTextToText if self._adapter else AutoModelForCausalLM
        self.model = load_model(auto, folder)
        with loading(folder):
            self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
            if (template := folder / "chat_template.json").exists():
                self.tokenizer.chat_template = json.loads(read_text(template))["chat_template"]
            if not self.tokenizer.chat_template:
                raise ValueError("it has no chat template")
        ends = self.model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id}
        self._ends |= {self.tokenizer.get_added_vocab().get("<end_of_utterance>")}
        self._ends -= {None}
        self._special = re.compile(
            "|".join(map(re.escape, self.tokenizer.get_added_vocab())) or "$^"
        )
        self._image_size = image_size
        self._picture = lru_cache(CACHED_PICTURES)(self._embed_picture)
        self._last: tuple[list[object], _Layers] = ([], [])

    @torch.inference_mode()
    def complete(self, requests: Sequence[Request], sampling: Sampling) -> list[str]:
        batches = (requests[i : i + BATCH] for i in range(0, len(requests), BATCH))
        return [reply for batch in batches for reply in self._generate(batch, sampling)]

    def _generate(self, requests: Sequence[Request], sampling: Sampling) -> list[str]:
        prompts = {m: self._prefill(m) for m in sorted({r.messages for r in requests}, key=repr)}
        logits = torch.cat([prompts[request.messages][0] for request in requests])
        cache, mask = _left_padded([prompts[request.messages][1] for request in requests])
        lengths = mask.sum(dim=1).tolist()
        rngs = [random.Random(request.seed) for request in requests]
        replies: list[list[int]] = [[] for _ in requests]
        rows = list(range(len(requests)))
        logits[:, list(self._ends)] = -torch.inf  # as the paper does: no empty reply
        for step in range(1, sampling.max_tokens + 1):
            tokens = sample(logits, sampling, [rngs[row].random() for row in rows])
            going = []
            for i, (row, token) in enumerate(zip(rows, tokens.tolist(), strict=True)):
                if token not in self._ends:
                    replies[row].append(token)
                    if not (sampling.until and sampling.until in self.tokenizer.decode(token)):
                        going.append(i)
            if not going or step == sampling.max_tokens:
                break
            if len(going) < len(rows):
                kept = torch.tensor(going, device=mask.device)
                cache.batch_select_indices(kept)
                rows, tokens, mask = [rows[i] for i in going], tokens[kept], mask[kept]
            mask = torch.nn.functional.pad(mask, (0, 1), value=1)
            logits = self.model(
                inputs_embeds=self.model.get_input_embeddings()(tokens[:, None]),
                attention_mask=mask,
                position_ids=mask.sum(dim=1, keepdim=True) - 1,
                cache=cache,
            ).logits[:, -1]
        for length, reply in zip(lengths, replies, strict=True):
            METER.add(length, len(reply))
        texts = self.tokenizer.batch_decode(replies, skip_special_tokens=True)
        return [cut(text, sampling) for text in texts]

    def _prefill(self, messages: tuple[Message, ...]) -> tuple[Tensor, _Layers]:
        """The logits [1, V] after a prompt, and its keys and values."""
        marks, embeddings = self.embed_prompt(messages)
        if len(marks) > (limit := self.model.config.get_text_config().max_position_embeddings):
            raise RavelError(f"a prompt has {len(marks):,} tokens, and {self.name} reads {limit:,}")
        before, layers = self._last
        shared = sum(takewhile(bool, map(operator.eq, before, marks[:-1])))
        cache = DynamicCache(
            [(k[:, :, :shared], v[:, :, :shared]) for k, v in layers if shared] or None
        )
        output = self.model(inputs_embeds=embeddings[None, shared:], cache=cache, logits_to_keep=1)
        self._last = (marks, [(keys, values) for keys, values, _ in cache])
        return output.logits[:, -1], self._last[1]

    def embed_prompt(self, messages: Sequence[Message]) -> tuple[list[object], Tensor]:
        """What stands at each position (a token id, or a picture), and the embeddings [T, D]."""
        pictures = [
            part for message in messages for part in message.parts if isinstance(part, Path)
        ]
        if pictures and not self._adapter:
            raise RavelError(f"{self.name} reads only text, and this role shows it pictures")
        chat = [{"role": message.role, "content": self._content(message)} for message in messages]
        text = self.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        marks: list[object] = []
        pieces = []
        for between, picture in zip(text.split(_PICTURE), [*pictures, None], strict=True):
            marks += self.tokenizer.encode(between, add_special_tokens=False)
            pieces.append(self._embed_text(between))
            if picture:
                version = (picture, picture.stat().st_mtime_ns)
                pieces.append(self._picture(*version))
                marks += [version] * len(pieces[-1])
        return marks, torch.cat(pieces)

    def _content(self, message: Message) -> object:
        """Pictures stay where they stand, and a special token in anyone's text is broken up."""
        text = "".join(
            _PICTURE if isinstance(part, Path) else self._defused(part) for part in message.parts
        )
        return [{"type": "text", "text": text}] if self._adapter else text

    def _defused(self, text: str) -> str:
        return self._special.sub(lambda m: f"{m[0][0]} {m[0][1:]}", text.replace(_PICTURE, ""))

    def _embed_text(self, text: str) -> Tensor:
        ids = self.tokenizer.encode(text, add_special_tokens=False)
        tensor = torch.tensor(ids, dtype=torch.long, device=self.model.device)
        embeddings: Tensor = self.model.get_input_embeddings()(tensor)
        return embeddings

    def _embed_picture(self, path: Path, _mtime_ns: int) -> Tensor:
        assert self._adapter
        side = self._image_size or self.model.config.vision_config.image_size
        try:
            return self._adapter(self.model, self._embed_text, read_picture(path), side)
        except RuntimeError as error:
            raise RavelError(
                f"{self.name} cannot take pictures of {side} pixels: {error}"
            ) from error


def sample(logits: Tensor, sampling: Sampling, uniforms: Sequence[float]) -> Tensor:
    """Nucleus sampling, each row at its own point in [0, 1). [B, V] -> [B]."""
    if sampling.temperature == 0:
        return logits.argmax(dim=-1)
    chances = (logits.float() / sampling.temperature).softmax(dim=-1)
    points = torch.tensor(uniforms, device=logits.device)[:, None]
    order = None
    if sampling.top_p < 1:
        best, order = chances.topk(min(_NUCLEUS, chances.shape[-1]))
        if (best.sum(dim=-1) < sampling.top_p).any():
            best, order = chances.sort(descending=True)
        chances = best * (best.cumsum(dim=-1) - best < sampling.top_p)
    totals = chances.cumsum(dim=-1)
    picks = torch.searchsorted(totals, points * totals[:, -1:], right=True)
    picks = picks.clamp_max(totals.shape[-1] - 1)
    return (picks if order is None else order.gather(-1, picks))[:, 0]


def _left_padded(prompts: Sequence[_Layers]) -> tuple[DynamicCache, Tensor]:
    """One cache for prompts of different lengths, and its mask [B, T]."""
    lengths = [layers[0][0].shape[2] for layers in prompts]
    longest = max(lengths)

    def stack(tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat(
            [torch.nn.functional.pad(t, (0, 0, longest - t.shape[2], 0)) for t in tensors]
        )

    layers = [tuple(map(stack, zip(*layer, strict=True))) for layer in zip(*prompts, strict=True)]
    mask = torch.arange(longest) >= longest - torch.tensor(lengths)[:, None]
    return DynamicCache(layers), mask.long().to(layers[0][0].device)
