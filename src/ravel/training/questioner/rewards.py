"""Computing GRPO's rewards, by playing each sampled question through a round from its state."""

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from ravel.batching import batched
from ravel.dialogue import Memory, Observation, State, why_invalid
from ravel.errors import RavelError
from ravel.plugins import load_callable
from ravel.reading.reader import says_unknown
from ravel.training import objective
from ravel.training.environment import Environment
from ravel.training.questioner.sample_log import Sample
from ravel.training.recipe import RewardConfig
from ravel.training.step_loop import StepMetrics


@dataclass(frozen=True)
class PresetQuestions:
    """A questioner for questions that are already chosen, one for each state."""

    questions: Sequence[str]

    def ask(self, observations: Sequence[Observation]) -> Sequence[str]:
        return self.questions


def score_groups(
    env: Environment,
    states: Sequence[State],
    targets: Sequence[tuple[str, Memory]],
    questions: Sequence[str],
    weights: RewardConfig,
) -> tuple[Tensor, list[StepMetrics]]:
    """Play each state's group of G questions against the witness, and reward each one.

    `targets` has each state's identity and memory. Returns the rewards [states, G], and the metrics
    to log for each group, with its `samples`.
    """
    size = len(questions) // len(states)
    loop = replace(env.loop, questioner=PresetQuestions(questions), gate=weights.gate)
    memories = [memory for _, memory in targets for _ in range(size)]
    after = loop.round([state for state in states for _ in range(size)], env.witness, memories)
    rewards, records = [], []
    for state, (identity, _), next_states in zip(
        states, targets, batched(after, size), strict=True
    ):
        turns = [next_state.dialogue.turns[-1] for next_state in next_states]
        texts = [turn.question for turn in turns]
        before, *ranks = (env.rank(each, identity) for each in (state, *next_states))
        repeated = objective.repeats(texts)
        group = [
            objective.reward(before, rank, not turn.invalid, repeat, weights)
            for rank, turn, repeat in zip(ranks, turns, repeated, strict=True)
        ]
        columns: dict[str, list[Any]] = {
            "dialogues": [state.dialogue] * size,
            "completions": texts,
            "answers": [turn.answer for turn in turns],
            "invalid": [turn.invalid for turn in turns],
            "ranks_before": [before] * size,
            "ranks_after": ranks,
        }
        if weights.function:
            group = _own_rewards(weights.function, columns | {"paper_rewards": group})
        rewards.append(group)
        records.append(
            {
                "reward": fmean(group),
                "valid": fmean(not why_invalid(text, state.dialogue.questions) for text in texts),
                "unique": len(set(texts)),
                "repeated": fmean(repeated),
                "dont_know": fmean(not t.invalid and says_unknown(t.answer) for t in turns),
                "questions": texts,
                "samples": [
                    Sample(
                        identity=identity,
                        description=state.dialogue.description,
                        history=state.dialogue.turns,
                        **vars(turn),
                        rank_before=before,
                        rank_after=rank,
                        reward=reward,
                    )
                    for turn, rank, reward in zip(turns, ranks, group, strict=True)
                ],
            }
        )
    return torch.tensor(rewards, dtype=torch.float64), records


def reward_function(name: str) -> Callable[..., Any]:
    return load_callable(name, f"the reward {name}")


def _own_rewards(name: str, columns: dict[str, list[Any]]) -> list[float]:
    """Call a user's function on one group, with the columns that it names."""
    function, size = reward_function(name), len(columns["completions"])
    parameters = inspect.signature(function).parameters
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    given = {key: value for key, value in columns.items() if takes_all or key in parameters}
    try:
        inspect.signature(function).bind(**given)
    except TypeError as error:
        raise RavelError(f"the reward {name}: {error}; there are {', '.join(columns)}") from None
    returned = function(**given)
    with suppress(TypeError, ValueError):
        if len(rewards := [*map(float, returned)]) == size and all(map(math.isfinite, rewards)):
            return rewards
    raise RavelError(f"the reward {name} must return a finite number for each of {size} questions")
