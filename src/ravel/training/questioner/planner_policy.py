"""Training the planner's `recall` values on rank feedback, with GRPO's reward and objective.

The policy is a softmax over the log of each question's worth, and learns an offset for each.
"""

import json
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from ravel.batching import batched
from ravel.datasets.records import Query
from ravel.dialogue import State, derive_seed
from ravel.files import replacing_folder, write_whole
from ravel.questioners.planner import Planner
from ravel.threads import one_thread
from ravel.training import objective
from ravel.training.environment import Environment
from ravel.training.questioner.rewards import PresetQuestions, score_groups
from ravel.training.recipe import Recipe
from ravel.training.step_loop import StepMetrics, run_steps

RECALL = "recall.toml"
_LEAST_RECALL = 0.01
_CLIP = 0.2  # never reached, since each group gives one update


class PlannerPolicy:
    """The planner as a stochastic policy over the banks' questions, and its optimiser."""

    def __init__(self, env: Environment, recipe: Recipe) -> None:
        self._env, self._recipe, self._settings = env, recipe, recipe.planner
        # Among a few dozen questions, a group always has repeats.
        self._reward = recipe.reward.model_copy(update={"repeat_penalty": 0})
        grounding = env.resources.grounding
        self._planner = Planner(grounding)
        self._loop = replace(env.loop, questioner=self._planner)
        self._recall = {q.text: q.recall for bank in grounding.banks for q in bank.questions}
        self._places = {text: place for place, text in enumerate(self._recall)}
        self._offsets = torch.zeros(len(self._places), requires_grad=True)
        self._adam = torch.optim.Adam([self._offsets], self._settings.learning_rate)

    def state(self) -> dict[str, Any]:
        return {"offsets": self._offsets.detach(), "adam": self._adam.state_dict()}

    def load(self, saved: dict[str, Any]) -> None:
        self._offsets.data.copy_(saved["offsets"])
        self._adam.load_state_dict(saved["adam"])

    def recall(self) -> dict[str, float]:
        """Return the learned value of each question whose offset has moved."""
        factors = zip(self._recall.items(), self._offsets.exp().tolist(), strict=True)
        return {t: round(max(r * f, _LEAST_RECALL), 2) for (t, r), f in factors if f != 1}

    def step(self, queries: Sequence[Query], number: int) -> StepMetrics:
        """Play these queries on policy, and update once on the groups of all of their rounds."""
        env, recipe, size = self._env, self._recipe, self._settings.group
        generator = torch.Generator().manual_seed(derive_seed(recipe.seed, "planner", number))
        starts = self._loop.start([query.description for query in queries], [0] * len(queries))
        playing, losses, rewards = [*zip(queries, starts, strict=True)], [], [0.0]
        for _ in range(recipe.rounds):
            open_ = [(q, s, self._worth(s)) for q, s in playing if env.rank(s, q.identity) > 1]
            if not (open_ := [one for one in open_ if one[2]]):
                break
            groups = [self._sample(worth, size, generator) for *_, worth in open_]
            states = [state for _, state, _ in open_]
            targets = [(query.identity, query.remembered(recipe.seed)) for query, *_ in open_]
            asked = [text for texts, *_ in groups for text in texts]
            scored, _ = score_groups(env, states, targets, asked, self._reward)
            rewards += scored.flatten().tolist()
            for (_, now, before), gains in zip(
                groups, objective.group_advantages(scored), strict=True
            ):
                given = now, now.detach(), before, gains.float(), torch.ones(size)
                losses.append(objective.question_losses(*given, _CLIP, self._settings.beta))
            loop = replace(self._loop, questioner=PresetQuestions(asked[::size]))
            after = loop.round(states, env.witness, [memory for _, memory in targets])
            playing = [(query, state) for (query, *_), state in zip(open_, after, strict=True)]
        if losses:
            self._adam.zero_grad()
            torch.stack(losses).mean().backward()
            self._adam.step()
        return {"reward": fmean(rewards[1:] or rewards), "states": len(losses)}

    def _worth(self, state: State) -> dict[str, float]:
        with one_thread():
            worth = self._planner.worth(self._loop.observe(state))
        return {text: value for text, value in worth.items() if text in self._places and value > 0}

    def _sample(
        self, worth: dict[str, float], size: int, generator: torch.Generator
    ) -> tuple[list[str], Tensor, Tensor]:
        """Sample a group, with its log-probabilities [G, 1] under the policy and the planner."""
        texts, logits = [*worth], torch.tensor([*worth.values()]).log()
        offsets = self._offsets[[self._places[text] for text in texts]]
        now, before = (
            (each / self._settings.temperature).log_softmax(0)
            for each in (logits + offsets, logits)
        )
        picks = torch.multinomial(now.detach().exp(), size, replacement=True, generator=generator)
        return [texts[pick] for pick in picks], now[picks, None], before[picks, None]


def train_planner(env: Environment, recipe: Recipe, out: Path) -> None:
    """Run the stage, and write the learned values as a file that a person can read."""
    rng, queries = random.Random(derive_seed(recipe.seed, "planner")), list[Query]()
    while len(queries) < recipe.planner.dialogues:
        queries += rng.sample([*env.split.queries], len(env.split.queries))
    batches = batched(queries[: recipe.planner.dialogues], recipe.planner.batch_size)
    policy = PlannerPolicy(env, recipe)
    run_steps("planner", out, policy, len(batches), lambda n: policy.step(batches[n], n))
    lines = (f"{json.dumps(t, ensure_ascii=False)} = {r}\n" for t, r in policy.recall().items())
    with replacing_folder(out / "planner") as draft:
        write_whole(draft / RECALL, "".join(lines))
