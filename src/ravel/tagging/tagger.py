"""Tagging a text: its spans, its language, and the words that conduct rules out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np

from ravel.tagging.labels import FLAGS, LANGUAGES, PHRASES, PROTECTED, SOUGHT, Act, Context
from ravel.tagging.network import Floats, load_network, softmax
from ravel.tagging.tokens import Token, tokenize
from ravel.threads import one_thread

# The probabilities from which a decision is made. Each errs towards keeping the witness's words.
_CORRECTS, _PROTECTED, _FOREIGN = 0.7, 0.5, 0.9
_SURELY_PROTECTED = 0.8  # which one word of a span must reach
_KEEP = 0.5  # log-odds against setting a word aside
_ACTS = list(Act)


@dataclass(frozen=True)
class Span:
    """Words that do one thing. A `bare` span gives a quality and does not name its thing."""

    act: Act
    start: int
    end: int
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
    text = text.encode(errors="replace").decode()  # the tokenizer refuses half a surrogate pair
    with one_thread():
        logits = load_network().logits(text, tokens, context, question)
    languages, sought = softmax(logits["language"]), softmax(logits["sought"])
    return Tagged(
        tuple(_spans(tokens, softmax(logits["act"]), logits["flags"])),
        tuple(_protected(tokens, softmax(logits["protected"]))),
        LANGUAGES[-1 if languages[-1] > _FOREIGN else languages[:-1].argmax()],
        float(sought[SOUGHT.index("person")] - sought[SOUGHT.index("thing")]),
    )


def _spans(tokens: list[Token], acts: Floats, logits: Floats) -> Iterator[Span]:
    """Group tokens into spans. A span's flags are the means of its tokens'."""
    flags = dict(zip(FLAGS, 0.5 + 0.5 * np.tanh(0.5 * logits.T), strict=True))
    for act, start, end in _likeliest_runs(acts, flags["begins"].clip(1e-3, 1 - 1e-3)):
        if words := [
            token for token in tokens[start:end] if token.key.isalnum() or act not in PHRASES
        ]:
            hedged, bare, corrects = (float(flags[name][start:end].mean()) for name in FLAGS[1:])
            yield Span(
                act, words[0].start, words[-1].end, hedged > 0.5, bare > 0.5, corrects > _CORRECTS
            )


def _likeliest_runs(acts: Floats, begins: Floats) -> list[tuple[Act, int, int]]:
    """Find the likeliest spans by Viterbi's algorithm: an act can change only where one begins.

    `acts` is [tokens, acts] and `begins` [tokens]. Returns each span's act, start and end.
    """
    logs = np.log(acts + 1e-9)
    logs[:, 0] -= _KEEP
    is_span = np.arange(len(_ACTS)) > 0
    scores, steps = np.where(is_span, -np.inf, 0), []
    for log, begin in zip(logs, begins, strict=True):
        anew, on = scores.max() + is_span * np.log(begin), scores + is_span * np.log(1 - begin)
        steps.append((anew > on, int(scores.argmax())))
        scores = np.maximum(anew, on) + log
    runs, act, end = [], int(scores.argmax()), len(acts)
    for start, (is_new, before) in reversed(list(enumerate(steps))):
        if is_new[act]:
            runs += [(_ACTS[act], start, end)] * (act > 0)
            act, end = before, start
    return runs[::-1]


def _protected(tokens: list[Token], topics: Floats) -> Iterator[tuple[str, int, int]]:
    for ruled_out, run in groupby(range(len(tokens)), lambda i: 1 - topics[i, 0] > _PROTECTED):
        if ruled_out:
            places = list(run)
            if 1 - topics[places, 0].min() < _SURELY_PROTECTED:
                continue
            topic = PROTECTED[topics[places, 1:].sum(axis=0).argmax()]
            yield topic, tokens[places[0]].start, tokens[places[-1]].end
