"""Rank by one whole description, and by colours that are swapped between top and legs.

    python benchmarks/descriptions.py MARKET_TALK MARKET_DIALOG [--split train]

A whole description is a Market-Talk query's first words and all of its memory. For swapped
colours, each pair of Market-Dialog pictures has one person's top colour on the other's legs, and
the reverse; the right one must score higher. That is counted twice: over all such pairs, with every
lower garment called trousers, and over those who wear the same one, called by its name.
"""

import argparse
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from ravel.datasets.readers import load_dataset
from ravel.dialogue import Dialogue, Items
from ravel.dialogue.conduct import screen
from ravel.evaluation.metrics import rank_metrics
from ravel.index.vector_cache import cached_items
from ravel.models.encoders.base import DEFAULT_ENCODER
from ravel.models.encoders.loading import open_encoder
from ravel.models.encoders.text_cache import TextVectors
from ravel.reading.bank import load_banks
from ravel.roles import Resources, Role

COLOURS = re.compile(r"a (\w+) top\..* wearing (?:a )?(\w+) (long pants|shorts|skirt)")


def rankers(split):
    encoder = open_encoder(DEFAULT_ENCODER, precision="quick")
    items = cached_items([str(record.image) for record in split.records], encoder)
    texts, wholes = TextVectors(encoder, keep_all=True), Items(items.paths, items.vectors)
    for label, name, given in (
        ("append", "append", wholes),
        ("evidence, no regions", "evidence", wholes),
        ("evidence", "evidence", items),
    ):
        yield label, Role("ranker", name).build(Resources(given, texts, load_banks()))


def whole_descriptions(split):
    queries = [*{query.identity: query for query in split.queries}.values()]
    told = [Dialogue(screen(f"{query.description} {query.memory}")[0]) for query in queries]
    for label, ranker in rankers(split):
        pairs = zip(ranker.score(told), queries, strict=True)
        ranks = np.array([rank_metrics(s, split.identities == q.identity).rank for s, q in pairs])
        print(f"Whole, {label}: R@1 {np.mean(ranks == 1):.1%}, R@10 {np.mean(ranks <= 10):.1%}")


def swapped_colours(split, matched):
    wearers = defaultdict(set)
    for query in split.queries:
        if (worn := COLOURS.search(query.memory)) and worn[1] != worn[2]:
            garment = worn[3].replace("long pants", "trousers") if matched else "trousers"
            wearers[worn[1], worn[2], garment].add(query.identity)
    rows = {outfit: np.isin(split.identities, [*who]) for outfit, who in wearers.items()}
    swaps = [(top, legs, garment) for top, legs, garment in rows if (legs, top, garment) in rows]
    told = [Dialogue(f"a person in a {top} top and {legs} {kind}") for top, legs, kind in swaps]
    for label, ranker in rankers(split):
        wins = [
            (scores[rows[top, legs, kind], None] > scores[rows[legs, top, kind]]).ravel()
            for scores, (top, legs, kind) in zip(ranker.score(told), swaps, strict=True)
        ]
        share, pairs = np.concatenate(wins).mean(), sum(map(len, wins))
        print(f"Swapped, {'same' if matched else 'any'} garment, {label}: {share:.1%} of {pairs:,}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("talk", type=Path)
    parser.add_argument("dialog", type=Path)
    parser.add_argument("--split", default="test")
    given = parser.parse_args()
    for matched in (False, True):
        swapped_colours(load_dataset(given.dialog).split(given.split), matched)
    whole_descriptions(load_dataset(given.talk).split(given.split))
