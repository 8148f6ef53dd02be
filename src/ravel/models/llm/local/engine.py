"""The one engine that samples from a local model and scores replies, with or without pictures.

Both start from a `PrefixCache`, so a prompt is computed once however many replies it gets. Logits
are computed only where a reply's token follows.
"""

import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from ravel.errors import RavelError
from ravel.models.llm.chat import METER, Message, Request, Sampling, cut
from ravel.models.llm.local.architectures import ARCHITECTURES, Token
from ravel.models.llm.local.attention import has_plain_attention, install_attention
from ravel.models.llm.local.chat_template import ChatTemplate
from ravel.models.llm.local.cpu_linear import use_cpu_linear
from ravel.models.llm.local.cuda_graphs import GraphRecorder, StaticDecoding
from ravel.models.llm.local.image_cache import VisionTower
from ravel.models.llm.local.prefix_cache import PrefixCache
from ravel.models.llm.local.sampling import sample
from ravel.models.llm.local.speculative import NgramDrafter, SpeculativeDecoding
from ravel.models.pretrained import load_model, loading
from ravel.models.weights import locate, read_config

# The most that `complete` decodes together. Each prompt counts as the longest, with a full reply.
BATCH_REPLIES, BATCH_TOKENS = 128, 49_152

Tokens = Sequence[Token]


class Decoding(Protocol):
    def step(self, replies: Mapping[int, Sequence[int]]) -> tuple[Tensor, dict[int, int]]:
        """Compute what follows some of the unfinished replies, which are given by row.

        Returns hidden states [N, D], and for each row that is served, its place among them.
        """


class Engine:
    """A local chat model. A picture gets `image_size` pixels a side, and up to `image_tokens`."""

    def __init__(
        self,
        name: str,
        image_size: int | None = None,
        image_tokens: int | None = None,
        device: str | None = None,
        four_bit: bool = False,
    ) -> None:
        self.name, self.four_bit, folder = name, four_bit, locate(name)
        config = read_config(folder)
        architecture = ARCHITECTURES.get(config.get("model_type", ""))
        if "vision_config" in config and not architecture:
            known = ", ".join(ARCHITECTURES)
            raise RavelError(f"{name} cannot run locally ({known} can): serve it")
        auto = AutoModelForImageTextToText if architecture else AutoModelForCausalLM
        self.model = load_model(auto, folder, device, four_bit).requires_grad_(False)
        self.decoder: Any = self.model.get_decoder()
        if not has_plain_attention(self.decoder):
            raise RavelError(f"{name} cannot run locally, for its kind of attention: serve it")
        install_attention(self.decoder)
        use_cpu_linear(self.model)
        with loading(folder):
            ends = self.model.generation_config.eos_token_id
            self.template = ChatTemplate(folder, ends, architecture)
        self._vision = architecture and VisionTower(
            self.model, architecture, image_size, image_tokens
        )
        self._axes = architecture.axes if architecture else 1
        self._drafter = NgramDrafter(self.template.ends)
        self._recorder = GraphRecorder(self.decoder.device) if _can_capture(self.decoder) else None
        self._latest, self._lock = self.new_cache(), threading.Lock()

    def new_cache(self) -> PrefixCache:
        return PrefixCache(self.decoder, self._axes)

    def forget_drafts(self) -> None:
        """Make what is sampled next independent of earlier replies.

        Drafts change the shape of a pass, and in 16 bits its rounding can then change a sample.
        """
        if self.model.dtype != torch.float32:
            self._drafter = NgramDrafter(self.template.ends)

    def clear_cache(self) -> None:
        """Drop what `complete` has kept of its latest prompts."""
        self._latest = self.new_cache()

    def encode(
        self, messages: Sequence[Message], scales: Mapping[Path, Tensor] | None = None
    ) -> list[Token]:
        """Turn messages into a prompt's tokens. `scales` multiply some pictures' features."""
        tokens: list[Token] = []
        for part in self.template.prompt(messages):
            if not isinstance(part, Path):
                tokens.append(part)
            elif self._vision:
                tokens += self._vision.tokens(part, (scales or {}).get(part))
            else:
                raise RavelError(f"{self.name} reads only text, and this role shows it pictures")
        if len(tokens) > (limit := self.decoder.config.max_position_embeddings):
            raise RavelError(
                f"a prompt has {len(tokens):,} tokens, and {self.name} reads {limit:,}"
            )
        return tokens

    def complete(self, requests: Sequence[Request], sampling: Sampling) -> list[str]:
        """Reply to each request. A batch reuses what it shares with the batch before it."""
        texts = []
        for prompts, seeds in self._batches(requests, sampling.max_tokens):
            with self._lock:
                self._latest = self._latest.copy_for(prompts)
                replies = self.generate(self._latest, prompts, seeds, sampling)
            for prompt, reply in zip(prompts, replies, strict=True):
                METER.add(len(prompt), len(reply))
                texts.append(cut(self.template.text(reply), sampling))
        return texts

    @torch.no_grad()
    def generate(
        self,
        cache: PrefixCache,
        prompts: Sequence[Tokens],
        seeds: Sequence[int],
        sampling: Sampling,
        *,
        may_be_empty: bool = False,
    ) -> list[list[int]]:
        """Sample the ids of each reply, with its end token unless it was cut off."""
        ends, rngs = self.template.ends, [random.Random(seed) for seed in seeds]
        decoding = self._decoding(cache, [cache.add(p)[-1] for p in prompts], sampling.max_tokens)
        replies: list[list[int]] = [[] for _ in prompts]
        unfinished = dict(enumerate(replies))
        while unfinished:
            hidden, places = decoding.step(unfinished)
            logits = self._logits(hidden)[[*places.values()]]
            if not logits.amax(dim=-1).isfinite().all():
                raise RavelError(f"{self.name} gave logits that are not numbers")
            if not (may_be_empty or any(replies)):
                logits[:, list(ends)] = -torch.inf
            tokens = sample(logits, sampling, [rngs[row].random() for row in places])
            for row, token in zip(places, tokens.tolist(), strict=True):
                replies[row].append(token)
                self._drafter.learn(replies[row])
                stops = sampling.until and sampling.until in self.template.text([token])
                if stops or token in ends or len(replies[row]) == sampling.max_tokens:
                    del unfinished[row]
        return replies

    def log_probs(
        self,
        cache: PrefixCache,
        prompts: Sequence[Tokens],
        replies: Sequence[Sequence[int]],
        temperature: float = 1,
    ) -> Tensor:
        """Score each reply's tokens after its prompt, and 0 past its end. -> [replies, longest]."""
        before = [
            node
            for prompt, reply in zip(prompts, replies, strict=True)
            for node in cache.add([*prompt, *reply[:-1]])[-len(reply) :]
        ]
        rows = {node: row for row, node in enumerate(dict.fromkeys(before))}
        log_probs = (self._logits(cache.hidden([*rows])) / temperature).log_softmax(dim=-1)
        picked = log_probs[[rows[node] for node in before], [*chain(*replies)]]
        return pad_sequence([*picked.split([len(reply) for reply in replies])], batch_first=True)

    def _decoding(self, cache: PrefixCache, starts: Sequence[int], max_tokens: int) -> Decoding:
        if self._recorder:
            return StaticDecoding(cache, starts, max_tokens, self._recorder)
        return SpeculativeDecoding(cache, starts, self._drafter)

    def _logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.model.get_output_embeddings()(hidden).float()
        config = self.decoder.config  # Cohere, Granite and Gemma rescale after the head
        scale = getattr(config, "logit_scale", 1) / getattr(config, "logits_scaling", 1)
        logits = logits if scale == 1 else logits * scale
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = (logits / cap).tanh() * cap
        return logits

    def _batches(
        self, requests: Sequence[Request], max_tokens: int
    ) -> Iterator[tuple[list[Tokens], list[int]]]:
        prompts: list[Tokens] = []
        seeds: list[int] = []
        for request in requests:
            prompt = self.encode(request.messages)
            size = (len(prompts) + 1) * (max(map(len, [prompt, *prompts])) + max_tokens)
            if prompts and (len(prompts) == BATCH_REPLIES or size > BATCH_TOKENS):
                yield prompts, seeds
                prompts, seeds = [], []
            prompts.append(prompt)
            seeds.append(request.seed)
        if prompts:
            yield prompts, seeds


def _can_capture(decoder: Any) -> bool:
    """Tell whether a step fits a CUDA graph: experts and dynamic RoPE branch on the GPU's data."""
    rope = str(getattr(decoder.config, "rope_parameters", ""))
    branches = "dynamic" in rope or "longrope" in rope
    branches |= any("expert" in name for name, _ in decoder.named_parameters())
    return decoder.device.type == "cuda" and not branches
