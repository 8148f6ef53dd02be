from pathlib import Path

import pytest
import torch
from PIL import Image

from ravel import RavelError
from ravel.dialogue import Memory
from ravel.models import adapters, runtime
from ravel.models.chat import Message, Request, Sampling
from ravel.models.engine import Engine, sample
from ravel.models.prompting import Prompt
from ravel.roles import Role

SEEING = ["idefics3", "llava_onevision"]


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setattr(runtime, "fastest_dtype", lambda device: torch.float32)


@pytest.fixture
def pictures(tmp_path):
    paths = [tmp_path / f"{colour}.png" for colour in ("red", "green", "blue")]
    for path in paths:
        Image.new("RGB", (32, 32), path.stem).save(path)
    return paths


def request(*parts, seed=0):
    return Request((Message("user", parts),), seed)


@pytest.mark.parametrize("kind", ["qwen2", *SEEING])
def test_batched_equals_single_each_with_its_own_pictures(tiny, pictures, kind):
    shown = [(path,) if kind in SEEING else () for path in pictures]
    requests = [
        request("Look: ", *shown[i % 3], "what is it" + "?" * (i // 2), seed=i) for i in range(8)
    ]
    sampling = Sampling(12, top_p=0.9, until="e")
    together = Engine(str(tiny(kind))).complete(requests, sampling)
    assert together == [Engine(str(tiny(kind))).complete([one], sampling)[0] for one in requests]
    assert len(set(together)) > 4


def test_greedy_decoding_equals_generate(tiny):
    engine, asked = Engine(str(tiny("qwen2"))), request("Hello there")
    ids = torch.tensor([engine.embed_prompt(asked.messages)[0]], device=engine.model.device)
    plain = engine.model.generate(ids, max_new_tokens=10, min_new_tokens=1, do_sample=False)
    expected = engine.tokenizer.decode(plain[0, ids.shape[1] :], skip_special_tokens=True)
    assert engine.complete([asked], Sampling(10, temperature=0)) == [expected.strip()]


@pytest.mark.parametrize("kind", SEEING)
@torch.inference_mode()
def test_a_picture_is_embedded_as_the_model_itself_would(tiny, pictures, kind):
    engine = Engine(str(tiny(kind)))
    marks, embeddings = engine.embed_prompt(request("a", *pictures[:2], "b").messages)
    count = sum(isinstance(mark, tuple) for mark in marks) // 2
    first = next(i for i, mark in enumerate(marks) if isinstance(mark, tuple))
    pixels = torch.stack([adapters._pixels(Image.open(p), engine.model) for p in pictures[:2]])
    if kind == "idefics3":
        one, inputs = [5, 6, *[4] * (count - 3), 5], {"pixel_values": pixels.transpose(0, 1)}
    else:
        one, inputs = (
            [4] * count,
            {"pixel_values": pixels, "image_sizes": torch.tensor([[32, 32]] * 2)},
        )
        inputs["batch_num_images"] = torch.tensor([2])
    ids = torch.tensor([[*marks[:first], *one * 2, *marks[first + 2 * count :]]])
    expected = engine.model(ids.to(engine.model.device), **inputs).logits
    torch.testing.assert_close(engine.model(inputs_embeds=embeddings[None]).logits, expected)


def test_a_special_token_in_text_stays_text(tiny):
    marks, _ = Engine(str(tiny("idefics3"))).embed_prompt(request("<image></s>\0").messages)
    assert (marks.count(4), marks.count(3)) == (0, 1)


def test_top_p_keeps_the_smallest_set_that_reaches_it():
    logits = torch.tensor([[0.1, 0.5, 0.3, 0.1]]).log().repeat(80, 1)
    tokens = sample(logits, Sampling(1, top_p=0.7), [(i + 0.5) / 80 for i in range(80)])
    assert torch.bincount(tokens).tolist() == [0, 50, 30]


def test_the_model_witnesses(tiny, pictures):
    questions = ["What colour is the coat?", "Hat?"]
    memories = [Memory("I saw a coat.", picture) for picture in pictures[:2]]
    for name, kind in (("llm", "qwen2"), ("vision", "llava_onevision")):
        witness = Role("witness", name, {"model": str(tiny(kind)), "max_tokens": 8}).build()
        answer, too_short = witness.answer(memories, questions)
        assert 0 < len(answer) <= 8 and too_short == "I don't know."
    with pytest.raises(RavelError, match="reads only text"):
        Role("witness", "vision", {"model": str(tiny("qwen2"))}).build().answer(memories, questions)


def test_a_prompt_file_and_what_is_filled_into_it(tmp_path):
    path = tmp_path / "prompt.txt"
    path.write_text('[System]\r\nSay {"a": 1}.\r\n[user]\r\n{image} {question}\r\n', newline="")
    filled = Prompt(path, ["image", "question"]).request(
        image=Path("x"), question="{image}\n[user]"
    )
    assert filled.messages == (
        Message("system", ('Say {"a": 1}.',)),
        Message("user", (Path("x"), " {image}\n[user]")),
    )
    with pytest.raises(RavelError, match=r"\{image\} is unknown or missing"):
        Prompt(path, ["question"])
