import json
from pathlib import Path

import numpy as np
import pytest
from doubles import WordEncoder, paint, unit
from PIL import Image

from ravel import Gallery, RavelError
from ravel.datasets.records import annotation, write_annotations
from ravel.index.vector_cache import cached_items
from ravel.media.pictures import read_picture
from ravel.models.encoders import loading, probes
from ravel.models.encoders.adapted import probes_of
from ravel.models.encoders.text_cache import TextVectors
from ravel.training.environment import Environment
from ravel.training.retriever import fit_probes
from ravel.training.retriever.adapt import adapt_retriever
from ravel.training.stages import train

THINGS = ("hat", "scarf", "backpack", "dog")


def has(number):
    return [thing for bit, thing in enumerate(THINGS) if number >> bit & 1]


class Literal(WordEncoder):
    """It sees what a figure has, and of a denial only a trace."""

    def encode_texts(self, texts):
        marked = [text.replace("no ", "lacks ") for text in texts]
        return unit(3 * super().encode_texts(texts) + super().encode_texts(marked))

    def encode_images(self, images):
        captions = [" ".join(has(image.getpixel((0, 0))[0])) for image in images]
        return unit(0.25 * self.encode_texts(captions) + np.eye(768)[0])


def test_heads_learn_that_a_denial_counts_against_a_picture(recipe, tmp_path, monkeypatch):
    rows = []
    for number in range(80):
        paint(tmp_path / f"{number}.png", number)
        told = [f"He has {'a' if thing in has(number) else 'no'} {thing}." for thing in THINGS]
        rows.append(annotation("train", number, f"{number}.png", "A man.", " ".join(told)))
    write_annotations(tmp_path, rows)
    monkeypatch.setattr(loading, "DualEncoder", lambda *_: Literal("literal"))
    settings = recipe(dataset=tmp_path, adapt__steps=150)
    adapt_retriever(Environment(settings), settings, tmp_path / "adapt")

    paths = [str(tmp_path / f"{number}.png") for number in range(16)]
    best = []
    for encoder in (Literal("literal"), loading.open_encoder(tmp_path / "adapt")):
        (query,) = TextVectors(encoder)([rows[1]["fine-grained_description"]])
        best.append(has(int((cached_items(paths, encoder).vectors @ query).argmax())))
    assert best == [list(THINGS), ["hat"]]


def test_an_adapted_encoder_indexes_and_knows_its_base(recipe, tiny, drawn, tmp_path):
    train(recipe(stages="adapt", hold_out=False), out := tmp_path / "out")
    encoder, path = loading.open_encoder(out), next((drawn / "imgs").iterdir())
    direct = encoder.encode_images([read_picture(path)])
    np.testing.assert_allclose(cached_items([str(path)], encoder).vectors, direct, atol=1e-5)
    first, second, both, _ = encoder.encode_texts(["A hat.", "No bag", "A hat. No bag", ""])
    np.testing.assert_allclose(both, unit(first + second), atol=1e-5)
    assert encoder.fingerprint != encoder.base.fingerprint

    Gallery(tmp_path / "index", out).add(path)
    assert Gallery(tmp_path / "index").search("a hat", questioner="none", ranker="append").results()
    settings = json.loads((file := out / "adapt/ravel.json").read_text())
    file.write_text(json.dumps(settings | {"base": str(tiny("clip", 1))}))
    with pytest.raises(RavelError, match="fitted to other weights"):
        Gallery(tmp_path / "index").search("a hat")


def test_probes_rank_by_what_the_texts_told_in_any_wording(recipe, tmp_path, monkeypatch):
    """The encoder is random, so only the probes can know a colour."""
    colours, rows = ["red", "green", "blue"], []
    for number in range(90):
        top, legs = colours[number % 3], colours[number // 3 % 3]
        picture = Image.new("RGB", (32, 32), top)
        picture.paste(legs, (0, 16, 32, 32))
        picture.putpixel((0, 0), (number, 0, 0))
        picture.save(tmp_path / f"{number}.png")
        memory = f"He has a {top} top. He wears {legs} shorts."
        rows.append(annotation("train", number, f"{number}.png", "A man.", memory))
    write_annotations(tmp_path, rows)
    settings, passes = recipe(dataset=tmp_path, stages="adapt", adapt__probes=True), []

    def encode_tokens(encoder, images, real=probes.encode_tokens):
        passes.append(len(images))
        if len(passes) == 2:
            raise KeyboardInterrupt
        return real(encoder, images)

    monkeypatch.setattr(fit_probes, "_CHUNK", 50)
    monkeypatch.setattr(probes, "encode_tokens", encode_tokens)
    with pytest.raises(KeyboardInterrupt):
        train(settings, out := tmp_path / "out")
    train(settings, out)
    assert passes == [50, 8, 8] and not (out / "adapt.tokens").exists()

    encoder = loading.open_encoder(out)
    assert {*probes_of(encoder, "people")} == {("top", "colour"), ("bottoms", "colour")}
    gallery = Gallery(tmp_path / "index", out)
    gallery.add([tmp_path / f"{number}.png" for number in range(9)])

    def best(description):
        return int(Path(gallery.search(description).results(1)[0].path).stem)

    assert best("a person in a green top and blue bottoms") == 7
    assert best("someone. Their top was navy, and they had red bottoms") == 2
    plain, more = (
        gallery.search(f"a red top{end}").results() for end in (" on someone", " and a kite")
    )
    assert plain != more
