"""Making the extractive witness's answers terse, reworded or mistaken."""

import random
import re
from collections.abc import Sequence

from ravel.witnesses.vocabulary import DATA, DENIAL, keywords

_REWORDING = DATA["rewording"]
_SWAPS = re.compile(rf"\b({'|'.join(sorted(_REWORDING['swaps'], key=len, reverse=True))})\b")
_LEAD = re.compile(
    r"^(?:s?he|they|it|the \S+) (?:is|are|was|has|have|does|wears|carries)(?: not| no)?"
    r"(?: (?:wearing|carrying|holding|walking|have))?(?: an?)? ",
    re.IGNORECASE,
)
_ALTERNATIVES = [
    [kind[0] for kind in table["kinds"] if kind[0] not in ("dark", "light")]
    for table in (*DATA["aspects"].values(), *DATA["topics"].values())
    if len(table.get("kinds", ())) > 1
]


def terse(verdict: bool | None, sentences: Sequence[str], question: str) -> str:
    """Shorten an answer to what a person in a hurry types: `black shorts`, `no`, `dunno`."""
    if not sentences:
        return "dunno"
    denials = [bool(DENIAL.search(sentence)) for sentence in sentences]
    adds_nothing = (
        len(sentences) == 1 and keywords(sentences[0]).values <= keywords(question).values
    )
    if verdict is not None and (adds_nothing or denials == [True]):
        return "yes" if verdict else "no"
    phrases = [
        "no " * (denies and bool(_LEAD.match(sentence))) + _LEAD.sub("", sentence).rstrip(".!?")
        for sentence, denies in zip(sentences, denials, strict=True)
    ]
    return ", ".join(phrases).lower()


def reworded(verdict: bool | None, sentences: Sequence[str], rng: random.Random) -> str:
    """Give an answer's content in other words and another tense."""
    if not sentences:
        return str(rng.choice(_REWORDING["unknown"]))
    said = [_SWAPS.sub(lambda m: rng.choice(_REWORDING["swaps"][m[0]]), s) for s in sentences]
    text = rng.choice([", and ", "; "]).join(s[0].lower() + s[1:].rstrip(".") for s in said)
    if verdict is None:
        text = rng.choice(_REWORDING["frames"]).format(text)
    else:
        text = f"{rng.choice(_REWORDING['yes' if verdict else 'no'])}, {text}"
    return f"{text[0].upper()}{text[1:]}."


def misremembered(sentence: str, rng: random.Random) -> str:
    """Make a sentence false: undo its denial, swap one of its values, or else negate it."""
    if DENIAL.search(sentence):
        affirmed = re.sub(r"\bno\b", "a", re.sub(r" (not|never)\b|n't\b", "", sentence))
        return affirmed.replace("without", "with")
    swaps = [
        (match, [value for value in values if value != match[0].replace("gray", "grey")])
        for values in _ALTERNATIVES
        if (match := re.search(rf"\b({'|'.join(values)}|gray)\b(?! pants)", sentence))
        and (match[0] != "gray" or "grey" in values)
    ]
    if swaps:
        match, values = rng.choice(swaps)
        wrong = sentence[: match.start()] + rng.choice(values) + sentence[match.end() :]
        return re.sub(r"\blong (shorts|skirt)", r"\1", wrong)
    denied, count = re.subn(r"\b(is|are|was)\b", r"\1 not", sentence, count=1)
    return denied if count else re.sub(r"\bhas( an?)?\b", "has no", sentence, count=1)
