import csv
import json

import numpy as np
import pytest
from doubles import WordEncoder, paint

from ravel import RavelError
from ravel.datasets.readers import load_dataset
from ravel.evaluation.comparison import compare_runs
from ravel.evaluation.report import FORMATS
from ravel.evaluation.runner import Settings, evaluate
from ravel.evaluation.runs import check_settings, read_run, writing_run

ENCODER = WordEncoder()


@pytest.fixture
def run(tmp_path, drawn):
    def run(name="run", batch_size=32, **settings):
        chosen = Settings(dataset=drawn, **settings)
        return evaluate(chosen, tmp_path / name, batch_size=batch_size, encoder=ENCODER)

    return run


def outcome(folder):
    return {episode.key: (episode.turns, episode.ranks) for episode in read_run(folder).episodes}


@pytest.mark.parametrize("questioner", ["planner", "random"])
def test_a_querys_result_depends_on_no_other(tmp_path, run, questioner):
    settings = {"questioner": questioner, "witness_options": {"mistaken": 0.3}}
    run("all", **settings)
    run("few", batch_size=1, limit=5, **settings)
    few = outcome(tmp_path / "few")
    assert len(few) == 5
    assert few == {key: outcome(tmp_path / "all")[key] for key in few}


def test_a_killed_run_resumes_and_other_settings_are_refused(tmp_path, run):
    whole, expected = run(questioner="random"), outcome(tmp_path / "run")
    lines = tmp_path / "run" / "dialogues.jsonl"
    lines.write_bytes(lines.read_bytes()[: lines.stat().st_size // 2])
    (tmp_path / "run" / "metrics.json").unlink()
    with pytest.raises(RavelError, match="not finished"):
        read_run(tmp_path / "run")
    with pytest.raises(RavelError, match="seed was 42, is now 1"):
        run(questioner="random", seed=1)
    encoded = ENCODER.images
    assert run(questioner="random")["rounds"] == whole["rounds"]
    assert (outcome(tmp_path / "run"), ENCODER.images) == (expected, encoded)


class Flat:
    def __init__(self, items: "OnlyForTypeCheckers"):  # noqa: F821
        self.size = len(items.paths)

    def score(self, dialogues):
        return np.zeros((len(dialogues), self.size))


class Parrot:
    def __init__(self, says: str, times: "int" = 1):
        self.question = says * times

    def ask(self, observations):
        return [self.question] * len(observations)


def test_own_roles_meet_the_gate_and_gain_nothing_from_ties(run, monkeypatch):
    monkeypatch.setattr("doubles.Flat", Flat, raising=False)
    monkeypatch.setattr("doubles.Parrot", Parrot, raising=False)
    options = {"says": "What time was it then? ", "times": "2"}
    metrics = run(ranker="doubles:Flat", questioner="doubles:Parrot", questioner_options=options)
    assert metrics["bri"] == pytest.approx(np.log(23))
    assert (metrics["invalid_rate"], metrics["dont_know_rate"]) == (80, 100)
    assert metrics["invalid_reasons"] == {"repeat": 48}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"questioner": "plannr"}, "no questioner 'plannr'"),
        ({"ranker": "nowhere:Thing"}, "cannot load the ranker"),
        ({"witness": "pathlib:Path"}, "no method answer"),
        ({"witness_options": {"curt": True}}, "no option 'curt'"),
        ({"witness_options": {"mistaken": 15}}, "mistaken"),
        ({"questioner": "api"}, "Field required"),
        (
            {"questioner": "api", "questioner_options": {"model": "m", "url": "http://a:b@c"}},
            "RAVEL_API",
        ),
    ],
)
def test_bad_settings_leave_the_folder_free(run, settings, cause):
    with pytest.raises(RavelError, match=cause):
        run(**settings)
    assert run(limit=1)["queries"] == 1


def test_a_limit_can_grow_and_not_shrink(tmp_path, run):
    run("grown", limit=2)
    begun = (tmp_path / "grown/dialogues.jsonl").read_text()
    assert run("grown", limit=5)["bri"] == run("whole", limit=5)["bri"]
    assert (tmp_path / "grown/dialogues.jsonl").read_text().startswith(begun)
    with pytest.raises(RavelError, match="limit was 5"):
        run("grown", limit=3)


def test_the_fixed_order_comes_from_validation(tmp_path, run):
    run(questioner="fixed", rounds=2)
    order = (tmp_path / "run" / "order.txt").read_text().splitlines()
    asked = {
        tuple(turn.question for turn in turns) for turns, _ in outcome(tmp_path / "run").values()
    }
    assert len(order) == 2 and asked == {tuple(order)}


def test_transfer_moves_the_standing_and_not_the_candidates(tmp_path, run, drawn):
    test = load_dataset(drawn).split("test")
    truth = [[r.identity == q.identity for r in test.records] for q in test.queries]
    np.save(tmp_path / "base.npy", 5.0 * np.array(truth))
    run("plain", ranker="append")
    assert run("fused", ranker="append", base=str(tmp_path / "base.npy"))["rounds"][5]["map"] == 100
    plain, fused = (read_run(tmp_path / name).episodes for name in ("plain", "fused"))
    assert [p.candidates for p in plain] == [p.candidates for p in fused]
    np.save(tmp_path / "base.npy", np.zeros((3, 3)))
    with pytest.raises(RavelError, match="12 queries by 24 images"):
        run("wrong", ranker="append", base=str(tmp_path / "base.npy"))


def test_transfer_with_a_retriever_as_the_base(run, tiny):
    fused = run("fused", ranker="append", questioner="none", base=str(tiny("clip")))
    assert fused["rounds"][0]["map"] != run(ranker="append", questioner="none")["rounds"][0]["map"]


def test_compare(tmp_path, run):
    name = "=a|b_<i>&$"
    first, second = run("first", questioner="none"), run(name)
    comparison = compare_runs([tmp_path / "first", tmp_path / name])
    texts = {format: render(comparison) for format, (_, render) in FORMATS.items()}
    row = list(csv.DictReader(texts["csv"].splitlines()))[1]
    assert row["Run"] == f"'{name}"
    assert float(row["BRI difference"]) == pytest.approx(second["bri"] - first["bri"], abs=1e-4)
    assert float(row["mAP round 3"]) == pytest.approx(second["rounds"][3]["map"], abs=1e-4)
    assert r"=a\|b_\<i>" in texts["markdown"]
    assert r"\_<i>\&\$" in texts["latex"]
    assert "<i>" not in texts["html"] and "data:image/svg" in texts["html"]
    run("other", split="train")
    with pytest.raises(RavelError, match="differ in their data set"):
        compare_runs([tmp_path / "first", tmp_path / "other"])
    assert json.loads((tmp_path / name / "metrics.json").read_text()) == second


def test_an_edited_picture_is_another_data_set(tmp_path):
    (tmp_path / "t.csv").write_text("image,identity,description,memory\na.png,1,A man.,A hat.\n")
    settings = Settings(dataset=tmp_path / "t.csv")
    paint(tmp_path / "a.png", 1)
    evaluate(settings, tmp_path / "run", encoder=ENCODER)
    paint(tmp_path / "a.png", 2)
    with pytest.raises(RavelError, match="data_digest"):
        evaluate(settings, tmp_path / "run", encoder=ENCODER)


def test_a_resume_may_reach_its_model_otherwise(tmp_path):
    with writing_run(tmp_path, {"witness_options": {"model": "a", "timeout": 5}}):
        check_settings(tmp_path, {"witness_options": {"model": "a", "concurrency": 1}})
        with pytest.raises(RavelError, match="other settings"):
            check_settings(tmp_path, {"witness_options": {"model": "b", "timeout": 5}})


def test_a_roles_name_in_capitals_is_the_same_role(run):
    with pytest.raises(RavelError, match="`evidence` gives none"):
        run(ranker="Evidence", base="scores.npy")
