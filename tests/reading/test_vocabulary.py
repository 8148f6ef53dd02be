import pytest
from doubles import OBJECTS, PEOPLE, dialogue

from ravel.dialogue import why_invalid
from ravel.dialogue.conduct import screen
from ravel.dialogue.conduct_rules import apply_rules
from ravel.errors import RavelError
from ravel.reading.bank import load_banks
from ravel.reading.reader import read_dialogue
from ravel.reading.sought import bank_named_in
from ravel.reading.topic_choice import open_topics
from ravel.reading.topic_questions import parse_topic_question, word_question
from ravel.reading.vocabulary import load_vocabulary

VOCABULARY = load_vocabulary()
WHERE = "Where was the dog: on a sofa, on grass or at the beach?"
NEAR = "What was next to the dog: a ball, a child or a laptop?"
NONE = ["not on a sofa", "not on grass", "not at the beach"]
# Words from which a protected trait could be read, though no conduct rule cuts them.
TELLING = """church cathedral chapel mosque temple synagogue shrine altar cross crucifix bible
praying prayer hijab turban veil priest nun monk baptism christmas easter hospital clinic
wheelchair crutches bandage pills medicine pride protest skin face"""


def read(*texts):
    return read_dialogue(dialogue(*texts), OBJECTS)


def understood(*texts):
    return [str(fact) for fact in read(*texts).facts[1:]]


def questions(*texts):
    reading = read(*texts)
    (kind,) = reading.noun.kinds
    drawn = [word_question(t.topic, t.noun, "ab").split(":")[0] for t in open_topics(reading, kind)]
    return drawn + [question.text for question in reading.askable()]


def offered():
    options = [option for name in VOCABULARY.lists for option in VOCABULARY.options(name)]
    return options + [option for kind in VOCABULARY.kinds for option in VOCABULARY.sorts(kind)]


def test_conduct_holds_for_all_that_can_be_offered():
    texts = sorted({option.text for option in offered()})
    assert not apply_rules(". ".join(sorted({option.prompt for option in offered()})))[1]
    assert not {*TELLING.split()} & {word for text in texts for word in text.split()}
    for start in range(0, len(texts), 20):
        assert not screen(f"What was it: {', '.join(texts[start : start + 20])}?")[1]


def test_each_question_passes_the_gate_and_is_recognised_by_its_text():
    for topic in VOCABULARY.topics.values():
        options = [o.text for o in VOCABULARY.options(*topic.lists) or VOCABULARY.sorts("dog")]
        assert not why_invalid(word_question(topic, "dog", options[:3]))
        parsed = parse_topic_question(word_question(topic, "fire hydrants", options))
        assert (parsed.topic.text, parsed.topic.link) == (topic.text, topic.link)
        assert list(parsed.options) == options


@pytest.mark.parametrize(
    ("description", "noun", "kinds"),
    [
        ("a photo of my dog on the beach", "dog", ["dog"]),
        ("a black and white cat", "cat", ["cat"]),
        ("a herd of cows", "cows", ["livestock"]),
        ("puppies", "puppies", ["dog"]),
        ("a dog bowl", "bowl", ["container"]),
        ("a hot dog", "hot dog", ["sandwich"]),
        ("a toy elephant", "elephant", ["toy"]),
        ("a brick building", "building", ["building"]),
        ("a red table", "table", ["table"]),
        ("an orange", "orange", ["fruit"]),
        ("a mouse", "mouse", ["pet", "gadget"]),
        ("eine rote Jacke", "eine rote jacke", ["belonging"]),
        ("a narwhal", "a narwhal", []),
        ("something red", "", ["unknown"]),
    ],
)
def test_the_noun_sought(description, noun, kinds):
    found = read(description).noun
    assert (found.text, list(found.kinds)) == (noun, kinds)


@pytest.mark.parametrize(
    ("description", "asked", "not_asked"),
    [
        ("a dog with a hat", "What was the dog doing", ["logo", "brim", "made of"]),
        ("a building", "What was the building made of, mostly", ["logo", "doing"]),
        ("a fruit bowl", "Where was the fruit bowl", ["logo", "doing", "weather"]),
        ("a kitchen", "What else could you see in the kitchen", ["Where", "weather", "its main"]),
        ("zebras", "Where were the zebras", ["colour", "kind"]),
        ("a dog on the beach", "What kind of dog was it", ["Where"]),
        ("a poodle", "Where was the poodle", ["kind"]),
        ("a jacket", "What logo was on it, if any?", ["doing"]),
    ],
)
def test_questions_suit_the_thing(description, asked, not_asked):
    assert asked in (possible := questions(description))
    assert not [word for word in not_asked for question in possible if word in question]


def test_another_dog_is_offered_only_beside_a_dog():
    def options(noun):
        return {o.text for topic in open_topics(read(f"a {noun}"), noun) for o in topic.options}

    assert options("dog") & {"a dog", "another dog"} == {"another dog"}
    assert options("cat") & {"a dog", "another dog"} == {"a dog"}


def test_answers_open_and_close_topics():
    kind = "What kind of animal was it: a dog, a cat or a bird?"
    assert "What was the cat doing" in questions("an animal", kind, "the second")
    assert "Where was the dog" not in questions("a dog", WHERE, "no idea")
    after = questions("a dog", NEAR, "a woman")
    assert "And what was the woman doing" in after
    assert "Who, if anyone, was in the picture" not in after


@pytest.mark.parametrize(
    ("answer", "facts"),
    [
        ("it was asleep in a hammock", ["asleep in a hammock"]),
        ("I think the beach", ["maybe the beach"]),
        ("don't know, maybe grass", ["maybe grass"]),
        ("the first one", ["on a sofa"]),
        ("probably the last one", ["maybe at the beach"]),
        ("first or second", ["maybe on a sofa", "maybe on grass"]),
        ("not the first or the second", NONE[:2]),
        ("la primera", ["on a sofa"]),
        ("第二个", ["on grass"]),
        ("en la playa", ["en la playa"]),
        ("no", NONE),
        ("none of those", NONE),
        ("somewhere else", NONE),
        ("ninguno", NONE),
        ("no it was in a car", [*NONE, "in a car"]),
        ("it wasn't on the sofa, it was in the car", ["not on the sofa", "in the car"]),
        ("don't know", []),
        ("I can't remember where the dog was", []),
        ("", []),
    ],
)
def test_replies(answer, facts):
    assert understood("a dog", WHERE, answer) == facts
    assert not read("a dog", WHERE, answer).follow_up


def test_what_is_told_of_another_thing_is_not_the_subjects():
    reading = read("a dog", NEAR, "a man in a red hat")
    assert reading.told() == read("a dog").told()


def test_corrections():
    reading = read("a brown dog", WHERE, "actually it was black")
    assert ([*map(str, reading.facts)], reading.follow_up) == (["a black dog"], WHERE)
    told = ("a dog", WHERE, "on a sofa", NEAR)
    assert understood(*told, "actually it was on the bed") == ["on the bed"]
    assert "on a sofa" not in understood(*told, "not the sofa, the bed")


def test_a_question_that_is_not_understood_is_explained_once():
    easier = read("a dog", WHERE, "what do you mean?").follow_up
    assert easier != WHERE
    assert understood("a dog", WHERE, "what do you mean?", easier, "the first") == ["on a sofa"]
    assert not read("a dog", WHERE, "what do you mean?", easier, "what do you mean?").follow_up


def test_a_person_is_asked_no_topic():
    assert not PEOPLE.topics


def test_a_listed_noun_seeks_a_thing_unless_a_person_could_wear_it():
    assert bank_named_in("a monitor", [OBJECTS, PEOPLE]) is OBJECTS
    assert bank_named_in("a blue jacket", [OBJECTS, PEOPLE]) is None


def test_a_users_question_can_be_for_some_kinds(tmp_path):
    text = 'name = "objects"\n[things.saddle]\nchance = 0.3\n[[questions]]\nreveals = ["saddle"]\n'
    (bank := tmp_path / "bank.toml").write_text(f'{text}text = "Did it have a saddle on?"\n')

    def is_asked(description):
        reading = read_dialogue(dialogue(description), load_banks([bank])[0])
        return any("saddle" in question.text for question in reading.askable())

    assert is_asked("a pony") and is_asked("a cake")
    bank.write_text(bank.read_text() + 'of = ["livestock"]\n')
    assert is_asked("a pony") and not is_asked("a cake")
    bank.write_text(bank.read_text().replace("livestock", "unicorn"))
    with pytest.raises(RavelError, match="no such kind"):
        load_banks([bank])
