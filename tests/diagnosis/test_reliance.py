import numpy as np
import pytest
import torch
from doubles import SEEING, dialogue
from PIL import Image
from transformers import AutoModelForImageTextToText

from ravel.diagnosis.reliance import visual_reliance
from ravel.diagnosis.transitions import Transition
from ravel.dialogue import Turn
from ravel.models.llm.local.architectures import _pixels
from ravel.models.llm.local.engine import Engine
from ravel.questioners.model import QuestionPrompt, prompt_file

PROMPT = QuestionPrompt(prompt_file("brief"))
LONG = "Was the hat that he had on a red one, or was it rather more of a blue one?"  # two blocks


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setenv("RAVEL_DTYPE", "float32")


@pytest.fixture
def step(tmp_path):
    for seed in range(4):
        noise = np.random.default_rng(seed).integers(256, size=(32, 32, 3), dtype=np.uint8)
        Image.fromarray(noise).save(tmp_path / f"{seed}.png")
    paths = tuple(str(tmp_path / f"{seed}.png") for seed in range(4))
    return Transition(
        "q", "i", dialogue("a man", "Any bag?", "No."), paths, Turn(LONG, "Red."), 9, 3
    )


def test_it_equals_transformers_run_plainly(tiny, step):
    engine = Engine(str(tiny("idefics3")), 32)
    stock = AutoModelForImageTextToText.from_pretrained(
        tiny("idefics3"), attn_implementation="eager"
    )
    prompt = engine.encode(PROMPT.request(step.dialogue, step.candidates).messages)
    question = engine.template.reply(LONG)[:-1]
    ids = torch.tensor([[*(mark if isinstance(mark, int) else 4 for mark in prompt), *question]])
    pixels = torch.cat([_pixels(Image.open(path), stock) for path in step.candidates])
    scoring = slice(len(prompt) - 1, -1)

    def run(change):
        with stock.model.connector.register_forward_hook(lambda _, __, features: change(features)):
            output = stock(ids, pixel_values=pixels[None], output_attentions=True)
        loss = torch.nn.functional.cross_entropy(output.logits[0, scoring], torch.tensor(question))
        return loss.item(), torch.cat(output.attentions).mean(dim=1)[:, scoring].detach()

    def keeping(*kept):
        return (
            run(lambda seen: seen * torch.tensor(kept, dtype=torch.float32)[:, None, None])[0]
            - loss
        )

    loss, attention = run(lambda seen: seen)
    on_pictures = attention[..., ids[0] == 4]
    found = visual_reliance(engine, PROMPT, step)
    expected = {
        "loss": loss,
        "ias": keeping(0, 0, 0, 0),
        "cs": np.mean([keeping(*row) for row in (1 - np.eye(4)).tolist()]),
        "rank1": keeping(1, 0, 0, 0),
        "shuffle": run(lambda seen: seen.flip(0))[0] - loss,
        "vrr": (on_pictures.sum() / attention.sum()).item(),
    }
    assert found.model_dump(include={*expected}) == pytest.approx(expected, abs=2e-5)
    assert abs(found.ias) > 1e-3
    np.testing.assert_allclose(found.by_token, on_pictures.sum(dim=-1), atol=2e-5)
    each = on_pictures.unflatten(-1, (4, -1)).sum(dim=-1).mean(dim=1)
    np.testing.assert_allclose(np.array(found.by_input)[:, :4], each, atol=2e-5)


@pytest.mark.parametrize("kind", SEEING)
def test_a_model_that_cannot_see_relies_on_nothing(tiny, step, kind):
    engine = Engine(str(tiny(kind)), 32)
    for name, weight in engine.model.named_parameters():
        if any(part in name for part in ("connector", "projector", "merger", "newline")):
            weight.zero_()
    found = visual_reliance(engine, PROMPT, step)
    assert [found.ias, found.cs, found.rank1, found.shuffle] == pytest.approx([0] * 4, abs=1e-5)
    assert 0 < found.vrr < 1 and np.sum(found.by_input, axis=1) == pytest.approx(1, abs=1e-3)
