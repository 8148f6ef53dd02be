"""Finding the regions in which a candidate is liked: `same jacket as 3`."""

from ravel.errors import RavelError
from ravel.models.encoders.regions import PHRASES
from ravel.ranking.phrase_evidence import regions_of
from ravel.reading.bank import Bank
from ravel.reading.facts import read_phrase
from ravel.reading.lexicon import lexicon_of
from ravel.reading.phrases import phrases_in
from ravel.reading.questions import context_of
from ravel.tagging.tagger import tag


def region_of(part: str, bank: Bank) -> tuple[str, ...]:
    """Return the regions of a part that is named, such as `jacket` or `legs`."""
    if regions := _named_in(part, bank, tag(part).language):
        return regions
    raise RavelError(f"{part!r} is no garment, carried thing or part of a person that Ravel knows")


def regions_liked(question: str, answer: str, bank: Bank) -> tuple[str, ...]:
    """Return the regions that a reply says are alike, or none for the whole picture.

    They are those that it only names. Failing that, they are all but those that it says differ,
    as the legs do in `like 2 but darker trousers`.
    """
    tagged = tag(answer, context_of(question), question)
    facts = [
        fact for _, fact in phrases_in(answer, tagged, bank) if not fact.text.startswith("same")
    ]
    differing = {region for fact in facts for region in regions_of(fact, bank)}
    named = tuple(r for r in _named_in(answer, bank, tagged.language) if r not in differing)
    return named or tuple(region for region in PHRASES if differing and region not in differing)


def _named_in(text: str, bank: Bank, language: str) -> tuple[str, ...]:
    lexicon = lexicon_of(bank, language)
    names = [lexicon.places.get(term.name, term.name) for term in lexicon.terms(text)]
    facts = [read_phrase(name, lexicon_of(bank)) for name in names if name in lexicon.nouns]
    return tuple(dict.fromkeys(region for fact in facts for region in regions_of(fact, bank)))
