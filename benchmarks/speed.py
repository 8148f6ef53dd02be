"""Time indexing, a round on a large gallery, and `--help`.

    python benchmarks/speed.py PICTURES [--pictures 128] [--items 10000]

Each part runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import itertools
import json
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from ravel.models.encoders.base import DEFAULT_ENCODER

RAVEL = [sys.executable, "-m", "ravel"]
DESCRIPTIONS = ["a man in a red top", "a woman with long hair", "someone in dark clothes", "a girl"]
REPLIES = [
    "{a} {b} {thing}",
    "i think it was {a}, with a {b} {thing}",
    "no, but there was a {b} {thing} and no {other}",
    "sort of {a} and a bit {b}",
    "yes, and also a {a} {thing}",
]
LONG_REPLY = "She had a {a} jacket on. I think her trousers were {b}. There was no {other} though."
WORDS = {
    "a": ["mauve", "ochre", "teal", "rusty", "plum", "coral", "slate", "mint", "sandy", "copper"],
    "b": ["tartan", "shiny", "baggy", "frayed", "ribbed", "paisley", "velvet", "mesh", "tweed"],
    "thing": ["poncho", "lanyard", "cape", "apron", "kilt", "visor", "sash", "bandana", "shawl"],
    "other": ["hat", "cane", "glasses", "badge", "backpack", "guitar", "crutch", "balloon"],
}


def indexing(folder, index, precision):
    from PIL import Image

    from ravel import Gallery
    from ravel.models.encoders.loading import open_encoder

    encoder = open_encoder(DEFAULT_ENCODER, precision=precision)
    encoder.embed_images([Image.new("RGB", (8, 8))])  # loaded before the clock starts, as above
    gallery, start = Gallery(index, encoder), time.perf_counter()
    rate = gallery.add(folder).encoded / (time.perf_counter() - start)
    return {"pictures a second": rate}


def enlarge(index, large, count):
    """An index of `count` items, each a mix of three real vectors."""
    from ravel.index import loading
    from ravel.index.schema import Entry, Row, file_id
    from ravel.index.store import Store
    from ravel.index.volumes import File
    from ravel.models.encoders.embeddings import Embeddings

    small, store, rng = Store(index), Store(large), np.random.default_rng(0)
    held = loading.load(small)[1]
    size, real = held.vectors.shape[1], np.hstack([held.vectors, held.arrays["regions"]])
    store.record_encoder(DEFAULT_ENCODER, small.manifest().fingerprint)
    for start in range(0, count, 50_000):
        numbers = range(start, min(start + 50_000, count))
        shares = rng.dirichlet([0.5] * 3, len(numbers)).astype(np.float32)
        mixed = sum(shares[:, [i]] * rng.choice(real, len(numbers)) for i in range(3))
        entries = [
            Entry(File(f"/mixed/{i // 500}/IMG_{i}.jpg", 1, 1, "/"), file_id(str(i)))
            for i in numbers
        ]
        mixed /= np.linalg.norm(mixed[:, :size], axis=1, keepdims=True)
        embeddings = Embeddings(mixed[:, :size], {"regions": mixed[:, size:]}).unstack()
        store.put([*map(Row, entries, embeddings)], replacing=False)
    start = time.perf_counter()
    loading.prepare(store)  # as `ravel index` does last
    return {"preparing s": time.perf_counter() - start}


def replies():
    """Answers in wording that no earlier answer had. Every other one has three sentences."""
    rng = random.Random(0)
    for short in itertools.cycle(REPLIES):
        for template in (short, LONG_REPLY):
            yield template.format(**{name: rng.choice(words) for name, words in WORDS.items()})


def percentiles(seconds):
    return dict(zip(("median ms", "p95 ms"), 1000 * np.percentile(seconds, [50, 95]), strict=True))


def rounds(index):
    from ravel import Gallery

    gallery, seconds, answers = Gallery(index), [], replies()
    for description in DESCRIPTIONS * 4:
        search = gallery.search(description)
        for answer in itertools.islice(answers, 5):
            start = time.perf_counter()
            search.answer(answer)
            assert search.results(10)
            seconds.append(time.perf_counter() - start)
    return percentiles(seconds)


def command_rounds(index):
    """No cache has this description, so the first question waits for the text encoder."""
    command, start = (
        [*RAVEL, "search", "a man in a mauve poncho", "--json", "--index", index],
        time.perf_counter(),
    )
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as ravel:
        json.loads(ravel.stdout.readline())
        first, seconds = time.perf_counter() - start, []
        for answer in itertools.islice(replies(), 20):
            start = time.perf_counter()
            print(answer, file=ravel.stdin, flush=True)
            json.loads(ravel.stdout.readline())
            seconds.append(time.perf_counter() - start)
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return {
        "first question s": first,
        "import torch s": time.perf_counter() - start,
        **percentiles(seconds),
    }


def command(*arguments):
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([*RAVEL, *arguments], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    return {"median s": statistics.median(seconds)}


def with_memory(part, *arguments):
    result = part(*arguments)
    peaks = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return result | {"peak GB": max(usage.ru_maxrss for usage in peaks) / 2**20}


def report(label, part, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        result = process.submit(with_memory, part, *arguments).result()
    cells = (f"{k} {v:.2f}" if isinstance(v, float) else f"{k} {v}" for k, v in result.items())
    print(f"{label}: {', '.join(cells)}", flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pictures", type=int, default=128)
    parser.add_argument("--items", type=int, nargs="*", default=[10_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sample, index = Path(scratch, "sample"), Path(scratch, "index")
        sample.mkdir()
        for path in random.Random(0).sample(sorted(options.folder.glob("*.jpg")), options.pictures):
            shutil.copy(path, sample)
        report("Gallery.add", indexing, sample, index, "quick")
        report("ravel index, nothing changed", command, "index", sample, "--index", index)
        report("ravel --help", command, "--help")
        for count in options.items:
            large = Path(scratch, str(count))
            report(f"making {count:,} items", enlarge, index, large, count)
            report(f"round on {count:,} items, Python", rounds, large)
            report(f"round on {count:,} items, command", command_rounds, large)


if __name__ == "__main__":
    main()
