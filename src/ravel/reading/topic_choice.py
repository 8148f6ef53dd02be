"""Which of the vocabulary's topics make sense for a thing, and are still to be asked."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from ravel.reading.bank import Slot
from ravel.reading.dialogue_state import Reading
from ravel.reading.languages import load_language
from ravel.reading.nouns import nouns_beside
from ravel.reading.vocabulary import Option, Topic, load_vocabulary

_FEWEST_OPTIONS = 3


@dataclass(frozen=True)
class OpenTopic:
    """A topic to ask, the `noun` for what it is asked of, and the options that were not told."""

    topic: Topic
    noun: str | None
    options: tuple[Option, ...]


def open_topics(reading: Reading, kind: str) -> Iterator[OpenTopic]:
    """List the topics for this kind of thing that were neither asked nor answered unasked."""
    vocabulary, sought = load_vocabulary(), reading.noun
    lineage, beside = set(vocabulary.lineage(kind)), nouns_beside(reading.facts, sought)
    told = [(fact, content_words(fact.text)) for fact in reading.facts]
    own, settled = content_words(sought.text), reading.told()
    general = {vocabulary.stems(name) for name in vocabulary.kinds[kind].names}

    def named(kinds: list[str]) -> list[str]:
        return [n.text for n in beside if any({*vocabulary.lineage(k)} & {*kinds} for k in n.kinds)]

    def is_misplaced(option: Option) -> bool:
        """Tell whether an option reads wrongly beside the thing: `oranges` beside fruit."""
        if option.text.startswith("another "):
            return kind not in vocabulary.kinds_named(option.text.removeprefix("another "))
        kinds = vocabulary.kinds_named(option.text.removeprefix("a ").removeprefix("an "))
        is_general = vocabulary.stems(sought.text) in general
        is_sort = is_general and any(kind in vocabulary.lineage(each) for each in kinds)
        return is_sort or frozenset() < own <= content_words(option.text)

    for topic in vocabulary.topics.values():
        suits = kind in topic.exactly or not lineage.isdisjoint(topic.of) or named(topic.beside)
        if not suits or lineage.intersection(topic.not_of) or named(topic.unless):
            continue
        if topic.text in reading.spent_topics or settled & slots_settled(topic):
            continue
        if topic.plural and not (sought.listed and vocabulary.is_plural(sought.text)):
            continue
        if topic.lists:
            options = vocabulary.options(*topic.lists)
        else:
            options = vocabulary.sorts(kind) if vocabulary.stems(sought.text) in general else []
        said = {
            option: fact
            for option in options
            for fact, words in told
            if content_words(option.text) <= words
        }
        is_answered = any(f.present and not content_words(o.text) <= own for o, f in said.items())
        left = tuple(
            o for o in options if o not in said and not (topic.several and is_misplaced(o))
        )
        if len(left) >= _FEWEST_OPTIONS and (topic.several or not is_answered):
            noun = named(topic.beside)[0] if topic.beside else sought.listed and sought.text
            yield OpenTopic(topic, noun or None, left)


def slots_settled(topic: Topic) -> set[Slot]:
    return {Slot(*topic.settles.split("."))} if topic.settles else set()


@lru_cache(maxsize=8192)
def content_words(text: str) -> frozenset[str]:
    """Return the stems of a phrase's words, without articles, prepositions and conjunctions."""
    return frozenset(load_vocabulary().stems(text)) - _small_words()


@cache
def _small_words() -> frozenset[str]:
    english = load_language("en")
    words = (*english.articles, *english.prepositions, *english.conjunctions)
    return frozenset(load_vocabulary().stems(" ".join(word for word in words if " " not in word)))
