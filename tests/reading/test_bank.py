import pytest
from doubles import BANKS, PEOPLE, loop

from ravel import RavelError
from ravel.dialogue import why_invalid
from ravel.reading.bank import load_banks

LANYARD = """
name = "people"
[things.lanyard]
chance = 0.5
[[questions]]
text = "Was a lanyard around their neck?"
reveals = ["lanyard"]
recall = 1
"""


def test_no_built_in_question_repeats_another():
    assert len(PEOPLE.questions) >= 40
    for bank in BANKS:
        texts = [question.text for question in bank.questions]
        assert [t for i, t in enumerate(texts) if why_invalid(t, texts[:i])] == []


def test_a_users_question_is_asked_where_it_helps(tmp_path):
    (tmp_path / "bank.toml").write_text(LANYARD, encoding="utf-8-sig", newline="\r\n")
    search = loop(["a man lanyard", "a man"] * 9, banks=load_banks([tmp_path / "bank.toml"]))
    assert search.ask(search.start(["a man"], [0]))[0].text == "Was a lanyard around their neck?"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("chance", "chanse", "chanse: Extra inputs"),
        ('["lanyard"]', '["lanyard.size"]', "reveals 'lanyard.size'"),
        ("Was a lanyard around their neck?", "Lanyard?", "too short"),
        ("Was a lanyard around their neck?", "What was their skin colour?", "never asks"),
        ('name = "people"', "", "starts with its name"),
        ("0.5", "", "line 4"),
    ],
)
def test_a_bad_bank_is_refused_with_the_cause(tmp_path, old, new, cause):
    (tmp_path / "bank.toml").write_text(LANYARD.replace(old, new))
    with pytest.raises(RavelError, match=f"bank.toml.*{cause}"):
        load_banks([tmp_path / "bank.toml"])
