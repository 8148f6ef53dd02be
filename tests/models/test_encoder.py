import shutil
import socket

import huggingface_hub.constants
import numpy as np
import pytest
import torch
import transformers
from doubles import WordEncoder, unit
from PIL import Image

from ravel import RavelError
from ravel.index.vector_cache import cached_items
from ravel.models import devices, pretrained
from ravel.models.encoders.base import DualEncoder
from ravel.models.encoders.text_cache import TextVectors

IMAGES = [Image.effect_noise(size, 80).convert("RGB") for size in [(40, 90), (50, 3), (1, 1)]]
TEXTS = ["a red hat", "A much longer text about a blue coat", "x" * 500]


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_batched_equals_single(tiny, float32, kind):
    encoder = DualEncoder(tiny(kind))
    for encode, inputs in ((encoder.encode_images, IMAGES), (encoder.encode_texts, TEXTS)):
        np.testing.assert_allclose(encode(inputs), [encode([one])[0] for one in inputs], atol=1e-5)


def test_siglip_text_is_lower_case_and_padded_to_full_length(tiny, float32):
    ids = transformers.AutoTokenizer.from_pretrained(tiny("siglip"))(
        ["a red hat"], padding="max_length", max_length=64, return_tensors="pt"
    ).input_ids
    model = transformers.AutoModel.from_pretrained(tiny("siglip"))
    expected = unit(model.get_text_features(ids).pooler_output.detach().numpy())
    np.testing.assert_allclose(
        DualEncoder(tiny("siglip")).encode_texts(["A Red Hat"]), expected, atol=1e-5
    )


def test_sixteen_bits_only_where_the_cpu_has_them(tiny, monkeypatch):
    monkeypatch.setattr(pretrained, "find_device", lambda _: torch.device("cpu"))
    monkeypatch.delenv("RAVEL_DTYPE", raising=False)
    monkeypatch.setattr(devices, "find_device", pretrained.find_device)
    vectors = {}
    for has, dtype in (({"avx2": True}, torch.float32), ({"amx_bf16": True}, torch.bfloat16)):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda has=has: has)
        assert pretrained.compute_dtype(torch.device("cpu")) == dtype
        encoder = DualEncoder(tiny("siglip"))
        vectors[dtype] = np.r_[encoder.encode_images(IMAGES), encoder.encode_texts(TEXTS)]
    assert 0 < np.abs(vectors[torch.float32] - vectors[torch.bfloat16]).max() < 0.03


def test_each_precision_has_its_own_caches(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("RAVEL_CACHE", str(tmp_path / "cache"))
    IMAGES[0].save(path := tmp_path / "a.png")
    for name in ("float32", "bfloat16", "float32"):
        monkeypatch.setenv("RAVEL_DTYPE", name)
        encoder = DualEncoder(tiny("siglip"))
        text, picture = TextVectors(encoder)(["a"], keep=True), cached_items([str(path)], encoder)
        np.testing.assert_array_equal(text, encoder.encode_texts(["a"]))
        np.testing.assert_array_equal(picture.vectors, encoder.encode_images(IMAGES[:1]))


def test_the_fingerprint_follows_the_weights(tiny, tmp_path):
    copy = DualEncoder(shutil.copytree(tiny("siglip"), tmp_path / "copy"))
    assert copy.fingerprint == DualEncoder(tiny("siglip")).fingerprint
    assert copy.fingerprint != DualEncoder(tiny("siglip", 1)).fingerprint


def test_what_is_no_encoder_is_named(tiny, tmp_path):
    for name, cause in (
        (tiny("qwen2"), "must be CLIP or SigLIP"),
        (tmp_path / "x", "no model folder"),
    ):
        with pytest.raises(RavelError, match=cause):
            DualEncoder(name).encode_texts(["a"])


def test_only_what_is_kept_reaches_the_disk():
    TextVectors(WordEncoder("disk"))(["typed by a person"])
    TextVectors(WordEncoder("disk"))(["from a bank"], keep=True)
    later = WordEncoder("disk")
    TextVectors(later)(["typed by a person", "from a bank"], keep=True)
    assert later.texts == ["typed by a person"]


@pytest.mark.real
def test_a_downloaded_model_needs_no_network(monkeypatch):
    assert DualEncoder().folder.is_dir()
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address: attempts.append(address))
    encoder = DualEncoder()
    assert encoder.encode_texts(["a hat"]).shape == encoder.encode_images(IMAGES[:1]).shape
    assert attempts == []


def test_with_no_network_a_new_model_is_one_error(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(RavelError, match="nobody/nothing is not a folder, and could not be down"):
        DualEncoder("nobody/nothing").encode_texts(["a hat"])
