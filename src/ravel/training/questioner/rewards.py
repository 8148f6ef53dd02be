"""Computing GRPO's rewards, by playing each sampled question through a round from its state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import torch
from torch import Tensor

from ravel.batching import batched
from ravel.dialogue import Memory, Observation, State, why_invalid
from ravel.reading.reader import says_unknown
from ravel.training import objective
from ravel.training.environment import Environment
from ravel.training.recipe import RewardConfig
from ravel.training.step_loop import StepMetrics


@dataclass(frozen=True)
class _PresetQuestions:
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
    to log for each group.
    """
    size = len(questions) // len(states)
    loop = replace(env.loop, questioner=_PresetQuestions(questions), gate=weights.gate)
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
        rewards.append(group)
        records.append(
            {
                "reward": fmean(group),
                "valid": fmean(not why_invalid(text, state.dialogue.questions) for text in texts),
                "unique": len(set(texts)),
                "repeated": fmean(repeated),
                "dont_know": fmean(not t.invalid and says_unknown(t.answer) for t in turns),
                "questions": texts,
            }
        )
    return torch.tensor(rewards, dtype=torch.float64), records
