"""The evidence of one phrase, in the witness's words, against the region that it speaks of."""

import numpy as np

from ravel.caching import cache_method
from ravel.dialogue import Floats
from ravel.models.encoders.regions import SUBJECT
from ravel.ranking.grounding import Grounding
from ravel.ranking.regions import LOGIT_SCALE, Pictures, log_sum_exp
from ravel.reading.bank import Bank
from ravel.reading.captions import caption
from ravel.reading.facts import Fact
from ravel.reading.mentions import covered_by

TEMPERATURE = 1.25  # divides the encoder's logits
WRONG = 0.2  # the chance that a phrase is wrong or cannot be seen, which bounds what it can cost


def regions_of(fact: Fact, bank: Bank) -> list[str]:
    """List the regions that a fact speaks of: that of its first thing to have one."""
    for mention in fact.mentions:
        things = [mention.thing, *covered_by(mention, bank)] if mention.thing else []
        if regions := [region for name in things if (region := bank.things[name].region)]:
            return list(dict.fromkeys(regions))
    return []


def prompt_for(fact: Fact, bank: Bank) -> str:
    return caption([fact], bank, SUBJECT if regions_of(fact, bank) else None)


class PhraseEvidence:
    """Scores a grounding's items by how much likelier each makes a phrase than the gallery does."""

    def __init__(self, grounding: Grounding) -> None:
        self._grounding = grounding
        rows = 2**25 // max(len(grounding.items.vectors), 1)  # of N floats each: 128 MB
        self.log_ratio = cache_method(self._log_ratio, rows)

    def _log_ratio(self, prompt: str, region: str | None) -> Floats:
        """Compute log P(phrase | picture) / P(phrase), in a region or the whole picture. -> [N]."""
        ours, gallery = self._grounding.pictures, self._grounding.statistics.pictures
        logits = self._logits(prompt, region, ours)
        usual = logits if gallery is ours else self._logits(prompt, region, gallery)
        logits = logits - (log_sum_exp(usual) - np.log(len(usual), dtype=np.float32))
        bounded: Floats = np.log((1 - WRONG) * np.exp(logits.clip(max=30)) + WRONG)
        return bounded

    def _logits(self, prompt: str, region: str | None, pictures: Pictures) -> Floats:
        if region and pictures.has_regions:
            cosines = pictures.region(region) @ pictures.space.blend(region, [prompt])[0]
            logits: Floats = LOGIT_SCALE * cosines - pictures.log_normaliser(region)
        else:
            logits = LOGIT_SCALE * (pictures.vectors @ self._grounding.texts([prompt])[0])
        return logits / np.float32(TEMPERATURE)
