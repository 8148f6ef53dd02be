"""LLaVA-ReID's last stage: its selector imitates the Top-4, then learns with the questioner."""

import random
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ravel import distributed
from ravel.batching import batched
from ravel.dialogue import derive_seed, retrieval_text, take_rows
from ravel.models.selector import (
    CHOSEN,
    Selector,
    candidate_features,
    input_size,
    pool_size,
    relaxed_top_k,
    shown,
)
from ravel.training.environment import Environment
from ravel.training.questioner.policy import Policy
from ravel.training.questioner.sft import accumulate
from ravel.training.questioner.sft_examples import SftExample
from ravel.training.recipe import Recipe
from ravel.training.step_loop import Optimiser, StepMetrics, cosine_schedule, run_steps

HOT, COLD = 1.0, 0.1  # the Gumbel temperature, at the joint stage's start and at its end


class SelectorTrainer:
    """A selector under training, with the questioner that it serves."""

    def __init__(self, policy: Policy, env: Environment, recipe: Recipe) -> None:
        self._policy, self._env, self._recipe = policy, env, recipe
        settings, size = recipe.selector, input_size(env.loop.items.vectors, env.loop.items.arrays)
        torch.manual_seed(recipe.seed)
        self.selector = Selector(size, settings.width, settings.layers, env.encoder.fingerprint)
        self._device = policy.engine.decoder.device
        self.selector.to(self._device)
        self._adam = torch.optim.Adam(self.selector.parameters())
        joint = recipe.sft.model_copy(update={"learning_rate": settings.learning_rate})
        self._questioner = Optimiser(policy.lora, joint)

    def state(self) -> dict[str, Any]:
        own = {"selector": self.selector.state_dict(), "selector_adam": self._adam.state_dict()}
        return self._questioner.state() | own

    def load(self, saved: dict[str, Any]) -> None:
        self._questioner.load(saved)
        self.selector.load_state_dict(saved["selector"])
        self._adam.load_state_dict(saved["selector_adam"])

    def warm_up(self, examples: Sequence[SftExample]) -> StepMetrics:
        """Train the selector alone to choose ranks 2 to 4, by binary cross-entropy."""
        loss = agreed = 0.0
        for _, same_round in groupby(sorted(examples, key=_round), _round):
            _, scores = self._scores(group := [*same_round])
            chosen = relaxed_top_k(scores, HOT).clamp(1e-6, 1 - 1e-6)
            wanted = (torch.arange(scores.shape[1]) < CHOSEN).to(chosen).expand_as(chosen)
            part = torch.nn.functional.binary_cross_entropy(chosen, wanted, reduction="sum")
            (part / len(examples)).backward()
            loss += part.item()
            agreed += len(group) * _agreement(scores)
        self._update(self._recipe.selector.warmup_learning_rate)
        return {"loss": loss / len(examples), "top_4": agreed / len(examples)}

    def joint_step(self, examples: Sequence[SftExample], number: int, steps: int) -> StepMetrics:
        """Train the selector and the questioner together, with a straight-through estimator.

        Each picture's tokens are multiplied by its choice, which is 1 and carries the gradient.
        """
        temperature = HOT + (COLD - HOT) * number / max(steps - 1, 1)
        picked, values, agreed = [], [], 0.0
        for example in examples:
            (pool,), scores = self._scores([example])
            relaxed = relaxed_top_k(scores[0], temperature)
            places = shown(relaxed)
            through = torch.cat([torch.ones(1), 1 + (relaxed - relaxed.detach()).cpu()])
            picked.append(example.model_copy(update={"candidates": [pool[i] for i in places]}))
            values.append(through[places])
            agreed += _agreement(scores)
        gallery, sft = self._env.loop.items.paths, self._recipe.sft
        loss = accumulate(self._policy, picked, gallery, sft, values)
        rate = cosine_schedule(number, steps, sft.warmup)
        self._questioner.update(rate)
        distributed.sum_gradients([*self.selector.parameters()])
        self._update(rate * self._recipe.selector.learning_rate)
        return {"loss": loss, "top_4": agreed / len(examples), "temperature": temperature}

    def _scores(self, examples: Sequence[SftExample]) -> tuple[list[list[int]], Tensor]:
        """Return the pool of each example of one round, and its scores from rank 2 on."""
        loop, dialogues = self._env.loop, [example.dialogue for example in examples]
        states = loop.restore(dialogues, [0] * len(examples))
        pools = [state.best(pool_size(_round(examples[0]))).tolist() for state in states]
        texts = self._env.texts([retrieval_text(state.dialogue) for state in states])
        vectors, arrays = loop.items.vectors, loop.items.arrays
        others = torch.stack(
            [candidate_features(vectors[pool[1:]], take_rows(arrays, pool[1:])) for pool in pools]
        )
        return pools, self.selector(
            torch.from_numpy(texts).to(self._device), others.to(self._device)
        )

    def _update(self, learning_rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self.selector.parameters(), self._recipe.sft.max_grad_norm)
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._adam.zero_grad()


def train_selector(
    policy: Policy, env: Environment, examples: Sequence[SftExample], recipe: Recipe, out: Path
) -> Selector:
    """Run the stage: the selector's warm-up, then the joint training."""
    settings, rng = recipe.selector, random.Random(derive_seed(recipe.seed, "selector"))
    passes = [rng.sample(examples, len(examples)) for _ in range(settings.warmup_epochs + 1)]
    warm = [batch for order in passes[1:] for batch in batched(order, settings.warmup_batch_size)]
    update = recipe.sft.batch_size * recipe.sft.accumulation
    joint = batched(passes[0][: settings.examples or None], update)
    trainer = SelectorTrainer(policy, env, recipe)

    def step(number: int) -> StepMetrics:
        torch.manual_seed(derive_seed(recipe.seed, "selector", number))
        if number < len(warm):
            return trainer.warm_up(warm[number])
        return trainer.joint_step(joint[number - len(warm)], number - len(warm), len(joint))

    with policy.lora.dropout():
        run_steps("selector", out, trainer, len(warm) + len(joint), step)
    return trainer.selector.cpu()


def _round(example: SftExample) -> int:
    return len(example.dialogue.turns)


def _agreement(scores: Tensor) -> float:
    """Return the share of the selector's choices that the plain Top-4 has too."""
    return (scores.topk(min(CHOSEN, scores.shape[1])).indices < CHOSEN).float().mean().item()
