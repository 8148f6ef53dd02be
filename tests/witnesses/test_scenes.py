import pytest

from ravel.dialogue import Memory
from ravel.witnesses.caption_phrases import main_noun
from ravel.witnesses.extractive import ExtractiveWitness

CAPTIONS = [
    "A black and white dog sleeping on a red sofa",
    "A woman sits next to a dog.",
    "The dog is on a sofa near a window.",
]


def test_the_main_noun_is_the_most_shared_that_is_no_person():
    assert main_noun(CAPTIONS) == "dog"
    assert main_noun(["A man by a fire hydrant", "A man and a red fire hydrant"]) == "fire hydrant"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What colour was it?", "a black and white dog"),
        ("Where was it?", "sleeping on a red sofa"),
        ("What was beside the dog?", "near a window"),
        ("Who was there?", "a woman"),
        ("Which was there: a door or a window?", "near a window"),
        ("What was the weather like for the dog?", "I don't know."),
        ("Did the dog wear a collar?", "I don't know."),
    ],
)
def test_it_gives_only_the_phrases_that_were_asked_for(question, answer):
    memory = Memory("\n".join(CAPTIONS))
    assert ExtractiveWitness(scenes=True).answer([memory], [question]) == [answer]
