"""Listing the texts that a search needs whatever its user says, so that they can be shipped."""

from ravel.models.encoders.regions import fixed_region_texts
from ravel.ranking.grounding import slots_of_bank
from ravel.reading.bank import load_banks
from ravel.reading.captions import answer_prompts, reference_captions
from ravel.reading.vocabulary import load_vocabulary
from ravel.search import hints, presence


def fixed_texts() -> list[str]:
    texts = [*load_vocabulary().prompts(), *presence.kind_prompts(), *hints.WIDE, *hints.CLOSE]
    texts += [text for group in fixed_region_texts() for text in group]
    for bank in load_banks():
        texts += [*bank.looks_like, *reference_captions(bank)]
        for slot in slots_of_bank(bank):
            texts += [t for value in bank.values(slot) for t in answer_prompts(slot, value, bank)]
    return list(dict.fromkeys(texts))
