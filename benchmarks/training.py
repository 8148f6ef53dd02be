"""Time GRPO beside TRL's GRPOTrainer, and evaluation beside a plain `generate` loop.

    python benchmarks/training.py DATASET TRAINING [--only grpo|evaluation]

TRAINING is a folder of `ravel train cpu`, at least up to its pool. Both sides start from its SFT
model, so that they sample real questions. Each side runs in a process of its own, on the same
states, with the same reward and with no text vector cached.
"""

import argparse
import multiprocessing
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

GROUP, NEW_TOKENS, RANK, BETA, RATE, SIDE = 8, 20, 16, 0.03, 1e-6, 512


def setting(dataset, training):
    from ravel.files import read_lines
    from ravel.training.environment import Environment
    from ravel.training.questioner.state_pool import PoolState
    from ravel.training.recipe import load_recipe

    grpo = {"group": GROUP, "batch_size": 1, "beta": BETA, "learning_rate": RATE, "fresh": 0}
    lora = {"rank": RANK, "alpha": 2 * RANK, "last_layers": 0}
    recipe = load_recipe("cpu").but({"dataset": dataset, "grpo": grpo, "lora": lora})
    env = Environment(recipe)
    forget_texts(env)
    # From the third round on: the middle of a dialogue, and never the same state twice.
    return recipe, env, read_lines(training / "pool.jsonl", PoolState)[2::5]


def forget_texts(env):
    from ravel.models.encoders.text_cache import TextVectors
    from ravel.ranking.append import AppendRanker

    ranker = AppendRanker(env.loop.items, TextVectors(env.encoder))
    env.loop = replace(env.loop, ranker=ranker)
    env.encoder.encode_texts(["load the model"])


def ravel_grpo(dataset, training, model, count):
    from ravel.models.llm.local import image_cache
    from ravel.questioners.model import QuestionerOptions
    from ravel.training.questioner.grpo import GrpoTrainer
    from ravel.training.questioner.policy import Policy

    recipe, env, pool = setting(dataset, training)
    options = QuestionerOptions(model=str(model), image_size=SIDE, max_tokens=NEW_TOKENS)
    policy = Policy(options, recipe)
    learner = GrpoTrainer(policy, env, recipe)
    # Until the weights have moved, the reference costs nothing.
    policy.lora.restore({name: weight + RATE for name, weight in policy.lora.snapshot().items()})
    learner.step([pool[count]], 0)
    seconds = {"unseen": 0, "cached": 0}
    for state in pool[:count]:
        image_cache.CACHE.clear()
        for name in seconds:
            forget_texts(env)
            start = time.perf_counter()
            learner.step([state], 1)
            seconds[name] += (time.perf_counter() - start) / count
    (first,) = env.loop.restore([pool[0].dialogue], [0])
    prompt = policy.prompt(first.dialogue, env.loop.observe(first).candidates.paths)
    return seconds | {"prompt tokens": len(prompt)}


def chat(request):
    """A request as transformers' processors take it, and its pictures."""
    from ravel.media.pictures import read_picture

    def content(part):
        return {"type": "image"} if isinstance(part, Path) else {"type": "text", "text": part}

    parts = [part for message in request.messages for part in message.parts]
    messages = [{"role": m.role, "content": [*map(content, m.parts)]} for m in request.messages]
    return messages, [read_picture(part) for part in parts if isinstance(part, Path)]


def trl_grpo(dataset, training, model, count):
    import torch
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoModelForImageTextToText, AutoProcessor
    from trl import GRPOConfig, GRPOTrainer

    from ravel.models.devices import compute_dtype, find_device
    from ravel.models.llm.local.lora import lora_targets
    from ravel.questioners.model import PROMPTS, QuestionPrompt
    from ravel.training.questioner.rewards import score_groups
    from ravel.training.questioner.state_pool import witness_memory

    recipe, env, pool = setting(dataset, training)
    states = env.loop.restore([state.dialogue for state in pool[:count]], [0] * count)
    prompt, rows = QuestionPrompt(PROMPTS["full"]), []
    for number, state in enumerate(states):
        messages, images = chat(
            prompt.request(state.dialogue, env.loop.observe(state).candidates.paths)
        )
        rows.append({"prompt": messages, "images": images, "number": number})

    def reward(completions, number, **_):
        questions = [completion[0]["content"] for completion in completions]
        questions = [(q if isinstance(q, str) else q[0]["text"]).strip() for q in questions]
        entry = pool[number[0]]
        targets = [(str(entry.pid), witness_memory(env, entry, recipe.seed))]
        rewards, _ = score_groups(env, [states[number[0]]], targets, questions, recipe.reward)
        return rewards[0].tolist()

    device = find_device()
    dtype = compute_dtype(device)
    network = AutoModelForImageTextToText.from_pretrained(model, dtype=dtype)
    processor = AutoProcessor.from_pretrained(model, backend="pil")
    settings = GRPOConfig(
        output_dir=model.with_name("trl"),
        use_cpu=device.type == "cpu",
        bf16=dtype == torch.bfloat16,
        per_device_train_batch_size=GROUP,
        num_generations=GROUP,
        max_completion_length=NEW_TOKENS,
        top_p=recipe.grpo.top_p,
        beta=BETA,
        learning_rate=RATE,
        loss_type="grpo",
        gradient_checkpointing=False,
        max_steps=count,
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(
        network,
        reward,
        settings,
        Dataset.from_list(rows),
        processing_class=processor,
        peft_config=LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=lora_targets(network)),
    )
    start = time.perf_counter()
    trainer.train()
    seconds = (time.perf_counter() - start) / count
    text = processor.apply_chat_template(rows[0]["prompt"], add_generation_prompt=True)
    tokens = len(processor(text=text, images=rows[0]["images"]).input_ids[0])
    return {"unseen": seconds, "prompt tokens": tokens}


class PlainQuestioner:
    """transformers' processor and `generate`, four observations at a time."""

    def __init__(self, model):
        from transformers import AutoModelForImageTextToText, AutoProcessor

        from ravel.models.pretrained import load_model
        from ravel.questioners.model import QuestionPrompt

        self.model = load_model(AutoModelForImageTextToText, model)
        self.processor = AutoProcessor.from_pretrained(model, backend="pil", padding_side="left")
        self.prompt = QuestionPrompt(model / "prompt.txt")

    def ask(self, observations):
        questions, processor = [], self.processor
        for start in range(0, len(observations), 4):
            chats = [
                chat(self.prompt.request(seen.dialogue, seen.candidates.paths))
                for seen in observations[start : start + 4]
            ]
            texts = [processor.apply_chat_template(m, add_generation_prompt=True) for m, _ in chats]
            inputs = processor(
                text=texts, images=[i for _, i in chats], padding=True, return_tensors="pt"
            ).to(self.model.device, self.model.dtype)
            ids = self.model.generate(
                **inputs, do_sample=True, top_p=0.5, top_k=0, max_new_tokens=NEW_TOKENS
            )
            replies = ids[:, inputs.input_ids.shape[1] :]
            questions += [
                q.strip() for q in processor.batch_decode(replies, skip_special_tokens=True)
            ]
        return questions


def evaluation(dataset, model, count, plain):
    from ravel.datasets.readers import load_dataset
    from ravel.dialogue import Loop
    from ravel.evaluation import runner
    from ravel.evaluation.evaluator import Evaluator
    from ravel.index.vector_cache import cached_items
    from ravel.models.encoders.base import DualEncoder
    from ravel.models.encoders.text_cache import TextVectors
    from ravel.ranking.append import AppendRanker
    from ravel.roles import Role

    split, encoder = load_dataset(dataset).split("test"), DualEncoder()
    items = cached_items([str(record.image) for record in split.records], encoder)
    encoder.encode_texts(["load the model"])
    questioner = PlainQuestioner(model) if plain else Role("questioner", str(model)).build()
    loop = Loop(items, AppendRanker(items, TextVectors(encoder)), questioner)
    evaluator = Evaluator(split, loop, Role("witness", "extractive").build(), 42)
    queries = runner.sample_queries(split.queries, count)
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        runner.play(evaluator, queries, 5, Path(out), 32)
        return {"a query": (time.perf_counter() - start) / len(queries)}


def export(training, folder):
    """The SFT model as it was trained, and again with the stock 512-pixel tile."""
    from ravel.files import read_json, write_json
    from ravel.training.export.merge_lora import export_merged

    export_merged(training / "sft", folder / "trained")
    shutil.copytree(folder / "trained", large := folder / "large")
    (large / "ravel.json").unlink()
    tile = {"longest_edge": SIDE}
    for name, changes in (
        ("preprocessor_config.json", {"size": tile, "max_image_size": tile}),
        ("processor_config.json", {"image_seq_len": 64}),
    ):
        write_json(large / name, read_json(large / name) | changes)
    return {}


def _measured(work, arguments):
    result = work(*arguments)
    return result | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}


def alone(label, work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        result = process.submit(_measured, work, arguments).result()
    print(f"{label}: " + ", ".join(f"{name} {v:.4g}" for name, v in result.items()), flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("training", type=Path)
    parser.add_argument("--only", choices=["grpo", "evaluation"])
    parser.add_argument("--states", type=int, default=2)
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--plain-queries", type=int, default=24, help="each costs it the same")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        alone("Export", export, given.training, folder)
        if given.only != "evaluation":
            arguments = (given.dataset, given.training, folder / "large", given.states)
            ours = alone("Ravel, seconds a state", ravel_grpo, *arguments)
            peer = alone("TRL, seconds a state", trl_grpo, *arguments)
            unseen, cached = (peer["unseen"] / ours[name] for name in ("unseen", "cached"))
            memory = ours["peak GB"] / peer["peak GB"]
            print(f"GRPO: {unseen:.1f}x unseen, {cached:.1f}x cached, {memory:.2f} of the memory")
        if given.only != "grpo":
            arguments = (given.dataset, folder / "trained")
            peer = alone("generate, seconds", evaluation, *arguments, given.plain_queries, True)
            for count in (given.plain_queries, given.queries):
                ours = alone("Ravel, seconds", evaluation, *arguments, count, False)
                print(f"Evaluation of {count} queries: {peer['a query'] / ours['a query']:.1f}x")


if __name__ == "__main__":
    main()
