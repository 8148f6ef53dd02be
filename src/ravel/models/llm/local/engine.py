"""The one engine that samples from a local model and scores replies, with or without pictures.

Both work on a `PrefixCache`, so a prompt is computed once however many replies it gets. Logits are
computed only where a reply's token follows, and a reply that has ended costs nothing more.
"""

import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from ravel.errors import RavelError
from ravel.models.llm.chat import METER, Message, Request, Sampling, cut
from ravel.models.llm.local.architectures import ARCHITECTURES, Token
from ravel.models.llm.local.chat_template import Template
from ravel.models.llm.local.image_cache import Vision
from ravel.models.llm.local.prefix_cache import ATTENTION, PrefixCache, supports_prefix_cache
from ravel.models.llm.local.sampling import sample
from ravel.models.llm.local.speculative import NgramDrafter
from ravel.models.pretrained import load_model, loading, quicken_small_products
from ravel.models.weights import locate, read_config

BATCH_REPLIES, BATCH_TOKENS = 128, 32_768  # the most that `complete` decodes together

Tokens = Sequence[Token]


class Engine:
    """`image_size` is the pixels that the vision tower gets, `image_tokens` the most it gives."""

    def __init__(
        self,
        name: str,
        image_size: int | None = None,
        image_tokens: int | None = None,
        device: str | None = None,
        four_bit: bool = False,
    ) -> None:
        self.name, folder = name, locate(name)
        config = read_config(folder)
        adapter = ARCHITECTURES.get(config.get("model_type", ""))
        if "vision_config" in config and not adapter:
            raise RavelError(
                f"{name} cannot run locally ({', '.join(ARCHITECTURES)} can): serve it"
            )
        auto = AutoModelForImageTextToText if adapter else AutoModelForCausalLM
        self.model = load_model(auto, folder, device, four_bit).requires_grad_(False)
        self.decoder: Any = self.model.get_decoder()
        if not supports_prefix_cache(self.decoder):
            raise RavelError(f"{name} cannot run locally, for its kind of attention: serve it")
        self.decoder.config._attn_implementation = ATTENTION
        quicken_small_products(self.model)
        with loading(folder):
            self.template = Template(folder, self.model.generation_config.eos_token_id, adapter)
        self._vision = adapter and Vision(self.model, adapter, image_size, image_tokens)
        self._axes = adapter.axes if adapter else 1
        self._drafts = NgramDrafter(self.template.ends)
        self._latest, self._lock = self.tree(), threading.Lock()

    def tree(self) -> PrefixCache:
        """An empty tree. What it computes holds only while the weights stay as they are."""
        return PrefixCache(self.decoder, self._axes)

    def forget(self) -> None:
        """Drop what `complete` has kept of its latest prompts."""
        self._latest = self.tree()

    def encode(
        self, messages: Sequence[Message], scales: Mapping[Path, Tensor] | None = None
    ) -> list[Token]:
        """`scales` multiply some pictures' features."""
        marks: list[Token] = []
        for token in self.template.prompt(messages):
            if not isinstance(token, Path):
                marks.append(token)
            elif self._vision:
                marks += self._vision.patches(token, (scales or {}).get(token))
            else:
                raise RavelError(f"{self.name} reads only text, and this role shows it pictures")
        if len(marks) > (limit := self.decoder.config.max_position_embeddings):
            raise RavelError(f"a prompt has {len(marks):,} tokens, and {self.name} reads {limit:,}")
        return marks

    def complete(self, requests: Sequence[Request], sampling: Sampling) -> list[str]:
        """Each batch starts from what it shares with the batch before it."""
        texts = []
        for prompts, seeds in self._batches(requests):
            with self._lock:
                self._latest = self._latest.serving(prompts)
                replies = self.generate(self._latest, prompts, seeds, sampling)
            for prompt, reply in zip(prompts, replies, strict=True):
                METER.add(len(prompt), len(reply))
                texts.append(cut(self.template.text(reply), sampling))
        return texts

    @torch.no_grad()
    def generate(
        self,
        tree: PrefixCache,
        prompts: Sequence[Tokens],
        seeds: Sequence[int],
        sampling: Sampling,
        *,
        may_be_empty: bool = False,
    ) -> list[list[int]]:
        """The sampled ids of each reply, with its end token unless it was cut off."""
        ends, rngs = self.template.ends, [random.Random(seed) for seed in seeds]
        replies: list[list[int]] = [[] for _ in prompts]
        going = {row: tree.add(prompt)[-1] for row, prompt in enumerate(prompts)}
        while going:
            ready = {row: node for row, node in going.items() if tree.is_computed(node)}
            if not (ready and any(replies)):
                self._drafts.extend(tree, {node: replies[row] for row, node in going.items()})
                ready = dict(going)
            logits, places = self._logits(tree, [*ready.values()])
            if not (may_be_empty or any(replies)):
                logits[:, list(ends)] = -torch.inf
            tokens = sample(logits[places], sampling, [rngs[row].random() for row in ready])
            for (row, node), token in zip(ready.items(), tokens.tolist(), strict=True):
                replies[row].append(token)
                self._drafts.learn(replies[row])
                stops = sampling.until and sampling.until in self.template.text([token])
                if stops or token in ends or len(replies[row]) == sampling.max_tokens:
                    del going[row]
                else:
                    (going[row],) = tree.add([token], node)
        return replies

    def log_probs(
        self,
        tree: PrefixCache,
        prompts: Sequence[Tokens],
        replies: Sequence[Sequence[int]],
        temperature: float = 1,
    ) -> Tensor:
        """Of each reply's tokens after its prompt, and 0 past its end. -> [replies, longest]."""
        before = [
            node
            for prompt, reply in zip(prompts, replies, strict=True)
            for node in tree.add([*prompt, *reply[:-1]])[-len(reply) :]
        ]
        logits, places = self._logits(tree, before)
        picked = (logits / temperature).log_softmax(dim=-1)[places, [*chain(*replies)]]
        return pad_sequence([*picked.split([len(reply) for reply in replies])], batch_first=True)

    def _logits(self, tree: PrefixCache, nodes: Sequence[int]) -> tuple[Tensor, list[int]]:
        """Logits [distinct nodes, V], and the row of each node."""
        rows = {node: row for row, node in enumerate(dict.fromkeys(nodes))}
        logits = self.model.get_output_embeddings()(tree.hidden([*rows])).float()
        config = self.decoder.config  # Cohere, Granite and Gemma rescale after the head
        scale = getattr(config, "logit_scale", 1) / getattr(config, "logits_scaling", 1)
        logits = logits if scale == 1 else logits * scale
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = (logits / cap).tanh() * cap
        return logits, [rows[node] for node in nodes]

    def _batches(self, requests: Sequence[Request]) -> Iterator[tuple[list[Tokens], list[int]]]:
        prompts: list[Tokens] = []
        for done, request in enumerate(requests, 1):
            prompts.append(self.encode(request.messages))
            full = len(prompts) == BATCH_REPLIES or sum(map(len, prompts)) >= BATCH_TOKENS
            if full or done == len(requests):
                yield prompts, [each.seed for each in requests[done - len(prompts) : done]]
                prompts = []
