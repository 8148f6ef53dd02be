"""Questions alone, against questions and a pick among the candidates shown, on a data set.

    python benchmarks/feedback.py DATASET [--split test] [--retriever NAME]

Before each answer the simulated user marks one of the ten results as `more like this`: the one
whose person shares the most sentences of the memory with the target. Of equals, they take the
target if it is there, and else the first. The encoder has no part in that choice.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from ravel import Gallery
from ravel.datasets.readers import load_dataset
from ravel.dialogue.cleaning import sentences
from ravel.index.schema import Entry, Row
from ravel.index.store import Store
from ravel.index.vector_cache import cached_items
from ravel.index.volumes import File
from ravel.models.encoders.base import DEFAULT_ENCODER
from ravel.models.encoders.embeddings import Embeddings
from ravel.models.encoders.loading import open_encoder
from ravel.models.encoders.text_cache import TextVectors
from ravel.progress import progress
from ravel.witnesses.extractive import ExtractiveWitness

ROUNDS = 5


def index_of(split, encoder, folder):
    items, store = cached_items([str(r.image) for r in split.records], encoder), Store(folder)
    store.record_encoder(encoder.name, encoder.fingerprint)
    entries = (Entry(File(path, 1, 1, "/"), f"{i:x}") for i, path in enumerate(items.paths))
    store.put(
        [*map(Row, entries, Embeddings(items.vectors, items.arrays).unstack())], replacing=False
    )
    gallery = Gallery(folder, encoder)
    gallery._texts = TextVectors(encoder, keep_all=True)  # as `evaluate` does
    return gallery


def play(gallery, query, identities, looks, *, picks):
    """Whether the target is among the ten results, after each round."""
    search, witness, found = gallery.search(query.description), ExtractiveWitness(), []

    def closeness(result):
        who = identities[result.path]
        return len(looks.get(who, set()) & looks[query.identity]), who == query.identity

    for _ in range(ROUNDS):
        if picks and (pick := max(search.results(10), key=closeness)).id not in {
            item.id for item in search.liked
        }:
            search.like(pick)
        while search.question_kind not in ("words", None):
            search.skip()
        if search.question:
            search.answer(*witness.answer([query.remembered(42)], [search.question]))
        found.append(query.identity in {identities[r.path] for r in search.results(10)})
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--retriever", default=DEFAULT_ENCODER)
    options = parser.parse_args()
    split = load_dataset(options.dataset).split(options.split)
    identities = {str(record.image): record.identity for record in split.records}
    looks = {query.identity: set(sentences(query.memory)) for query in split.queries}
    with tempfile.TemporaryDirectory() as folder, progress("Searching", len(looks)) as advance:
        gallery, found = index_of(split, open_encoder(options.retriever), Path(folder)), []
        for query in split.queries:
            found.append([play(gallery, query, identities, looks, picks=p) for p in (False, True)])
            advance(1)
    alone, picking = 100 * np.array(found).transpose(1, 0, 2)
    gains = (picking - alone)[:, -1]
    means = np.random.default_rng(0).choice(gains, (2000, len(gains))).mean(axis=1)
    print(f"R@10 by round on {len(gains)} queries, questions alone:", alone.mean(axis=0).round(1))
    print("With picks:", picking.mean(axis=0).round(1))
    print(f"Gain at the end: {gains.mean():+.1f}", np.percentile(means, [2.5, 97.5]).round(1))


if __name__ == "__main__":
    main()
