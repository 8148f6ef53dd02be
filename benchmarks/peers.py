"""Time indexing beside transformers, ONNX Runtime and OpenVINO, on the same tower and pictures.

    pip install onnx onnxruntime openvino nncf
    python benchmarks/peers.py DATASET [--pictures 64] [--scratch DIR]
    python benchmarks/peers.py DATASET --evaluate train --only onnx-tuned quick fast

A peer only decodes and encodes. Ravel also pools regions, and writes thumbnails and the index.
`agreement` is the share of each picture's five nearest others that stay as in float32, after the
mean is taken off. `--evaluate` plays a split with each one's vectors, and with regions pooled from
its tokens. Converted models and runs are kept in `--scratch`.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from speed import RAVEL, indexing, report

from ravel import Gallery
from ravel.batching import batched
from ravel.evaluation.runner import Settings, evaluate
from ravel.models.encoders.base import DualEncoder

CALIBRATION, NEIGHBOURS, REPEATS, QUERIES = 16, 5, 3, 750
# The one product whose inputs have outliers that spoil 8 bits, found by trying the layers.
OUTLIERS = "/encoder/layers.5/mlp/fc2/MatMul"
sys.modules["openvino_telemetry"] = None  # so OpenVINO takes its stub, which sends nothing
os.environ["NNCF_CI"] = "1"  # and so does NNCF


def pixels(image):
    resized = image.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(np.array(resized, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1)


def tower():
    from transformers import AutoModel

    return AutoModel.from_pretrained(DualEncoder().folder).vision_model.requires_grad_(False)


def convert(paths, scratch):
    """Export the tower, and quantise it as each runtime's own tools do."""
    import nncf
    import openvino
    from onnxruntime.quantization import QuantType, quantize_dynamic

    plain = scratch / "float32.onnx"
    torch.onnx.export(tower(), (torch.zeros(1, 3, 224, 224),), plain, dynamo=False)
    options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
    for name, spared in (("int8", []), ("tuned", [OUTLIERS])):
        out = scratch / f"{name}.onnx"
        quantize_dynamic(plain, out, ["MatMul"], nodes_to_exclude=spared, **options)
    data = nncf.Dataset([pixels(Image.open(path)) for path in paths])
    options = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(paths)}
    small = nncf.quantize(openvino.Core().read_model(plain), data, **options)
    openvino.save_model(small, scratch / "int8.xml", compress_to_fp16=False)
    return {}


# Each runtime gives a function from pictures to a pair for each: its tokens and its vector.


def with_transformers(_file):
    model = tower()
    return lambda images: [
        (tokens.numpy(), vector.numpy())
        for some in batched(images, 16)
        for output in [model(torch.tensor(np.concatenate([*map(pixels, some)])))]
        for tokens, vector in zip(output[0], output[1], strict=True)
    ]


def with_onnx_runtime(file):
    """Run a picture on each core, as OpenVINO's throughput hint does."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, pool = onnxruntime.InferenceSession(file, options), ThreadPoolExecutor(os.cpu_count())
    name = session.get_inputs()[0].name

    def encode(image):
        return [output[0] for output in session.run(None, {name: pixels(image)})]

    return lambda images: [*pool.map(encode, images)]


def with_openvino(file):
    import openvino

    model = openvino.Core().compile_model(file, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    queue = openvino.AsyncInferQueue(model)

    def encode(images):
        found = {}
        queue.set_callback(
            lambda done, i: found.update({i: [t.data[0].copy() for t in done.output_tensors]})
        )
        for i, image in enumerate(images):
            queue.start_async(pixels(image), i)
        queue.wait_all()
        return [found[i] for i in range(len(images))]

    return encode


PEERS = {
    "transformers": (with_transformers, ""),
    "openvino": (with_openvino, "float32.onnx"),
    "openvino-int8": (with_openvino, "int8.xml"),
    "onnx": (with_onnx_runtime, "float32.onnx"),
    "onnx-int8": (with_onnx_runtime, "int8.onnx"),
    "onnx-tuned": (with_onnx_runtime, "tuned.onnx"),
}
OURS = ["quick", "fast"]


def load_peer(name, scratch):
    runtime, file = PEERS[name]
    return runtime(scratch / file)


class PeerEncoder(DualEncoder):
    """The default encoder, with a peer's image tower and the exact text tower."""

    def __init__(self, peer, scratch):
        super().__init__()
        self._peer, self._encode = peer, load_peer(peer, scratch)

    @property
    def number_format(self):
        return self._peer

    def embed_images(self, images):
        tokens, vectors = map(np.stack, zip(*self._encode(images), strict=True))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        owners = torch.arange(tokens.shape[1]).expand(tokens.shape[:2])
        pooling = self._towers._pooling
        return pooling.with_regions(vectors, torch.tensor(tokens), owners, self._region_texts)


def timed(name, scratch, sample, out):
    """Time one contender on a folder, with its model loaded, and save its vectors."""
    if name in OURS:
        with tempfile.TemporaryDirectory() as index:
            result = indexing(sample, index, name)
            np.save(out, Gallery(index).catalog.items().vectors)
            return result
    encode, paths = load_peer(name, scratch), sorted(sample.iterdir())
    encode([*map(Image.open, paths[:2])])
    start = time.perf_counter()
    np.save(out, [vector for _, vector in encode([*map(Image.open, paths)])])
    return {"pictures a second": len(paths) / (time.perf_counter() - start)}


def neighbours(vectors):
    for _ in range(2):
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        centred, vectors = vectors, vectors - vectors.mean(axis=0)
    return np.argsort(-centred @ centred.T)[:, 1 : 1 + NEIGHBOURS]


def compare_speed(names, paths, scratch):
    """Time the contenders in turn, several times over, since a machine's speed drifts."""
    rates = {name: [] for name in names}
    with tempfile.TemporaryDirectory() as folder:
        (sample := Path(folder, "sample")).mkdir()
        for path in paths:
            shutil.copy(path, sample)
        for name in names * REPEATS:
            result = report(name, timed, name, scratch, sample, Path(folder, f"{name}.npy"))
            rates[name].append(result["pictures a second"])
        nearest = {name: neighbours(np.load(Path(folder, f"{name}.npy"))) for name in names}
    for name, found in nearest.items():
        shared = np.mean([len({*a} & {*b}) for a, b in zip(nearest[names[0]], found, strict=True)])
        rate = statistics.median(rates[name])
        print(f"{name}: median {rate:.2f}, agreement with {names[0]} {shared / NEIGHBOURS:.0%}")


def compare_quality(names, dataset, split, scratch):
    runs = []
    for name in ("exact", *names):
        precision = name if name in OURS else None
        settings = Settings(dataset=dataset, split=split, limit=QUERIES, precision=precision)
        runs.append(scratch / split / name)
        evaluate(settings, runs[-1], encoder=PeerEncoder(name, scratch) if name in PEERS else None)
    subprocess.run([*RAVEL, "compare", *runs], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--pictures", type=int, default=64)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "ravel-peers"))
    parser.add_argument("--evaluate", choices=["train", "test"])
    parser.add_argument("--only", nargs="+", choices=[*PEERS, *OURS], default=[*PEERS, *OURS])
    given = parser.parse_args()
    every = sorted(given.dataset.glob("imgs/*.jpg"))
    chosen = random.Random(0).sample(every, CALIBRATION + given.pictures)
    given.scratch.mkdir(exist_ok=True)
    if not (given.scratch / "int8.xml").exists():
        report("Converting", convert, chosen[:CALIBRATION], given.scratch)
    if given.evaluate:
        compare_quality(given.only, given.dataset, given.evaluate, given.scratch)
    else:
        compare_speed(given.only, chosen[CALIBRATION:], given.scratch)


if __name__ == "__main__":
    main()
