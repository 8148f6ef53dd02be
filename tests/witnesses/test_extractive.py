import pytest
from hypothesis import given
from hypothesis import strategies as st

from ravel.dialogue import Memory
from ravel.witnesses.extractive import ExtractiveWitness, split_sentences

MEMORY = (
    "She is wearing a red top. She is wearing black shorts. She has long hair. "
    "She is not wearing a hat. She is not carrying a backpack. She is carrying a handbag. "
    "A parrot sits on her."
)
LEGS = "What is she wearing on her legs?"


def answers(question, count=1, **manner):
    memories = [Memory(MEMORY, seed=seed) for seed in range(count)]
    return ExtractiveWitness(**manner).answer(memories, [question] * count)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (LEGS, "She is wearing black shorts."),
        ("Is her hair long?", "Yes, she has long hair."),
        ("Does she wear a blue shirt?", "No, she is wearing a red top."),
        ("Is she wearing jeans?", "No, she is wearing black shorts."),
        ("What colour is her cap?", "She is not wearing a hat."),
        ("What does she carry?", "She is carrying a handbag. She is not carrying a backpack."),
        ("Did you see a parrot?", "Yes, a parrot sits on her."),
        ("What colour are her shoes?", "I don't know."),
        ("What pattern is on her top?", "I don't know."),
        ("What of her long-hair shorts?", "She has long hair."),
        ("What hair is wearing a skirt there?", "She has long hair."),
        ("What of her legs and hair?", "She is wearing black shorts. She has long hair."),
        ("Is she wearing a tie?", "I don't know."),
    ],
)
def test_answers(question, answer):
    assert answers(question) == [answer]


@given(
    st.lists(st.sampled_from([*MEMORY.split(), "what", "bag", "clothes", "colour"])).map(" ".join)
)
def test_no_question_draws_out_more_than_two_true_sentences(question):
    said = split_sentences(answers(f"Which {question}?")[0])
    assert len(said) <= 2
    assert set(said) <= {*split_sentences(MEMORY), "I don't know."}


def test_terse_and_reworded():
    asked = [LEGS, "Does she have a hat?", "What shoes?"]
    assert [answers(question, terse=True)[0] for question in asked] == [
        "black shorts",
        "no",
        "dunno",
    ]
    reworded = set(answers(LEGS, 30, reworded=True))
    assert len(reworded) > 8
    assert all("black shorts" in answer and "is wearing" not in answer for answer in reworded)


@pytest.mark.parametrize("manner", ["forgetful", "mistaken"])
@pytest.mark.parametrize("question", [LEGS, "Does she have a hat?", "What about a handbag?"])
def test_lapses_come_at_the_stated_rate(manner, question):
    lapsed = answers(question, 600, **{manner: 0.25})
    assert 0.2 < sum(answer != answers(question)[0] for answer in lapsed) / 600 < 0.3
    assert lapsed == answers(question, 600, **{manner: 0.25})
