"""Run the recipe `paper` at its real size on one GPU, with random weights and no network.

    python benchmarks/gpu.py [--no-tests] [--sixteen-bit] [--tiny]

It runs the tests of the engine and of training on the GPU. Then it times each kind of work, beside
a plain loop where there is one, and projects the paper's run. The models take 32 GB in $TMPDIR.
A random model never ends a reply, so each question and answer has a fixed, typical length.
"""

import argparse
import gc
import importlib.util
import itertools
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from plain_engine import plain
from random_models import write_models

from ravel.datasets.synthetic import write_synthetic
from ravel.dialogue import Dialogue, Turn, derive_seed
from ravel.models.devices import find_device
from ravel.models.llm.chat import Sampling
from ravel.models.llm.local import image_cache
from ravel.models.llm.options import load_engine
from ravel.models.llm.prompting import BUILT_IN
from ravel.questioners.model import ModelQuestioner
from ravel.training.questioner import sft
from ravel.training.questioner.grpo import GrpoTrainer
from ravel.training.questioner.lookforward import look_forward
from ravel.training.questioner.policy import Policy
from ravel.training.questioner.sft_examples import SftExample
from ravel.training.questioner.state_pool import PoolState
from ravel.training.recipe import load_recipe
from ravel.training.retriever.finetune import Finetuning
from ravel.training.stages import Training
from ravel.training.step_loop import Optimiser

ROOT = Path(__file__).parents[1]
TESTS = ["tests/models/test_engine.py"]
TESTS += [f"tests/training/test_{name}.py" for name in ("grpo", "supervision", "stages")]
TESTS += [f"tests/training/test_{name}.py" for name in ("finetune", "llava_reid", "adapt")]
REPLY_TOKENS, QUERIES, HISTORY = 24, 32, 2
# The paper's run (its table 8, on two A800 cards), and the size of Interactive-PEDES.
PAPER_STATES, PAPER_GRPO_HOURS = 3000, 26.5
PAPER_QUERIES, PAPER_EVALUATION_HOURS = 7373, 16.6


def run_tests():
    """Run the tests that put a model on the best device, and return whether all passed."""
    workers = ["-n", "8"] if importlib.util.find_spec("xdist") else []
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "not real"]
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    return not subprocess.run([*command, *workers, *TESTS], cwd=ROOT, env=environment).returncode


def prepare(folder, four_bit, tiny, identities=300):
    """Write a drawn data set and the models, and return a training of `paper` on them."""
    write_synthetic(data := folder / "data", identities=identities, views=3)
    text = " ".join(path.read_text() for path in (*data.glob("*.json"), *BUILT_IN.glob("*.txt")))
    write_models(folder, text, find_device(), tiny)
    changes = {
        f"{role}.model": str(folder / role) for role in ("retriever", "witness", "questioner")
    }
    changes |= {f"{role}.max_tokens": REPLY_TOKENS for role in ("witness", "questioner")}
    changes |= {"dataset": data, "questioner.four_bit": four_bit, "hold_out": False}
    changes |= {"reward.gate": False}  # it would stop a random model's every question
    return Training(load_recipe("paper").but(changes), folder / "out")


def measure(label, work, repeats=3):
    """Time `work` after one call to warm up, with no picture cached. Returns the mean seconds."""
    gc.collect()
    if cuda := torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    times = []
    for _ in range(1 + repeats):
        image_cache.CACHE.clear()
        start = time.perf_counter()
        work()
        if cuda:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    seconds = sum(times[1:]) / repeats
    peaks = (torch.cuda.max_memory_allocated, torch.cuda.max_memory_reserved)
    used, reserved = (peak() / 1e9 if cuda else 0 for peak in peaks)
    print(f"{label}: {seconds:.3f} s, peak {used:.1f} GB ({reserved:.1f} reserved)", flush=True)
    return seconds


def compare(label, work, *engines):
    """Time `work` on Ravel's engine and on the plain one. Returns Ravel's seconds."""
    ours = measure(f"{label}, Ravel", work)
    with plain(*engines):
        peer = measure(f"{label}, plain", work, repeats=2)
    print(f"{label}: {peer / ours:.1f}x", flush=True)
    return ours


def unshared_decoding(engine, length, tokens):
    prompts = torch.randint(10, 1000, (QUERIES, length)).tolist()

    def work():
        seeds = (
            np.random.default_rng().integers(2**31, size=QUERIES).tolist()
        )  # or drafts would fit
        engine.generate(engine.new_cache(), prompts, seeds, Sampling(tokens))

    compare(f"Decoding {tokens} tokens after {QUERIES} unshared prompts of {length}", work, engine)


class Benchmark:
    """Each kind of work in the recipe, on dialogues that are two rounds old."""

    def __init__(self, training):
        self.training, self.recipe, self.env = training, training.recipe, training.env
        self.gallery = [str(record.image) for record in self.env.split.records]
        self.queries = self.env.split.queries[::3]
        self.dialogues = [
            Dialogue(query.description, tuple(Turn(*pair) for pair in query.pairs[:HISTORY]))
            for query in self.queries
        ]
        # A random retriever shows everyone the same few pictures, and a real one does not.
        self.env.loop = replace(self.env.loop, ranker=_Scattered(self.env.loop.ranker))

    def retriever_step(self):
        training, steps = Finetuning("irra", self.env, self.recipe), itertools.count()
        label = f"IRRA step of {self.recipe.finetune.batch_size} pairs"
        measure(label, lambda: training.step(next(steps)), repeats=7)

    def look_forward(self):
        batches = iter(range(0, len(self.queries), QUERIES))

        def work():
            start = next(batches)
            look_forward(self.env, self.queries[start : start + QUERIES], self.recipe.rounds)

        measure(f"Look-forward for {QUERIES} queries", work)

    def sft_step(self, policy):
        settings = self.recipe.sft
        count = settings.batch_size * settings.accumulation
        states = self.env.loop.restore(self.dialogues[:count], range(count))
        question = " ".join(["what"] * (REPLY_TOKENS - 1))
        examples = [
            SftExample(dialogue=s.dialogue, candidates=s.best(4).tolist(), question=question)
            for s in states
        ]
        optimiser = Optimiser(policy.lora, settings)

        def work():
            sft.accumulate(policy, examples, self.gallery, settings)
            optimiser.update()

        print(f"A prompt has {len(policy.prompt(self.dialogues[0], self.gallery[:4]))} tokens.")
        with policy.lora.dropout():
            compare(f"SFT step of {count} examples", work, policy.engine)

    def grpo_update(self, policy, witness):
        settings = self.recipe.grpo
        count = settings.batch_size * settings.accumulation
        pool = [
            PoolState(
                split="train",
                pid=query.identity,
                initial_query=query.description,
                fine_grained_description=query.memory,
                questions=[],
                answers=[],
                query=query.key,
            ).after(dialogue)
            for query, dialogue in zip(self.queries, self.dialogues, strict=True)
        ]
        trainer, steps = GrpoTrainer(policy, self.env, self.recipe), itertools.count()
        # Until the weights have moved, the reference costs nothing.
        policy.lora.restore({name: w + 1e-6 for name, w in policy.lora.snapshot().items()})

        def work():
            number = next(steps)
            trainer.step(pool[number * count : (number + 1) * count], number)

        label = f"GRPO update of {count} states, {settings.group} questions each"
        hours = compare(label, work, policy.engine, witness) / count * PAPER_STATES / 3600
        print(f"GRPO on {PAPER_STATES} states: {hours:.2f} GPU-hours (paper: {PAPER_GRPO_HOURS})")

    def evaluation_round(self, policy, witness):
        questioner = ModelQuestioner(policy.options, policy.engine)
        loop = replace(self.env.loop, questioner=questioner, gate=False)
        states = loop.restore(self.dialogues[:QUERIES], range(QUERIES))
        memories = [query.remembered(0) for query in self.queries[:QUERIES]]

        def work():
            for engine in (policy.engine, witness):
                engine.clear_cache()
            loop.round(states, self.env.witness, memories)

        seconds = compare(f"Evaluation round of {QUERIES} queries", work, policy.engine, witness)
        hours = seconds / QUERIES * PAPER_QUERIES * self.recipe.rounds / 3600
        print(f"{PAPER_QUERIES} queries: {hours:.2f} GPU-hours (paper: {PAPER_EVALUATION_HOURS})")

    def run(self):
        self.retriever_step()
        self.look_forward()
        policy = Policy(self.training.options(), self.recipe)
        self.sft_step(policy)
        witness = load_engine(self.recipe.witness.model, None, None, None, False)
        self.grpo_update(policy, witness)
        policy.lora.prepare_for_inference()
        self.evaluation_round(policy, witness)
        unshared_decoding(witness, length=300, tokens=64)


class _Scattered:
    """A ranker that does its work, and then gives each dialogue its own order of the gallery."""

    def __init__(self, ranker):
        self._ranker = ranker

    def score(self, dialogues):
        scores = self._ranker.score(dialogues)
        return [
            np.random.default_rng(derive_seed(repr(dialogue))).permutation(row)
            for dialogue, row in zip(dialogues, scores, strict=True)
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--sixteen-bit", action="store_true", help="even with bitsandbytes")
    parser.add_argument("--tiny", action="store_true", help="tiny models, to try it on a CPU")
    given = parser.parse_args()
    if not (given.tiny or torch.cuda.is_available()):
        sys.exit("There is no CUDA device here. To try the script itself, use --tiny.")
    four_bit = bool(importlib.util.find_spec("bitsandbytes")) and not given.sixteen_bit
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    print(f"{card}, torch {torch.__version__}, questioner in {4 if four_bit else 16} bits")
    passed = given.no_tests or run_tests()
    with tempfile.TemporaryDirectory() as name:
        os.environ["RAVEL_CACHE"] = f"{name}/cache"
        Benchmark(prepare(Path(name), four_bit, given.tiny)).run()
    sys.exit(0 if passed else "Some tests failed.")


if __name__ == "__main__":
    main()
