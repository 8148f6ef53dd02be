"""Fewer bits and fewer tokens."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional

from ravel.models.encoders.base import DualEncoder
from ravel.models.encoders.int8 import linear, siglip, text_tower
from ravel.models.encoders.int8.token_merging import Tokens
from ravel.models.encoders.loading import Int8Encoder
from ravel.models.weights import read_config

pytestmark = pytest.mark.skipif(not linear.is_usable(), reason="these kernels are for x86")

NOISE = np.random.default_rng(0).integers(0, 255, (90, 40, 3), np.uint8)
IMAGES = [Image.fromarray(NOISE[:h, :w]) for h, w in [(90, 40), (3, 40), (1, 1), (20, 20), (9, 9)]]
TEXTS = ["a red hat", "A much longer text about a blue coat", "x" * 500, "a </s> b \udcff"]


def ids_of(encoder, text):
    whole = {"padding": "max_length", "max_length": 64, "truncation": True}
    plain = text.lower().encode(errors="replace").decode()
    return encoder._towers.tokenizer(plain, split_special_tokens=True, **whole).input_ids


@pytest.mark.parametrize("late", [0, 99])
def test_fewer_bits_agree_with_transformers_and_with_themselves(tiny, monkeypatch, late):
    monkeypatch.setenv("RAVEL_DTYPE", "float32")
    monkeypatch.setattr(siglip, "_FIRST_SPARSE", late)
    monkeypatch.setattr(text_tower, "_SPARE", 64)
    layers = read_config(tiny("siglip"))["vision_config"]["num_hidden_layers"]
    exact, quick = (
        DualEncoder(tiny("siglip")),
        siglip.Int8Towers(tiny("siglip"), [999] * layers),
    )
    quick._ids = partial(ids_of, exact)  # the tiny model has no SentencePiece file
    for kind, inputs in (("images", IMAGES), ("texts", TEXTS)):
        vectors, expected = (getattr(each, f"encode_{kind}")(inputs) for each in (quick, exact))
        assert (vectors * expected).sum(axis=1).min() > 0.998
        singly = [getattr(quick, f"encode_{kind}")([one])[0] for one in inputs]
        np.testing.assert_allclose(vectors, singly, atol=2e-3)


def test_merging_equal_tokens_changes_no_attention():
    torch.manual_seed(0)
    hidden = torch.randn(2, 4, 8)[:, [0, 1, 1, 2, 3, 1, 3]]
    query, tokens = torch.randn(2, 1, 4, 8), Tokens.of(hidden)
    expected = functional.scaled_dot_product_attention(query, *[hidden[:, None]] * 2, scale=1)
    tokens.merge(4, torch.rand(2, 7))
    assert tokens.sizes.sort().values.tolist() == [[1, 1, 2, 3]] * 2
    torch.testing.assert_close(tokens.attend(query, *[tokens.hidden[:, None]] * 2), expected)


def test_a_token_that_draws_attention_stays_alone():
    hidden = torch.tensor([[[1, 0, 0], [1, 0.2, 0], [0, 1, 0], [0, 1, 0.5]]])
    tokens = Tokens.of(hidden)
    tokens.merge(3, torch.tensor([[100, 99, 2, 1]]))
    torch.testing.assert_close(tokens.hidden[tokens.sizes == 1], hidden[0, :2])


def test_a_blank_picture_leaves_no_group_empty():
    tokens = Tokens.of(torch.ones(1, 6, 4))
    tokens.merge(3, torch.zeros(1, 6))
    assert tokens.sizes.min() >= 1 and tokens.sizes.sum() == 6 and tokens.hidden.isfinite().all()


@pytest.mark.real
@pytest.mark.parametrize("precision", siglip.TOKENS_KEPT)
def test_the_default_encoder_stays_close_whatever_its_batch(precision):
    from matplotlib.cbook import get_sample_data

    photo = Image.open(get_sample_data("grace_hopper.jpg")).convert("RGB")
    images = [photo, photo.crop((0, 300, 512, 600)), Image.new("RGB", (9, 9), "white")]
    exact, threads = DualEncoder(), torch.get_num_threads()
    quick = siglip.Int8Towers(exact.folder, siglip.TOKENS_KEPT[precision])
    vectors = quick.encode_images(images)
    assert (vectors * exact.encode_images(images)).sum(axis=1).min() > 0.95
    assert (vectors * quick.encode_images(images[::-1])[::-1]).sum(axis=1).min() > 0.9999
    texts = [*TEXTS[:2], "jeans", "a hat " * 99]
    vectors = quick.encode_texts(texts)
    assert (vectors * exact.encode_texts(texts)).sum(axis=1).min() > 0.99
    assert (vectors[:1] @ quick.encode_texts(texts[:1]).T).min() > 0.9995
    for text in (*TEXTS, "a <eos> 红色  b", "a hat " * 99):
        assert quick._ids(text) == ids_of(exact, text)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("changed", [None, lambda *_: torch.zeros(2, 32)])
def test_the_plain_towers_serve_if_torch_changes_its_kernels(monkeypatch, changed):
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", changed)
    monkeypatch.setattr(linear, "is_usable", linear.is_usable.__wrapped__)
    assert not Int8Encoder("quick").number_format.startswith("int8")
