"""Write `stored/` and `expected.json` with Ravel 0.1.0. README.md says how to run it."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import doubles
import numpy as np
import torch
from filming import BlockDetector, film, scene
from observing import observe, observe_new_searches
from PIL import Image
from safetensors.numpy import load_file, save_file

from ravel import Gallery
from ravel.datasets.records import annotation, write_annotations
from ravel.evaluation.runner import Settings, evaluate
from ravel.models import runtime
from ravel.training import steps
from ravel.training.recipe import load_recipe
from ravel.training.stages import train

HERE, ROOT = Path(__file__).resolve().parent, Path("/srv/ravel")
COLOURS = ("red", "green", "blue")
RECIPE = """extends = "smoke"
dataset = "data"
rounds = 2
retriever.model = "{root}/encoder"
adapt = {{ probes = true, queries = 45, steps = 8 }}
witness.name = "doubles:Chatty"
questioner = {{ model = "{root}/questioner", image_size = 32, max_tokens = 6 }}
lora = {{ rank = 2, last_layers = 1 }}
sft = {{ dialogues = 3, batch_size = 2 }}
pool.states = 6
reward.gate = false
grpo = {{ group = 4, batch_size = 2, learning_rate = 1e-2 }}
evaluate.limit = 2
"""


def figure(path, number):
    """Draw a top above shorts, and return their colours."""
    top, legs = COLOURS[number % 3], COLOURS[number // 3 % 3]
    picture = Image.new("RGB", (32, 32), top)
    picture.paste(legs, (0, 16, 32, 32))
    picture.paste((number * 4, 255 - number * 4, 128), (0, 0, 8, 8))
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)
    return top, legs


def write_inputs():
    doubles._SIZE |= {"hidden_size": 12, "intermediate_size": 12}
    doubles.tiny_model("siglip", ROOT / "encoder")
    file = ROOT / "encoder/model.safetensors"  # as initialised, it gives all texts one vector
    random, weights = np.random.default_rng(0), load_file(file)
    for name, weight in weights.items():
        if weight.ndim == 2 and "text_model.encoder" in name:
            weights[name] = random.normal(0, 0.5, weight.shape).astype(np.float32)
    save_file(weights, file, {"format": "pt"})
    doubles.tiny_model("idefics3", ROOT / "questioner")
    rows = []
    for number in range(54):
        top, legs = figure(ROOT / f"data/{number}.png", number)
        pairs = [
            ("What top?", f"He has a {top} top."),
            ("What legwear?", f"He wears {legs} shorts."),
        ]
        split, memory = "train" if number < 45 else "test", " ".join(a for _, a in pairs)
        rows.append(annotation(split, number, f"{number}.png", "A man.", memory, pairs))
    write_annotations(ROOT / "data", rows)
    (ROOT / "recipe.toml").write_text(RECIPE.format(root=ROOT))
    for number in range(9):
        figure(ROOT / f"photos/{'hall' if number < 6 else 'door'}/{number}.png", number)
    film(ROOT / "footage/yard.mp4", {t / 2: scene(red=t / 8, blue=1.25 - t / 8) for t in range(11)})
    scene(red=0.2, green=0.7).save(ROOT / "footage/pair.png")


def train_until_killed():
    """Stop in the second step of GRPO, after a checkpoint of the first."""
    save = steps._save

    def save_and_die(path, *rest):
        save(path, *rest)
        if path.stem == "grpo":
            raise KeyboardInterrupt

    with patch.multiple(steps, CHECKPOINT_SECONDS=0, _save=save_and_die):
        try:
            train(load_recipe(str(ROOT / "recipe.toml")), ROOT / "training")
        except KeyboardInterrupt:
            shutil.rmtree(ROOT / "training/logs")  # their names have the machine's


def write_index(name, encoder):
    gallery = Gallery(ROOT / name, encoder)
    gallery.add(ROOT / "photos")
    with patch("ravel.gallery.surveying.open_detector", lambda name: BlockDetector()):
        gallery.add(ROOT / "footage", people=True, taken="2026-05-01 14:00")
    steered = gallery.search("a man in a red top")
    steered.answer("blue shorts and a backpack")
    steered.answer("no hat")
    steered.edit("a red top", "a green top")
    steered.filter(folder=ROOT / "photos/hall")
    steered.like(steered.results()[2])
    steered.reject(steered.results()[1])
    by_example = gallery.search("a woman", like=ROOT / "photos/door/7.png")
    by_example.skip()
    dated = gallery.search("a man in a blue top")
    dated.filter(source="videos", after="2026-05-01")
    return {
        "items": len(gallery),
        "new": observe_new_searches(gallery),
        "saved": {search.save(): observe(search) for search in (steered, by_example, dated)},
    }


def main():
    os.environ["RAVEL_CACHE"] = tempfile.mkdtemp()
    runtime.fastest_dtype = lambda device: torch.float32
    ROOT.mkdir(parents=True)
    write_inputs()
    train_until_killed()
    expected = {
        "stock": write_index("stock", ROOT / "encoder"),
        "adapted": write_index("adapted", ROOT / "training"),
    }
    for name, retriever in (("stock", "encoder"), ("adapted", "training")):
        settings = Settings(dataset=ROOT / "data", retriever=str(ROOT / retriever), rounds=3)
        evaluate(settings, ROOT / "runs" / name)
    shutil.rmtree(HERE / "stored", ignore_errors=True)
    shutil.copytree(ROOT, HERE / "stored")

    train(load_recipe(str(ROOT / "recipe.toml")), ROOT / "training")
    weights = load_file(ROOT / "training/grpo/adapter_model.safetensors")
    expected["grpo"] = {name: weight.tolist() for name, weight in weights.items()}
    rounded = json.loads(json.dumps(expected), parse_float=lambda text: float(f"{float(text):.7g}"))
    (HERE / "expected.json").write_text(json.dumps(rounded) + "\n")
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()
