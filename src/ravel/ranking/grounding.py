"""A question bank tied to an encoder and a gallery: which answers each picture makes likely."""

from collections.abc import Mapping, Sequence, Set
from functools import cache, cached_property, lru_cache

import numpy as np

from ravel.dialogue import Candidates, Dialogue, Floats, Items
from ravel.models.encoders.adapted import probes_of
from ravel.models.encoders.text_cache import TextVectors
from ravel.ranking.regions import LOGIT_SCALE, Pictures, RegionSpace, log_sum_exp
from ravel.reading.bank import PRESENCE, Bank, Slot
from ravel.reading.captions import answer_prompts, reference_captions
from ravel.reading.dialogue_state import Reading
from ravel.reading.reader import read_dialogue
from ravel.reading.sought import bank_named_in, bank_seeking, names_a_person

IN_REGION = 0.9  # the share of an answer's cosine that comes from its region
GOOD_FITS = 0.01  # the share of a gallery that sets what a good fit to the reference captions is
NORMALISER_RANGE = 6.0  # pictures further than this below a good fit are of something else
NOISE_RATE = 0.1  # the chance that an answer is wrong, which bounds what it can cost the target
_BEST_MATCHES = 16


def slots_of_bank(bank: Bank) -> list[Slot]:
    """List the slots that a bank's questions reveal, and the presence of each of its things."""
    slots = [slot for question in bank.questions for slot in question.slots]
    return slots + [Slot(name) for name, thing in bank.things.items() if thing.chance]


class AnswerModel:
    """P(answer | picture) for each slot that the bank's questions reveal."""

    def __init__(self, bank: Bank, statistics: "GalleryStatistics") -> None:
        self.values = {slot: bank.values(slot) for slot in slots_of_bank(bank)}
        prompts = {
            slot: [text for value in values for text in answer_prompts(slot, value, bank)]
            for slot, values in self.values.items()
        }
        texts, gallery = statistics.texts, statistics.pictures
        texts([text for wordings in prompts.values() for text in wordings], keep=True)

        def by_value(rows: Floats) -> Floats:
            means: Floats = rows.reshape(-1, len(bank.subjects), rows.shape[1]).mean(axis=1)
            return means

        self._answers = {slot: by_value(texts(prompts[slot], keep=True)) for slot in prompts}
        self._in_region = {
            slot: (region, by_value(gallery.space.blend(region, prompts[slot], keep=True)))
            for slot in prompts
            if gallery.has_regions and (region := bank.things[slot.thing].region)
        }
        self._bank, self._statistics = bank, statistics
        probes = probes_of(texts.encoder, bank.name)
        self.fitted = {Slot(*slot): probe for slot, probe in probes.items()}

    def probabilities(self, slots: Mapping[Slot, float], pictures: Pictures) -> dict[Slot, Floats]:
        """Compute a table [values, N] for each slot, at the sharpness given for it."""
        cosines = np.concatenate([self._answers[slot] for slot in slots]) @ pictures.vectors.T
        ends = np.cumsum([len(self.values[slot]) for slot in slots])
        tables = {}
        for slot, rows in zip(slots, np.split(cosines, ends[:-1]), strict=True):
            usual = self._answers[slot] @ self._statistics.centre
            if slot in self._in_region:
                region, blend = self._in_region[slot]
                rows += IN_REGION * (blend @ pictures.region(region).T - rows)
                usual += IN_REGION * (blend @ self._statistics.pictures.mean(region) - usual)
            if slot.trait == PRESENCE:
                chance = self._bank.things[slot.thing].chance or 0
                tables[slot] = presence(slots[slot] * (rows - usual[:, None]), chance)
            else:
                tables[slot] = softmax(np.multiply(rows, slots[slot], out=rows))
        return tables

    def has_probe(self, slot: Slot, values: Set[str]) -> bool:
        return slot in self.fitted and values <= {*self.fitted[slot].values}

    def likelihood(
        self, slot: Slot, values: Set[str], pictures: Pictures, sharpness: float
    ) -> tuple[Floats, float]:
        """Compute P(one of these values | picture) [N], and the chance of guessing one."""
        listed: Sequence[str]
        if self.has_probe(slot, values):
            listed, table = (
                self.fitted[slot].values,
                self.fitted[slot].probabilities(pictures.arrays),
            )
        else:
            listed, table = (
                self.values[slot],
                self.probabilities({slot: sharpness}, pictures)[slot],
            )
        rows = [i for i, value in enumerate(listed) if value in values]
        return table[rows].sum(axis=0), len(rows) / len(table)


def presence(logits: Floats, chance: float) -> Floats:
    """P(there), P(not there) [2, N], from logits taken relative to the gallery's average picture.

    A caption with the thing and one without differ in length too, so their raw odds mean little.
    """
    return softmax(logits + np.log(np.array([[chance], [1 - chance]], np.float32)))


def softmax(logits: Floats) -> Floats:
    odds: Floats = logits - logits.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds


def with_noise(probabilities: Floats, blind_guess: float) -> Floats:
    """The chance of hearing an answer from a witness who now and then answers at random."""
    return (1 - NOISE_RATE) * probabilities + NOISE_RATE * blind_guess


class GalleryStatistics:
    """What is measured once on a whole gallery, and holds for any part of it."""

    def __init__(self, items: Items, texts: TextVectors, banks: Sequence[Bank]) -> None:
        self.items, self.texts, self.banks = items, texts, banks
        self.bank_for = lru_cache(maxsize=4096)(self._choose_bank)
        self.answers = cache(lambda bank: AnswerModel(bank, self))
        self.pictures = Pictures(items, RegionSpace(texts))
        self.fit_of_all = cache(lambda bank: self.fit(bank, items.vectors))
        self.good_fit = cache(self._measure_good_fit)
        self._references = cache(lambda bank: texts(reference_captions(bank), keep=True))

    @cached_property
    def centre(self) -> Floats:
        """The mean of the gallery's vectors."""
        mean: Floats = self.items.vectors.mean(axis=0)
        return mean

    def fit(self, bank: Bank, vectors: Floats) -> Floats:
        """Compute each vector's log-sum-exp over the bank's reference captions. [N, D] -> [N]."""
        captions = LOGIT_SCALE * self._references(bank)
        blocks = (vectors[start : start + 1024] for start in range(0, len(vectors), 1024))
        return np.concatenate([log_sum_exp(captions @ block.T) for block in blocks])

    def _measure_good_fit(self, bank: Bank) -> float:
        return float(np.quantile(self.fit_of_all(bank), 1 - GOOD_FITS))

    def _choose_bank(self, description: str) -> Bank:
        """Choose by the words, or where they leave it open, by their best matches.

        They do so if they seem to seek a thing and yet name a person: `someone who dropped a bag`.
        """
        things, people = self.banks[:2]
        named = bank_named_in(description, self.banks)
        if named and not (named is things and names_a_person(description, people)):
            return named
        matches = self.items.vectors @ self.texts([description])[0]
        best = self.items.vectors[np.argsort(-matches, kind="stable")[:_BEST_MATCHES]]
        return max(
            self.banks[:2],
            key=lambda bank: (self.texts(bank.looks_like, keep=True) @ best.T).max(axis=0).mean(),
        )


class Grounding:
    """What the `evidence` ranker and the bank's questioners share for one set of items.

    Items that are a part of a larger gallery are weighed against that gallery's `statistics`.
    """

    def __init__(
        self,
        items: Items,
        texts: TextVectors,
        banks: Sequence[Bank],
        statistics: GalleryStatistics | None = None,
    ) -> None:
        self.items, self.texts, self.banks = items, texts, banks
        self.statistics = statistics or GalleryStatistics(items, texts, banks)
        self.centre, self.bank_for = self.statistics.centre, self.statistics.bank_for
        whole = items is self.statistics.items
        self.pictures = self.statistics.pictures if whole else self.pictures_of(items)

    def pictures_of(self, items: Items | Candidates) -> Pictures:
        return Pictures(items, self.statistics.pictures.space)

    def log_normaliser(self, bank: Bank) -> Floats:
        """log sum exp of each picture's fit to the reference captions: the divisor of Bayes' rule.

        Without it, a sharp, well-lit picture fits every caption and leads every search.
        """
        if not bank.references:
            return np.zeros(len(self.items.vectors), np.float32)
        gallery, whole = self.statistics, self.items is self.statistics.items
        fit = gallery.fit_of_all(bank) if whole else gallery.fit(bank, self.items.vectors)
        # A landscape fits no caption of a person, and must gain nothing by that.
        return np.maximum(fit, np.float32(gallery.good_fit(bank) - NORMALISER_RANGE))

    def read(self, dialogue: Dialogue) -> Reading:
        if dialogue.sought:
            return read_dialogue(dialogue, bank_seeking(dialogue.sought, self.banks))
        return read_dialogue(dialogue, self.bank_for(dialogue.description))

    def answers(self, bank: Bank) -> AnswerModel:
        return self.statistics.answers(bank)
