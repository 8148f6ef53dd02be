"""The cold start: supervised fine-tuning on the question's tokens alone."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ravel import distributed
from ravel.batching import batched
from ravel.dialogue import derive_seed
from ravel.errors import RavelError
from ravel.training.questioner.policy import Policy
from ravel.training.questioner.sft_examples import SftExample
from ravel.training.recipe import Recipe, SftConfig
from ravel.training.step_loop import Optimiser, StepMetrics, cosine_schedule, run_steps


def train_sft(
    policy: Policy,
    examples: Sequence[SftExample],
    gallery: Sequence[str],
    recipe: Recipe,
    out: Path,
) -> list[StepMetrics]:
    """Run the stage, and return each step's metrics."""
    settings, rng = recipe.sft, random.Random(derive_seed(recipe.seed, "sft"))
    order = [e for _ in range(settings.epochs) for e in rng.sample(examples, len(examples))]
    updates = batched(order, settings.batch_size * settings.accumulation)
    optimiser = Optimiser(policy.lora, settings)

    def step(number: int) -> StepMetrics:
        torch.manual_seed(derive_seed(recipe.seed, "dropout", number))
        loss = accumulate(policy, updates[number], gallery, settings)
        rate = cosine_schedule(number, len(updates), settings.warmup)
        return {"loss": loss, "gradient_norm": optimiser.update(rate), "rate": rate}

    with policy.lora.dropout():
        return run_steps("sft", out, optimiser, len(updates), step)


def accumulate(
    policy: Policy,
    examples: Sequence[SftExample],
    gallery: Sequence[str],
    settings: SftConfig,
    scales: Sequence[Tensor | None] | None = None,
) -> float:
    """Add the gradient of the mean loss over all these questions' tokens, and return that loss.

    `scales` has a factor for each example's candidates.
    """
    engine, loss = policy.engine, 0.0
    pairs = [
        (
            policy.prompt(example.dialogue, [gallery[i] for i in example.candidates], scale),
            engine.template.reply(example.question),
        )
        for example, scale in distributed.shard(
            [*zip(examples, scales or [None] * len(examples), strict=True)]
        )
    ]
    longest = max((len(prompt) + len(reply) for prompt, reply in pairs), default=0)
    if longest > settings.max_length:
        raise RavelError(f"an example has {longest:,} tokens: raise sft.max_length")
    tokens = sum(distributed.all_gather([len(reply) for _, reply in pairs]))
    for batch in batched(pairs, settings.batch_size):
        prompts, replies = zip(*batch, strict=True)
        part = -engine.log_probs(engine.new_cache(), prompts, replies).sum() / tokens
        part.backward()
        loss += part.item()
    return sum(distributed.all_gather([loss]))
