"""Drawing questions from the vocabulary: the topics that suit the candidates, and their options."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ravel.dialogue import Floats
from ravel.ranking.grounding import Grounding, softmax
from ravel.reading.dialogue_state import Reading
from ravel.reading.topic_choice import content_words, open_topics
from ravel.reading.topic_questions import word_question
from ravel.reading.vocabulary import OBJECT, UNKNOWN, Option, load_vocabulary

OFFERED = 3  # options in a question
SHARPNESS = 65.0  # log-odds between two options, for each unit of cosine between them
CENTRING = 0.5  # how much of its fit to the gallery's average picture an option gives up
LONG_SHOT = 0.1  # an option that is so much less likely than the first reads as out of place
SYNONYM = 0.975  # the cosine from which two nouns name one thing
_FLATNESS = 4


@dataclass(frozen=True, eq=False)
class DrawnQuestion:
    """A topic's question, and P(option | candidate) [options, K] for all of the topic's options."""

    text: str
    recall: float
    probabilities: Floats


def draw_questions(
    reading: Reading, kind: str, candidates: Floats, grounding: Grounding
) -> Iterator[DrawnQuestion]:
    """Word a question for each topic that suits this kind of thing and these candidates [K, D].

    Among photos of single items, as at a lost-property office, the scene is not the one that the
    witness remembers, and so is not asked about.
    """
    can_be_lost = not {OBJECT, UNKNOWN}.isdisjoint(load_vocabulary().lineage(kind))
    has_scene = not (can_be_lost and are_single_items(candidates, grounding))
    for each in open_topics(reading, kind):
        topic, share = each.topic, 1.0
        if topic.shows:
            share = float(_look(*topic.shows, candidates, grounding) @ _leading(len(candidates)))
        if (has_scene or not topic.scene) and share >= topic.least:
            options = _unlike(each.noun, each.options, grounding) if topic.several else each.options
            table = probabilities(options, candidates, grounding)
            text = word_question(topic, each.noun, _offered(options, table))
            yield DrawnQuestion(text, share * topic.recall, table)


def are_single_items(candidates: Floats, grounding: Grounding) -> bool:
    """Tell whether most candidates are photos of one item each, and not of scenes."""
    return bool(_look("single_items", "scenes", candidates, grounding).mean() >= 0.5)


def _unlike(noun: str | None, options: Sequence[Option], grounding: Grounding) -> Sequence[Option]:
    """Leave out an option that is another word for the noun: `a fridge`, beside a refrigerator."""
    if noun is None:
        return options
    vectors = grounding.texts.rough([option.prompt for option in options])
    own = grounding.texts([load_vocabulary().noun_option(noun).prompt])[0]
    return [o for o, cosine in zip(options, vectors @ own, strict=True) if cosine < SYNONYM]


def _offered(options: Sequence[Option], table: Floats) -> list[str]:
    """Choose the likeliest options that do not overlap. Beyond two, a long shot is left out."""
    shares, offered = table @ _leading(table.shape[1]), list[str]()
    for row in np.argsort(-shares, kind="stable"):
        if len(offered) == OFFERED or (len(offered) > 1 and shares[row] < LONG_SHOT * shares.max()):
            break
        words = content_words(options[row].text)
        if not any(words <= other or other <= words for other in map(content_words, offered)):
            offered.append(options[row].text)
    return offered


def probabilities(options: Sequence[Option], candidates: Floats, grounding: Grounding) -> Floats:
    """Compute P(option | candidate). -> [options, K]."""
    vectors = grounding.texts.rough([option.prompt for option in options])
    return softmax(SHARPNESS * vectors @ (candidates - CENTRING * grounding.centre).T)


def likeliest(options: Sequence[Option], table: Floats) -> list[str]:
    """Order the options by how likely the leading candidates make them."""
    shares = table @ _leading(table.shape[1])
    return [options[row].text for row in np.argsort(-shares, kind="stable")]


def _leading(count: int) -> Floats:
    """Weigh candidates steeply by rank: further down, they are not even the thing sought."""
    weights = np.arange(_FLATNESS, count + _FLATNESS, dtype=np.float32) ** -3
    normalised: Floats = weights / weights.sum()
    return normalised


def _look(one: str, other: str, candidates: Floats, grounding: Grounding) -> Floats:
    """Tell, as 1 or 0, whether each candidate fits `one` list better than the `other`. -> [K]."""
    prompts = ([o.prompt for o in load_vocabulary().options(name)] for name in (one, other))
    first, second = ((grounding.texts.rough(p) @ candidates.T).max(axis=0) for p in prompts)
    better: Floats = (first > second).astype(np.float32)
    return better
