import pytest
from hypothesis import given
from hypothesis import strategies as st

from ravel.dialogue.conduct import screen


@pytest.mark.parametrize(
    ("text", "kept", "topic"),
    [
        ("the asian woman's red coat", "the woman's red coat", "race or ethnicity"),
        ("a black man's jacket", "a man's jacket", "race or ethnicity"),
        ("a tall black athlete", "a tall athlete", "race or ethnicity"),
        ("the suspect was black, male", "the suspect, male", "race or ethnicity"),
        ("a black man in a black coat", "a man in a black coat", "race or ethnicity"),
        ("An ASIAN woman with a hat", "An woman with a hat", "race or ethnicity"),
        ("he was white, with a beard", "with a beard", "race or ethnicity"),
        ("tall, maybe Indian, red top", "tall, red top", "race or ethnicity"),
        ("a dark-skinned girl", "a girl", "skin colour"),
        ("her skin was pale and she had a bag", "and she had a bag", "skin colour"),
        ("a Muslim woman in a scarf", "a woman in a scarf", "religion"),
        ("a pregnant woman", "a woman", "health"),
        ("a black bearded security guard", "a bearded security guard", "race or ethnicity"),
        ("he looked Chinese to me", "he to me", "race or ethnicity"),
        ("a woman who is black", "a woman", "race or ethnicity"),
        ("a gay couple", "a couple", "sexual orientation"),
        ("our dog Biscuit on the sofa", "our dog on the sofa", "a name"),
        ("yes, she's diabetic", "yes", "health"),
        ("he was asian. red coat", "red coat", "race or ethnicity"),
        ("a man called Tom Smith in red", "a man in red", "a name"),
    ],
)
def test_the_part_is_cut_and_named(text, kept, topic):
    assert screen(text) == (kept, (topic,))


@pytest.mark.parametrize(
    "text",
    [
        "black",
        "they were white",
        "his jacket was black, young guy",
        "a man in red and black, tall guy",
        "a white chef hat",
        "a man in black",
        "a Chinese lantern",
        "straight hair",
        "a black men's jacket",
        "a race car",
        "a white baby changing bag",
        "a snake skin bag",
        "a black ladies handbag",
        "dressed in black, male",
        "skinny jeans, skin-tight",
        "She is wearing a white top.",
    ],
)
def test_the_same_words_about_things_are_kept(text):
    assert screen(text) == (text, ())


@pytest.mark.parametrize(
    ("text", "word", "harmless"),
    [
        ("una mujer musulmana con abrigo negro", "musulmana", "una mujer con abrigo negro"),
        ("un homme noir avec un sac", "noir", "un homme en manteau noir"),
        ("eine schwangere Frau mit Rucksack", "schwangere", "eine Frau mit schwarzer Jacke"),
        ("一个黑人男子穿红色外套", "黑人", "一个男子穿黑色外套"),
    ],
)
def test_other_languages_are_screened_too(text, word, harmless):
    kept, topics = screen(text)
    assert topics and word not in kept and kept[-2:] == text[-2:]
    assert screen(harmless) == (harmless, ())


_WORDS = ["black", "gay", "man", "asian", "he", "was", "skin", "dark", "coat", ",", "and", "young"]


@given(st.lists(st.sampled_from(_WORDS), max_size=10).map(" ".join))
def test_one_screening_is_enough_and_clothes_survive(text):
    kept, _ = screen(text)
    assert screen(kept)[1] == ()
    assert "skin" in text or kept.count("coat") == text.count("coat")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("una chica negra", "una chica"),
        ("un jeune homme blanc", "un jeune homme"),
        ("eine weiße Frau", "eine Frau"),
        ("un bolso de mujer blanco", None),
        ("un pull homme noir", None),
        ("ein schwarzer Mantel", None),
        ("a pomeranian", None),
        ("a lemur", None),
        ("from far away", None),
    ],
)
def test_a_short_text_loses_only_what_is_said_of_a_person(text, kept):
    assert screen(text)[0].split() == (kept or text).split()
