"""GRPO on rank feedback (section 4.3)."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from torch import Tensor

from ravel import distributed
from ravel.batching import batched
from ravel.dialogue import derive_seed
from ravel.models.llm.chat import Sampling
from ravel.models.llm.local.engine import BATCH_REPLIES, Tokens
from ravel.models.llm.local.prefix_cache import PrefixCache
from ravel.training import objective
from ravel.training.environment import Environment
from ravel.training.questioner.policy import Policy
from ravel.training.questioner.rewards import score_groups
from ravel.training.questioner.sample_log import SampleLog
from ravel.training.questioner.state_pool import PoolState, with_on_policy_histories, witness_memory
from ravel.training.recipe import Recipe
from ravel.training.step_loop import Optimiser, StepMetrics, run_steps


class Rollout(NamedTuple):
    """A sampled question that the loss needs. `share` weighs it in its group's mean."""

    prompt: Tokens
    reply: list[int]
    advantage: float
    share: float


@dataclass
class Minibatch:
    """The rollouts of one backward pass, and their log-probabilities once those are known."""

    rollouts: list[Rollout]
    old: Tensor | None = None
    reference: Tensor | None = None


class GrpoTrainer:
    """Makes one policy's updates. The reference is that policy as it is at the start."""

    def __init__(self, policy: Policy, env: Environment, recipe: Recipe) -> None:
        self._policy, self._env, self._recipe = policy, env, recipe
        self._engine, self._settings = policy.engine, recipe.grpo
        self._reference = policy.lora.snapshot()
        self.optimiser = Optimiser(policy.lora, recipe.grpo)
        # A GPU decodes many replies in the time of one, which repays a second pass over prompts.
        at_once = (
            1 if self._engine.decoder.device.type == "cpu" else BATCH_REPLIES // recipe.grpo.group
        )
        self._sampled_together = max(recipe.grpo.batch_size, at_once)

    def step(self, pool: Sequence[PoolState], number: int) -> StepMetrics:
        """Sample a group for each state, and update on those rollouts `reuse` times."""
        settings, engine, batches, metrics = self._settings, self._engine, [], list[StepMetrics]()
        at_reference = self._policy.lora.equals(self._reference)  # then K3 and its gradient are 0
        drop_idle = settings.beta == 0 or (at_reference and settings.reuse == 1)
        loss = kl = 0.0
        engine.forget_drafts()  # which a resumed run would not have
        shard = distributed.shard(range(len(pool)))
        mine = with_on_policy_histories(pool, shard, number, self._policy, self._env, self._recipe)
        for places in batched([*mine], self._sampled_together):
            # If one backward pass will take them all, the prompts' pass keeps its gradients for it.
            shared = engine.new_cache() if len(places) <= settings.batch_size else None
            groups, measured = self._roll_out({i: mine[i] for i in places}, number, shared)
            metrics += measured
            for part in batched(groups, settings.batch_size):
                if kept := [r for group in part for r in group if r.advantage or not drop_idle]:
                    batches.append(batch := Minibatch(kept))
                    cache = shared or engine.new_cache()
                    its_loss, its_kl = self._accumulate(cache, batch, len(pool), at_reference)
                    loss, kl = loss + its_loss, kl + its_kl
        norm = self.optimiser.update()
        for _ in range(settings.reuse - 1):
            for batch in batches:
                self._accumulate(engine.new_cache(), batch, len(pool), at_reference)
            self.optimiser.update()
        record = _step_metrics(metrics, loss, kl) | {"states": len(pool), "gradient_norm": norm}
        if not settings.beta:  # the reference was never run, so the divergence is unknown
            del record["kl"]
        return record

    def _roll_out(
        self, pool: Mapping[int, PoolState], number: int, cache: PrefixCache | None
    ) -> tuple[list[list[Rollout]], list[StepMetrics]]:
        """Sample and score a group for each state, which is given by its place in the step.

        The prompts are computed into `cache`, with gradients, if there is one.
        """
        engine, env, recipe, size = self._engine, self._env, self._recipe, self._settings.group
        states = env.loop.restore([state.dialogue for state in pool.values()], [0] * len(pool))
        prompts = [
            self._policy.prompt(s.dialogue, env.loop.observe(s).candidates.paths) for s in states
        ]
        if cache is not None:
            cache.hidden([cache.add(prompt)[-1] for prompt in prompts])
        replies = engine.generate(
            cache.copy_for(prompts) if cache else engine.new_cache(),
            [prompt for prompt in prompts for _ in range(size)],
            [
                derive_seed(recipe.seed, "grpo", number, p * size + i)
                for p in pool
                for i in range(size)
            ],
            Sampling(self._policy.options.max_tokens, recipe.grpo.temperature, recipe.grpo.top_p),
            may_be_empty=True,
        )
        questions = [engine.template.text(reply).strip() for reply in replies]
        targets = [
            (str(state.pid), witness_memory(env, state, recipe.seed)) for state in pool.values()
        ]
        rewards, metrics = score_groups(env, states, targets, questions, recipe.reward)
        advantages = objective.group_advantages(rewards).flatten().tolist()
        groups = []
        for prompt, rows in zip(prompts, batched(range(len(replies)), size), strict=True):
            # An empty question counts in its group's advantages, and not in the loss.
            kept = [i for i in rows if questions[i]]
            groups.append([Rollout(prompt, replies[i], advantages[i], 1 / len(kept)) for i in kept])
        return groups, metrics

    def _accumulate(
        self, cache: PrefixCache, batch: Minibatch, states: int, at_reference: bool
    ) -> tuple[float, float]:
        """Add a batch's part of the gradient of Eq. 16. Returns its part of the loss and of K3."""
        engine, settings = self._engine, self._settings
        prompts, replies, *factors = zip(*batch.rollouts, strict=True)
        scored = (prompts, replies, settings.temperature)
        if batch.reference is None and settings.beta and not at_reference:
            with self._policy.lora.frozen_as(self._reference):
                batch.reference = engine.log_probs(engine.new_cache(), *scored)
        policy = engine.log_probs(cache, *scored)
        if batch.old is None:  # there is no dropout, so the sampler's log-probabilities are these
            batch.old = policy.detach()
        if batch.reference is None:
            batch.reference = batch.old
        lengths = policy.new_tensor([len(reply) for reply in replies])
        advantages, shares = map(policy.new_tensor, factors)
        losses = objective.question_losses(
            policy, batch.old, batch.reference, advantages, lengths, settings.clip, settings.beta
        )
        loss = losses @ shares / states  # the mean over each group, and then over the states
        loss.backward()
        distances = objective.token_mean(objective.k3(policy.detach(), batch.reference), lengths)
        return loss.item(), (distances @ shares).item() / states


def _step_metrics(groups: list[StepMetrics], loss: float, kl: float) -> StepMetrics:
    """Combine every process's part of a step."""
    groups = distributed.all_gather(groups)
    loss, kl = (sum(distributed.all_gather([part])) for part in (loss, kl))
    numbers = [name for name in groups[0] if name not in ("questions", "samples")]
    means = {name: fmean(g[name] for g in groups) for name in numbers}
    samples = [sample for group in groups for sample in group.get("samples", ())]
    return means | {"loss": loss, "kl": kl, "questions": groups[0]["questions"], "samples": samples}


def train_grpo(
    policy: Policy, env: Environment, pool: Sequence[PoolState], recipe: Recipe, out: Path
) -> list[StepMetrics]:
    """Run the stage. The first epoch takes the pool in its own order, which is always balanced."""
    settings, rng = recipe.grpo, random.Random(derive_seed(recipe.seed, "grpo"))
    order = [*pool, *(s for _ in range(settings.epochs - 1) for s in rng.sample(pool, len(pool)))]
    updates = batched(order, settings.batch_size * settings.accumulation)
    trainer, log = GrpoTrainer(policy, env, recipe), SampleLog(out)

    def step(number: int) -> StepMetrics:
        record = trainer.step(updates[number], number)
        log.write(number, record.pop("samples"))
        return record

    return run_steps("grpo", out, trainer.optimiser, len(updates), step)
