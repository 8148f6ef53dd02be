import pytest
from doubles import WordEncoder

from ravel import RavelError
from ravel.files import read_lines
from ravel.training.questioner.sft_examples import QueryExamples
from ravel.training.recipe import load_recipe
from ravel.training.stages import train

ORDER = ["What colour was their top?", "Did they have a backpack on?"]


@pytest.fixture
def distil(drawn, monkeypatch):
    for module in ("environment", "output_folder"):
        monkeypatch.setattr(f"ravel.training.{module}.open_encoder", lambda *_: WordEncoder())
    settings = {"dataset": drawn, "rounds": 3, "sft.dialogues": 6, "planner.dialogues": 4}
    return load_recipe("distil").but(settings | {"stages": "planner lookforward"})


def taught(recipe, out):
    train(recipe, out)
    return [query.examples for query in read_lines(out / "lessons.jsonl", QueryExamples)]


def test_any_questioner_can_teach_and_a_folder_keeps_its_teacher(distil, tmp_path):
    (order := tmp_path / "order.txt").write_text("\n".join(ORDER))
    fixed = distil.but({"teacher.order": str(order), "teacher.name": "fixed"})
    for examples in taught(fixed, tmp_path / "out"):
        assert [example.question for example in examples[:2]] == ORDER
        assert [example.dialogue.questions for example in examples[:2]] == [[], ORDER[:1]]
    with pytest.raises(RavelError, match=r"other settings \(teacher\."):
        train(distil, tmp_path / "out")


def test_a_warm_planner_varies_its_questions_by_the_seed_alone(distil, tmp_path):
    warm = distil.but({"teacher.temperature": 5})
    first, again = (taught(warm, tmp_path / name) for name in "ab")
    assert first == again and len({examples[0].question for examples in first}) > 3


def test_a_retriever_is_not_trained_in_8_bits():
    with pytest.raises(RavelError, match="precision"):
        load_recipe("adapt").but({"retriever.precision": "quick"})
