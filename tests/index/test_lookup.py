import os
import random

from doubles import unit

from ravel.index import lookup
from ravel.index.ingest.scan import is_within, lineage
from ravel.index.schema import Entry, Row
from ravel.index.store import Store
from ravel.index.volumes import File
from ravel.models.encoders.embeddings import Embedding

NAMES = ["a", "ab", "a b", "a'", "%", "é", os.fsdecode(b"\xff")]


def test_a_lookup_finds_what_a_plain_filter_does(tmp_path):
    rng, store = random.Random(0), Store(tmp_path)
    paths = {"/" + "/".join(rng.choices(NAMES, k=rng.randint(1, 4))) for _ in range(300)}
    entries = [
        Entry(File(path, 1, 1, rng.choice(["/", "/a"]), rng.choice(["", "v"])), rng.choice("0123"))
        for path in sorted(paths)
    ]
    store.record_encoder("words", "words")
    store.put([Row(e, Embedding(unit([[1, 0]])[0])) for e in entries], replacing=False)
    for _ in range(40):
        roots = {rng.choice(lineage(e.file.path)) for e in rng.sample(entries, rng.randint(0, 20))}
        under = {e for e in entries if is_within(e.file.path, roots)}
        assert {*lookup.entries_under(store, roots)} == under
        assert {*lookup.entries_maybe_under(store, roots)} >= under
        alike = {e for e in entries if e.digest in "01"} - under
        assert {*lookup.entries_with(store, {"0", "1"}, outside=roots)} == alike
    on = {e for e in entries if (e.file.mount, e.file.volume) == ("/a", "v")}
    assert {*lookup.entries_on(store, [("/a", "v")])} == on
    assert store.drives().keys() == {("/a", "v"), ("/a", "")}
