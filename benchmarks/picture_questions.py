"""Questions in words alone, against words and pictures, for the same number of turns.

    python benchmarks/picture_questions.py DATASET [--split test] [--every N] [--blind]

Ravel decides when to show pictures. The simulated user picks the one whose person shares the most
sentences of the memory with the target, or none if even that one lacks three. Of equals, they take
the target if it is there, and else the first; with `--blind`, always the first. The encoder has no
part in that choice. `Is this the one?` is passed over in both arms, and is counted apart.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from feedback import index_of

from ravel.datasets.readers import load_dataset
from ravel.dialogue.cleaning import sentences
from ravel.models.encoders.base import DEFAULT_ENCODER
from ravel.models.encoders.loading import open_encoder
from ravel.progress import progress
from ravel.witnesses.extractive import ExtractiveWitness

TURNS = 10
TOLERATED = 2  # sentences that a picture may lack, and still be picked


def play(gallery, query, identities, looks, kinds, blind):
    """Answer the questions of these `kinds`. Returns hits and kinds by turn, and confirmations."""
    search, witness = gallery.search(query.description), ExtractiveWitness()
    own, hits, asked, confirmations = looks[query.identity], [], [], []

    def closeness(item):
        who = identities[item.path]
        return len(looks.get(who, set()) & own), who == query.identity and not blind

    for _ in range(TURNS):
        while search.question and search.question_kind not in kinds:
            if search.question_kind == "confirm":
                confirmations.append(identities[search.choices[0].path] == query.identity)
            search.skip()
        asked.append(search.question_kind == "pictures")
        if asked[-1]:
            best = max(search.choices, key=closeness)
            search.choose(best if closeness(best)[0] >= len(own) - TOLERATED else None)
        elif search.question:
            search.answer(*witness.answer([query.remembered(42)], [search.question]))
        hits.append(query.identity in {identities[r.path] for r in search.results(10)})
    return hits, asked, confirmations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", type=int, default=1, help="use one identity in so many")
    parser.add_argument("--blind", action="store_true")
    options = parser.parse_args()
    split = load_dataset(options.dataset).split(options.split)
    identities = {str(record.image): record.identity for record in split.records}
    looks = {query.identity: set(sentences(query.memory)) for query in split.queries}
    queries = [*{query.identity: query for query in split.queries}.values()][:: options.every]
    encoder, words, both = open_encoder(DEFAULT_ENCODER, precision="quick"), [], []
    with tempfile.TemporaryDirectory() as folder, progress("Searching", len(queries)) as advance:
        gallery = index_of(split, encoder, Path(folder))
        for query in queries:
            for arm, kinds in ((words, {"words"}), (both, {"words", "pictures"})):
                arm.append(play(gallery, query, identities, looks, kinds, options.blind))
            advance(1)
    alone, picking = (100 * np.array([hits for hits, *_ in arm]) for arm in (words, both))
    gains = (picking - alone)[:, -1]
    means = np.random.default_rng(0).choice(gains, (2000, len(gains))).mean(axis=1)
    print(f"R@10 by turn on {len(gains)} queries, words alone:", alone.mean(axis=0).round(1))
    print("With pictures:", picking.mean(axis=0).round(1))
    print("Share asked with pictures:", np.mean([asked for _, asked, _ in both], axis=0).round(2))
    print(f"Gain at the end: {gains.mean():+.1f}", np.percentile(means, [2.5, 97.5]).round(1))
    for name, arm in (("words alone", words), ("with pictures", both)):
        right = [one for *_, confirmations in arm for one in confirmations]
        print(f"`Is this the one?`, {name}: asked {len(right)} times, right {sum(right)} times")


if __name__ == "__main__":
    main()
