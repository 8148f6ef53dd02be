"""Telling whether a gallery has the kind of thing that was described at all.

A cosine means little alone: blurred crops, product shots and cluttered rooms each have their own
range. So each picture is its own yardstick. The description's cosine with it is standardised by
its cosines with a hundred common kinds of thing, most of which it does not show.
"""

import re
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np

from ravel.dialogue import Dialogue, Floats
from ravel.files import read_text
from ravel.index.catalog import Mask
from ravel.ranking.grounding import Grounding

PRESENT = 3.0  # standard deviations, which the best picture reaches if it shows the thing
# The best of more pictures is higher by chance: by so much for each factor of e within these sizes.
CHANCE, _SIZES = 0.1, (250, 10_000)
BASELINE = 0.5  # the share of the gallery's mean that is taken off, where that is below zero
_BEST, _SAMPLE = 256, 512  # pictures that are looked at: the closest, and some of all
_PERSON, _PEOPLE_SHARE = re.compile(r"\b(?:man|woman|child|person|people)\b"), 0.25
_PROMPT = "a photo of {}."
_VAGUE = {"a", "an", "the", "my", "i", "it", "lost", "of", "some", "something", "anything"}
_VAGUE |= {"thing", "item", "object", "photo", "picture", "image", "video", "someone", "somebody"}


def nothing_fits(dialogue: Dialogue, grounding: Grounding, vectors: Floats, allowed: Mask) -> bool:
    """Tell whether none of the `allowed` vectors seems to show what a dialogue describes.

    The description decides. What is told later can overturn that, but cannot bring it about:
    a wrong detail does not make the kind of thing absent.
    """
    opening = grounding.read(Dialogue(dialogue.description, sought=dialogue.sought))
    first, facts = opening.facts, grounding.read(dialogue).facts
    # Among pictures of people, `a woman` stands out from no yardstick: it is true of so many.
    is_anyone = opening.bank.subject == "person" and all(fact.listed for fact in first)
    if is_anyone and _shows_people(grounding, vectors[_some(np.flatnonzero(allowed))]):
        return False
    texts = [dialogue.description] if {*first} <= {*facts} else []
    if facts != first:
        texts.append(", ".join(fact.text for fact in facts if fact.present))
    texts = [text.lower().rstrip(". ") for text in texts]
    texts = [text for text in texts if not {*text.replace(",", " ").split()} <= _VAGUE]
    needed = PRESENT + CHANCE * np.log(np.clip(allowed.sum(), *_SIZES) / _SIZES[0])
    return bool(texts) and all(best_fit(t, grounding, vectors, allowed) < needed for t in texts)


def best_fit(text: str, grounding: Grounding, vectors: Floats, allowed: Mask) -> float:
    """Measure how far a text stands out in the picture that it suits best."""
    kinds = grounding.texts(kind_prompts(), keep=True)
    (query,) = grounding.texts([_PROMPT.format(text)])

    def standardised(pictures: Floats) -> Floats:
        usual = pictures @ kinds.T
        return np.asarray((pictures @ query - usual.mean(axis=1)) / usual.std(axis=1).clip(1e-6))

    rows = np.flatnonzero(allowed)
    closest = rows[np.argsort(-(vectors @ query)[rows])[:_BEST]]
    gallery = grounding.statistics.items.vectors
    # A specific text scores low on every picture that lacks its thing, and so needs less.
    baseline = float(standardised(_some(gallery)).mean())
    return float(standardised(vectors[closest]).max() - BASELINE * min(baseline, 0))


def _shows_people(grounding: Grounding, pictures: Floats) -> bool:
    """Tell whether a fair share of these pictures look more like a person than like any thing."""
    prompts = kind_prompts()
    likeliest = (pictures @ grounding.texts(prompts, keep=True).T).argmax(axis=1)
    return bool(np.mean([bool(_PERSON.search(prompts[i])) for i in likeliest]) > _PEOPLE_SHARE)


def _some[Values: np.ndarray](values: Values) -> Values:
    return cast(Values, values[:: max(len(values) // _SAMPLE, 1)])


@cache
def kind_prompts() -> list[str]:
    kinds = read_text(Path(__file__).with_name("kinds.txt")).splitlines()
    return [_PROMPT.format(kind) for kind in kinds]
