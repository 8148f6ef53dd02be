"""GRPO on rank feedback (section 4.3)."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from ravel import distributed
from ravel.batching import batched
from ravel.dialogue import derive_seed
from ravel.models.llm.chat import Sampling
from ravel.models.llm.local.engine import Tokens
from ravel.models.llm.local.prefix_cache import PrefixCache
from ravel.training import objective
from ravel.training.environment import Environment
from ravel.training.questioner.policy import Policy
from ravel.training.questioner.rewards import score_groups
from ravel.training.questioner.state_pool import PoolState, memory_of, with_on_policy_histories
from ravel.training.recipe import Recipe
from ravel.training.step_loop import Optimiser, StepMetrics, run_steps


@dataclass
class Rollouts:
    """The sampled questions that the loss needs. `shares` weigh them in the update's mean."""

    prompts: list[Tokens]
    replies: list[list[int]]
    advantages: list[float]
    shares: list[float]
    old: Tensor | None = None
    reference: Tensor | None = None


class Learner:
    """Makes one policy's updates. The reference is that policy as it is at the start."""

    def __init__(self, policy: Policy, env: Environment, recipe: Recipe) -> None:
        self._policy, self._world, self._recipe = policy, env, recipe
        self._engine, self._settings = policy.engine, recipe.grpo
        self._reference = policy.lora.snapshot()
        self.optimiser = Optimiser(policy.lora, recipe.grpo)

    def step(self, pool: Sequence[PoolState], number: int) -> StepMetrics:
        """Sample a group for each state, and update on those rollouts `reuse` times."""
        settings, batches, groups = self._settings, [], list[StepMetrics]()
        # K3 and its gradient are 0 until the weights have moved.
        at_reference = all(
            torch.equal(weight, self._reference[name])
            for name, weight in self._policy.lora.weights.items()
        )
        drop_idle = settings.beta == 0 or (at_reference and settings.reuse == 1)
        loss = kl = 0.0
        share = distributed.shard(range(len(pool)))
        mine = with_on_policy_histories(
            pool, share, number, self._policy, self._world, self._recipe
        )
        for places in batched([*mine], settings.batch_size):
            tree, states = self._engine.tree(), [mine[place] for place in places]
            seeds = [
                derive_seed(self._recipe.seed, "grpo", number, place * settings.group + i)
                for place in places
                for i in range(settings.group)
            ]
            batch, records = self._roll_out(tree, states, seeds, drop_idle)
            groups += records
            if batch.replies:
                batches.append(batch)
                part, distance = self._accumulate(tree, batch, len(pool), at_reference)
                loss, kl = loss + part, kl + distance
        norm = self.optimiser.update()
        for _ in range(settings.reuse - 1):
            for batch in batches:
                self._accumulate(self._engine.tree(), batch, len(pool), at_reference)
            self.optimiser.update()
        return _record(groups, loss, kl) | {"states": len(pool), "gradient_norm": norm}

    def _roll_out(
        self, tree: PrefixCache, pool: Sequence[PoolState], seeds: list[int], drop_idle: bool
    ) -> tuple[Rollouts, list[StepMetrics]]:
        settings, loop, size = self._settings, self._world.loop, self._settings.group
        states = loop.restore([state.dialogue for state in pool], [0] * len(pool))
        prompts = [
            self._policy.prompt(s.dialogue, loop.observe(s).candidates.paths) for s in states
        ]
        # The prompts' one pass: it keeps its gradients for the loss, and sampling reads a copy.
        tree.hidden([tree.add(prompt)[-1] for prompt in prompts])
        sampling = Sampling(self._policy.options.max_tokens, settings.temperature, settings.top_p)
        asked = [prompt for prompt in prompts for _ in range(size)]
        replies = self._engine.generate(
            tree.serving(prompts), asked, seeds, sampling, may_be_empty=True
        )
        questions = [self._engine.template.text(reply).strip() for reply in replies]
        env, recipe = self._world, self._recipe
        targets = [(str(state.pid), memory_of(env, state, recipe.seed)) for state in pool]
        rewards, records = score_groups(env, states, targets, questions, recipe.reward)
        advantages = objective.group_advantages(rewards).flatten().tolist()
        # An empty question counts in its group's advantages, and not in the loss.
        counts = [sum(map(bool, group)) for group in batched(questions, size)]
        kept = [i for i, text in enumerate(questions) if text and (advantages[i] or not drop_idle)]
        batch = Rollouts(
            [asked[i] for i in kept],
            [replies[i] for i in kept],
            [advantages[i] for i in kept],
            [1 / counts[i // size] for i in kept],
        )
        return batch, records

    def _accumulate(
        self, tree: PrefixCache, batch: Rollouts, states: int, at_reference: bool
    ) -> tuple[float, float]:
        """Add a batch's part of the gradient of Eq. 16. Returns its part of the loss and of K3."""
        engine, settings = self._engine, self._settings
        scored = (batch.prompts, batch.replies, settings.temperature)
        if batch.reference is None and settings.beta and not at_reference:
            with self._policy.lora.frozen_as(self._reference):
                batch.reference = engine.log_probs(engine.tree(), *scored)
        policy = engine.log_probs(tree, *scored)
        if batch.old is None:  # there is no dropout, so the sampler's log-probabilities are these
            batch.old = policy.detach()
        if batch.reference is None:
            batch.reference = batch.old
        lengths = policy.new_tensor([len(reply) for reply in batch.replies])
        advantages, shares = policy.new_tensor(batch.advantages), policy.new_tensor(batch.shares)
        losses = objective.question_losses(
            policy, batch.old, batch.reference, advantages, lengths, settings.clip, settings.beta
        )
        loss = losses @ shares / states  # the mean over each group, and then over the states
        loss.backward()
        distances = objective.token_mean(objective.k3(policy.detach(), batch.reference), lengths)
        return loss.item(), (distances @ shares).item() / states


def _record(groups: list[StepMetrics], loss: float, kl: float) -> StepMetrics:
    """Of a step, from each process's part."""
    groups, loss, kl = (
        distributed.all_gather(groups),
        *(sum(distributed.all_gather([x])) for x in (loss, kl)),
    )
    means = {name: fmean(g[name] for g in groups) for name in groups[0] if name != "questions"}
    return {**means, "loss": loss, "kl": kl, "questions": groups[0]["questions"]}


def train_grpo(
    policy: Policy, env: Environment, pool: Sequence[PoolState], recipe: Recipe, out: Path
) -> list[StepMetrics]:
    """The first epoch takes the pool in its own order, which is balanced all along."""
    settings, rng = recipe.grpo, random.Random(derive_seed(recipe.seed, "grpo"))
    order = [*pool, *(s for _ in range(settings.epochs - 1) for s in rng.sample(pool, len(pool)))]
    updates = batched(order, settings.batch_size * settings.accumulation)
    learner = Learner(policy, env, recipe)
    return run_steps(
        "grpo", out, learner.optimiser, len(updates), lambda n: learner.step(updates[n], n)
    )
