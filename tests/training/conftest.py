import pytest

from ravel.training.recipe import load_recipe


@pytest.fixture
def recipe(tiny, drawn):
    """`smoke` on tiny models, whose babble needs the gate off to earn different rewards."""

    def make(kind="idefics3", **changes):
        settings = {
            "dataset": drawn,
            "rounds": 2,
            "retriever.model": str(tiny("clip")),
            "witness.name": "doubles:Chatty",
            "questioner": {"model": str(tiny(kind)), "image_size": 32, "max_tokens": 6},
            "lora": {"rank": 2, "last_layers": 0},
            "sft": {"dialogues": 3, "batch_size": 2},
            "adapt.steps": 8,
            "pool.states": 6,
            "reward.gate": False,
            "grpo": {"group": 4, "batch_size": 2, "learning_rate": 1e-2},
            "evaluate.limit": 2,
        }
        dotted = {key.replace("__", "."): value for key, value in changes.items()}
        return load_recipe("smoke").but(settings).but(dotted)

    return make
