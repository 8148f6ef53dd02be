import pytest
from hypothesis import given
from hypothesis import strategies as st

from ravel.dialogue import why_invalid


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        (" \n", "empty"),
        ("Any hat on him?", "too short"),
        ("Tell me about the shoes.", "not a question"),
        ("[Candidate Person] has what on?", "candidate reference"),
        ("Which candidate is the right one?", "selection"),
        ("Is it the man in image 3?", "selection"),
        ("Is his hat red? Answer: yes", "self-filling"),
        ("Can you give a full description of him?", "memory dump"),
        ("What else, anything else, was there?", "broad"),  # `hat` in `what` is no target
        ("Any distinctive features or traits on the shoes?", "broad"),
        ("Can you describe the person's overall appearance?", "broad"),
        ("What did the woman look like?", "broad"),
        ("What can you tell me about him?", "broad"),
        ("Could you describe her to me?", "broad"),
        ("Could you describe her posture to me?", None),
        ("Can you describe the person's overall appearance, above all the shoes?", None),
        ("Can you describe the man's beard?", None),
        ("Are there more details on his shoes?", None),
        ("What colour was her coat?", None),
    ],
)
def test_reasons(question, reason):
    assert why_invalid(question) == reason


def test_a_repeat_is_refused_from_seven_tenths():
    asked = ["one two three four five six seven eight nine ten?"]
    assert why_invalid("one two three four five six seven?", asked) == "repeat"
    assert why_invalid("one two three four five six?", asked) is None


@given(st.text(max_size=60, alphabet="abcdefg ?.\n"))
def test_case_and_spacing_do_not_matter_and_nothing_can_be_asked_twice(question):
    assert why_invalid(question) == why_invalid(question.upper().replace(" ", " \t "))
    longer = f"what about the {question} hat there?"
    assert why_invalid(longer, [longer]) == "repeat"
