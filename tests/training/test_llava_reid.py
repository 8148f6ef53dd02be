import json
import math
import re

import numpy as np
import pytest
import torch
from doubles import dialogue, resources
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from ravel import RavelError
from ravel.dialogue import Loop
from ravel.models import selector as selecting
from ravel.models.llm.chat import Message
from ravel.models.llm.local.chat_template import ChatTemplate
from ravel.questioners.model import ModelQuestioner
from ravel.roles import Role
from ravel.training import step_loop
from ravel.training.export.convert_llava_reid import convert_questioner
from ravel.training.stages import train

STAGES = "lookforward sft selector evaluate"
SMALL = {"width": 16, "layers": 1, "warmup_epochs": 1, "examples": 4}


def published(path, width=768, layers=2):
    """A `selector.pth` in the authors' layout, and its forward pass in plain steps."""
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, activation="gelu").eval()
    kinds, score = torch.randn(2, width), torch.randn(1, width)
    weights = {"modality_embed.weight": kinds, "selector.weight": score}
    for number in range(layers):
        weights |= {f"encoder.layers.{number}.{k}": v for k, v in layer.state_dict().items()}
    torch.save(weights, path)

    def scores(text, others):
        states = torch.cat([text[None], others]) * math.sqrt(width) + kinds[1]
        states[0] += kinds[0] - kinds[1]
        for _ in range(layers):
            states = layer(states)
        return (states[1:] @ score[0]).log_softmax(dim=0)

    return scores


def test_the_published_selector_picks_what_the_questioner_sees(tiny, tmp_path, monkeypatch):
    plain = published(path := tmp_path / "selector.pth")
    monkeypatch.setattr(ModelQuestioner, "ask", lambda _, seen: [*seen[0].candidates.paths])
    given = resources([f"a man with thing{i} and thing{i % 7}" for i in range(150)])
    options = {"model": str(tiny("idefics3")), "selector": path}
    questioner = Role("questioner", "llava-reid", options).build(given)
    loop = Loop(given.items, Role("ranker", "append").build(given), questioner)
    seen = loop.observe(*loop.restore([dialogue("A man.", "What else?", "A thing3.")], [0]))

    text, others = given.texts(["A man. A thing3."])[0], seen.candidates.vectors[1:100]
    scores = plain(torch.tensor(text), torch.tensor(others))
    ours = selecting.load_selector(path)(torch.tensor(text[None]), torch.tensor(others[None]))
    torch.testing.assert_close(ours[0], scores, atol=1e-3, rtol=1e-4)
    places = [0, *sorted(scores.topk(3).indices + 1)]
    assert questioner.ask([seen]) == [seen.candidates.paths[i] for i in places]

    published(path, width=16)
    with pytest.raises(RavelError, match="retriever that it was trained with"):
        Role("questioner", "llava-reid", options).build(given)
    torch.save(torch.load(path) | {"extra": torch.ones(1)}, path)
    with pytest.raises(RavelError, match="extra is missing or unknown"):
        selecting.load_selector(path)


def test_the_relaxed_top_k_is_its_formula():
    scores = torch.randn(1, 9).log_softmax(dim=1)
    torch.manual_seed(1)
    noisy = (scores - torch.empty(1, 9).exponential_().log())[0].double().numpy()
    expected = np.zeros(9)
    for _ in range(3):
        taken = np.exp(noisy / 0.5) / np.exp(noisy / 0.5).sum()
        expected, noisy = expected + taken, noisy + np.log(1 - taken)
    torch.manual_seed(1)
    np.testing.assert_allclose(selecting.relaxed_top_k(scores, 0.5)[0], expected, atol=1e-4)
    assert [selecting.pool_size(round) for round in range(5)] == [200, 100, 67, 50, 40]


def test_the_question_loss_reaches_the_selector_and_a_resumed_run_is_the_same(
    recipe, tiny, tmp_path, monkeypatch
):
    settings = recipe(stages=STAGES, selector=SMALL, lora__dropout=0.1)
    train(settings, whole := tmp_path / "whole")
    run = json.loads((whole / "runs/selector-val-2/settings.json").read_text())
    assert run["questioner"] == Role("questioner", str(whole)).name == "llava-reid"
    scores = []

    def save_and_stop(path, learner, history, save=step_loop._save):
        save(path, learner, history)
        if path.stem == "selector":
            scores.append(learner.selector.selector.weight.detach().clone())
            if len(history) == 1:  # after the warm-up: forget its momentum, in a copy
                saved = step_loop.read_checkpoint(path)
                saved["selector_adam"]["state"] = {}
                torch.save(saved, tmp_path / "still")
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(step_loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(step_loop, "WORK_FOR_EACH_SAVE", 0)
        patch.setattr(step_loop, "_save", save_and_stop)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                train(settings, broken := tmp_path / "broken")
        (broken / "selector.checkpoint").rename(tmp_path / "last")
        (tmp_path / "still").rename(broken / "selector.checkpoint")
        with pytest.raises(KeyboardInterrupt):
            train(settings, broken)
    assert not torch.equal(scores[0], scores[-1])
    (tmp_path / "last").replace(broken / "selector.checkpoint")
    train(settings, broken)
    for name in ("selector.safetensors", "adapter_model.safetensors"):
        first, second = (load_file(out / "selector" / name) for out in (whole, broken))
        assert all(torch.equal(first[key], second[key]) for key in first)


def test_the_warm_up_learns_the_top_4(recipe, tmp_path):
    sizes = SMALL | {"warmup_epochs": 60, "warmup_learning_rate": 0.01, "examples": 1}
    train(recipe(stages="lookforward sft selector", selector=sizes), tmp_path)
    losses = [
        r["loss"] for r in step_loop.read_checkpoint(tmp_path / "selector.checkpoint")["history"]
    ]
    assert np.mean(losses[50:60]) < 0.8 * np.mean(losses[:10])


def test_the_authors_weights_convert(tiny, tmp_path):
    """Theirs is a Qwen2 with its vision modules beside the layers, and an adapter on top."""
    base, merged, adapter = tiny("llava_onevision"), tmp_path / "merged", tmp_path / "adapter"
    theirs = AutoModelForCausalLM.from_pretrained(tiny("qwen2", 3))
    theirs.resize_token_embeddings(100)
    merged.mkdir()
    frozen = {"model.image_newline": torch.ones(32), "model.mm_projector.0.bias": torch.ones(32)}
    save_file(theirs.state_dict() | frozen, merged / "model.safetensors")
    lora = LoraConfig(r=2, lora_alpha=6, target_modules="all-linear", init_lora_weights=False)
    theirs = get_peft_model(theirs, lora)
    theirs.save_pretrained(adapter, safe_serialization=False, save_embedding_layers=False)
    published(adapter / "selector.pth", width=16)

    convert_questioner([merged, adapter], str(base), out := tmp_path / "out", "float32")
    ids = torch.tensor([[20, 21, 22]])
    ours = AutoModelForImageTextToText.from_pretrained(out)(ids).logits[..., :100]
    torch.testing.assert_close(ours, theirs(ids).logits, atol=1e-4, rtol=1e-4)
    role = Role("questioner", str(out))
    assert (role.name, role.values["image_tokens"]) == ("llava-reid", 196)
    prompt = ChatTemplate(out, None, None)._render([Message("user", ("Hi",))])
    assert prompt == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"

    save_file(frozen, merged / "model.safetensors")
    for source, cause in (
        (merged, "lacks weights"),
        (tmp_path, "neither"),
        (out / "a", "no folder"),
    ):
        with pytest.raises(RavelError, match=re.escape(cause)):
            convert_questioner([source], str(base), tmp_path / "bad", "float32")
    assert not (tmp_path / "bad").exists()
