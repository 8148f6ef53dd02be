"""The default ranker: the dialogue is read as facts, and their log-likelihoods add up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ravel.caching import cache_method
from ravel.dialogue import Dialogue, Floats
from ravel.ranking.grounding import Grounding, presence, with_noise
from ravel.ranking.phrase_evidence import PhraseEvidence, prompt_for, regions_of
from ravel.ranking.regions import LOGIT_SCALE
from ravel.reading.bank import KIND, Bank, Slot
from ravel.reading.captions import caption, captions
from ravel.reading.dialogue_state import Reading
from ravel.reading.facts import Fact, listed_fact, settles, without_repeats
from ravel.reading.lexicon import lexicon_of
from ravel.reading.mentions import kind_of

SHARPNESS = 75.0  # log-odds between two answers, for each unit of cosine between them
NORMALISER_WEIGHT = 0.9  # how much of its fit to other captions a picture gives up
AGAINST = 0.75  # the weight of a denial
HEDGE, SCENE = 0.5, 0.3  # where a thing was lost need not be where it was photographed
REGIONS = {"head": 0.2, "upper": 0.5, "legs": 0.6, "feet": 0.85, "carried": 0.85}
OVERLAP = (
    0.2  # n phrases of one region repeat each other in part: their sum is divided by n ** this
)
UNLISTED_CHANCE = 0.15
PROBED_SENTENCES, PROBED_PHRASE = 0.5, 0.25  # the weights of a fact's words, beside its probes


class _Weights(NamedTuple):
    """The weights of the captions, and of each slot that was told, which counts in them too.

    `sharpness` is that of a told slot: read in its region, it can be trusted further.
    """

    caption: float
    slot: float
    sharpness: float


_WHOLE, _BY_REGION = _Weights(1, 0.5, SHARPNESS), _Weights(0.35, 0.75, 100)


class EvidenceRanker:
    """Scores by a caption of the positive facts, each phrase in its region, and each slot.

    The caption carries any word, and a region binds a colour to its garment. The slots let a denial
    count against a picture, where an encoder would read `no backpack` as `backpack`. A fact that an
    adapted encoder has probes for is left mostly to them, and their likelihood counts in full.
    """

    def __init__(self, grounding: Grounding) -> None:
        self._grounding, self._vectors = grounding, grounding.items.vectors
        self._log_normaliser = lru_cache(maxsize=None)(grounding.log_normaliser)
        rows = 2**25 // len(self._vectors)  # of N floats each: 128 MB for each cache
        self._support = cache_method(self._log_support, rows)
        self._phrases = PhraseEvidence(grounding)
        self._weighted_captions = cache_method(self._write_captions, 1024)
        self._penalty = cache_method(self._log_penalty, rows)

    def score(self, dialogues: Sequence[Dialogue]) -> Floats:
        readings = [self._grounding.read(dialogue) for dialogue in dialogues]
        weighted = [self._weighted_captions(reading) for reading in readings]
        for bank in {r.bank for r, texts in zip(readings, weighted, strict=True) if texts}:
            self._log_normaliser(bank)  # which needs no encoder, and so can go on while that loads
        self._encode(dialogues)
        return np.stack([self._total(*pair) for pair in zip(readings, weighted, strict=True)])

    def _encode(self, dialogues: Sequence[Dialogue]) -> None:
        """Pass all the texts that these dialogues need through the encoder, as one batch."""
        wanted: list[str] = []
        for reading in map(self._grounding.read, dialogues):
            bank = reading.bank
            wanted += self._weighted_captions(reading)
            wanted += [caption([f], bank) for f in _denials(reading) if not self._listed(f, bank)]
            wanted += [text for texts in self._by_region(reading).values() for text in texts]
        if wanted:
            self._grounding.texts(wanted)

    def _total(self, reading: Reading, weighted: dict[str, float]) -> Floats:
        total, bank = np.zeros(len(self._vectors), np.float32), reading.bank
        if weighted:
            weights = np.array([*weighted.values()], np.float32)
            query = LOGIT_SCALE * weights @ self._grounding.texts([*weighted])
            fit = self._vectors @ query - NORMALISER_WEIGHT * weights.sum() * self._log_normaliser(
                bank
            )
            total += self._weights(bank).caption * fit
        if sentences := self._probed_sentences(reading):
            query = PROBED_SENTENCES * LOGIT_SCALE * self._grounding.texts([sentences])[0]
            total += self._vectors @ query
        for region, prompts in sorted(self._by_region(reading).items()):
            share = REGIONS[region] / max(sum(prompts.values()), 1) ** OVERLAP
            for prompt, weight in sorted(prompts.items()):
                total += share * weight * self._phrases.log_ratio(prompt, region)
        for slot, (values, weight) in sorted(_told_values(reading).items()):
            if slot in self._grounding.answers(bank).values:
                total += weight * self._support(slot, values, bank)
        for fact in _denials(reading):
            total += _weight(fact, bank) * self._penalty(replace(fact, sure=True, turn=0), bank)
        return total

    def _weights(self, bank: Bank) -> _Weights:
        has_regions = any(thing.region for thing in bank.things.values())
        return _BY_REGION if has_regions and self._grounding.pictures.has_regions else _WHOLE

    def _by_region(self, reading: Reading) -> dict[str, dict[str, float]]:
        """Gather the prompts of the phrases that speak of each region, with their weights."""
        bank, prompts = reading.bank, defaultdict[str, dict[str, float]](dict)
        if self._grounding.pictures.has_regions:
            for fact in _positive(reading):
                weight = _weight(fact, bank) * (PROBED_PHRASE if self._probed(fact, bank) else 1)
                for region in regions_of(fact, bank):
                    prompts[region][prompt_for(fact, bank)] = weight
        return prompts

    def _probed_sentences(self, reading: Reading) -> str:
        """Write a sentence for each sure fact that has probes, as the heads were trained on."""
        facts = [f for f in _positive(reading) if f.sure and self._probed(f, reading.bank)]
        return " ".join(sorted(caption([fact], reading.bank).capitalize() for fact in facts))

    def _listed(self, fact: Fact, bank: Bank) -> bool:
        """Tell whether precomputed answers say all that the fact says."""
        slots, known = settles(fact, bank), self._grounding.answers(bank).values
        exact = all(m.noun == m.thing or kind_of(m, bank) for m in fact.mentions)  # not `a poncho`
        return (
            fact.listed
            and exact
            and bool(slots)
            and all(v and s in known for s, v in slots.items())
        )

    def _probed(self, fact: Fact, bank: Bank) -> bool:
        """Tell whether probes say all that the fact says: not so for `a dark blue top`."""
        answers, lexicon = self._grounding.answers(bank), lexicon_of(bank)
        return (
            self._listed(fact, bank)
            and all(answers.has_probe(*told) for told in settles(fact, bank).items())
            and all(
                lexicon.modifiers[word].get(lexicon.trait_of(word, mention.thing) or "")
                for mention in fact.mentions
                for word in mention.modifiers
            )
        )

    def _log_support(self, slot: Slot, values: frozenset[str], bank: Bank) -> Floats:
        """Compute the log-likelihood of hearing that a slot has one of these values."""
        answers, weights = self._grounding.answers(bank), self._weights(bank)
        if not (probed := answers.has_probe(slot, values)) and slot.trait == KIND:
            values = values.union(*(bank.things[slot.thing].includes.get(v, ()) for v in values))
        likelihood = answers.likelihood(slot, values, self._grounding.pictures, weights.sharpness)
        return np.float32(1 if probed else weights.slot) * np.log(with_noise(*likelihood))

    def _log_penalty(self, denial: Fact, bank: Bank) -> Floats:
        """Compute the log-likelihood of hearing a denial."""
        answers, pictures = self._grounding.answers(bank), self._grounding.pictures
        if self._listed(denial, bank):
            parts = settles(denial, bank).items()
            holds = np.prod([answers.likelihood(*p, pictures, SHARPNESS)[0] for p in parts], axis=0)
        else:
            texts = [caption([denial], bank), caption([], bank)]
            weights = SHARPNESS * self._grounding.texts(texts)
            logits = weights @ self._vectors.T - (weights @ self._grounding.centre)[:, None]
            holds = presence(logits, UNLISTED_CHANCE)[0]
        weight = np.float32(1 if self._probed(denial, bank) else AGAINST)
        return weight * np.log(with_noise(1 - holds, 0.5))

    def _write_captions(self, reading: Reading) -> dict[str, float]:
        """Write the captions. Doubts and the scene have their own, which count for less."""
        bank, positive = reading.bank, _positive(reading)
        subject = [fact for fact in positive if fact.sure and fact.thing == bank.subject][:1]
        weighted: dict[str, float] = {}
        for weight in sorted({_weight(fact, bank) for fact in positive}):
            if facts := [
                f for f in positive if _weight(f, bank) == weight and not self._probed(f, bank)
            ]:
                weighted |= dict.fromkeys(captions([*subject, *facts], bank), weight)
        return weighted


@lru_cache(maxsize=1024)
def _positive(reading: Reading) -> list[Fact]:
    return without_repeats([fact for fact in reading.facts if fact.present], reading.bank)


def _weight(fact: Fact, bank: Bank) -> float:
    """Weigh a fact. In the description of a thing, a scene is the photo's, and counts in full."""
    is_aside = fact.scene and (fact.turn > 1 or bank.subject != bank.default)
    return SCENE if is_aside else 1 if fact.sure else HEDGE


def _told_values(reading: Reading) -> dict[Slot, tuple[frozenset[str], float]]:
    """Merge what was told of each slot: the values of its surest accounts, and their weight."""
    told: dict[Slot, tuple[frozenset[str], float]] = {}
    for fact in _positive(reading):
        weight = _weight(fact, reading.bank)
        for slot, values in settles(fact, reading.bank).items():
            earlier, surest = told.get(slot, (frozenset(), 0))
            if values and weight >= surest:
                told[slot] = (earlier if weight == surest else frozenset()) | values, weight
    return told


def _denials(reading: Reading) -> list[Fact]:
    """List the denials once each. `No bag` denies each kind of bag that was not told of."""
    bank, denials = reading.bank, []
    told = {mention.thing for fact in reading.facts for mention in fact.mentions}
    for fact in sorted((fact for fact in reading.facts if not fact.present), key=str):
        if members := [] if fact.head.modifiers else bank.members(fact.thing):
            names = [name for name in members if name not in told and bank.things[name].chance]
            denials += [replace(listed_fact(bank, n), present=False, sure=fact.sure) for n in names]
        else:
            denials.append(fact)
    return without_repeats(denials, bank)
