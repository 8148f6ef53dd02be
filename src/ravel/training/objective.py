"""The reward and the loss: equations 8, 9 and 13 to 16."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ravel.dialogue.gate import REPEAT_JACCARD, jaccard
from ravel.training.recipe import RewardConfig

_MAX_EXPONENT = 10  # far past any ratio that a sound run meets; it keeps a broken one finite


def reciprocal_rank_gain(before: int, after: int) -> float:
    """Eq. 8: compute the rise in the target's reciprocal rank."""
    return 1 / after - 1 / before


def reward(before: int, after: int, valid: bool, repeat: bool, weights: RewardConfig) -> float:
    """Eq. 9: compute a question's reward from the target's rank before and after its answer."""
    if not valid:
        return weights.invalid
    bonus = weights.rank1_bonus * (before > 1 and after == 1)
    return reciprocal_rank_gain(before, after) + bonus - weights.repeat_penalty * repeat


def repeats(questions: Sequence[str]) -> list[bool]:
    """Flag each question that is close to an earlier one of its group (`repeat` in Eq. 9)."""
    return [
        any(jaccard(question, earlier) >= REPEAT_JACCARD for earlier in questions[:number])
        for number, question in enumerate(questions)
    ]


def group_advantages(rewards: Tensor, floor: float = 1e-6) -> Tensor:
    """Eq. 13: standardise rewards within each group. [states, G] -> [states, G]."""
    # Less the first, equal rewards are exactly 0. Their mean can be off by a rounding error,
    # which the floor would blow up.
    rewards = rewards - rewards[..., :1]
    centred = rewards - rewards.mean(dim=-1, keepdim=True)
    # A floor, not an added epsilon: gains deep in the ranking are as small as 1e-5.
    return centred / rewards.std(dim=-1, correction=0, keepdim=True).clamp_min(floor)


def importance_ratio(policy: Tensor, old: Tensor) -> Tensor:
    """Eq. 14: compute each token's ratio of new to old probability, from log-probabilities."""
    return (policy - old).clamp_max(_MAX_EXPONENT).exp()


def k3(policy: Tensor, reference: Tensor) -> Tensor:
    """Eq. 15: estimate each token's KL divergence from the reference, from log-probabilities."""
    delta = (reference - policy).clamp_max(_MAX_EXPONENT)
    return delta.expm1() - delta


def question_losses(
    policy: Tensor,
    old: Tensor,
    reference: Tensor,
    advantages: Tensor,
    lengths: Tensor,
    clip: float,
    beta: float,
) -> Tensor:
    """Eq. 16: compute each question's clipped GRPO loss, before the mean over its group.

    Log-probabilities [questions, T] -> [questions].
    """
    ratio, advantage = importance_ratio(policy, old), advantages[:, None]
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
    return token_mean(beta * k3(policy, reference) - gain, lengths)


def token_mean(values: Tensor, lengths: Tensor) -> Tensor:
    """Average over each question's own tokens, without padding. [questions, T] -> [questions]."""
    inside = torch.arange(values.shape[1], device=values.device) < lengths[:, None]
    return (values * inside).sum(dim=1) / lengths
