"""The paper's first stage: training the whole retriever, as IRRA or as RDE."""

import math
import random
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from ravel.batching import batched
from ravel.datasets.records import Query, Split
from ravel.dialogue import derive_seed
from ravel.dialogue.conduct import screen
from ravel.errors import RavelError
from ravel.evaluation.metrics import rank_metrics
from ravel.media.pictures import read_picture
from ravel.models.devices import autocast, compute_dtype, find_device
from ravel.models.encoders.base import DualEncoder
from ravel.models.encoders.reid.checkpoints import ReidTowers, save_reid
from ravel.models.encoders.reid.model import InputShape, ReidModel
from ravel.models.pretrained import load_model, loading
from ravel.progress import note
from ravel.training.environment import Environment
from ravel.training.recipe import FinetuneConfig, Recipe
from ravel.training.retriever import rde
from ravel.training.retriever.augment import augment_image, corrupt_words, mask_token
from ravel.training.retriever.irra import Irra
from ravel.training.step_loop import StepMetrics, run_steps

Method = Literal["irra", "rde"]

_NEW_RATE, _BIAS_RATE = 5, 2  # times the learning rate
_SELECTION_RATE = 1e-3


class Finetuning:
    """A retriever under training, and all that a checkpoint must hold of it."""

    def __init__(self, method: Method, env: Environment, recipe: Recipe) -> None:
        self._settings, self._seed = recipe.finetune, recipe.seed
        self._held = env.dataset.split("val") if recipe.hold_out else None
        self._pairs = [query for query in env.split.queries if self._text(query).strip()]
        if len({query.identity for query in self._pairs}) < 2:
            raise RavelError("a retriever needs texts of two identities or more to learn from")
        names = sorted({query.identity for query in self._pairs})
        self._identities = {name: number for number, name in enumerate(names)}
        self._device = find_device(recipe.retriever.device)
        torch.manual_seed(recipe.seed)
        self.model = _initial_model(env, recipe, method)
        words = self.model.towers.config.text_config.vocab_size
        self._irra = Irra(self.model.size, len(names), words) if method == "irra" else None
        self._all = nn.ModuleDict({"model": self.model, "irra": self._irra or nn.Identity()})
        self._all.to(self._device)
        self._adam = torch.optim.Adam(_groups(self._all, self._settings), eps=1e-3)
        self._trusted = torch.ones(len(self._pairs))
        self._best: dict[str, Any] = {"map": -1.0}
        self._reader = ThreadPoolExecutor(1)
        self._ahead: dict[tuple[int, ...], Future[tuple[Tensor, list[list[int]], Tensor]]] = {}
        self.pairs = len(self._pairs)
        self.steps_an_epoch = math.ceil(self.pairs / self._settings.batch_size)

    def state(self) -> dict[str, Any]:
        weights, adam = self._all.state_dict(), self._adam.state_dict()
        return {"weights": weights, "adam": adam, "trusted": self._trusted, "best": self._best}

    def load(self, saved: dict[str, Any]) -> None:
        self._all.load_state_dict(saved["weights"])
        self._adam.load_state_dict(saved["adam"])
        self._trusted, self._best = saved["trusted"], saved["best"]

    def step(self, number: int) -> StepMetrics:
        """Run the training step of this number, and validate at the end of an epoch."""
        epoch, place = divmod(number, self.steps_an_epoch)
        order = np.random.default_rng(derive_seed(self._seed, epoch)).permutation(len(self._pairs))
        batches = batched(order.tolist(), self._settings.batch_size)
        if place == 0 and self._irra is None:
            self._divide(batches, derive_seed(self._seed, "division", epoch))
        rate = rate_of_epoch(epoch, self._settings)
        record = self.learn(batches[place], number, rate, batches[place + 1 : place + 2])
        if place == len(batches) - 1 and self._held:
            record["map"] = self.mean_ap(self._held)
            note(f"Epoch {epoch + 1}: mAP {record['map']:.1%} on held-out identities.")
            if record["map"] >= self._best["map"]:
                weights = {k: v.to("cpu", copy=True) for k, v in self.model.state_dict().items()}
                self._best = {"map": record["map"], "weights": weights}
        return record

    def learn(
        self, batch: Sequence[int], number: int, rate: float, upcoming: Sequence[Sequence[int]] = ()
    ) -> StepMetrics:
        """Take one optimiser step on a batch of pairs, at this share of the learning rate.

        The `upcoming` batches are read meanwhile.
        """
        model, rng = self.model, random.Random(derive_seed(self._seed, "finetune", number))
        self._all.train()
        ahead = self._ahead.get(tuple(batch))
        pixels, words, identities = ahead.result() if ahead else self._read(batch)
        self._ahead = {tuple(later): self._reader.submit(self._read, later) for later in upcoming}
        pixels, identities = pixels.to(self._device), identities.to(self._device)
        pixels = torch.stack([augment_image(model, each, rng) for each in pixels])
        with self._autocast():
            if self._irra:
                parts = self._irra(model, pixels, words, identities, rng)
            else:
                words = [corrupt_words(each, mask_token(model), rng) for each in words]
                losses = rde.pair_losses(model, pixels, words, identities)
                sums = (losses * self._trusted[list(batch)].to(losses)).sum(dim=1)
                parts = {"global": sums[0], "selected": sums[1]}
        loss = torch.stack([*parts.values()]).sum()
        if not loss.isfinite():
            raise RavelError("training diverged: start again with a lower learning_rate")
        loss.backward()
        for group in self._adam.param_groups:
            group["lr"] = rate * group["peak"]
        self._adam.step()
        self._adam.zero_grad()
        return {name: value.item() for name, value in ({"loss": loss} | parts).items()}

    def mean_ap(self, split: Split) -> float:
        """Measure the model's text-to-image mAP on a split."""
        towers = ReidTowers(self.model.eval(), compute_dtype(self._device))
        gallery = [
            towers.encode_images([read_picture(record.image) for record in records])
            for records in batched(split.records, towers.batch_size)
        ]
        texts = [
            towers.encode_texts([*map(self._text, queries)])
            for queries in batched(split.queries, towers.batch_size)
        ]
        vectors, names = np.concatenate(gallery), np.array([r.identity for r in split.records])
        pairs = zip(np.concatenate(texts), split.queries, strict=True)
        return float(np.mean([rank_metrics(vectors @ v, names == q.identity).ap for v, q in pairs]))

    def save_best(self, folder: Path) -> None:
        """Save the epoch with the best mAP, or the last one if no identity is held out."""
        if "weights" in self._best:
            self.model.load_state_dict(self._best["weights"])
        save_reid(self.model, folder)

    @torch.no_grad()
    def _divide(self, batches: Sequence[Sequence[int]], seed: int) -> None:
        """Decide which pairs RDE trusts in this epoch, by consensus division."""
        self._all.eval()
        losses = torch.empty(2, len(self._pairs))
        for batch in batches:
            pixels, words, identities = self._read(batch)
            pixels, identities = pixels.to(self._device), identities.to(self._device)
            with self._autocast():
                found = rde.pair_losses(
                    self.model, self.model.normalised(pixels), words, identities
                )
            losses[:, list(batch)] = found.cpu()
        self._trusted = torch.from_numpy(rde.consensus_division(losses.numpy(), seed)).float()

    def _read(self, batch: Sequence[int]) -> tuple[Tensor, list[list[int]], Tensor]:
        queries = [self._pairs[number] for number in batch]
        with ThreadPoolExecutor() as pool:
            pixels = self.model.pixels([*pool.map(read_picture, (q.image for q in queries))])
        identities = torch.tensor([self._identities[q.identity] for q in queries])
        words = [self.model.tokenize(self._text(query)) for query in queries]
        return pixels, words, identities

    def _text(self, query: Query) -> str:
        return screen(query.memory if self._settings.text == "memory" else query.description)[0]

    def _autocast(self) -> torch.autocast:
        return autocast(self._device, compute_dtype(self._device))


def finetune(method: Method, env: Environment, recipe: Recipe, out: Path) -> None:
    """Train the retriever as IRRA or RDE, and save it under `out`. A rerun resumes."""
    training = Finetuning(method, env, recipe)
    steps = recipe.finetune.epochs * training.steps_an_epoch
    run_steps(method, out, training, steps, training.step)
    training.save_best(out / method)


def rate_of_epoch(epoch: int, settings: FinetuneConfig) -> float:
    """Return an epoch's share of the learning rate: linear warm-up from 0.1, then cosine decay."""
    if epoch < settings.warmup_epochs:
        return 0.1 + 0.9 * epoch / settings.warmup_epochs
    done = (epoch - settings.warmup_epochs) / (settings.epochs - settings.warmup_epochs)
    return (1 + math.cos(math.pi * done)) / 2


def _initial_model(env: Environment, recipe: Recipe, method: Method) -> ReidModel:
    encoder = env.encoder
    if type(encoder) is not DualEncoder:
        raise RavelError(f"the stage {method} starts from a plain CLIP or SigLIP model")
    towers = load_model(AutoModel, encoder.folder, "cpu", dtype=torch.float32)
    if towers.config.model_type == "siglip2":
        raise RavelError(f"the stage {method} needs a SigLIP 2 of fixed resolution, not NaFlex")
    with loading(encoder.folder):
        tokenizer = AutoTokenizer.from_pretrained(encoder.folder)
    sizes = recipe.finetune.model_dump(include={"height", "width", "text_length"})
    ratio = rde.SELECT_RATIO if method == "rde" else None
    return ReidModel(towers, tokenizer, InputShape(**sizes, select_ratio=ratio))


def _groups(modules: nn.Module, settings: FinetuneConfig) -> list[dict[str, Any]]:
    """Build Adam's parameter groups: new modules learn faster, and biases faster with no decay."""
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, weight in modules.named_parameters():
        times, decay = (_BIAS_RATE, 0.0) if name.endswith("bias") else (1, settings.weight_decay)
        rate = (_NEW_RATE if name.startswith("irra.") else times) * settings.learning_rate
        rate = _SELECTION_RATE if name.startswith("model.selections.") else rate
        groups.setdefault((rate, decay), []).append(weight)
    return [
        {"params": weights, "peak": rate, "weight_decay": decay}
        for (rate, decay), weights in groups.items()
    ]
