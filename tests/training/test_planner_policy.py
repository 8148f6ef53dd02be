import tomllib

import pytest
from doubles import WordEncoder, resources

from ravel import RavelError
from ravel.questioners.planner import Planner
from ravel.training.recipe import load_recipe
from ravel.training.stages import train


def test_the_planner_learns_to_ask_what_is_rewarded(drawn, tmp_path, monkeypatch):
    (tmp_path / "likes_hair.py").write_text(
        "def reward(completions):\n    return ['hair' in text for text in completions]"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("environment", "output_folder"):
        monkeypatch.setattr(f"ravel.training.{module}.open_encoder", lambda *_: WordEncoder())
    changes = {"dataset": drawn, "rounds": 2, "reward.function": "likes_hair:reward"}
    changes |= {"planner": {"dialogues": 24, "batch_size": 4, "temperature": 2}}
    train(load_recipe("planner").but(changes), tmp_path / "out")

    learned = tomllib.loads((file := tmp_path / "out/planner/recall.toml").read_text())
    assert learned["What was their hair like, in length and colour?"] > 1
    assert learned["What bag were they carrying, if any, and in what colour?"] < 0.95
    grounding = resources(["a man"]).grounding
    Planner(grounding, file)
    file.write_text('"Was it raining?" = 0.5')
    with pytest.raises(RavelError, match="no bank has the question"):
        Planner(grounding, file)
