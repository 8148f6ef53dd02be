"""Made-up checkpoints in the published layouts, against a forward pass written from the papers."""

import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional
from transformers import AutoTokenizer

from ravel import Gallery, RavelError
from ravel.models.encoders.loading import open_encoder

WIDE, NARROW, SIZE, PATCH, WORDS = 128, 64, 16, 4, 120
TEXTS = ["A red  hat &amp; coat", "no", "a much longer text that runs past the positions there are"]


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setenv("RAVEL_DTYPE", "float32")


def made_up(kind, length):
    shapes = {
        "token_embedding.weight": (WORDS, NARROW),
        "positional_embedding": (length, NARROW),
        "text_projection": (NARROW, SIZE),
        "visual.conv1.weight": (WIDE, 3, PATCH, PATCH),
        "visual.class_embedding": (WIDE,),
        "visual.positional_embedding": (6 * 2 + 1, WIDE),
        "visual.proj": (WIDE, SIZE),
    }

    def layer(name, out, into=None):
        return {f"{name}weight": (out, into) if into else (out,), f"{name}bias": (out,)}

    shapes |= layer("ln_final.", NARROW) | layer("visual.ln_pre.", WIDE)
    shapes |= layer("visual.ln_post.", WIDE)
    for tower, d in (("", NARROW), ("visual.", WIDE)):
        for at in (f"{tower}transformer.resblocks.{n}." for n in range(2)):
            shapes |= layer(f"{at}attn.in_proj_", 3 * d, d) | layer(f"{at}attn.out_proj.", d, d)
            shapes |= layer(f"{at}mlp.c_fc.", 2 * d, d) | layer(f"{at}mlp.c_proj.", d, 2 * d)
            shapes |= layer(f"{at}ln_1.", d) | layer(f"{at}ln_2.", d)
    shapes = {f"base_model.{key}": shape for key, shape in shapes.items()}
    if kind == "rde":
        shapes |= layer("visul_emb_layer.fc.", 2 * SIZE, SIZE)
        for at in ("visul_emb_layer.", "texual_emb_layer."):
            shapes |= layer(f"{at}linear.", 2 * SIZE, SIZE) | layer(
                f"{at}mlp.layers.0.", SIZE, SIZE
            )
            shapes |= layer(f"{at}mlp.layers.1.", 2 * SIZE, SIZE) | layer(
                f"{at}mlp.bns.1.", 2 * SIZE
            )
            shapes |= layer(f"{at}mlp.bns.0.", SIZE)
            shapes |= {f"{at}mlp.bns.0.running_{name}": (SIZE,) for name in ("mean", "var")}
            shapes |= {f"{at}mlp.bns.0.num_batches_tracked": ()}
    else:
        shapes |= layer("classifier.", 9, SIZE) | layer("ln_post.", SIZE) | layer("mlm_head.fc.", 3)
    torch.manual_seed(0)
    weights = {key: 0.15 * torch.randn(shape) for key, shape in shapes.items()}
    return {
        key: w.half() if w.ndim > 1 else w + key.endswith(("weight", "running_var"))
        for key, w in weights.items()
    }


def plain(saved, image, ids):
    """A picture's vector and a text's. The text is padded with zeros to its full length."""
    w = {key.removeprefix("base_model."): value.float() for key, value in saved.items()}

    def norm(x, at):
        return functional.layer_norm(x, x.shape[-1:], w[f"{at}.weight"], w[f"{at}.bias"])

    def linear(x, at):
        return x @ w[f"{at}weight"].T + w[f"{at}bias"]

    def transform(x, tower, mask):
        for at in (f"{tower}transformer.resblocks.{n}." for n in range(2)):
            both = linear(norm(x, f"{at}ln_1"), f"{at}attn.in_proj_")
            q, k, v = both.view(len(x), 3, -1, 64).permute(1, 2, 0, 3)
            attention = (q @ k.mT / 8 + mask).softmax(dim=-1)
            x = x + linear((attention @ v).transpose(0, 1).flatten(1), f"{at}attn.out_proj.")
            inner = linear(norm(x, f"{at}ln_2"), f"{at}mlp.c_fc.")
            x = x + linear(inner * (1.702 * inner).sigmoid(), f"{at}mlp.c_proj.")
        return x, attention.mean(dim=0)

    def vector(whole, tokens, attention, count, at, direct):
        if f"{at}.{direct}.weight" not in w:
            return functional.normalize(whole, dim=0)
        x = functional.normalize(tokens[attention.argsort(descending=True)[:count]], dim=-1)
        bn = [w[f"{at}.mlp.bns.0.{n}"] for n in ("running_mean", "running_var", "weight", "bias")]
        hidden = functional.batch_norm(linear(x, f"{at}.mlp.layers.0."), *bn).relu()
        pooled = (linear(x, f"{at}.{direct}.") + linear(hidden, f"{at}.mlp.layers.1.")).amax(dim=0)
        return torch.cat([functional.normalize(v, dim=0) for v in (whole, pooled)]) / 2**0.5

    pixels = np.asarray(image.resize((8, 24), Image.Resampling.BILINEAR)) / 255
    pixels = (pixels - [0.48145466, 0.4578275, 0.40821073]) / [0.26862954, 0.26130258, 0.27577711]
    x = torch.tensor(pixels).float().permute(2, 0, 1)
    x = functional.conv2d(x, w["visual.conv1.weight"], stride=PATCH).flatten(1).T
    x = torch.cat([w["visual.class_embedding"][None], x]) + w["visual.positional_embedding"]
    x, attention = transform(norm(x, "visual.ln_pre"), "visual.", 0)
    x = norm(x, "visual.ln_post") @ w["visual.proj"]
    seen = vector(x[0], x[1:], attention[0, 1:], int(0.3 * 12), "visul_emb_layer", "fc")

    length = len(w["positional_embedding"])
    ids = [*ids[: length - 1], 3]
    end = len(ids) - 1
    x = w["token_embedding.weight"][ids + [0] * (length - len(ids))] + w["positional_embedding"]
    x, attention = transform(x, "", torch.full((length, length), -torch.inf).triu(1))
    x, count = norm(x, "ln_final") @ w["text_projection"], int(0.3 * (length - 2))
    return seen, vector(x[end], x[:end], attention[end, :end], count, "texual_emb_layer", "linear")


@pytest.fixture
def publish(tiny, tmp_path):
    def write(kind, weights):
        for file in tiny("clip").glob("tokenizer*"):
            shutil.copy(file, tmp_path)
        if kind == "llava-reid":
            torch.save(weights, tmp_path / "checkpoint.pth")
            return tmp_path / "checkpoint.pth"
        optimiser = {"param_groups": [{"lr": 1e-5, "betas": (0.9, 0.999)}]}
        torch.save({"model": weights, "optimizer": optimiser, "epoch": 3}, tmp_path / "best.pth")
        (tmp_path / "configs.yaml").write_text("img_size: !!python/tuple\n- 24\n- 8\nlr: 1e-5\n")
        return tmp_path

    return write


@pytest.mark.parametrize(("kind", "length"), [("irra", 20), ("rde", 20), ("llava-reid", 48)])
def test_a_published_layout_gives_the_plain_vectors(publish, tiny, tmp_path, kind, length):
    encoder = open_encoder(path := publish(kind, weights := made_up(kind, length)))
    rng, tokenizer = np.random.default_rng(0), AutoTokenizer.from_pretrained(tiny("clip"))
    images = [Image.fromarray(rng.integers(256, size=(30, 14, 3), dtype=np.uint8)) for _ in TEXTS]
    cleaned = ["a red hat & coat", *TEXTS[1:]]
    ids = tokenizer(cleaned, add_special_tokens=False).input_ids
    seen, read = zip(
        *(plain(weights, *pair) for pair in zip(images, ids, strict=True)), strict=True
    )
    np.testing.assert_allclose(encoder.encode_images(images), torch.stack(seen), atol=2e-5)
    np.testing.assert_allclose(encoder.encode_texts(TEXTS), torch.stack(read), atol=2e-5)

    images[0].save(tmp_path / "one.png")
    Gallery(tmp_path / "index", path).add(tmp_path / "one.png")
    assert Gallery(tmp_path / "index").search("hat", questioner="none", ranker="append").results()


class Payload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_loading_is_strict_and_runs_no_code(publish, tmp_path):
    whole, key = made_up("irra", 20), "base_model.ln_final.bias"
    for weights, cause in (
        ({k: v for k, v in whole.items() if k != key}, "lacks weight .*final_layer_norm.bias"),
        (whole | {"adapter.weight": torch.zeros(1)}, "unknown weight adapter"),
        (whole | {key: torch.zeros(3)}, r"is \(3,\), not \(64,\)"),
        ({"weight": torch.zeros(1)}, "is no IRRA"),
        (whole | {"x": Payload(tmp_path / "ran")}, "runs no pickled code"),
    ):
        with pytest.raises(RavelError, match=cause):
            open_encoder(publish("irra", weights)).encode_texts(["a hat"])
    assert not (tmp_path / "ran").exists()
