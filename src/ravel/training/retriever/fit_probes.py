"""Fitting the `evidence` ranker: probes for the slots that a data set's texts speak of.

The labels are what the reader makes of each memory, so any wording of a fact reaches its probe.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from ravel.batching import batched
from ravel.datasets.records import Query
from ravel.dialogue import Dialogue, Turn, derive_seed
from ravel.dialogue.cleaning import sentences
from ravel.dialogue.conduct import screen
from ravel.files import replacing
from ravel.index.vector_cache import cache_embeddings, cached_items, digests_of
from ravel.media.pictures import read_picture
from ravel.models.encoders import probes
from ravel.models.encoders.adapted import FittedSlot
from ravel.models.encoders.base import DualEncoder, cache_name
from ravel.models.encoders.text_cache import TextVectors
from ravel.progress import note, progress
from ravel.ranking.evidence import SHARPNESS
from ravel.ranking.grounding import Grounding, with_noise
from ravel.reading.bank import PRESENCE, Bank, Slot, load_banks
from ravel.reading.facts import settles
from ravel.training.step_loop import cosine_schedule

MIN_IDENTITIES, MIN_CHECKED = 4, 8  # that show a value; held-out queries that speak of a slot
EPOCHS, MIN_STEPS, BATCH, RATE, WEIGHT_DECAY, WARMUP = 14, 100, 64, 3e-3, 0.5, 0.1
CELLS_SHOWN, DROPOUT, NOISE = 30, 0.3, 0.6  # so that a probe cannot learn a picture by heart
_CHUNK = 128  # pictures between saves; the first chunk gives the principal axes

_SlotValues = dict[tuple[Bank, Slot], set[str]]


@dataclass(frozen=True)
class ProbeFeatures:
    """The probes' inputs for some pictures: projected tokens in 16 bits, and pooled vectors."""

    paths: list[str]
    tokens: Tensor
    vectors: Tensor
    basis: dict[str, Tensor]


@dataclass(frozen=True)
class FittedProbes:
    """Trained probes, and by path their log-probabilities for the pictures they were given."""

    model: probes.Probes
    slots: list[FittedSlot]
    logs: dict[str, Tensor]


def extract_features(paths: list[str], encoder: DualEncoder, scratch: Path) -> ProbeFeatures:
    """Pass the pictures through the encoder once, and return what the probes read.

    `scratch` keeps each chunk for a rerun, under a name that depends on all that went into it.
    """
    digests, chunks = digests_of(paths), list[dict[str, Tensor]]()
    scratch.mkdir(exist_ok=True)
    with progress("Encoding pictures", len(paths)) as advance:
        for step in batched(paths, _CHUNK):
            sources = [cache_name(encoder), *(digests[path] for path in (*paths[:_CHUNK], *step))]
            file = scratch / hashlib.sha256(" ".join(sources).encode()).hexdigest()[:32]
            if not file.exists():
                stock, tokens = probes.encode_tokens(encoder, [*map(read_picture, step)])
                cache_embeddings([digests[path] for path in step], stock, encoder)
                vectors = torch.tensor(stock.vectors)
                chunk = {} if chunks else probes.principal_axes(tokens)
                tokens = (
                    probes.project_tokens(tokens, chunks[0] if chunks else chunk)
                    .half()
                    .contiguous()
                )
                with replacing(file) as draft:
                    draft.write(save(chunk | {"tokens": tokens, "vectors": vectors}))
            chunks.append(load_file(file))
            advance(len(step))
    tokens, pooled = (torch.cat([c.pop(name) for c in chunks]) for name in ("tokens", "vectors"))
    return ProbeFeatures(paths, tokens, pooled, chunks[0])


def fit_probes(
    train: Sequence[Query],
    held: Sequence[Query],
    features: ProbeFeatures,
    encoder: DualEncoder,
    seed: int,
) -> FittedProbes | None:
    """Train probes for the slots that the queries speak of, or return None if none is of use.

    A slot is `used` only where its probe beats the stock encoder on the `held` queries.
    """
    items = cached_items(features.paths, encoder)
    grounding = Grounding(items, TextVectors(encoder, keep_all=True), load_banks())
    told = _with_silence_as_denial([_slot_values(query, grounding) for query in (*train, *held)])
    if not (slots := _learnable(train, told)):
        note("No slot of the banks is told of often enough to fit a probe for it.")
        return None
    labels = torch.tensor([_label(each, slots) for each in told])
    places = {path: row for row, path in enumerate(features.paths)}
    rows = torch.tensor([places[str(query.image)] for query in (*train, *held)])
    torch.manual_seed(derive_seed(seed, "probes"))
    model = probes.Probes(features.basis, features.vectors.mean(dim=0), [*map(len, slots.values())])
    _train(model, features, rows[: len(train)], labels[: len(train)])

    checked, truths = rows[len(train) :], labels[len(train) :].split(model.sizes, 1)
    chunks = zip(features.tokens.split(_CHUNK), features.vectors.split(_CHUNK), strict=True)
    read = torch.cat([model.eval()(*chunk) for chunk in chunks])
    found = read[checked].split(model.sizes, 1)
    fitted = []
    for ((bank, slot), values), logs, truth in zip(slots.items(), found, truths, strict=True):
        used = not held or _beats_stock(grounding, bank, slot, values, checked, logs, truth)
        fitted.append(FittedSlot(bank.name, *slot, tuple(values), used))
    names = ", ".join(f"{slot.thing} {slot.trait}" for slot in fitted if slot.used)
    note(f"Probes are used for {names}." if names else "No probe beats the stock encoder.")
    return (
        FittedProbes(model, fitted, dict(zip(features.paths, read, strict=True))) if names else None
    )


def _train(model: probes.Probes, features: ProbeFeatures, rows: Tensor, labels: Tensor) -> None:
    steps = max(EPOCHS * len(rows) // BATCH, MIN_STEPS)
    with progress("Fitting the probes", steps * len(model.members)) as advance:
        for member in model.members:
            adam = torch.optim.AdamW(member.parameters(), weight_decay=WEIGHT_DECAY)
            for step in range(steps):
                picked = torch.randint(len(rows), (BATCH,))
                cells = torch.randperm(features.tokens.shape[1])[:CELLS_SHOWN]
                tokens = features.tokens[rows[picked, None], cells].float()
                noise = NOISE * torch.randn_like(tokens[:, :1])
                kept = torch.nn.functional.dropout(torch.ones_like(noise), DROPOUT)
                vectors = features.vectors[rows[picked]] - model.centre
                parts = member((tokens + noise) * kept, cells, vectors).split(model.sizes, 1)
                logs = torch.cat([part.log_softmax(dim=1) for part in parts], dim=1)
                adam.param_groups[0]["lr"] = RATE * cosine_schedule(step, steps, WARMUP)
                adam.zero_grad()
                (-(labels[picked] * logs).sum() / BATCH).backward()
                adam.step()
                advance(1)


def _beats_stock(
    grounding: Grounding,
    bank: Bank,
    slot: Slot,
    values: list[str],
    rows: Tensor,
    logs: Tensor,
    truth: Tensor,
) -> bool:
    """Tell whether a slot's probe is better than the stock encoder on held-out pictures.

    Each is measured by what it would add to the right picture's score, over an average picture's.
    """
    if truth.sum() < MIN_CHECKED:
        return False
    answers = grounding.answers(bank)
    stock = answers.probabilities({slot: SHARPNESS}, grounding.pictures)[slot][:, rows.numpy()]
    gains = []
    for table in (stock[[answers.values[slot].index(v) for v in values]], logs.exp().numpy().T):
        heard = with_noise(table, 1 / len(values))
        gains.append((truth.numpy().T * np.log(heard / heard.mean(axis=1, keepdims=True))).sum())
    return bool(gains[1] > max(gains[0], 0))


def _slot_values(query: Query, grounding: Grounding) -> _SlotValues:
    """Read the values that a query gives each slot. A thing that it does not mention has none."""
    turns = tuple(Turn("", sentence) for sentence in sentences(screen(query.memory)[0]))
    reading = grounding.read(Dialogue(screen(query.description)[0], turns))
    bank = reading.bank
    told: _SlotValues = {(bank, slot): set() for slot in grounding.answers(bank).values}
    for fact in reading.facts:
        named = settles(fact, bank) if fact.sure else {}
        if not fact.present:  # `no red hat` leaves it open whether there is a hat
            whether = [slot for slot in named if slot.trait == PRESENCE and len(named) == 1]
            named = {slot: {"no"} for slot in whether if not fact.head.modifiers}
        for slot, values in named.items():
            told.get((bank, slot), set()).update(values)
    return told


def _with_silence_as_denial(told: list[_SlotValues]) -> list[_SlotValues]:
    """Label an unmentioned thing as absent, unless the data set usually states its absence."""
    said = Counter((key, value) for each in told for key in each for value in each[key])
    for each in told:
        for key, values in each.items():
            if key[1].trait == PRESENCE and not values and said[key, "no"] < said[key, "yes"]:
                values.add("no")
    return told


def _learnable(
    train: Sequence[Query], told: list[_SlotValues]
) -> dict[tuple[Bank, Slot], list[str]]:
    """Select the slots of which two values or more are common enough, in the bank's order."""
    people: dict[tuple[Bank, Slot], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for query, each in zip(train, told, strict=False):
        for key, values in each.items():
            for value in values:
                people[key][value].add(query.identity)
    common = {
        (bank, slot): [v for v in bank.values(slot) if len(shown[v]) >= MIN_IDENTITIES]
        for (bank, slot), shown in people.items()
    }
    return {key: values for key, values in common.items() if len(values) > 1}


def _label(told: _SlotValues, slots: dict[tuple[Bank, Slot], list[str]]) -> list[float]:
    """Build one target row: for each slot, a uniform spread over the told values, or zeros."""
    named = {key: told.get(key, set()) & {*values} for key, values in slots.items()}
    return [(v in named[key]) / max(len(named[key]), 1) for key in slots for v in slots[key]]
