"""Replies as people type them, one or more of each kind that is easy to misread."""

import pytest
from doubles import BANKS, OBJECTS, PEOPLE, dialogue

from ravel.dialogue import Dialogue, Retraction, Turn
from ravel.reading.facts import settles
from ravel.reading.pointing import pointed_at
from ravel.reading.questions import edit_question, read_question
from ravel.reading.reader import read_dialogue
from ravel.reading.sought import bank_named_in
from ravel.tagging.labels import Act

TOP = "What colour was their top?"
LEGS = "What did they have on their legs, and what colour was it?"
BAG = "What bag were they carrying, if any, and in what colour?"
HAT = "What hat or cap did they have on, if any, and in which colour?"
HAT_COLOUR = "What colour was the hat?"
HAIR = "What was their hair like, in length and colour?"
GLASSES = "Did they have glasses on?"
ZIP = "Did it close with a zip?"
LOGO = "What logo was on it, if any?"
WHERE = "Where was it, and what was it lying on or next to?"


def read(*texts):
    about_a_thing = not {ZIP, LOGO, WHERE}.isdisjoint(texts)
    return read_dialogue(dialogue(*texts), OBJECTS if about_a_thing else PEOPLE)


def chips(*texts):
    return [str(fact) for fact in read(*texts).facts]


def values(fact):
    return {f"{s.thing} {value}" for s, told in settles(fact, PEOPLE).items() for value in told}


@pytest.mark.parametrize(
    ("description", "facts"),
    [
        ("a woman in a black jacket and a white top", ["a woman", "a black jacket", "a white top"]),
        ("a brown blazer over a red tartan top", ["a brown blazer", "a red tartan top"]),
        ("a navy blouse with white polka dots", ["a navy blouse with white polka dots"]),
        ("a blue shirt with white stripes", ["a blue shirt with white stripes"]),
        ("a black jaket", ["a black jacket"]),
        ("a chekced shirt", ["a checked shirt"]),
        ("a redish coat", ["a reddish coat"]),
        ("green skrit", ["green skirt"]),
    ],
)
def test_a_description_keeps_its_words(description, facts):
    assert chips(description) == facts


def test_a_patterns_colour_is_not_the_garments():
    (fact,) = read("a navy blouse with white polka dots").facts
    assert values(fact) == {"top shirt", "top blue", "top polka dot"}


@pytest.mark.parametrize(
    ("description", "question", "answer", "added"),
    [
        ("a white top", GLASSES, "yes, black ones", ["black glasses"]),
        ("an orange jacket", ZIP, "yes, white", ["a white zip"]),
        ("a man", LEGS, "chinos, a bit too short for him", ["chinos"]),
        (
            "a denim shirt",
            LEGS,
            "brown, leather I think",
            ["brown bottoms", "maybe leather bottoms"],
        ),
        ("a black dress and a hat", HAT_COLOUR, "same colour as the dress", ["a black hat"]),
        ("a woman", TOP, "pale grey. The guy behind her was in a blue one", ["a pale grey top"]),
        ("a woman", BAG, "she didn't have one but the photographer had a backpack", ["no bag"]),
        ("a man", TOP, "my daughter says it was pink but I think it was red", ["maybe a red top"]),
        ("a man", TOP, "not sure if it was blue or black", ["maybe a blue or black top"]),
        ("a man", TOP, "can't remember the colour it was a leather jacket", ["a leather jacket"]),
        (
            "a woman",
            TOP,
            "I couldn't see her top because of the big brown coat",
            ["the big brown coat"],
        ),
        ("a man", HAIR, "couldn't tell, it was all under a baseball cap", ["a baseball cap"]),
        ("a man", HAT, "no, just sunglasses", ["sunglasses", "no hat"]),
        ("a woman", HAT, "no she had her hair down", ["her hair down", "no hat"]),
        ("a man", GLASSES, "ya", ["glasses"]),
        ("a man", GLASSES, "yess", ["glasses"]),
        ("a man", TOP, "like a wine colour", ["a wine colour top"]),
        ("a man", TOP, "like a granny smith apple", ["a granny smith apple colour top"]),
        ("a man", TOP, "more like orange", ["an orange top"]),
        (
            "a woman",
            BAG,
            "a little black Chanel one tucked under her arm",
            ["a little black chanel bag tucked under her arm"],
        ),
        ("a man", TOP, "I already told you", []),
        ("a cap", LOGO, "kein Logo", ["no logo"]),
        ("a man", TOP, "no sé", []),
        ("a man", TOP, "weiß ich nicht", []),
    ],
)
def test_a_reply_adds_its_own_facts_and_changes_no_other(description, question, answer, added):
    before = chips(description, question, "")
    assert chips(description, question, answer) == [*before, *added]


def test_where_a_thing_was_lost_is_its_scene():
    cap, *rest = read("I lost a blue cap", WHERE, "on the bus, next to my black rucksack").facts
    assert str(cap) == "a blue cap" and rest and all(fact.scene for fact in rest)


@pytest.mark.parametrize(
    "answer",
    [
        "it wasn't red, it was black",
        "not red, black",
        "wrong, it was black",
        "sorry I meant black for the jacket",
    ],
)
def test_a_correction_changes_its_fact_and_leaves_the_question_open(answer):
    reading = read("a red jacket", LEGS, answer)
    assert [str(fact) for fact in reading.facts] == ["a black jacket"]
    assert reading.follow_up == LEGS


def test_a_correction_that_could_mean_two_things_asks_which():
    told = ("a red jacket and blue jeans", GLASSES, "sorry, I meant black")
    which = read(*told).follow_up
    assert which == "Which was black: the jacket or the jeans?"
    assert chips(*told, which, "the jeans") == ["a red jacket", "black jeans"]
    assert read(*told, which, "the jeans").follow_up == GLASSES


def test_an_aside_leaves_the_question_open_once():
    assert read("a man", LEGS, "oh and he had a beard").follow_up == LEGS
    assert read("a man", LEGS, "oh and he had a beard", LEGS, "and a red scarf").follow_up is None


def test_a_question_that_is_not_understood_comes_again_with_choices():
    easier = read("a man", LEGS, "what do you mean?").follow_up
    assert "shorts" in easier and read_question(easier, PEOPLE).things == ["bottoms"]
    assert chips("a man", LEGS, "what do you mean?", easier, "shorts") == ["a man", "shorts"]


@pytest.mark.parametrize(
    ("answer", "marks", "added"),
    [
        ("the second one is close", [(Act.LIKE, 2)], []),
        ("like number 2 but darker", [(Act.LIKE, 2)], ["a darker top"]),
        ("that is her, number 1", [(Act.FOUND, 1)], []),
    ],
)
def test_talk_of_the_candidates_marks_them(answer, marks, added):
    assert pointed_at(HAIR, answer) == marks
    assert chips("a woman", HAIR, answer) == ["a woman", *added]


@pytest.mark.parametrize(
    ("description", "bank"),
    [
        *((text, PEOPLE) for text in ("my mum", "a young lad", "a tourist", "a blonde")),
        ("a woman who looked lost", PEOPLE),
        ("the jacket I was wearing", OBJECTS),
        ("a lady is looking for her jacket", OBJECTS),
        ("a t-shirt with a man on it", OBJECTS),
        ("my dog, she was on the sofa", OBJECTS),
        ("a can", OBJECTS),
        ("a blue jacket", None),
    ],
)
def test_the_words_tell_who_or_what_is_sought(description, bank):
    assert bank_named_in(description, BANKS) is bank


@pytest.mark.parametrize(
    ("text", "fact"), [("my dog, she was on the sofa", "dog"), ("a can", "a can")]
)
def test_an_unlisted_thing_is_the_subject(text, fact):
    subject = read_dialogue(dialogue(text), OBJECTS).facts[0]
    assert subject.thing == OBJECTS.subject and subject.text.endswith(fact)


@pytest.mark.parametrize(
    ("description", "thing"),
    [
        ("a woman in a red dress", "top"),
        ("a man in a navy suit", "bottoms"),
        ("a bald man", "hair"),
    ],
)
def test_nothing_is_asked_about_a_thing_whose_place_is_taken(description, thing):
    questions = read(description).askable()
    assert questions and all(slot.thing != thing for q in questions for slot in q.slots)


@pytest.mark.parametrize(
    ("chip", "typed", "fact"),
    [
        ("a red jacket", "black", "a black jacket"),
        ("a blue denim jacket", "black", "a black denim jacket"),
        ("a pink coat", "cardigan", "a pink cardigan"),
        ("a pink coat", "a white shirt", "a white shirt"),
    ],
)
def test_a_word_typed_over_a_fact_keeps_the_rest_of_it(chip, typed, fact):
    told = Dialogue(chip, (Turn(edit_question(chip), typed),), (Retraction(0, chip),))
    assert [str(fact) for fact in read_dialogue(told, PEOPLE).facts] == [fact]


@pytest.mark.parametrize(
    ("texts", "chip", "left"),
    [
        (("a man with a black rucksack",), "a black backpack", ["a man"]),
        (("a red top", "What kind of top was it?", "a red hoodie"), "a red hoodie", []),
        (
            ("a man in a red top", HAT, "He is wearing a green top."),
            "a red or green top",
            ["a man"],
        ),
        (("a man", HAT, "I don't think so"), "maybe no hat", ["a man"]),
        (("grey trousers and a tartan poncho",), "grey long pants", ["a tartan poncho"]),
    ],
)
def test_an_edit_saved_in_format_1_takes_back_the_same_thing(texts, chip, left):
    told = dialogue(*texts)
    told = Dialogue(told.description, told.turns, (Retraction(len(told.turns), chip, True),))
    assert [str(fact) for fact in read_dialogue(told, PEOPLE).facts] == left
