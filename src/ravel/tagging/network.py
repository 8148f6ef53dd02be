"""The tagger's forward pass, in numpy: a small BERT encoder with a linear head for each output."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ravel.tagging.labels import Context
from ravel.tagging.tokens import Token, tokenize

WEIGHTS = Path(__file__).parent / "weights"
LAYERS, ATTENTION_HEADS, MAX_PIECES = 6, 12, 512
TOKEN_HEADS, TEXT_HEADS = ("act", "flags", "protected"), ("language", "sought")
PIECES = "embeddings.word_embeddings.weight"

Floats = NDArray[np.float32]


class Inputs(NamedTuple):
    """A text's subword `ids`, whether each is in the question too, and each token's first one."""

    ids: list[int]
    asked: list[int]
    firsts: list[int]


def encode(tokenizer: Tokenizer, text: str, tokens: Sequence[Token], question: str) -> Inputs:
    encoding, in_question = tokenizer.encode(text), {token.key for token in tokenize(question)}
    ends = [end for _, end in encoding.offsets[1:-1]]
    firsts = [1 + bisect_right(ends, token.start) for token in tokens]
    shared = {i for i, token in zip(firsts, tokens, strict=True) if token.key in in_question}
    return Inputs(encoding.ids, [int(i in shared) for i in range(len(encoding.ids))], firsts)


class Network:
    """The trained weights in a folder. A matrix is stored as integers, with a step for each row."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        stored = {**np.load(folder / "pieces.npz"), **np.load(folder / "layers.npz")}
        self._pieces, self._steps = stored.pop(PIECES), stored.pop(f"{PIECES}.step")
        self._weights: dict[str, Floats] = {
            name: np.multiply(weight, stored.get(f"{name}.step", 1), dtype=np.float32)
            for name, weight in stored.items()
        }

    def logits(
        self, text: str, tokens: Sequence[Token], context: Context, question: str
    ) -> dict[str, Floats]:
        """Run on one text. Token heads give [tokens, classes], and text heads [classes]."""
        ids, asked, firsts = encode(self._tokenizer, text, tokens, question)
        inputs = self._pieces[ids] * self._steps[ids] + self._weights["asked.weight"][asked]
        inputs += self._weights["context.weight"][context.value - 1]
        windows = (inputs[start : start + MAX_PIECES] for start in range(0, len(ids), MAX_PIECES))
        states = np.concatenate([*map(self._encoder, windows)])
        read = dict.fromkeys(TOKEN_HEADS, states[firsts])
        read |= dict.fromkeys(TEXT_HEADS, states.mean(axis=0))
        return {name: self._linear(f"heads.{name}", given) for name, given in read.items()}

    def _encoder(self, inputs: Floats) -> Floats:
        positions = self._weights["embeddings.position_embeddings.weight"][: len(inputs)]
        kind = self._weights["embeddings.token_type_embeddings.weight"][0]
        states = self._norm("embeddings", inputs + positions + kind)
        for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
            attended = self._attend(f"{layer}.attention.self", states)
            states = self._add_and_norm(f"{layer}.attention.output", attended, states)
            inner = self._linear(f"{layer}.intermediate.dense", states)
            inner *= 0.5 + 0.5 * np.tanh(0.7978846 * inner * (1 + 0.044715 * inner * inner))  # GELU
            states = self._add_and_norm(f"{layer}.output", inner, states)
        return states

    def _attend(self, name: str, states: Floats) -> Floats:
        query, key, value = (
            self._linear(f"{name}.{part}", states)
            .reshape(len(states), ATTENTION_HEADS, -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        weights = softmax(query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5)
        attended: Floats = weights @ value
        return attended.swapaxes(0, 1).reshape(states.shape)

    def _add_and_norm(self, name: str, update: Floats, states: Floats) -> Floats:
        return self._norm(name, states + self._linear(f"{name}.dense", update))

    def _linear(self, name: str, inputs: Floats) -> Floats:
        outputs: Floats = (self._weights[f"{name}.weight"] @ inputs.T).T
        return outputs + self._weights[f"{name}.bias"]

    def _norm(self, name: str, states: Floats) -> Floats:
        centred = states - states.mean(axis=-1, keepdims=True)
        centred /= np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-12)
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        normed: Floats = centred * weight + bias
        return normed


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return probabilities


@cache
def load_network() -> Network:
    return Network(WEIGHTS)
