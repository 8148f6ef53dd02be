"""Tagging a text: its spans, its language, and the words that conduct rules out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np

from ravel.tagging.labels import FLAGS, LANGUAGES, MARKS, PHRASES, PROTECTED, SOUGHT, Act, Context
from ravel.tagging.network import Floats, load_network
from ravel.tagging.tokens import Token, tokenize

# The probabilities from which a decision is made. Each errs towards keeping the witness's words.
_SET_ASIDE, _CORRECTS, _PROTECTED, _FOREIGN = 0.6, 0.7, 0.5, 0.9
_ACTS = list(Act)


@dataclass(frozen=True)
class Span:
    """Words that do one thing. A `bare` span gives a quality and does not name its thing."""

    act: Act
    text: str
    hedged: bool = False
    bare: bool = False
    corrects: bool = False


@dataclass(frozen=True)
class Tagged:
    """A text's tags. `protected` holds a topic, a start and an end for each part to leave out.

    `personal` runs from -1, if the text seeks a thing, to 1 if it seeks a person.
    """

    spans: tuple[Span, ...] = ()
    protected: tuple[tuple[str, int, int], ...] = ()
    language: str = "en"
    personal: float = 0

    def of(self, *acts: Act) -> list[Span]:
        return [span for span in self.spans if span.act in acts]


@lru_cache(maxsize=2**14)
def tag(text: str, context: Context = Context.OPEN_ANSWER, question: str = "") -> Tagged:
    """Tag a text, which answers `question` if there is one."""
    if not (tokens := tokenize(text)):
        return Tagged()
    asked = {token.key for token in tokenize(question)}
    logits = load_network().logits([token.key for token in tokens], context, asked)
    languages, sought = _softmax(logits["language"]), _softmax(logits["sought"])
    return Tagged(
        tuple(_spans(text, tokens, _softmax(logits["act"]), logits["flags"])),
        tuple(_protected(tokens, _softmax(logits["protected"]))),
        LANGUAGES[-1 if languages[-1] > _FOREIGN else languages[:-1].argmax()],
        float(sought[SOUGHT.index("person")] - sought[SOUGHT.index("thing")]),
    )


def _spans(text: str, tokens: list[Token], acts: Floats, logits: Floats) -> Iterator[Span]:
    """Group tokens into spans. A span's act and flags are the means of its tokens'."""
    flags = dict(zip(FLAGS, 0.5 + 0.5 * np.tanh(0.5 * logits.T), strict=True))
    likeliest = [_ACTS[i + 1] for i in acts[:, 1:].argmax(axis=1)]
    kinds = [PHRASES if act in PHRASES else MARKS if act in MARKS else act for act in likeliest]
    runs: list[list[int]] = []
    for i in np.flatnonzero(acts[:, 0] < _SET_ASIDE).tolist():
        if runs and runs[-1][-1] == i - 1 and kinds[i] == kinds[i - 1] and flags["begins"][i] < 0.5:
            runs[-1].append(i)
        else:
            runs.append([i])
    for run in runs:
        act = _ACTS[1 + acts[run, 1:].sum(axis=0).argmax()]
        if words := [tokens[i] for i in run if tokens[i].key.isalnum() or act not in PHRASES]:
            hedged, bare, corrects = (float(flags[name][run].mean()) for name in FLAGS[1:])
            said = text[words[0].start : words[-1].end]
            yield Span(act, said, hedged > 0.5, bare > 0.5, corrects > _CORRECTS)


def _protected(tokens: list[Token], topics: Floats) -> Iterator[tuple[str, int, int]]:
    for ruled_out, run in groupby(range(len(tokens)), lambda i: 1 - topics[i, 0] > _PROTECTED):
        if ruled_out:
            places = list(run)
            topic = PROTECTED[topics[places, 1:].sum(axis=0).argmax()]
            yield topic, tokens[places[0]].start, tokens[places[-1]].end


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return probabilities
