"""Running an evaluation from its settings, as `ravel evaluate` does."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ravel import distributed
from ravel.batching import batched
from ravel.datasets.readers import load_dataset
from ravel.datasets.records import Dataset, Query, Split
from ravel.dialogue import Floats, Loop, Witness, derive_seed
from ravel.dialogue.conduct import screen
from ravel.errors import RavelError
from ravel.evaluation import runs
from ravel.evaluation.evaluator import Evaluator
from ravel.files import (
    append_lines,
    expanded,
    read_lines,
    resume_lines,
    short_digest,
    write_json,
    write_whole,
)
from ravel.index.ingest.encoding import digest_files
from ravel.index.vector_cache import cached_items, encode_sharded
from ravel.models.encoders.base import DEFAULT_ENCODER, Encoder
from ravel.models.encoders.loading import open_encoder
from ravel.models.encoders.text_cache import TextVectors
from ravel.models.llm.chat import METER
from ravel.progress import note, progress
from ravel.ranking.fusion import load_scores
from ravel.reading.bank import load_banks
from ravel.roles import Resources, Role

ORDER_QUERIES = 150  # validation queries on which the fixed order is chosen


class Settings(BaseModel):
    """The settings that decide an evaluation's result."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    dataset: Path
    split: Literal["train", "val", "test"] = "test"
    questioner: str = "planner"
    ranker: str = "evidence"
    witness: str = "extractive"
    questioner_options: dict[str, Any] = {}
    ranker_options: dict[str, Any] = {}
    witness_options: dict[str, Any] = {}
    retriever: str = DEFAULT_ENCODER
    base: str | None = None  # a retriever, or a .npy file of scores
    banks: list[Path] = []
    rounds: int = Field(5, ge=1, le=100)
    limit: int | None = Field(None, ge=1)
    seed: int = 42
    gate: bool = True
    precision: Literal["quick", "fast"] | None = None  # of the default encoder; None is exact


def evaluate(
    settings: Settings, out: Path, *, batch_size: int = 32, encoder: Encoder | None = None
) -> dict[str, Any]:
    """Run or resume an evaluation in the folder `out`, and return its metrics."""
    dataset = load_dataset(expanded(settings.dataset).resolve())
    split = dataset.split(settings.split)
    roles = {
        kind: Role(kind, getattr(settings, kind), getattr(settings, f"{kind}_options"))
        for kind in ("ranker", "questioner", "witness")
    }
    banks = load_banks(settings.banks)
    if settings.base and roles["ranker"].name == "evidence":
        raise RavelError(
            "--base averages two cosines, and `evidence` gives none: use --ranker append"
        )
    saved = _saved_base(settings.base, split)
    encoder = encoder or open_encoder(settings.retriever, precision=settings.precision or "exact")
    texts = TextVectors(encoder, keep_all=True)

    def evaluator(split: Split, witness: Witness) -> Evaluator:
        encode_sharded(paths := [str(record.image) for record in split.records], encoder)
        items = cached_items(paths, encoder)
        resources = Resources(items, texts, banks)
        ranker, questioner = (roles[kind].build(resources) for kind in ("ranker", "questioner"))
        return Evaluator(
            split, Loop(items, ranker, questioner, settings.gate), witness, settings.seed
        )

    recorded = _settings_to_record(settings, dataset, split, roles, encoder)
    with runs.writing_run(out, recorded):
        done = {episode.key for episode in resume_lines(out / runs.DIALOGUES, runs.Episode)}
        queries = [
            query
            for query in sample_queries(split.queries, settings.limit)
            if query.key not in done
        ]
        if queries:
            if done:
                note(f"Resuming after {len(done):,} queries.")
            witness = roles["witness"].build()
            if roles["questioner"].name == "fixed" and not settings.questioner_options:
                order = out / "order.txt"
                if not distributed.on_main(order.exists):
                    validation = dataset.split("val", validation_share=1)  # nothing is trained
                    choosing = evaluator(validation, witness)
                    distributed.on_main(lambda: _choose_order(choosing, texts, settings, order))
                roles["questioner"] = Role("questioner", "fixed", {"order": order})
            base = saved or _retriever_base(settings.base, split)
            ready = replace(evaluator(split, witness), base=base)
            play(ready, queries, settings.rounds, out, batch_size)
        return distributed.on_main(lambda: _finish(out, recorded))


def _finish(out: Path, recorded: dict[str, Any]) -> dict[str, Any]:
    episodes = sorted(read_lines(out / runs.DIALOGUES, runs.Episode), key=lambda e: e.key)
    metrics = runs.Run(out, recorded, episodes).metrics()
    write_json(out / "metrics.json", metrics)
    return metrics


def play(evaluator: Evaluator, queries: Sequence[Query], rounds: int, out: Path, size: int) -> None:
    """Play queries in batches of `size` for each process, and append the episodes to the run."""
    # Queries that are alike have much of a model's prompt in common, so they go in one batch.
    queries = sorted(queries, key=lambda query: (query.description, query.memory))

    def play_batch(batch: Sequence[Query]) -> list[runs.Episode]:
        before = {"seconds": time.monotonic(), **METER.read()}
        episodes = evaluator.play(batch, rounds)
        after = {"seconds": time.monotonic(), **METER.read()}
        for episode in episodes:
            episode.spent = {name: (after[name] - before[name]) / len(batch) for name in after}
        return episodes

    with progress("Evaluating", len(queries)) as advance:
        for batch in batched(queries, size * distributed.num_processes()):
            episodes = distributed.map_sharded(play_batch, batch)
            append_lines(out / runs.DIALOGUES, episodes)
            advance(len(episodes))


def sample_queries(queries: Sequence[Query], limit: int | None) -> list[Query]:
    """Take the first `limit` queries of a fixed shuffle, so a larger sample contains a smaller."""
    return sorted(queries, key=lambda query: derive_seed(query.key))[:limit]


def _choose_order(evaluator: Evaluator, texts: TextVectors, settings: Settings, path: Path) -> None:
    """Choose the `fixed` questioner's order on validation queries, and write it to `path`."""
    one_each = {query.identity: query for query in reversed(evaluator.split.queries)}
    queries = sample_queries([*one_each.values()], ORDER_QUERIES)
    grounding = Resources(evaluator.loop.items, texts, load_banks(settings.banks)).grounding
    banks = [grounding.bank_for(query.description) for query in queries]
    pool = [question.text for question in max(banks, key=banks.count).questions]
    write_whole(path, "\n".join(evaluator.best_order(queries, pool, settings.rounds)) + "\n")


def _saved_base(base: str | None, split: Split) -> Callable[[Query], Floats] | None:
    """Open the base model's scores, if `base` is a `.npy` file."""
    if not (base and base.lower().endswith(".npy")):
        return None
    scores = load_scores(Path(base), len(split.queries), len(split.records))
    rows = {query.key: row for row, query in enumerate(split.queries)}
    return lambda query: np.asarray(scores[rows[query.key]], np.float32)


def _retriever_base(base: str | None, split: Split) -> Callable[[Query], Floats] | None:
    """Score first descriptions with the retriever that `base` names, if any."""
    if base is None:
        return None
    encoder = open_encoder(base)
    vectors = cached_items([str(record.image) for record in split.records], encoder).vectors
    texts = TextVectors(encoder, keep_all=True)
    return lambda query: vectors @ texts([screen(query.description)[0]])[0]


def _settings_to_record(
    settings: Settings, dataset: Dataset, split: Split, roles: dict[str, Role], encoder: Encoder
) -> dict[str, Any]:
    """Add digests of the files that the settings name, so that a resume notices an edited one."""
    files = [*settings.banks, *([Path(settings.base)] if settings.base else [])]
    files += [v for role in roles.values() for v in role.values.values() if isinstance(v, Path)]
    for role in roles.values():  # an adapter that was trained again is another model
        files += sorted(Path(str(role.values.get("model"))).glob("adapter_model.*"))
    files += filter(None, (role.own_source for role in roles.values()))
    digests = [*map(short_digest, filter(Path.is_file, files))]
    return settings.model_dump(mode="json") | {
        "dataset": str(dataset.source),
        "retriever": encoder.name,
        "data_digest": split_digest(split),
        "file_digests": digests,
        "retriever_fingerprint": encoder.fingerprint,
    }


def split_digest(split: Split) -> str:
    """Compute a digest of a split's pictures and texts, which does not depend on their paths."""
    content = hashlib.sha256()
    pictures, _ = digest_files([str(record.image) for record in split.records])
    for record in split.records:
        facts = (
            pictures.get(str(record.image)),
            record.identity,
            record.descriptions,
            record.memories,
        )
        content.update(ascii(facts).encode())
    return content.hexdigest()[:16]
