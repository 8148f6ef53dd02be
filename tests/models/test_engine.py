import types
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from cachetools import LRUCache
from doubles import SEEING
from hypothesis import given, settings, strategies
from peft import LoraConfig
from PIL import Image
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from ravel import RavelError
from ravel.dialogue import Memory
from ravel.models.llm.chat import Message, Request, Sampling
from ravel.models.llm.local import architectures, image_cache, prefix_cache, tree_attention
from ravel.models.llm.local.cuda_graphs import StaticDecoding
from ravel.models.llm.local.engine import Engine
from ravel.models.llm.local.lora import Lora, lora_targets
from ravel.models.llm.local.sampling import sample
from ravel.models.llm.local.speculative import NgramDrafter, SpeculativeDecoding
from ravel.models.llm.local.tree_attention import ROOT, ancestors, split_blocks
from ravel.models.llm.prompting import PromptTemplate
from ravel.roles import Role

pytestmark = pytest.mark.usefixtures("float32")


@pytest.fixture
def pictures(tmp_path):
    paths = [tmp_path / f"{colour}.png" for colour in ("red", "green", "blue")]
    for seed, path in enumerate(paths):
        noise = np.random.default_rng(seed).integers(256, size=(32, 32, 3), dtype=np.uint8)
        Image.fromarray(noise).save(path)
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
    together = Engine(str(tiny(kind)), 32).complete(requests, sampling)
    engine = Engine(str(tiny(kind)), 32)
    assert together == [engine.complete([one], sampling)[0] for one in requests]
    assert together == engine.complete(requests, sampling)  # from what the last call left
    assert len(set(together)) > 4


def test_guessed_continuations_save_passes_and_change_no_reply(tiny):
    engine, passes, replies = Engine(str(tiny("qwen2")), device="cpu"), [], []
    engine.decoder.register_forward_hook(lambda *_: passes.append(len(replies)))
    for _ in range(4):
        engine.clear_cache()
        replies.append(engine.complete([request("Hello", seed=3)], Sampling(12)))
    assert replies == replies[:1] * 4
    assert passes.count(3) <= passes.count(0) / 3


@pytest.mark.parametrize("kind", ["qwen2", "gemma3_text"])
def test_greedy_decoding_equals_generate(tiny, kind):
    engine, asked = Engine(str(tiny(kind)), device="cpu"), request("Hello there")
    ids = torch.tensor([engine.encode(asked.messages)])
    stock = AutoModelForCausalLM.from_pretrained(tiny(kind))
    plain = stock.generate(ids, max_new_tokens=10, min_new_tokens=1, do_sample=False)
    expected = engine.template.text(plain[0, ids.shape[1] :].tolist())
    assert engine.complete([asked], Sampling(10, temperature=0)) == [expected.strip()]
    scored = engine.log_probs(engine.new_cache(), [ids[0, :-3].tolist()], [ids[0, -3:].tolist()])
    naive = stock(ids).logits[0, -4:-1].log_softmax(dim=-1)[range(3), ids[0, -3:]]
    torch.testing.assert_close(scored[0], naive)


def stock_inputs(kind, folder, prompt, reply, pictures, model):
    """One sample as transformers itself takes it, with image tokens and pixels."""
    ids = torch.tensor([[*(mark if isinstance(mark, int) else 4 for mark in prompt), *reply]])
    images = [Image.open(path) for path in pictures]
    if kind.endswith("_vl"):
        inputs = architectures._qwen_processor(str(folder))(
            images, do_resize=False, return_tensors="pt"
        )
        return {"input_ids": ids, "mm_token_type_ids": (ids == 4).int(), **inputs}
    pixels = torch.stack([architectures._pixels(image, model) for image in images])
    if kind == "idefics3":
        return {"input_ids": ids, "pixel_values": pixels.transpose(0, 1)}
    sizes = {"image_sizes": torch.tensor([[32, 32]] * 2), "batch_num_images": torch.tensor([2])}
    return {"input_ids": ids, "pixel_values": pixels, **sizes}


@pytest.mark.parametrize("kind", SEEING)
def test_shared_prompts_give_the_naive_log_probabilities_and_gradients(
    tiny, pictures, kind, monkeypatch
):
    monkeypatch.setattr(prefix_cache, "_CPU_SIZES", (50, 16))  # several passes, of several blocks
    engine = Engine(str(tiny(kind)), 32, device="cpu")
    config = LoraConfig(r=2, target_modules=lora_targets(engine.model), init_lora_weights=False)
    lora = Lora(engine, config)
    stock = AutoModelForImageTextToText.from_pretrained(tiny(kind))
    twin = Lora(types.SimpleNamespace(model=stock, name="", four_bit=False), config)
    twin.restore(lora.snapshot())
    shown = [pictures[:2]] * 4 + [pictures[1:]] * 2
    prompts = [engine.encode(request("Who? ", a, " or ", b, "!").messages) for a, b in shown]
    replies = [[20, 21, 22, 3], [20, 21, 30], [20, 21, 30], [3], [20, 21, 22, 3], [40, 41]]

    # As GRPO does: the prompts, a copy to sample from, then the replies.
    shared = engine.new_cache()
    shared.hidden([shared.add(prompt)[-1] for prompt in prompts])
    engine.generate(shared.copy_for(prompts), prompts, range(6), Sampling(5))
    ours = engine.log_probs(shared, prompts, replies, temperature=0.7)
    assert len(shared) < len(prompts[0]) * 2 + 8
    for row, (prompt, reply, paths) in enumerate(zip(prompts, replies, shown, strict=True)):
        logits = stock(**stock_inputs(kind, tiny(kind), prompt, reply, paths, stock)).logits
        naive = (logits[0, len(prompt) - 1 : -1] / 0.7).log_softmax(-1)[range(len(reply)), reply]
        torch.testing.assert_close(ours[row, : len(reply)], naive, atol=1e-4, rtol=1e-4)
        ((row + 1) * naive.sum()).backward()
    (ours.sum(dim=1) @ torch.arange(1.0, 7)).backward()
    for name, weight in lora.weights.items():
        expected = twin.weights[name].grad
        assert (weight.grad - expected).norm() < 1e-3 * expected.norm()


def test_any_sequences_score_as_they_would_alone(tiny, monkeypatch):
    monkeypatch.setattr(prefix_cache, "_CPU_SIZES", (7, 3))
    engine = Engine(str(tiny("gemma3_text")), device="cpu")
    stock = AutoModelForCausalLM.from_pretrained(tiny("gemma3_text"))
    tokens = strategies.lists(strategies.integers(20, 22), min_size=1, max_size=6)
    latest = [engine.new_cache()]

    @settings(max_examples=40)
    @given(strategies.lists(strategies.tuples(tokens, tokens), min_size=1, max_size=6))
    @torch.no_grad()
    def check(pairs):
        prompts, replies = zip(*pairs, strict=True)
        latest[0] = latest[0].copy_for(prompts)
        scores = engine.log_probs(latest[0], prompts, replies)
        for row, (prompt, reply) in zip(scores, pairs, strict=True):
            logits = stock(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
            naive = logits.log_softmax(dim=-1)[range(len(reply)), reply]
            torch.testing.assert_close(row[: len(reply)], naive, atol=1e-4, rtol=1e-4)

    check()


@pytest.mark.parametrize("kind", SEEING)
def test_image_tokens_in_a_text_or_a_reply_are_harmless(tiny, pictures, kind):
    engine = Engine(str(tiny(kind)), 32)
    prompt = engine.encode(request("<image></s>\0\ud800", pictures[0]).messages)
    assert (prompt.count(4), prompt.count(3)) == (0, 1)
    assert engine.template.reply("<image>?").count(4) == 0
    assert engine.log_probs(engine.new_cache(), [prompt], [[4, 20, 4, 3]]).isfinite().all()
    assert engine.template.text([4, 20, 3]) == engine.template.text([20])


@pytest.mark.parametrize(
    ("kind", "tokens", "count"),
    [("idefics3", 1, 1), ("llava_onevision", 16, 12), ("qwen2_5_vl", 8, 8), ("qwen3_vl", 3, 3)],
)
def test_tokens_for_each_candidate_are_a_setting(tiny, tmp_path, kind, tokens, count):
    Image.new("RGB", (64, 128)).save(path := tmp_path / "crop.png")
    prompt = Engine(str(tiny(kind)), image_tokens=tokens).encode(request(path).messages)
    assert sum(not isinstance(mark, int) for mark in prompt) == count


@pytest.mark.parametrize(("size", "counts"), [((128, 384), (70, 270)), ((64, 128), (126, 378))])
def test_llava_gets_as_many_tokens_as_in_the_reference_code(tiny, size, counts):
    model = Engine(str(tiny("llava_onevision"))).model
    patches = types.SimpleNamespace(hidden_states=[torch.zeros(1, 27 * 27, 32).to(model.device)])
    model.model.vision_tower.forward = lambda *_, **__: patches
    encode_image = architectures.ARCHITECTURES["llava_onevision"].encode_image
    image = Image.new("RGB", size)
    assert tuple(len(encode_image(model, image, None, n).features) for n in (196, 729)) == counts


def test_a_picture_passes_the_tower_once_while_the_cache_has_room(tiny, pictures, monkeypatch):
    monkeypatch.setattr(image_cache, "CACHE", LRUCache(2 * 4 * 32 * 4, image_cache.CACHE.getsizeof))
    engine, passes = Engine(str(tiny("idefics3"))), []
    engine.model.model.vision_model.register_forward_hook(lambda *_: passes.append(1))
    engine.encode(request(*pictures[:2] * 3).messages)
    assert len(passes) == 2
    engine.encode(request(pictures[2], pictures[0]).messages)
    assert (len(passes), len(image_cache.CACHE)) == (4, 2)


def test_a_model_that_a_tree_would_get_wrong_is_refused(tiny):
    with pytest.raises(RavelError, match="serve it"):
        Engine(str(tiny("gemma2")))


def with_random_lora(engine, dropout=0):
    torch.manual_seed(0)
    targets = lora_targets(engine.model)
    config = LoraConfig(r=2, target_modules=targets, init_lora_weights=False, lora_dropout=dropout)
    return Lora(engine, config)


@pytest.mark.parametrize("kind", ["qwen2", "gemma3_text", *SEEING])
def test_static_decoding_samples_what_the_prefix_cache_does(tiny, pictures, kind, monkeypatch):
    """On a GPU this replays a CUDA graph; elsewhere the same step runs eagerly."""
    engine = Engine(str(tiny(kind)), 32)
    with_random_lora(engine)
    shown = [(path,) if kind in SEEING else () for path in pictures]
    requests = [request("Look" * i, *shown[i % 3], "?", seed=i) for i in range(7)]
    recorder, replies = engine._recorder, []
    for decoding in (
        lambda cache, starts, most: StaticDecoding(cache, starts, most, recorder),
        lambda cache, starts, _: SpeculativeDecoding(cache, starts, NgramDrafter(())),
    ):
        monkeypatch.setattr(engine, "_decoding", decoding)
        sampling = Sampling(14, top_p=0.9, until="e")
        replies.append([engine.complete(some, sampling) for some in (requests, requests[2:4])])
    assert replies[0] == replies[1] and len(set(replies[0][0])) > 4


@pytest.mark.parametrize("kind", ["llava_onevision", "qwen3_vl"])
@pytest.mark.parametrize("four_bit", [False, True])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_checkpointed_gradients_equal_plain_ones(
    tiny, pictures, kind, four_bit, precision, monkeypatch
):
    if four_bit:
        pytest.importorskip("bitsandbytes")
    monkeypatch.setenv("RAVEL_DTYPE", precision)
    for name in ("_CPU_SIZES", "_ACCELERATOR_SIZES"):
        monkeypatch.setattr(prefix_cache, name, (30, 16))
    engine, passes = Engine(str(tiny(kind)), 32, four_bit=four_bit), []
    lora = with_random_lora(engine, dropout=0.2)
    engine.decoder.layers[0].input_layernorm.register_forward_hook(lambda *_: passes.append(1))
    prompts = [engine.encode(request("Who is ", path, "?").messages) for path in pictures]
    gradients, counts = [], []
    for share in (1, 0):
        monkeypatch.setattr(prefix_cache, "ACTIVATION_SHARE", share)
        torch.manual_seed(1)
        with lora.dropout():
            engine.log_probs(engine.new_cache(), prompts, [[20, 21, 3]] * 3).sum().backward()
        gradients.append([weight.grad for weight in lora.weights.values()])
        counts.append(len(passes) - sum(counts))
        engine.model.zero_grad()
    assert counts[1] == 2 * counts[0] > 2
    plain, checkpointed = (torch.cat([g.flatten() for g in each]) for each in gradients)
    assert (plain - checkpointed).norm() <= 1e-5 * plain.norm() > 0


def test_a_checkpointed_pass_with_no_backward_pass_is_freed(tiny, monkeypatch):
    monkeypatch.setattr(prefix_cache, "ACTIVATION_SHARE", 0)
    with_random_lora(engine := Engine(str(tiny("qwen2"))))
    cache = engine.new_cache()
    cache.hidden(cache.add([20, 21, 22]))
    stored = weakref.ref(cache._stored[0, "keys"])
    del cache
    assert stored() is None


def test_attention_costs_in_step_with_the_number_of_unshared_prompts():
    def cost(count, length=400):
        parents = [i - 1 if i % length else ROOT for i in range(count * length)]
        parents += range(length - 1, count * length, length)  # one decoding step
        new = range(count * length, len(parents))
        return sum(b.visible.numel() for b in split_blocks(parents, new, 64, torch.device("cpu")))

    assert cost(64) <= 8.1 * cost(8)


@given(strategies.lists(strategies.floats(0, 1), min_size=1, max_size=40), strategies.data())
def test_a_block_shows_each_node_its_ancestors_alone(choices, data):
    parents = [round(choice**0.2 * node) - 1 for node, choice in enumerate(choices)]
    nodes = range(data.draw(strategies.integers(0, len(parents) - 1)), len(parents))
    with mock.patch.object(tree_attention, "_SPARE_KEYS", data.draw(strategies.integers(0, 9))):
        blocks = [*split_blocks(parents, nodes, 5, torch.device("cpu"))]
    seen = [torch.arange(len(parents))[b.keys][row].tolist() for b in blocks for row in b.visible]
    assert seen == [sorted(ancestors(parents, node)) for node in nodes]


def test_logits_that_are_not_numbers_are_an_error(tiny):
    engine = Engine(str(tiny("qwen2")))
    engine.model.get_output_embeddings().weight[5] = torch.nan
    with pytest.raises(RavelError, match="not numbers"):
        engine.complete([request("Hello")], Sampling(3))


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
    filled = PromptTemplate(path, ["image", "question"]).request(
        image=Path("x"), question="{image}\n[user]"
    )
    assert filled.messages == (
        Message("system", ('Say {"a": 1}.',)),
        Message("user", (Path("x"), " {image}\n[user]")),
    )
    with pytest.raises(RavelError, match=r"\{image\} is unknown or missing"):
        PromptTemplate(path, ["question"])
