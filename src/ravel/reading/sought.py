"""Who or what is sought, as far as the words of a description tell."""

import re
from collections.abc import Sequence

from ravel.errors import RavelError
from ravel.reading.bank import Bank
from ravel.reading.lexicon import ARTICLE, UNLISTED, keys, lexicon_of
from ravel.reading.vocabulary import BELONGING, load_vocabulary
from ravel.tagging.labels import Context
from ravel.tagging.tagger import tag

PERSON, THING = "person", "thing"
# What follows an owner, with its apostrophe or without: `mum's dog`, `kids sandals`.
_OWNS = re.compile(
    r"(?:['\u2019]s|(?<=s)['\u2019]?) (?!(?:\w+ing|\w+ed|who|that|with|in|on|at|and|were|are)\b)\w",
    re.IGNORECASE,
)
_CLEAR = 0.7  # how far the tagger must lean to a person or a thing, or else the gallery decides


def sought_with(bank: Bank) -> str:
    """Name what a bank seeks: a person, a thing, or for a user's own bank, its name."""
    return {"people": PERSON, "objects": THING}.get(bank.name, bank.name)


def bank_seeking(sought: str, banks: Sequence[Bank]) -> Bank:
    by_name = {sought_with(bank): bank for bank in banks}
    if (bank := by_name.get(sought.strip().lower())) is None:
        raise RavelError(f"what is sought is one of {', '.join(by_name)}, not {sought!r}")
    return bank


def names_a_person(description: str, people: Bank) -> bool:
    """Tell whether a description speaks of a person, other than as an owner: `mum's dog`."""
    lexicon = lexicon_of(people, tag(description, Context.DESCRIPTION).language)
    return any(
        lexicon.nouns.get(term.name, ("",))[0] == people.subject
        and not (lexicon.language == "en" and _OWNS.match(description, term.end))
        for term in lexicon.terms(description)
    )


def bank_named_in(description: str, banks: Sequence[Bank]) -> Bank | None:
    """Choose a bank by its cues, or else by the tagger. `A blue jacket` leaves the choice open."""
    objects, people, *own = banks
    words = f" {' '.join(keys(description))} "
    for bank in (*reversed(own), objects, people):
        cues = [" ".join(keys(cue)) for cue in bank.cues]
        if any(f" {c} " in words.replace(f" no {c} ", " ") for c in cues):
            return bank
    personal = tag(description, Context.DESCRIPTION).personal
    if objects.topics and _names_only_a_thing(description, people):
        return objects
    if personal > _CLEAR:
        return people
    is_thing = any(term.name == objects.subject for term in lexicon_of(objects).terms(description))
    return objects if is_thing or personal < -_CLEAR else None


def _names_only_a_thing(description: str, people: Bank) -> bool:
    """Tell whether a description is a noun such as `a monitor`, which no one wears or carries."""
    vocabulary, lexicon = load_vocabulary(), lexicon_of(people)
    terms = [term for term in lexicon.terms(description) if term.name != ARTICLE]
    if not terms or any(term.name != UNLISTED for term in terms):
        return False
    kinds = vocabulary.kinds_named(" ".join(keys(description[terms[0].start :])))
    lineages = [vocabulary.lineage(kind) for kind in kinds]
    return bool(kinds) and all(THING in each and BELONGING not in each for each in lineages)
