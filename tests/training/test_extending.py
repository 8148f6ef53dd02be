"""A researcher's own reward, the log of samples, and starting from another training."""

import json

import pytest

from ravel import RavelError
from ravel.training import step_loop
from ravel.training.stages import train

REWARDS = """
def shorter(completions, paper_rewards):
    return [reward - len(question) for question, reward in zip(completions, paper_rewards)]

def broken(**kwargs):
    return [float("nan")] * len(kwargs["answers"])
"""


def test_one_sft_serves_another_grpo_with_its_own_reward(recipe, tmp_path, monkeypatch, capsys):
    (tmp_path / "my_rewards.py").write_text(REWARDS)
    monkeypatch.chdir(tmp_path)
    train(recipe(stages="adapt", retriever__ranker="evidence"), "adapted")
    train(recipe(stages="adapt lookforward sft pool"), "first", source="adapted")
    assert "Stage adapt" not in capsys.readouterr().err.partition("Taking")[2]

    stages = "adapt lookforward sft pool grpo"
    with pytest.raises(RavelError, match="finite number for each of 4"):
        train(recipe(stages=stages, reward__function="my_rewards:broken"), "second", source="first")
    own = recipe(stages=stages, reward__function="my_rewards:shorter", grpo__beta=0)
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(step_loop, "_save", lambda *_: 1 / 0)
        train(own, "second", source="first")
    train(own, "second", source="first")
    assert "Stage sft" not in capsys.readouterr().err

    lines = (tmp_path / "second/samples.jsonl").read_text().splitlines()
    samples = [*map(json.loads, lines)]
    assert [sample["step"] for sample in samples] == sorted([0, 1, 2] * 8)
    assert all(s["reward"] == pytest.approx(-len(s["question"]), abs=1.4) for s in samples)
    assert "kl" not in step_loop.read_checkpoint(tmp_path / "second/grpo.checkpoint")["history"][1]
    with pytest.raises(RavelError, match=r"cannot take the stage adapt.*seed was 42"):
        train(recipe(seed=1), "third", source="first")
    with pytest.raises(RavelError, match="cannot load the reward"):
        train(recipe(reward__function="my_rewards:absent"), "third")
