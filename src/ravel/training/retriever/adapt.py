"""Adapting the retriever on a CPU, by fitting heads on the frozen encoder's cached vectors.

It learns from the descriptions' text alone. Any few sentences about a picture, denials included,
must find the pictures of that identity, as a dialogue's answers must.
"""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ravel import formats
from ravel.datasets.records import Query
from ravel.dialogue import clean_answer, derive_seed
from ravel.dialogue.cleaning import sentences
from ravel.dialogue.conduct import screen
from ravel.errors import RavelError
from ravel.evaluation.metrics import rank_metrics
from ravel.evaluation.runner import sample_queries
from ravel.files import replacing_folder, write_json
from ravel.index.vector_cache import cache_embeddings, cached_items, digests_of
from ravel.models.encoders.adapted import HEADS, LEAST_LOG, PROBES, AdaptedEncoder, head
from ravel.models.encoders.base import DualEncoder, Encoder
from ravel.models.encoders.embeddings import Embeddings
from ravel.models.encoders.loading import ReidEncoder
from ravel.models.encoders.text_cache import TextVectors
from ravel.models.training_outputs import SETTINGS
from ravel.progress import note, progress
from ravel.ranking.regions import LOGIT_SCALE
from ravel.training.environment import Environment
from ravel.training.recipe import Recipe
from ravel.training.retriever.fit_probes import FittedProbes, extract_features, fit_probes
from ravel.training.step_loop import cosine_schedule

WIDTH, BATCH, WEIGHT_DECAY, WARMUP = 256, 256, 0.05, 0.1
# Of the corrections: cosines that matter differ by 0.01.
GAINS = {"image": 0.003, "text": 0.01, "probes": 0.03}
DROPOUT = {"image": 0.5, "text": 0.1}
ANCHOR = 5  # holds sentences near the encoder's own vectors, so that other wording still works
CHECKS, CHECKED_QUERIES = 8, 1000


@dataclass(frozen=True)
class _TrainingSet:
    """Queries as the vectors of their sentences and of their pictures.

    `sentence_ids` [Q, longest] indexes `texts` [S, D], and is padded with -1.
    """

    queries: Sequence[Query]
    sentence_ids: Tensor
    texts: Tensor
    images: Tensor
    identities: list[str]
    targets: Tensor  # each query's own picture
    logs: Tensor | None  # of the probes, for each picture


class _Heads(torch.nn.Module):
    """The trainable image and text heads.

    They learn on standardised vectors, and `weights` folds the standardisation in for `head`.
    """

    def __init__(self, data: dict[str, Tensor], logs: Tensor | None) -> None:
        super().__init__()
        self._centres = {tower: vectors.mean(dim=0) for tower, vectors in data.items()}
        self._spreads = {t: (v - self._centres[t]).std().clamp_min(1e-6) for t, v in data.items()}
        size = data["image"].shape[1]
        self.inner = torch.nn.ModuleDict({tower: torch.nn.Linear(size, WIDTH) for tower in data})
        self.outer = torch.nn.ParameterDict({tower: torch.zeros(WIDTH, size) for tower in data})
        self._usual = None if logs is None else logs.clip(LEAST_LOG).mean(dim=0)
        if logs is not None:
            self.outer["probes"] = torch.nn.Parameter(torch.zeros(logs.shape[1], size))

    def weights(self) -> dict[str, Tensor]:
        weights = {}
        for tower, layer in self.inner.items():
            weights[f"{tower}.inner"] = inner = (
                layer.get_parameter("weight").T / self._spreads[tower]
            )
            weights[f"{tower}.bias"] = layer.get_parameter("bias") - self._centres[tower] @ inner
            weights[f"{tower}.outer"] = GAINS[tower] * self.outer[tower]
        if self._usual is not None:
            weights["probes"] = GAINS["probes"] * self.outer["probes"]
            weights["probes.usual"] = self._usual
        return weights

    def forward(self, tower: str, vectors: Tensor, logs: Tensor | None = None) -> Tensor:
        centre = self._centres[tower]
        noisy = centre + torch.nn.functional.dropout(vectors - centre, DROPOUT[tower])
        adapted: Tensor = head(self.weights(), tower, vectors, noisy, logs)
        return adapted


def adapt_retriever(env: Environment, recipe: Recipe, folder: Path) -> None:
    """Fit the heads, and the probes if the recipe asks, and save them in `folder`."""
    settings, encoder = recipe.adapt, env.encoder
    if isinstance(encoder, AdaptedEncoder):
        raise RavelError(f"{encoder.name} is adapted already: leave the stage adapt out")
    queries = sample_queries(env.split.queries, settings.queries)
    validation = env.dataset.split("val") if recipe.hold_out else None
    checks = sample_queries(validation.queries, CHECKED_QUERIES) if validation else []
    probed, scratch = None, folder.with_suffix(".tokens")
    if settings.probes:  # first: its pass through the pictures gives their vectors too
        assert isinstance(encoder, DualEncoder)
        features = extract_features(
            [*{str(q.image): None for q in (*queries, *checks)}], encoder, scratch
        )
        probed = fit_probes(queries, checks, features, encoder, recipe.seed)
    train, held = (
        _encode_queries(queries, encoder, probed),
        _encode_queries(checks, encoder, probed) if checks else None,
    )
    best = _fit_heads(train, held, recipe)
    with replacing_folder(folder) as draft:
        save_file(best, draft / HEADS)
        beside = Path(encoder.name).parent == folder.parent and isinstance(encoder, ReidEncoder)
        name = f"../{Path(encoder.name).name}" if beside else encoder.name
        base = {"base": name, "base_fingerprint": encoder.fingerprint}
        if probed:
            save_file(probed.model.state_dict(), draft / PROBES)
        write_json(
            draft / SETTINGS,
            {"format": formats.TRAINING.version, **base, "slots": probed.slots if probed else []},
        )
    if probed:  # later stages then need no second pass through these pictures
        adapted = AdaptedEncoder(folder, encoder, encoder.fingerprint, probed.slots)
        logs, digests = torch.stack([*probed.logs.values()]).numpy(), digests_of(features.paths)
        stock = Embeddings(features.vectors.numpy(), cached_items(features.paths, encoder).arrays)
        embeddings = adapted.adapt_images(stock, logs)
        cache_embeddings([digests[path] for path in features.paths], embeddings, adapted)
    shutil.rmtree(scratch, ignore_errors=True)


def _fit_heads(train: _TrainingSet, held: _TrainingSet | None, recipe: Recipe) -> dict[str, Tensor]:
    """Train the heads, and return the weights that do best on any held-out identities."""
    settings = recipe.adapt
    torch.manual_seed(derive_seed(recipe.seed, "adapt"))
    heads = _Heads({"image": train.images, "text": train.texts}, train.logs)
    optimiser = torch.optim.AdamW(heads.parameters(), weight_decay=WEIGHT_DECAY)
    best = _snapshot(heads)
    start = score = _mean_ap(best, held) if held else 0
    with progress("Adapting the retriever", settings.steps) as advance:
        for step in range(settings.steps):
            rate = settings.learning_rate * cosine_schedule(step, settings.steps, WARMUP)
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
            _loss(heads, train).backward()
            optimiser.step()
            if (settings.steps - 1 - step) % math.ceil(settings.steps / CHECKS) == 0:
                now = _snapshot(heads)
                if (reached := _mean_ap(now, held) if held else 0) >= score:
                    best, score = now, reached
            advance(1)
    if held:
        note(f"mAP on held-out identities, told everything: {start:.1%} before, {score:.1%} after.")
    return best


def _loss(heads: _Heads, data: _TrainingSet) -> Tensor:
    """Compute the cross-entropy from some of each query's sentences to its identity's pictures."""
    rows = torch.randperm(len(data.sentence_ids))[:BATCH]
    sentence_ids = data.sentence_ids[rows]
    kept = (sentence_ids >= 0) & (
        torch.rand(sentence_ids.shape) < 0.2 + 0.8 * torch.rand(len(rows), 1)
    )
    used, places = sentence_ids.clamp_min(0).unique(return_inverse=True)
    texts = heads("text", data.texts[used])
    queries = torch.zeros(len(rows), len(used)).scatter_add(1, places, kept.float()) @ texts
    shown = data.targets[rows]
    images = heads("image", data.images[shown], None if data.logs is None else data.logs[shown])
    logits = LOGIT_SCALE * queries @ images.T
    identities = np.array([data.queries[row].identity for row in rows.tolist()])
    same = torch.from_numpy(identities[:, None] == identities).float()
    drift = 1 - (texts * data.texts[used]).sum(dim=1).mean()
    matching = torch.nn.functional.cross_entropy(logits, same / same.sum(dim=1, keepdim=True))
    loss: Tensor = matching + ANCHOR * drift
    return loss


def _mean_ap(weights: dict[str, Tensor], data: _TrainingSet) -> float:
    texts = head(weights, "text", data.texts)
    images = head(weights, "image", data.images, logs=data.logs)
    scores = (texts[data.sentence_ids] * (data.sentence_ids >= 0)[..., None]).sum(dim=1) @ images.T
    identities = np.array(data.identities)
    pairs = zip(scores.numpy(), data.queries, strict=True)
    return float(np.mean([rank_metrics(row, identities == q.identity).ap for row, q in pairs]))


def _snapshot(heads: _Heads) -> dict[str, Tensor]:
    return {name: weight.detach().contiguous() for name, weight in heads.weights().items()}


def _encode_queries(
    queries: Sequence[Query], encoder: Encoder, probed: FittedProbes | None
) -> _TrainingSet:
    """Encode these queries' sentences and their own pictures."""
    numbers: dict[str, int] = {}
    sentence_ids = [
        torch.tensor(
            [numbers.setdefault(sentence, len(numbers)) for sentence in sentences_of(query)]
        )
        for query in queries
    ]
    identities = {query.image: query.identity for query in queries}
    places = {image: place for place, image in enumerate(identities)}
    return _TrainingSet(
        queries,
        pad_sequence(sentence_ids, batch_first=True, padding_value=-1).long(),
        torch.from_numpy(TextVectors(encoder)([*numbers], keep=True)),
        torch.from_numpy(cached_items([*map(str, places)], encoder).vectors),
        [*identities.values()],
        torch.tensor([places[query.image] for query in queries]),
        torch.stack([probed.logs[str(image)] for image in places]) if probed else None,
    )


def sentences_of(query: Query) -> list[str]:
    """List the distinct sentences of a query's description, memory and answers.

    What the conduct rules forbid is cut first.
    """
    texts = [query.description, query.memory, *(clean_answer(a) for _, a in query.pairs)]
    return list(dict.fromkeys(s for text in texts for s in sentences(screen(text)[0])))
