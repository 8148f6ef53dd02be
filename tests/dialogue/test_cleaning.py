import pytest
from doubles import dialogue
from hypothesis import given
from hypothesis import strategies as st

from ravel.dialogue import clean_answer, retrieval_text


@pytest.mark.parametrize(
    ("answer", "cleaned"),
    [
        ("Yes, she has a green scarf.", "She has a green scarf."),
        ("No, he is not wearing a hat.", "He is not wearing a hat."),
        ("B) a grey hoodie with a zip.", "A grey hoodie with a zip."),
        ("I don't know. Her boots are tan.", "Her boots are tan."),
        ("He has a red cap. His bag is dark and", "He has a red cap."),
        ("No, I do not recall a bag.", ""),
        ("Yes. It is blue. No, it is teal.", "Yes. It is blue. it is teal."),
        ("She waves at Mr. Lee and", ""),
        ('The logo says "Run."', ""),
        ("Her coat is:\nlong and red.", ""),
    ],
)
def test_worked_examples(answer, cleaned):
    assert clean_answer(answer) == cleaned


def naive_clean(text):
    """The same rules, a character at a time, with no regular expression."""
    text = text.replace("Yes, ", "").replace("No, ", "")
    if len(text) > 1 and "A" <= text[0] <= "Z" and text[1] == ")":
        text = text[2:].lstrip()
    if len(text) > 1:
        text = text[0].upper() + text[1:]
    pieces = [""]
    for i, character in enumerate(text):
        a, b, c, d = text[max(i - 4, 0) : i].rjust(4, "~")
        initials = a.isalnum() and b == "." and c.isalnum()
        title = b.isupper() and c.islower() and d == "."
        if character.isspace() and d in ".?" and not (initials or title):
            pieces.append("")
        else:
            pieces[-1] += character
    pieces = [p for p in pieces if not (p[:7] == "I don't" or p[:8] == "I do not")]
    if pieces:
        last = pieces[-1].removesuffix("\n")
        if "\n" in last or not last.endswith((".", "?", "!")):
            pieces.pop()
    return " ".join(pieces)


_BITS = ["Yes, ", "No, ", "B)", "I don't", "I do not", "Mr.", "e.g.", "red", "a", *' \n.?!"', ". "]


@given(st.lists(st.sampled_from(_BITS), max_size=14).map("".join))
def test_agrees_with_a_naive_implementation(answer):
    assert clean_answer(answer) == naive_clean(answer)


def test_the_retrieval_text_keeps_negations_and_no_question():
    told = dialogue(
        "A man.", "Any hat?", "No, he has no hat.", "Bag?", "I don't know.", "Shoes?", "red"
    )
    assert retrieval_text(told) == "A man. He has no hat."
