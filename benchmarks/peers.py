"""Time indexing beside transformers, ONNX Runtime and OpenVINO, on the same tower and pictures.

    pip install onnx onnxruntime openvino nncf
    python benchmarks/peers.py PICTURES [--pictures 96] [--scratch DIR]

A peer only decodes and encodes. Ravel also pools regions, and writes thumbnails and the index.
`agreement` is the share of each picture's five nearest others that stay as in float32, after the
mean is taken off. Converted models are kept in `--scratch`.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from speed import indexing, report

from ravel import Gallery
from ravel.batching import batched
from ravel.models.encoders.base import DualEncoder

CALIBRATION, NEIGHBOURS = 16, 5
sys.modules["openvino_telemetry"] = None  # so OpenVINO takes its stub, which sends nothing
os.environ["NNCF_CI"] = "1"  # and so does NNCF


def pixels(paths):
    images = [
        Image.open(p).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR) for p in paths
    ]
    return np.ascontiguousarray(np.array(images, np.float32).transpose(0, 3, 1, 2) / 127.5 - 1)


def tower():
    from transformers import SiglipVisionModel

    return SiglipVisionModel.from_pretrained(DualEncoder().folder).float().requires_grad_(False)


def convert(paths, scratch):
    """Export the tower, and quantise it as each runtime's own tools do."""
    import nncf
    import openvino
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic

    plain = scratch / "float32.onnx"
    torch.onnx.export(tower(), (torch.zeros(1, 3, 224, 224),), plain, dynamo=False)
    options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
    quantize_dynamic(plain, scratch / "int8.onnx", ["MatMul"], **options)
    data = nncf.Dataset([pixels([path]) for path in paths[:CALIBRATION]])
    options = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": CALIBRATION}
    small = nncf.quantize(openvino.Core().read_model(plain), data, **options)
    openvino.save_model(small, scratch / "int8.xml", compress_to_fp16=False)
    return {}


def with_transformers(_file):
    import torch

    model = tower()
    return lambda paths: [
        vector
        for some in batched(paths, 16)
        for vector in model(torch.tensor(pixels(some)))[1].numpy()
    ]


def with_onnx_runtime(file):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(file)
    name = session.get_inputs()[0].name
    return lambda paths: [session.run(None, {name: pixels([path])})[1][0] for path in paths]


def with_openvino(file):
    import openvino

    model = openvino.Core().compile_model(file, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    queue = openvino.AsyncInferQueue(model)

    def encode(paths):
        found = {}
        queue.set_callback(
            lambda done, p: found.update({p: done.get_output_tensor(1).data[0].copy()})
        )
        for path in paths:
            queue.start_async(pixels([path]), path)
        queue.wait_all()
        return [found[path] for path in paths]

    return encode


def timed(runtime, file, paths, out):
    encode = runtime(file)
    encode(paths[:2])
    start = time.perf_counter()
    np.save(out, encode(paths))
    return {"pictures a second": len(paths) / (time.perf_counter() - start)}


def neighbours(vectors):
    for _ in range(2):
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        centred, vectors = vectors, vectors - vectors.mean(axis=0)
    return np.argsort(-centred @ centred.T)[:, 1 : 1 + NEIGHBOURS]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pictures", type=int, default=96)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "ravel-peers"))
    given = parser.parse_args()
    every = sorted(given.folder.glob("*.jpg"))
    chosen = random.Random(0).sample(every, given.pictures + CALIBRATION)
    given.scratch.mkdir(exist_ok=True)
    if not (given.scratch / "int8.xml").exists():
        report("Converting", convert, chosen, given.scratch)
    paths, rates, vectors = sorted(chosen[CALIBRATION:]), {}, {}
    with tempfile.TemporaryDirectory() as name:
        out, sample = Path(name, "vectors.npy"), Path(name, "sample")
        for label, runtime, file in (
            ("transformers, float32", with_transformers, ""),
            ("ONNX Runtime, 8 bits", with_onnx_runtime, "int8.onnx"),
            ("OpenVINO, default precision", with_openvino, "float32.onnx"),
            ("OpenVINO, 8 bits", with_openvino, "int8.xml"),
        ):
            rates[label] = report(label, timed, runtime, given.scratch / file, paths, out)
            vectors[label] = np.load(out)
        sample.mkdir()
        for path in paths:
            shutil.copy(path, sample)
        for precision in ("quick", "fast"):
            label, index = f"Ravel, {precision}", Path(name, precision)
            rates[label] = report(label, indexing, sample, index, precision)
            vectors[label] = Gallery(index).catalog.items().vectors
    exact = neighbours(vectors["transformers, float32"])
    for label, found in vectors.items():
        shared = np.mean([len({*a} & {*b}) for a, b in zip(exact, neighbours(found), strict=True)])
        ratio = rates["Ravel, quick"]["pictures a second"] / rates[label]["pictures a second"]
        print(f"{label}: agreement {shared / NEIGHBOURS:.0%}; quick is {ratio:.2f} times as fast")


if __name__ == "__main__":
    main()
