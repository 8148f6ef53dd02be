import numpy as np
import pytest
from doubles import dialogue, loop, paint, resources, unit

from ravel import RavelError
from ravel.dialogue import Candidates, Memory, Observation, why_invalid
from ravel.models.llm.options import ModelOptions
from ravel.questioners.plugir import LAST_RESORT, least_kl_question, representatives
from ravel.questioners.simrv import SimRV
from ravel.roles import Role
from ravel.witnesses.extractive import ExtractiveWitness

PICTURES = [f"a man {colour} top {thing}" for colour in ("red", "blue") for thing in ("hat", "dog")]


def questions_asked(name, seed=0):
    search = loop(PICTURES, questioner=name)
    states = search.start(["a man"], [seed])
    for _ in range(5):
        states = search.round(states, ExtractiveWitness(), [Memory("He has a hat.")])
    assert not any(turn.invalid for turn in states[0].dialogue.turns)
    return states[0].dialogue.questions


def test_the_controls():
    assert questions_asked("none") == []
    assert questions_asked("once") == questions_asked("planner")[:1]
    assert questions_asked("random") == questions_asked("random") != questions_asked("random", 1)


def test_a_fixed_order_is_read_and_checked(tmp_path):
    (tmp_path / "order").write_text("\r\n What colour was her coat? \r\n\r\n", encoding="utf-8-sig")
    fixed = Role("questioner", "fixed", {"order": tmp_path / "order"})
    assert fixed.build().questions == ["What colour was her coat?"]
    (tmp_path / "order").write_text("Coat?")
    with pytest.raises(RavelError, match="too short"):
        fixed.build()


def test_simrv_fills_each_template_from_the_answers():
    answers = [
        "She is crossing a road.",
        "In town.",
        "She is carrying a red kite.",
        "It is red.",
        "",
    ]
    texts = ["A woman."]
    for answer in answers:
        (question,) = SimRV().ask([Observation(dialogue(*texts), None)])
        assert why_invalid(question, texts[1::2]) is None
        texts += [question, answer]
    assert texts[1::2] == [
        "What is the woman doing?",
        "Where is the woman crossing a road?",
        "What object is the woman carrying or holding?",
        "What color is the kite?",
        "Where exactly is the red kite kept?",
    ]


def test_plugir_takes_one_candidate_from_each_cluster():
    rng = np.random.default_rng(0)
    pool = unit(np.repeat(np.eye(3, 8), 5, axis=0) + 0.05 * rng.standard_normal((15, 8)))
    assert [i // 5 for i in representatives(pool, 3, seed=0)] == [0, 1, 2]


def test_plugir_chooses_the_question_that_moves_the_ranking_least():
    assert least_kl_question(np.array([[1, 0, 0], [0, 1, 0], [0.9, 0.1, 0], [0, 0, 0]])) == 1


class Scripted:
    def __init__(self, uncertain):
        self.uncertain, self.prompts = uncertain, []

    def complete(self, requests, sampling):
        texts = [str(request.messages[-1].parts[-1]) for request in requests]
        self.prompts += texts
        return list(map(self.reply, texts))

    def reply(self, text):
        if "Context:" in text:
            return "Uncertain." if self.uncertain in text else "Red."
        if "next question" in text:
            return "Has he got a bag?" if "do not ask" in text else "Is his top really red?"
        return "A man in red."


@pytest.mark.parametrize(
    ("uncertain", "asked"), [("bag", "Has he got a bag?"), ("?!", LAST_RESORT)]
)
def test_plugir_feeds_back_what_its_filter_rejects(tmp_path, monkeypatch, uncertain, asked):
    model, given = Scripted(uncertain), resources(PICTURES)
    monkeypatch.setattr(ModelOptions, "open", lambda *_: model)
    paths = tuple(str(paint(tmp_path / f"{i}.png", i)) for i in range(4))
    seen = Observation(
        dialogue("A man in red."), Candidates(paths, given.items.vectors, np.zeros(4))
    )
    assert Role("questioner", "plugir").build(given).ask([seen]) == [asked]
    assert any("4. A man in red." in prompt for prompt in model.prompts)


def test_the_rewrite_ranker_scores_the_models_caption(monkeypatch):
    monkeypatch.setattr(ModelOptions, "open", lambda *_: Scripted(""))
    rewritten = loop(PICTURES, "rewrite").ranker.score([dialogue("A man.", "Colour?", "red")])
    np.testing.assert_array_equal(
        rewritten, loop(PICTURES, "append").ranker.score([dialogue("A man in red.")])
    )
