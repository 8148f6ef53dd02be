import pytest
import torch

from ravel.questioners.simrv import SimRV
from ravel.training import objective
from ravel.training.questioner import grpo
from ravel.training.questioner.policy import Policy
from ravel.training.questioner.rewards import score_groups
from ravel.training.questioner.state_pool import build_pool, witness_memory
from ravel.training.stages import Training


@pytest.fixture
def learning(recipe, tmp_path):
    def make(**changes):
        training = Training(recipe(**{"grpo__fresh": 0} | changes), tmp_path)
        env, policy = training.env, Policy(training.options(), training.recipe)
        states = build_pool(env, SimRV, training.recipe, tmp_path / "rollouts")
        return grpo.GrpoTrainer(policy, env, training.recipe), policy, env, states

    return make


def gradients(learner, policy, states):
    """Of one step, after an update that takes the policy away from its reference."""
    torch.manual_seed(0)
    policy.lora.restore({n: 0.1 * torch.randn_like(w) for n, w in policy.lora.weights.items()})
    learner.optimiser.update = lambda: 0
    record = learner.step(states, 0)
    return record, torch.cat([weight.grad.flatten() for weight in policy.lora.weights.values()])


def test_the_gate_decides_who_reaches_the_witness(learning, recipe):
    _, _, env, (_, entry, *_) = learning()
    (state,) = env.loop.restore([entry.dialogue], [0])
    good = "What colour were the shoes he wore?"
    questions = [good, good, "Hat?", "", entry.questions[0]]
    target = [(entry.pid, witness_memory(env, entry, 0))]
    gated = recipe(reward__gate=True).reward
    (rewards,), (record,) = score_groups(env, [state], target, questions, gated)
    assert rewards[1] == pytest.approx(rewards[0] - 0.02) and rewards[2:].tolist() == [-0.2] * 3
    assert (record["valid"], record["unique"], record["repeated"]) == (0.4, 4, 0.2)
    (free,), (record,) = score_groups(env, [state], target, questions, recipe().reward)
    assert -0.2 not in free.tolist() and record["valid"] == 0.4


def test_batch_equals_accumulation(learning, float32):
    results = []
    for size in (4, 1):
        learner, policy, _, states = learning(grpo__batch_size=size)
        results.append(gradients(learner, policy, states[:4]))
    (first, gradient), (second, other) = results
    assert first["kl"] == pytest.approx(second["kl"], rel=1e-3) and first["kl"] > 0
    assert (gradient - other).norm() < 1e-3 * gradient.norm()


@pytest.mark.parametrize("beta", [0, 0.5])
def test_a_step_is_equation_16_whatever_work_is_dropped(learning, monkeypatch, beta, dtype):
    learner, policy, env, states = learning(grpo__beta=beta)
    engine, start = policy.engine, policy.lora.snapshot()
    replies = [[20, 21, 3], [3], [22, 4, 23, 3], [24] * 6] * 2  # one empty, and one cut off
    rewards = torch.tensor([[0.5, -0.2, 0.1, 0.0], [0.3] * 4], dtype=torch.float64)
    monkeypatch.setattr(engine, "generate", lambda *_, **__: replies)
    monkeypatch.setattr(grpo, "score_groups", lambda *_: (rewards, [{"questions": []}] * 2))
    _, ours = gradients(learner, policy, states[:2])

    engine.model.zero_grad()
    for entry, group in zip(states, objective.group_advantages(rewards), strict=False):
        (state,) = env.loop.restore([entry.dialogue], [0])
        prompt = policy.prompt(state.dialogue, env.loop.observe(state).candidates.paths)
        for i in (0, 2, 3):
            with policy.lora.frozen_as(start):
                reference = engine.log_probs(engine.new_cache(), [prompt], [replies[i]])
            now = engine.log_probs(engine.new_cache(), [prompt], [replies[i]])
            delta = reference - now
            ((beta * (delta.exp() - delta - 1) - now * group[i]).mean() / 3 / 2).backward()
    naive = torch.cat([weight.grad.flatten() for weight in policy.lora.weights.values()])
    assert (ours - naive).norm() < {"float32": 1e-3, "bfloat16": 0.1}[dtype] * naive.norm()


def test_sampling_a_whole_update_at_once_changes_nothing(learning, float32):
    results = []
    for together in (1, 4):
        learner, policy, _, states = learning(grpo__batch_size=1)
        learner._sampled_together = together
        results.append(gradients(learner, policy, states[:4])[1])
    assert (results[0] - results[1]).norm() < 1e-3 * results[0].norm()


def test_clipping_holds_reused_rollouts_back(learning, monkeypatch, dtype):
    rewards = torch.tensor([[0.5, -0.2, 0.1, 0.0]] * 2, dtype=torch.float64)
    monkeypatch.setattr(grpo, "score_groups", lambda *_: (rewards, [{"questions": []}] * 2))
    norms = {}
    for clip in (0.01, 100):
        learner, _, _, states = learning(grpo={"reuse": 3, "clip": clip, "beta": 0})
        update, seen = learner.optimiser.update, norms.setdefault(clip, [])
        learner.optimiser.update = lambda update=update, seen=seen: seen.append(update()) or 0
        learner.step(states[:2], 0)
    assert norms[0.01][0] == pytest.approx(norms[100][0])
    assert norms[0.01][2] < 0.8 * norms[100][2]


def test_a_replay_that_ends_at_rank_1_is_dropped(learning, monkeypatch):
    learner, policy, env, states = learning(grpo__fresh=1)
    monkeypatch.setattr(policy.engine, "complete", lambda asked, _: ["Its own?"] * len(asked))
    monkeypatch.setattr(env, "rank", lambda *_: 1)
    replayed = grpo.with_on_policy_histories(states, range(4), 0, policy, env, learner._recipe)
    assert [*replayed.values()] == states[:4]


def test_a_fresh_state_has_the_history_that_the_policy_would_make(learning, monkeypatch):
    learner, policy, env, states = learning(grpo__fresh=1)
    seen, real = [], grpo.score_groups
    monkeypatch.setattr(env, "rank", lambda *_: 2)
    monkeypatch.setattr(grpo, "score_groups", lambda *a: seen.extend(a[1]) or real(*a))
    monkeypatch.setattr(policy.engine, "complete", lambda asked, _: ["Its own?"] * len(asked))
    learner.step(states[:4], 0)
    assert [state.dialogue.questions for state in seen] == [[], ["Its own?"]] * 2
    told = env.witness.answer([witness_memory(env, states[1], 42)], ["Its own?"])
    assert [seen[1].dialogue.turns[0].answer] == told
