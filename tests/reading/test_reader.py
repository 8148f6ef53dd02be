import pytest
from doubles import BANKS, OBJECTS, PEOPLE, dialogue
from hypothesis import assume, given
from hypothesis import strategies as st

from ravel.reading.captions import captions
from ravel.reading.questions import context_of
from ravel.reading.reader import read_dialogue
from ravel.reading.sought import bank_named_in, names_a_person
from ravel.tagging.labels import Act
from ravel.tagging.tagger import tag

HAT = "Is he wearing a hat?"
TOP = "What colour was their top?"
LEGS = "What did they have on their legs, and what colour was it?"
BAG = "What bag were they carrying, if any, and in what colour?"


def understood(*texts, bank=PEOPLE):
    facts = read_dialogue(dialogue(*texts), bank).facts
    return sorted(str(fact) for fact in facts if str(fact) != "a man")


@pytest.mark.parametrize(
    ("question", "answer", "facts"),
    [
        (HAT, "yes", ["a hat"]),
        (HAT, "he was", ["a hat"]),
        (TOP, "idk maybe red", ["maybe a red top"]),
        (TOP, "blak", ["a black top"]),
        (TOP, "red, not carrying anything", ["a red top", "not carrying anything"]),
        (HAT, "no way", ["no hat"]),
        (HAT, "never saw one", ["no hat"]),
        (HAT, "no other hat just a red cap", ["a red cap"]),
        ("Was he wearing a hat at the time?", "no", ["no hat"]),
        ("Did he have a hat of any kind?", "no", ["no hat"]),
        ("Was he near a bench?", "no", ["not near a bench"]),
        (HAT, "nope", ["no hat"]),
        (HAT, "He isn\u2019t wearing a hat.", ["no hat"]),
        (HAT, "no hat but glasses", ["glasses", "no hat"]),
        (HAT, "no, just a scarf", ["a scarf", "no hat"]),
        (HAT, "no hat, scarf or gloves", ["no gloves", "no hat", "no scarf"]),
        (HAT, "yes a red one", ["a red hat"]),
        (HAT, "I don't think so", ["maybe no hat"]),
        (HAT, "maybe", ["maybe a hat"]),
        (HAT, "no, actually yes", ["a hat"]),
        (HAT, "yes, no wait, no", ["no hat"]),
        (HAT, "of course not", ["no hat"]),
        (HAT, "not 100% sure", []),
        (TOP, "it was too dark to see", []),
        (TOP, "anything but red", ["not a red top"]),
        (HAT, "not sure", []),
        (HAT, "No, I don't remember", []),
        (HAT, "There is no mention of a hat.", []),
        (TOP, "red", ["a red top"]),
        (TOP, "mauve", ["a mauve top"]),
        (TOP, "maybe blue", ["maybe a blue top"]),
        (TOP, "blue, I think", ["maybe a blue top"]),
        (TOP, "not sure, maybe blue", ["maybe a blue top"]),
        (TOP, "not red", ["not a red top"]),
        (TOP, "black and white stripes", ["a black and white stripes top"]),
        (TOP, "no idea", []),
        (TOP, "a tartan poncho", ["a tartan poncho"]),
        (LEGS, "black shorts, no bag", ["black shorts", "no bag"]),
        (LEGS, "jeans but I can't remember the colour", ["jeans"]),
        (BAG, "none", ["no bag"]),
        (BAG, "a black rucksack on his back", ["a black rucksack on his back"]),
        ("Did he have long hair?", "no short", ["not long hair", "short hair"]),
        (
            "Is his hair long?",
            "No, the man's hair is dark.",
            ["not long hair", "the man's hair is dark"],
        ),
        ("Is he in shorts or a skirt?", "no", ["no shorts", "no skirt"]),
        ("Was he holding a trombone?", "yes", ["holding a trombone"]),
        ("Was he holding a trombone?", "no", ["not holding a trombone"]),
        ("What colour are the man's shoes?", "white", ["white shoes"]),
        ("What is on his feet?\nA) boots\nB) sandals", "b", ["sandals"]),
    ],
)
def test_a_reply_is_read_in_the_light_of_its_question(question, answer, facts):
    assert understood("a man", question, answer) == facts
    assert understood("A MAN", question, answer.upper()) == facts


@pytest.mark.parametrize(
    ("texts", "facts"),
    [
        (("a man in a red top", HAT, "actually it was green"), ["a green top"]),
        (
            ("a man", TOP, "red", LEGS, "blue jeans", HAT, "sorry, I meant black"),
            ["a red top", "black jeans"],
        ),
        (("a man in a red top", HAT, "actually a green top"), ["a green top"]),
        (("a man in a red top", HAT, "He is wearing a green top."), ["a green top", "a red top"]),
        (("a man with a hat", BAG, "wait, no hat"), ["no hat"]),
        (("a man, no bag", HAT, "he had a backpack"), ["a backpack", "no bag"]),
        (("a man with a red backpack", HAT, "sorry, it was a handbag"), ["a red handbag"]),
        (("a man in a red hoodie", TOP, "dark red"), ["a dark red hoodie", "a red hoodie"]),
        (
            ("a man in a red top", HAT, "a dark jacket", HAT, "sorry, the top was blue"),
            ["a blue top", "a dark jacket"],
        ),
        (("a man in a white shirt", HAT, "a blue coat"), ["a blue coat", "a white shirt"]),
        (("a man in a red poncho", HAT, "actually it was green"), ["a green poncho"]),
    ],
)
def test_later_words_correct_or_add_to_earlier_ones(texts, facts):
    assert understood(*texts) == facts


def test_a_denied_noun_gives_way_and_keeps_its_qualities():
    texts = "a black umbrella", "What was it made of?", "it's a parasol not an umbrella"
    assert understood(*texts, bank=OBJECTS) == ["a black parasol"]


def test_a_yeah_that_only_starts_a_sentence_says_no_yes():
    texts = "a jacket", "What logo was on it, if any?", "yeah it has a hood"
    assert understood(*texts, bank=OBJECTS) == ["a hood", "a jacket"]


def test_an_owner_is_not_who_is_sought():
    assert not any(names_a_person(text, PEOPLE) for text in ("mum's dog", "kids sandals"))
    assert all(names_a_person(text, PEOPLE) for text in ("kids playing", "a man with a dog"))


def test_descriptions_as_people_type_them():
    facts = ["black shorts", "no hat", "red top", "tall guy"]
    assert understood("tall guy red top black shorts no hat") == facts
    assert understood("a long, red hooded coat") == ["a long, red hooded coat"]
    assert understood("un hombre sin gorra") == ["no gorra", "un hombre"]
    assert understood("ein Mann ohne Hut") == ["ein mann", "no hut"]


@pytest.mark.parametrize(
    "text",
    ["a dog running on a beach", "a cat sitting on a laptop", "红色的外套", "a box of red pens"],
)
def test_a_description_in_no_banks_words_reaches_the_encoder(text):
    (caption,) = captions(read_dialogue(dialogue(text), OBJECTS).facts, OBJECTS)
    assert caption.replace(",", "") == f"{text}."


_WORDS = "no not a red hat and or but with maybe actually top , . yes in bag long it poncho he's of"
_TEXTS = st.one_of(st.lists(st.sampled_from(_WORDS.split())).map(" ".join), st.text(max_size=30))


@given(_TEXTS, st.sampled_from([HAT, TOP, LEGS, BAG, ""]), _TEXTS, st.sampled_from(BANKS))
def test_any_text_is_read_and_not_knowing_changes_nothing(description, question, answer, bank):
    facts = read_dialogue(dialogue(description, question, answer), bank).facts
    assert all(captions(facts, bank))
    assert read_dialogue(dialogue(description, question, answer, HAT, "dunno"), bank).facts == facts


@given(_TEXTS, st.sampled_from([HAT, TOP, LEGS, BAG, ""]), _TEXTS, st.sampled_from(BANKS))
def test_only_a_correction_takes_anything_back(description, question, answer, bank):
    spans = tag(answer, context_of(question), question).spans
    assume(not any(span.corrects or span.act is Act.DENY for span in spans))
    before = read_dialogue(dialogue(description), bank).facts
    after = read_dialogue(dialogue(description, question, answer), bank).facts
    assert after[: len(before)] == before


def test_no_caption_joins_words_into_what_conduct_rules_out():
    facts = read_dialogue(dialogue("a woman near a waiter, black"), PEOPLE).facts
    assert "black waiter" not in captions(facts, PEOPLE)[0]


@pytest.mark.parametrize(
    ("text", "bank", "fact"),
    [
        ("a lost child in a red jacket", PEOPLE, "a red jacket"),
        ("My son is lost, red cap", PEOPLE, "red cap"),
        ("a man who left a bag, wearing a blue coat", PEOPLE, "a blue coat"),
        ("A lady lost her red scarf", OBJECTS, "red scarf"),
        ("lost my baby hat", OBJECTS, "baby hat"),
        ("lost kids shoes", OBJECTS, "kids shoes"),
    ],
)
def test_who_is_lost_is_told_from_who_lost_something(text, bank, fact):
    assert bank_named_in(text, BANKS) is bank and any(
        fact in told for told in understood(text, bank=bank)
    )


@pytest.mark.parametrize("question", ["", "What colour was their top?"])
@pytest.mark.parametrize("thing", ["lanyard", "sash", "mauve cape", "tweed kilt", "shiny apron"])
def test_no_denies_a_rare_thing_too(question, thing):
    reading = read_dialogue(dialogue("a man", question, f"no {thing}"), PEOPLE)
    assert [fact.present for fact in reading.facts if thing in fact.text] == [False]
