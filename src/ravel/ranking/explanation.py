"""Why a candidate ranks where it does: the phrases that it fits, and those that it does not."""

from dataclasses import dataclass

from ravel.dialogue import Dialogue
from ravel.ranking.grounding import Grounding
from ravel.ranking.phrase_evidence import PhraseEvidence, prompt_for, regions_of

# Log-likelihood ratios against the gallery. Between them, the picture leaves a phrase open.
_SHOWN, _NOT_SHOWN = 0.3, -1.0
_CLEARLY_SHOWN = 0.6  # what it takes to contradict a denial, since most things are absent


@dataclass(frozen=True)
class Explanation:
    """Which of the facts that were understood a picture seems to bear out, and which not.

    A fact that the picture leaves open is in neither. This is no probability of identity.
    """

    fits: tuple[str, ...]
    misfits: tuple[str, ...]


def explain(dialogue: Dialogue, grounding: Grounding) -> list[Explanation]:
    """Explain each of a grounding's items, which are a few of its gallery's."""
    reading, evidence = grounding.read(dialogue), PhraseEvidence(grounding)
    prompts = [prompt_for(fact, reading.bank) for fact in reading.facts]
    if prompts:
        grounding.texts(prompts)  # one batch through the encoder
    verdicts = {}
    for fact, prompt in zip(reading.facts, prompts, strict=True):
        ratios = evidence.log_ratio(prompt, next(iter(regions_of(fact, reading.bank)), None))
        shown, hidden = ratios > _SHOWN, ratios < _NOT_SHOWN
        verdicts[str(fact)] = (
            (shown, hidden) if fact.present else (ratios < -_SHOWN, ratios > _CLEARLY_SHOWN)
        )
    return [
        Explanation(*(tuple(f for f in verdicts if verdicts[f][side][row]) for side in (0, 1)))
        for row in range(len(grounding.items.vectors))
    ]
