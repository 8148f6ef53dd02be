import pytest
import torch
from hypothesis import given, strategies

from ravel.training import objective
from ravel.training.recipe import RewardConfig


@pytest.mark.parametrize(
    ("before", "after", "valid", "repeat", "expected"),
    [
        (4, 2, True, False, 0.25),
        (2, 4, True, True, -0.27),
        (5, 1, True, False, 0.8 + 0.35),
        (1, 1, True, False, 0),
        (5, 1, False, True, -0.2),
    ],
)
def test_equation_9(before, after, valid, repeat, expected):
    assert objective.reward(before, after, valid, repeat, RewardConfig()) == pytest.approx(expected)


def test_only_the_later_of_two_close_questions_is_a_repeat():
    hat = "Was the man wearing any hat?"
    questions = [hat, "What colour were his shoes?", f"{hat[:-1]} then?", "", ""]
    assert objective.repeats(questions) == [False, False, True, False, False]


def test_equation_13_keeps_tiny_gains():
    rewards = torch.tensor([[1, 3], [0, 1e-5], [0, 1e-6]], dtype=torch.float64)
    expected = torch.tensor([[-1, 1], [-1, 1], [-0.5, 0.5]], dtype=torch.float64)
    torch.testing.assert_close(objective.group_advantages(rewards), expected)


@given(strategies.floats(-2, 2), strategies.integers(2, 16))
def test_equal_rewards_have_no_advantage(reward, size):
    assert not objective.group_advantages(torch.full((1, size), reward)).any()


def test_the_loss_and_its_gradient_agree_with_trl(tiny, tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    settings = {"loss_type": "grpo", "beta": 0.03, "epsilon": 0.2, "use_bias_correction_kl": False}
    trainer = GRPOTrainer(
        str(tiny("qwen2")),
        lambda completions, **_: [0] * len(completions),
        GRPOConfig(str(tmp_path), use_cpu=True, bf16=False, report_to="none", **settings),
        Dataset.from_list([{"prompt": "?"}]),
    )
    torch.manual_seed(0)
    policy = (-3 * torch.rand(8, 5)).requires_grad_()
    old, reference = policy.detach() + 0.4 * torch.randn(2, 8, 5)
    advantages, lengths = torch.randn(8), torch.tensor([5, 1, 3, 5, 2, 4, 5, 3])
    ids = torch.ones(8, 5, dtype=torch.long)
    trainer._get_per_token_logps_and_entropies = lambda *_, **__: (policy, ids.float(), None)
    trainer.model.eval()
    theirs = trainer._compute_loss(
        trainer.model,
        {
            **dict.fromkeys(("prompt_ids", "prompt_mask", "completion_ids"), ids),
            "completion_mask": (torch.arange(5) < lengths[:, None]).long(),
            "advantages": advantages,
            "old_per_token_logps": old,
            "ref_per_token_logps": reference,
        },
    )
    ours = objective.question_losses(policy, old, reference, advantages, lengths, 0.2, 0.03).mean()
    assert ((objective.importance_ratio(policy, old) - 1).abs() > 0.2).any()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, policy) for loss in (ours, theirs)))
