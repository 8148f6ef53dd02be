import json
import math
import random
import re
import shutil

import numpy as np
import pytest
import torch
from doubles import tiny_model
from transformers import AutoModel, AutoTokenizer

from ravel.datasets.records import ANNOTATIONS
from ravel.datasets.synthetic import write_synthetic
from ravel.evaluation.runner import Settings, evaluate
from ravel.media.pictures import read_picture
from ravel.models.encoders.loading import open_encoder
from ravel.models.encoders.reid.model import InputShape, ReidModel
from ravel.training import step_loop
from ravel.training.recipe import FinetuneConfig
from ravel.training.retriever import augment, irra, rde
from ravel.training.retriever.finetune import rate_of_epoch
from ravel.training.stages import train

IDENTITIES = torch.tensor([0, 1, 0, 2, 1, 3])
SAME = IDENTITIES[:, None] == IDENTITIES
SMALL = {"height": 48, "width": 16, "text_length": 40, "batch_size": 6, "warmup_epochs": 1}


@pytest.fixture
def cosines():
    return 0.2 * torch.rand(6, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def stretched(folder, **shape):
    towers, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    return ReidModel(towers, tokenizer, InputShape(**shape))


def test_sdm_is_its_formula(cosines):
    expected = 0
    for scores in (cosines.tolist(), cosines.T.tolist()):
        for row, same in zip(scores, SAME.tolist(), strict=True):
            total = sum(math.exp(score / 0.02) for score in row)
            for score, positive in zip(row, same, strict=True):
                p = math.exp(score / 0.02) / total
                expected += p * (math.log(p) - math.log(positive / sum(same) + 1e-8)) / 6
    assert irra.sdm_loss(cosines, SAME.double()).item() == pytest.approx(expected)


def test_the_identity_loss_is_its_formula():
    logits = torch.randn(2, 6, 4)
    each = -logits.softmax(dim=-1)[:, range(6), IDENTITIES].log().mean(dim=1)
    torch.testing.assert_close(irra.identity_loss(*logits, IDENTITIES), each.sum() / 2)


def test_the_masked_word_loss_is_that_of_each_text_alone(tiny):
    model = stretched(tiny("clip"), height=16, width=8, text_length=30)
    extra, patches = irra.Irra(model.size, 2, 120), torch.randn(2, 3, model.size)
    words, rng, losses = [[*range(20, 45)], [50, 51]], random.Random(0), []
    for truth, seen in zip(words, extra.image_norm(patches), strict=True):
        changed, picked = augment.mask_words(truth, augment.mask_token(model), rng)
        states = extra.text_norm(model.encode_text(model.collate([changed])).tokens[0])
        states = extra.cross(states, seen, seen)[0]
        for block in extra.blocks:
            states = block(states)
        losses += [-extra.head(states[i]).log_softmax(dim=0)[truth[i]] for i in picked]
    ours = extra.masked_word_loss(model, patches, words, random.Random(0))
    torch.testing.assert_close(ours, torch.stack(losses).mean())


def test_tal_is_its_formula(cosines):
    expected = [0] * 6
    for scores in (cosines.tolist(), cosines.T.tolist()):
        for i, (row, same) in enumerate(zip(scores, SAME.tolist(), strict=True)):
            near = [s for s, positive in zip(row, same, strict=True) if positive]
            far = [s for s, positive in zip(row, same, strict=True) if not positive]
            pull = np.average(near, weights=np.exp(np.array(near) / 0.015))
            expected[i] += max(
                0, 0.1 - pull + 0.015 * math.log(np.exp(np.array(far) / 0.015).sum())
            )
    assert rde.triplet_alignment(cosines, SAME).tolist() == pytest.approx(expected)
    alone = rde.triplet_alignment(cosines.requires_grad_(), torch.ones_like(SAME))
    assert not alone.any() and not torch.autograd.grad(alone.sum(), cosines)[0].any()


def test_consensus_division():
    noise = np.random.default_rng(0).random((2, 300), np.float32) / 10
    losses = noise + np.repeat([[0, 1, 1], [0, 0, 1]], 100, axis=1)
    both, one, neither = rde.consensus_division(losses, 0).reshape(3, 100).mean(axis=1)
    assert (both, neither) == (1, 0) and 0.3 < one < 0.7
    assert rde.consensus_division(np.zeros((2, 5), np.float32), 0).all()


def test_texts_are_changed_at_the_published_rates():
    words, rng = [1000] * 20_000, random.Random(0)
    changed, picked = augment.mask_words(words, 900, rng)
    shares = np.array([len(picked), changed.count(900), changed.count(1000)]) / len(words)
    assert shares == pytest.approx([0.15, 0.12, 0.865], abs=0.01)
    assert all(augment.mask_words([5], 900, rng)[1] == [0] for _ in range(9))
    corrupted = augment.corrupt_words(words, 900, rng)
    shares = np.array([len(corrupted), corrupted.count(900), corrupted.count(1000)]) / len(words)
    assert shares == pytest.approx([0.96, 0.12, 0.8], abs=0.01)


def test_the_rate_rises_from_a_tenth_and_falls():
    rates = [rate_of_epoch(epoch, FinetuneConfig(epochs=25)) for epoch in (0, 1, 5, 15)]
    assert rates == pytest.approx([0.1, 0.28, 1, 0.5])


@pytest.mark.parametrize(("kind", "length"), [("clip", 77), ("siglip", 64)])
def test_at_its_own_shape_a_stretched_model_is_the_stock_one(tiny, kind, length):
    model = stretched(tiny(kind), height=32, width=32, text_length=length)
    stock, pixels = AutoModel.from_pretrained(tiny(kind)), torch.randn(2, 3, 32, 32)
    texts = model.collate([model.tokenize("a hat"), model.tokenize("no")])
    torch.testing.assert_close(
        model.encode_image(pixels).pooled, stock.get_image_features(pixels).pooler_output
    )
    torch.testing.assert_close(
        model.encode_text(texts).pooled, stock.get_text_features(texts.ids).pooler_output
    )


@pytest.mark.parametrize(
    ("method", "kind"), [("irra", "siglip"), ("rde", "siglip"), ("rde", "clip")]
)
def test_a_resumed_run_is_the_same_and_its_folder_can_move(
    recipe, tiny, tmp_path, monkeypatch, method, kind
):
    changes = {"finetune": SMALL | {"epochs": 2}, "retriever__model": str(tiny(kind))}
    settings = recipe(stages=f"{method} adapt", **changes)
    train(settings, tmp_path / "whole")

    def save_and_stop(*arguments, save=step_loop._save):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(step_loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(step_loop, "_save", save_and_stop)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                train(settings, tmp_path / "broken")
    train(settings, tmp_path / "broken")
    moved = open_encoder(shutil.move(tmp_path / "broken", tmp_path / "moved"))
    assert moved.fingerprint == open_encoder(tmp_path / "whole").fingerprint
    assert moved.encode_texts(["A hat.", ""]).shape[0] == 2


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    """Ten drawn figures, with some views of each kept for `val` and for `test`; and a random CLIP
    with a token for each word. So small a model cannot learn to find figures that it never saw."""
    write_synthetic(folder := tmp_path_factory.mktemp("figures"), identities=20, views=9)
    rows = [
        row for row in json.loads((folder / ANNOTATIONS).read_text()) if row["split"] == "train"
    ]
    for row, split in zip(rows, (["train"] * 6 + ["val", "test", "test"]) * 10, strict=True):
        read_picture(path := folder / row["file_path"]).reduce(4).save(path)
        row |= {"split": split, "initial_description": row["fine-grained_description"]}
    (folder / ANNOTATIONS).write_text(text := json.dumps(rows))
    words = sorted(set(re.findall(r"\w+", text.lower())))
    return folder, tiny_model("clip", tmp_path_factory.mktemp("clip"), words=words)


@pytest.mark.parametrize("method", ["irra", "rde"])
def test_it_learns_the_drawn_set_and_keeps_the_best_epoch(recipe, figures, tmp_path, method, dtype):
    sizes = {"height": 40, "width": 24, "text_length": 32, "batch_size": 12, "epochs": 30}
    finetune = SMALL | sizes | {"learning_rate": 1e-3}
    given = {"dataset": figures[0], "retriever__model": str(figures[1]), "finetune": finetune}
    train(recipe(stages=method, **given), out := tmp_path / "out")

    def mean_ap(retriever, split):
        settings = {"questioner": "none", "ranker": "append", "rounds": 1, "split": split}
        run = Settings(dataset=figures[0], retriever=str(retriever), **settings)
        return evaluate(run, tmp_path / f"{retriever.name}-{split}")["rounds"][0]["map"]

    history = step_loop.read_checkpoint(out / f"{method}.checkpoint")["history"]
    assert mean_ap(out, "test") > 1.4 * mean_ap(figures[1], "test")
    best = max(record.get("map", 0) for record in history)
    assert mean_ap(out, "val") == pytest.approx(100 * best)
