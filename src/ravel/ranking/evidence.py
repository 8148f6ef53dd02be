"""The default ranker: the dialogue is read as facts, and their log-likelihoods add up."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ravel.dialogue import Dialogue, Floats
from ravel.ranking.grounding import LOGIT_SCALE, Grounding, presence, with_noise
from ravel.reading.bank import PRESENCE, Bank, Slot
from ravel.reading.captions import caption, captions
from ravel.reading.facts import Fact, listed_fact, settles
from ravel.reading.lexicon import lexicon_of
from ravel.reading.reader import Reading

SHARPNESS = 75.0  # log-odds between two answers, for each unit of cosine between them
NORMALISER_WEIGHT = 0.9  # how much of its fit to other captions a picture gives up
FOR, AGAINST = 0.5, 0.7  # a positive fact counts in the caption too
HEDGE = 0.5
UNLISTED_CHANCE = 0.15


class EvidenceRanker:
    """score = the fit of a caption of the positive facts + each fact's own log-likelihood.

    The caption binds colours to garments and carries any word. The per-fact terms let a negative
    count against a picture, where an encoder would read `no backpack` as `backpack`. A fact
    that an adapted encoder has probes for needs no caption, and their likelihood counts in full.
    """

    def __init__(self, grounding: Grounding) -> None:
        self._grounding, self._vectors = grounding, grounding.items.vectors
        self._log_normaliser = lru_cache(maxsize=None)(grounding.log_normaliser)
        # Each entry is a row of N floats: hold at most 256 MB of them.
        self._evidence = lru_cache(maxsize=2**26 // len(self._vectors))(self._log_likelihood)

    def score(self, dialogues: Sequence[Dialogue]) -> Floats:
        readings = [self._grounding.read(dialogue) for dialogue in dialogues]
        weighted = [self._weighted_captions(reading) for reading in readings]
        wanted = [text for texts in weighted for text in texts]
        wanted += [
            _prompt(fact, reading.bank)
            for reading in readings
            for fact in reading.facts
            if not fact.present and not self._listed(fact, reading.bank)
        ]
        for bank in {r.bank for r, texts in zip(readings, weighted, strict=True) if texts}:
            self._log_normaliser(bank)  # which needs no encoder, and so can go on while that loads
        if wanted:
            self._grounding.texts(wanted)  # one batch through the encoder
        return np.stack([self._total(*pair) for pair in zip(readings, weighted, strict=True)])

    def _total(self, reading: Reading, weighted: dict[str, float]) -> Floats:
        total = np.zeros(len(self._vectors), np.float32)
        if weighted:
            weights = np.array([*weighted.values()], np.float32)
            query = LOGIT_SCALE * weights @ self._grounding.texts([*weighted])
            total += (
                self._vectors @ query
                - NORMALISER_WEIGHT * weights.sum() * self._log_normaliser(reading.bank)
            )
        for fact in sorted(_with_groups_spelled_out(reading), key=repr):
            weight = 1 if fact.sure else HEDGE
            total += weight * self._evidence(replace(fact, sure=True), reading.bank)
        return total

    def _listed(self, fact: Fact, bank: Bank) -> bool:
        """Whether precomputed answers say all that the fact says."""
        slots, lexicon = settles(fact, bank), lexicon_of(bank)
        return (
            bool(slots)
            and all(
                values and s in self._grounding.answers(bank).values for s, values in slots.items()
            )
            and all(word in lexicon.modifiers for word in fact.modifiers)
        )

    def _probed(self, fact: Fact, bank: Bank) -> bool:
        """Whether probes say all that the fact says: not so for `a dark blue top`."""
        fitted, lexicon = self._grounding.answers(bank).fitted, lexicon_of(bank)
        return (
            bool(fitted)
            and self._listed(fact, bank)
            and all(
                s in fitted and v <= {*fitted[s].values} for s, v in settles(fact, bank).items()
            )
            and all(
                lexicon.modifiers[word].get(lexicon.trait_of(word, fact.thing) or "")
                for word in fact.modifiers
            )
        )

    def _log_likelihood(self, fact: Fact, bank: Bank) -> Floats:
        answers = self._grounding.answers(bank)
        named = {s: v for s, v in settles(fact, bank).items() if v and s in answers.values}
        fitted = {s: p for s, p in answers.fitted.items() if named.get(s, {""}) <= {*p.values}}
        stock = {slot: SHARPNESS for slot in named if slot not in fitted}
        tables = answers.probabilities(stock, self._vectors) if stock else {}
        arrays = self._grounding.items.arrays
        tables |= {slot: probe.probabilities(arrays) for slot, probe in fitted.items()}
        probabilities = {}  # of each part of the fact, with the chance of guessing it
        for slot, table in tables.items():
            values = fitted[slot].values if slot in fitted else answers.values[slot]
            rows = [i for i, value in enumerate(values) if value in named[slot]]
            probabilities[slot] = (table[rows].sum(axis=0), len(rows) / len(table))
        if fact.present:
            total = np.zeros(len(self._vectors), np.float32)
            for slot, part in probabilities.items():
                total += (1 if slot in fitted else FOR) * np.log(with_noise(*part))
            return total
        if self._listed(fact, bank):
            holds = np.prod([chance for chance, _ in probabilities.values()], axis=0)
        else:
            weights = SHARPNESS * self._grounding.texts([_prompt(fact, bank), caption([], bank)])
            logits = weights @ self._vectors.T - (weights @ self._grounding.centre)[:, None]
            holds = presence(logits, UNLISTED_CHANCE)[0]
        weight = np.float32(1 if self._probed(fact, bank) else AGAINST)
        return weight * np.log(with_noise(1 - holds, 0.5))

    def _weighted_captions(self, reading: Reading) -> dict[str, float]:
        """Hedged facts have captions of their own, which count for part."""
        bank, positive = reading.bank, [fact for fact in reading.facts if fact.present]
        subject = [fact for fact in positive if fact.sure and fact.thing == bank.subject]
        weighted: dict[str, float] = {}
        for sure, weight in ((False, HEDGE), (True, 1.0)):
            if facts := [f for f in positive if f.sure == sure and not self._probed(f, bank)]:
                told = [*(fact for fact in subject if fact not in facts), *facts]
                weighted |= dict.fromkeys(captions(told, bank), weight)
        return weighted


def _prompt(fact: Fact, bank: Bank) -> str:
    return caption([replace(fact, link=fact.link or "with")], bank)


def _with_groups_spelled_out(reading: Reading) -> set[Fact]:
    """`No bag` denies each kind of bag that was not told of."""
    facts, bank = set(reading.facts), reading.bank
    told = {fact.thing for fact in facts}
    for fact in reading.facts:
        if not (fact.present or fact.modifiers) and (members := bank.members(fact.thing)):
            facts.remove(fact)
            denied = (
                name for name in members if name not in told and bank.values(Slot(name, PRESENCE))
            )
            facts |= {replace(listed_fact(bank, n), present=False, sure=fact.sure) for n in denied}
    return facts
