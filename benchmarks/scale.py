"""Large sizes, on stand-in vectors: a search against the exact one, a rescan, and an evaluation.

    python benchmarks/scale.py INDEX [--items 100000 1000000] [--only search rescan evaluation]

The vectors are mixes of those in INDEX. Each part runs in a process of its own.
"""

import argparse
import itertools
import json
import os
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from speed import DESCRIPTIONS, command, command_rounds, enlarge, percentiles, replies, report

from ravel import Gallery
from ravel.datasets.records import Dataset, Record
from ravel.datasets.synthetic import first_description, random_figure, recollections
from ravel.dialogue import Items, Loop
from ravel.evaluation import runner
from ravel.evaluation.evaluator import Evaluator
from ravel.index import approximate, loading
from ravel.index.ingest.scan import scan
from ravel.index.schema import Entry, Row
from ravel.index.store import Store
from ravel.models.encoders.text_cache import TextVectors
from ravel.questioners.controls import Silent
from ravel.reading.bank import load_banks
from ravel.roles import Resources, Role

PAPER_QUERIES, PAPER_IMAGES = 7_373, 47_376


def search(index, found, exact=False):
    """Five answers in new wording, with a mark after the third. Writes each round's best ten."""
    if exact:
        approximate.LARGE = 10**12
    gallery, seconds, answers, best = Gallery(index), [], replies(), []
    earlier = json.loads(found.read_text()) if exact else None
    for description in DESCRIPTIONS * 4:
        search = gallery.search(description)
        for number, answer in enumerate(itertools.islice(answers, 5)):
            while search.question_kind not in ("words", None):
                search.skip()
            if earlier:  # the same dialogue, whatever the planner would ask here
                search.record = search.record.model_copy(update={"question": earlier[len(best)][0]})
            question, start = search.question, time.perf_counter()
            search.answer(answer)
            best.append([question, [result.id for result in search.results(10)]])
            seconds.append(time.perf_counter() - start)
            if number == 2:
                search.like((earlier or best)[len(best) - 1][1][3])
    if not earlier:
        found.write_text(json.dumps(best))
        return percentiles(seconds)
    shared = [len({*a} & {*b}) / 10 for (_, a), (_, b) in zip(best, earlier, strict=False)]
    return {"percent of the exact top 10 that was found": 100 * float(np.mean(shared))}


def rescan(index, scratch, count):
    folder, small, store = scratch / "files", Store(index), Store(scratch / "rescanned")
    for number in range(count):
        if number % 500 == 0:
            (inside := folder / str(number)).mkdir(parents=True)
        os.mknod(inside / f"{number}.jpg")
    store.record_encoder(small.manifest().encoder, small.manifest().fingerprint)
    embedding, files = loading.load(small)[1].unstack()[0], scan([str(folder)]).files.values()
    store.put(
        [Row(Entry(f, f"{i:x}", clock="file"), embedding) for i, f in enumerate(files)],
        replacing=False,
    )
    return command("index", folder, "--index", store.folder)


def made_up(index, scratch, count):
    """`count` queries for made-up people, in a gallery as large as the paper's for training."""

    real, rng = loading.load(Store(index))[1].vectors, random.Random(0)
    mixing = np.random.default_rng(0)

    class StandIn:
        name = fingerprint = "stand-in"

        def encode_texts(self, texts):
            return mixing.choice(real, len(texts))

    vectors = mixing.choice(real, PAPER_IMAGES) + mixing.choice(real, PAPER_IMAGES)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    records = [Record(scratch / f"{i}.jpg", str(i // 4), "test") for i in range(PAPER_IMAGES)]
    for i in range(count):
        figure = random_figure(rng)
        told = (first_description(figure, rng),), (" ".join(recollections(figure).values()),)
        records[4 * i] = Record(scratch / f"{4 * i}.jpg", str(i), "test", *told)
    for record in records:
        record.image.touch()
    os.environ["RAVEL_CACHE"] = str(scratch)
    items, split = (
        Items([str(r.image) for r in records], vectors),
        Dataset(scratch, records).split("test"),
    )
    return split, Resources(items, TextVectors(StandIn()), load_banks())


def evaluation(index, scratch, count):
    """Five rounds of the planner, the extractive witness and the paper's ranker."""
    split, given = made_up(index, scratch, count)
    roles = Role("ranker", "append").build(given), Role("questioner", "planner").build(given)
    loop = Loop(given.items, *roles)
    evaluator, start = (
        Evaluator(split, loop, Role("witness", "extractive").build(), 0),
        time.perf_counter(),
    )
    runner.play(evaluator, split.queries, 5, scratch, 32)
    return {"s": (took := time.perf_counter() - start), "ms a query": 1000 * took / count}


def rewards(index, scratch, count):
    """GRPO's rewards for `count` states: 8 questions each, with every rank exact."""
    from ravel.training.environment import Environment
    from ravel.training.questioner.rewards import score_groups
    from ravel.training.recipe import RewardConfig

    (split, given), env = made_up(index, scratch, count), Environment.__new__(Environment)
    env.split, env.witness = split, Role("witness", "extractive").build()
    env.loop = Loop(given.items, Role("ranker", "append").build(given), Silent())
    questions, start = [q.text for q in given.banks[1].questions[:8]], time.perf_counter()
    for query in split.queries:
        states = env.loop.start([query.description], [0])
        score_groups(
            env, states, [(query.identity, query.remembered(0))], questions, RewardConfig()
        )
    return {"s": (took := time.perf_counter() - start), "ms a state": 1000 * took / count}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("--items", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--queries", type=int, nargs="*", default=[737, PAPER_QUERIES])
    parser.add_argument("--only", nargs="*", default=["search", "rescan", "evaluation"])
    parser.add_argument("--scratch", type=Path, help="a folder in which to keep the large indexes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for count in options.items if "search" in options.only else ():
            large, found = (options.scratch or scratch) / str(count), scratch / "found.json"
            if not large.exists():
                report(f"making {count:,} items", enlarge, options.index, large, count)
            for shard in (large / "derived").iterdir():
                shard.read_bytes()  # into the page cache, where a running server has them
            report("a round, Python", search, large, found)
            report("a round, command", command_rounds, large)
            report("the exact search", search, large, found, True)
        if "rescan" in options.only:
            report("ravel index, 100,000 unchanged files", rescan, options.index, scratch, 100_000)
        for count in options.queries if "evaluation" in options.only else ():
            given = options.index, scratch, count
            report(f"evaluating {count:,} queries", evaluation, *given)
            report(f"rewarding {count:,} states", rewards, *given)


if __name__ == "__main__":
    main()
