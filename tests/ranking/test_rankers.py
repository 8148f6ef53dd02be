import itertools

import numpy as np
import pytest
from doubles import OBJECTS, PEOPLE, WordEncoder, dialogue, loop, resources

from ravel.dialogue import retrieval_text

PICTURES = [
    f"a man {colour} top {lower} {bag}".strip()
    for colour, lower, bag in itertools.product(
        ["red", "green", "blue"], ["shorts", "jeans"], ["backpack", "tartan poncho", ""]
    )
]
BACKPACK = "Did they have a backpack on?"
TOP = "What colour was their top?"


@pytest.fixture(scope="module")
def ranker():
    return loop(PICTURES).ranker


def lead(ranker, word, *texts):
    """How far the pictures with `word` score above the rest."""
    scores = ranker.score([dialogue(*texts)])[0]
    having = np.array([word in picture for picture in PICTURES])
    return scores[having].mean() - scores[~having].mean()


def test_append_is_the_cosine_with_the_retrieval_text():
    search, told = loop(PICTURES, "append"), dialogue("A man.", BACKPACK, "No, he has no backpack.")
    expected = search.items.vectors @ WordEncoder().encode_texts([retrieval_text(told)])[0]
    np.testing.assert_allclose(search.ranker.score([told])[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("word", "phrase"), [("backpack", "backpack"), ("poncho", "tartan poncho")]
)
def test_a_thing_counts_for_and_its_denial_against(ranker, word, phrase):
    before = lead(ranker, word, "a man")
    assert lead(ranker, word, "a man", "", f"a {phrase}") > before + 1
    assert lead(ranker, word, "a man", "", f"no {phrase}") < before - 0.2


def test_no_bag_counts_against_a_backpack(ranker):
    assert lead(ranker, "backpack", "a man", "", "no bag") < lead(ranker, "backpack", "a man") - 0.2


def test_a_hedge_counts_for_less(ranker):
    leads = [
        lead(ranker, "blue", "a man", TOP, answer) for answer in ("dunno", "maybe blue", "blue")
    ]
    assert leads == sorted(set(leads))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("a man", TOP, "no idea"), ("a man",)),
        (("a man", TOP, "red", BACKPACK, "actually it was green"), ("a man", TOP, "green")),
        (("a man", TOP, "red", TOP, "a red top"), ("a man", TOP, "red")),
        (("a man", BACKPACK, "YES"), ("a man", "", "He has a backpack.")),
    ],
)
def test_dialogues_that_mean_the_same_score_the_same(ranker, first, second):
    np.testing.assert_array_equal(*ranker.score([dialogue(*first), dialogue(*second)]))


def test_the_twentieth_answer_counts_as_much_as_the_first(ranker):
    others = [text for n in range(19) for text in ("", f"a very shiny gadget{n} from somewhere")]
    early = ranker.score([dialogue("a man", TOP, "blue", *others)])
    late = ranker.score([dialogue("a man", *others, TOP, "blue")])
    np.testing.assert_array_equal(early, late)
    assert (
        lead(ranker, "blue", "a man", *others, TOP, "blue")
        > lead(ranker, "blue", "a man", *others) + 1
    )
    assert lead(ranker, "poncho", "a man", *others, "", "a tartan poncho") > 1


def test_one_wrong_answer_does_not_bury_the_target(ranker):
    told = dialogue("a man in a red top", "", "shorts", BACKPACK, "no", "", "a hat")
    scores = ranker.score([told])[0]
    assert (scores > scores[PICTURES.index("a man red top shorts backpack")]).sum() < len(
        PICTURES
    ) / 3


@pytest.mark.parametrize(
    ("description", "pictures", "bank"),
    [
        ("a woman in red", "a product", PEOPLE),
        ("a woman's handbag", "a product", OBJECTS),
        ("she lost a glove", "a person walking", OBJECTS),
        ("a trombone", "a person walking", OBJECTS),
        ("a blue jacket", "a product", OBJECTS),
        ("a blue jacket", "a person walking", PEOPLE),
    ],
)
def test_the_description_chooses_the_bank_and_the_pictures_break_ties(description, pictures, bank):
    assert resources([pictures]).grounding.bank_for(description) is bank
