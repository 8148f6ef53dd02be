"""The vocabulary's questions, from the planner to a live search."""

import numpy as np
import pytest
from doubles import WordEncoder, loop, resources, unit

from ravel import Gallery
from ravel.dialogue import Loop, Turn
from ravel.index import approximate
from ravel.index.ingest.scan import File
from ravel.index.schema import Entry, Row
from ravel.index.store import Store
from ravel.models.encoders.embeddings import Embedding
from ravel.models.encoders.text_cache import TextVectors
from ravel.questioners.kinds import kind_sought
from ravel.questioners.planner import Planner
from ravel.ranking.evidence import EvidenceRanker
from ravel.reading.nouns import Noun
from ravel.reading.topic_questions import parse_topic_question
from ravel.reading.vocabulary import load_vocabulary
from ravel.roles import Resources

SPOTS = ["on a sofa", "on grass", "at the beach"]
DOGS = [f"a dog {spot}" for spot in SPOTS]


def first_question(pictures, description):
    search = loop(pictures)
    return search.ask(search.start([description], [0]))[0].text


@pytest.mark.parametrize(
    ("options", "stem"),
    [(SPOTS, "Where was the dog"), (["sleeping", "running", "eating"], "What was the dog doing")],
)
def test_it_asks_what_sets_the_candidates_apart_and_offers_what_they_show(options, stem):
    question = first_question([f"a dog {option}" for option in options] * 5, "a dog")
    assert question.startswith(f"{stem}:")
    assert {*parse_topic_question(question).options} <= {*options}


def test_among_single_items_it_does_not_ask_about_the_scene():
    search = loop([f"jacket laid flat piece of clothing {spot}" for spot in SPOTS] * 5)
    (state,) = search.start(["my jacket"], [0])
    while question := search.ask([state])[0]:
        assert not parse_topic_question(question.text)
        (state,) = search.tell([state], [Turn(question.text, "no idea")])


def test_it_never_repeats_itself_and_runs_out():
    search = loop([f"{dog} {colour}" for dog in DOGS for colour in ("black", "brown")])
    (state,) = search.start(["a dog"], [0])
    while question := search.ask([state])[0]:
        assert not question.invalid
        (state,) = search.tell([state], [Turn(question.text, "no idea")])
    stems = [question.partition(":")[0] for question in state.dialogue.questions]
    assert 2 <= len(stems) == len({*stems})


@pytest.mark.parametrize(("picture", "kind"), [("hamster rabbit", "pet"), ("gadget", "gadget")])
def test_the_candidates_decide_what_a_noun_of_two_meanings_is(picture, kind):
    given = resources([picture])
    assert kind_sought(Noun("mouse", ("pet", "gadget")), given.items.vectors, given.texts) == kind


def test_an_unlisted_noun_takes_the_kind_of_its_neighbours():
    given = resources(["a dog"])
    assert kind_sought(Noun("puppy dog thingy", ()), given.items.vectors, given.texts) == "dog"


def test_another_encoder_encodes_only_the_topics_that_apply():
    given, encoder = resources(DOGS), WordEncoder("another")
    given = Resources(given.items, TextVectors(encoder), given.banks)
    search = Loop(given.items, EvidenceRanker(given.grounding), Planner(given.grounding))
    search.ask(search.start(["a dog"], [0]))
    assert "a pet on a sofa" in encoder.texts
    assert len(encoder.texts) < len(load_vocabulary().prompts()) / 4


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    rng, store = np.random.default_rng(0), Store(tmp_path_factory.mktemp("index"))
    pictures = resources([*DOGS, "a dog in the snow"]).items.vectors
    vectors = np.tile(pictures, (100, 1)) + rng.normal(0, 0.002, (400, 768))
    folders = [*SPOTS, "in the snow"]
    entries = [Entry(File(f"/{folders[n % 4]}/{n}.jpg", 1, 1, "/"), f"{n:x}") for n in range(400)]
    store.record_encoder("words", "words")
    store.put([*map(Row, entries, map(Embedding, unit(vectors)))], replacing=False)
    return store.folder


@pytest.mark.parametrize("large", [300, approximate.LARGE])
def test_a_live_search_offers_the_options_and_ranks_by_the_reply(index, large, monkeypatch):
    monkeypatch.setattr(approximate, "LARGE", large)
    search = Gallery(index, WordEncoder()).search("a dog")
    options = list(parse_topic_question(search.question).options)
    assert search.suggestions[: len(options)] == options
    assert search.suggestions[-1] == "none of those"
    left = {*SPOTS, "in the snow"} - {*options}
    for answer, spots in [("the second one", {options[1]}), ("no", left), (min(left), {min(left)})]:
        search.answer(answer)
        assert {str(result.path).split("/")[1] for result in search.results(3)} <= spots
        assert not (search.liked or search.match)
        search.undo()
