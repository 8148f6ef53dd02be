"""Wording a question of the vocabulary, and recognising one by its text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from ravel.reading.vocabulary import Topic, load_vocabulary

EXPLAINED = "Pick one, say none, or use your own words. "


@dataclass(frozen=True)
class TopicQuestion:
    """A question about the topic of this `name`, and the options that it offers."""

    text: str
    name: str
    options: tuple[str, ...]

    @property
    def topic(self) -> Topic:
        return load_vocabulary().topics[self.name]


def word_question(topic: Topic, noun: str | None, options: Sequence[str]) -> str:
    """Word a topic's question: `Where was the dog: on a sofa, on grass or at the beach?`"""
    plural = noun is not None and load_vocabulary().is_plural(noun)
    stem = topic.text.format(
        it=f"the {noun}" if noun else "it",
        noun=noun,
        was="were" if plural else "was",
        pronoun="they" if plural else "it",
        object="them" if plural else "it",
    )
    return f"{stem}: {', '.join(options[:-1])} or {options[-1]}?"


@lru_cache(maxsize=4096)
def parse_topic_question(text: str) -> TopicQuestion | None:
    """Recognise a topic's question. Of topics that are worded alike, the options tell which."""
    stem, _, offer = text.removeprefix(EXPLAINED).partition(": ")
    options = tuple(re.split(", | or ", offer.removesuffix("?")))
    vocabulary = load_vocabulary()
    names = [name for name, topic in vocabulary.topics.items() if _pattern(topic.text).match(stem)]
    if len(options) < 2 or not names:
        return None

    def fit(name: str) -> tuple[int, int]:
        topic = vocabulary.topics[name]
        listed = {option.text for option in vocabulary.options(*topic.lists)}
        return len(re.sub(r"\{\w+\}", "", topic.text)), len(listed.intersection(options))

    return TopicQuestion(text, max(names, key=fit), options)


@cache
def _pattern(template: str) -> re.Pattern[str]:
    fields = {"it": r"(?:it|the [\w ]+)", "noun": r"[\w ]+", "was": "(?:was|were)"}
    return re.compile(template.format(**fields, pronoun="(?:it|they)", object="(?:it|them)") + "$")
