import json
import random
from collections import Counter
from dataclasses import replace

import pytest
import torch
from doubles import dialogue
from hypothesis import given, strategies

from ravel import RavelError
from ravel.dialogue import Turn, clean_answer, retrieval_text
from ravel.files import read_lines
from ravel.questioners.simrv import SimRV
from ravel.training.environment import Environment
from ravel.training.questioner import lookforward, sft, sft_examples, state_pool
from ravel.training.questioner.policy import Policy
from ravel.training.questioner.sft_import import import_sft_examples
from ravel.training.stages import Training
from ravel.training.step_loop import cosine_schedule


def test_training_never_sees_the_validation_identities(recipe):
    env = Environment(recipe())
    trained, held = (
        {record.identity for record in split.records}
        for split in (env.split, env.dataset.split("val"))
    )
    assert held and len(trained) > len(held) and not trained & held


def test_look_forward_takes_the_answer_that_ranks_best(recipe):
    env = Environment(recipe())
    query = env.split.queries[0]
    (examples,) = lookforward.look_forward(env, [query], 3)
    assert [len(example.dialogue.turns) for example in examples] == [0, 1, 2]
    for example in examples:
        text = retrieval_text(example.dialogue)
        ranks = {
            question: env.rank(*env.loop.start([f"{text} {told}"], [0]), query.identity)
            for question, answer in query.pairs
            if (told := clean_answer(answer)) not in text
        }
        assert example.question == min(ranks, key=ranks.get)
        assert example.candidates == env.loop.start([text], [0])[0].best(4).tolist()


def test_look_forward_needs_a_choice_and_keeps_to_conduct(recipe):
    env = Environment(recipe())
    pairs = (("Hat?", "A hat."), ("Bag?", "A bag."), ("What is his skin colour?", "Pale."))
    query = replace(env.split.queries[0], pairs=(*pairs, ("Shoes?", "I don't know.")))
    ((only,),) = lookforward.look_forward(env, [query], 5)
    assert only.question in ("Hat?", "Bag?")


def test_some_dialogues_come_again_with_gaps():
    told = dialogue("A man.", "Hat?", "A hat.", "Bag?", "A bag.")
    examples = [
        sft_examples.SftExample(
            dialogue=replace(told, turns=told.turns[:n]), candidates=[], question=""
        )
        for n in range(3)
    ]
    again = [
        e for seed in range(3000) if (e := sft_examples.with_gaps(examples, random.Random(seed)))
    ]
    gaps = [turn.answer == "I don't know." for e in again for turn in e[-1].dialogue.turns]
    assert len(again) == pytest.approx(200, abs=40)
    assert sum(gaps) / len(gaps) == pytest.approx(0.106, abs=0.04)


def test_sft_scores_the_question_alone_and_batch_equals_accumulation(recipe, tmp_path, float32):
    training = Training(recipe(), tmp_path)
    env, policy = training.env, Policy(training.options(), training.recipe)
    examples = [e for own in lookforward.look_forward(env, env.split.queries[:2], 2) for e in own]
    results = []
    for size in (4, 1):
        settings = training.recipe.sft.model_copy(update={"batch_size": size})
        loss = sft.accumulate(policy, examples, env.loop.items.paths, settings)
        results.append((loss, [weight.grad for weight in policy.lora.weights.values()]))
        policy.engine.model.zero_grad()
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)
    template = policy.engine.template
    assert template.tokenizer.decode(template.reply("A hat?")) == " A hat?</s>"


def test_the_schedule_warms_up_and_decays():
    rates = [cosine_schedule(step, 102, 0.019) for step in (0, 1, 2, 52, 101)]
    assert rates == pytest.approx([0.5, 1, 1, 0.5, 0], abs=1e-3)


@given(
    strategies.lists(strategies.integers(1, 100), min_size=1, max_size=3),
    strategies.integers(1, 6),
    strategies.integers(1, 200),
)
def test_every_prefix_of_a_pool_is_balanced(sizes, rounds, count):
    sources = Counter(dict(zip("abc", sizes, strict=False)))
    slots = state_pool.balanced_slots(sources, rounds, count)
    assert state_pool.balanced_slots(sources, rounds, count + 7)[:count] == slots
    assert all(abs([r for _, r in slots].count(t) - count / rounds) < 1 for t in range(rounds))
    for source, size in sources.items():
        assert abs([s for s, _ in slots].count(source) - count * size / sum(sizes)) < 2


def test_a_pool_has_no_rank_1_state_and_no_duplicate(recipe, tmp_path):
    env = Environment(small := recipe())
    states = state_pool.build_pool(env, SimRV, small, tmp_path / "rollouts")
    assert [len(state.questions) for state in states] == [0, 1] * 3
    everything = state_pool.build_pool(env, SimRV, recipe(pool__states=500), tmp_path / "rollouts")
    assert everything[:6] == states
    assert len({(state.pid, state.dialogue) for state in everything}) == len(everything) < 500
    restored = env.loop.restore([state.dialogue for state in everything], [0] * len(everything))
    assert all(env.rank(now, s.pid) > 1 for now, s in zip(restored, everything, strict=True))


def test_the_authors_pool_loads_and_its_ranks_are_not_trusted(recipe, tmp_path):
    env = Environment(settings := recipe())
    rows = [
        {"state_id": "s", "split": "train", "source": "CUHK-PEDES", "round": 1, "rank_before": 1}
        | {"pid": int(query.identity), "initial_query": query.description, "collection": ""}
        | {"fine_grained_description": query.memory, "questions": ["Hat?"], "answers": ["A hat."]}
        for query in env.split.queries
    ]
    (path := tmp_path / "pool.jsonl").write_text("\r\n\r\n".join(map(json.dumps, rows * 2)))
    states = state_pool.load_pool(env, settings.but({"pool.states": 100}), path)
    assert 0 < len(states) <= len(rows) and all(state.rank_before > 1 for state in states)
    assert state_pool.witness_memory(env, states[0], 0).image.is_file()
    for change, cause in (({"split": "test"}, "train split"), ({"pid": 999}, "no train identity")):
        path.write_text(json.dumps(rows[0] | change))
        with pytest.raises(RavelError, match=cause):
            state_pool.read_pool(env, path)


def test_the_authors_conversations_load_with_retrieved_candidates(recipe, tmp_path):
    env = Environment(recipe())
    prompt = (
        "<image>\n#1: <image>\n[Conversation] Witness: A man.\nYou: Hat?\nWitness: Yes, a hat.\n"
        "It is red.\n\nWhat these mean:\n[Conversation] The dialogue.\nAsk."
    )
    row = {"id": f"{env.split.records[0].identity}_1", "image": ["target.jpg"], "round": 1}
    row["conversations"] = [{"from": "human", "value": prompt}, {"from": "gpt", "value": "Bag?"}]
    (path := tmp_path / "c4.json").write_text(json.dumps([row | {"description": "A man. A hat."}]))
    for _ in range(2):
        import_sft_examples(env, path, tmp_path / "lessons")
    ((example,),) = (
        lesson.examples for lesson in read_lines(tmp_path / "lessons", sft_examples.QueryExamples)
    )
    assert example.dialogue.turns == (Turn("Hat?", "Yes, a hat.\nIt is red."),)
    assert (example.dialogue.description, example.question) == ("A man.", "Bag?")
    assert example.candidates == env.loop.start(["A man. A hat."], [0])[0].best(4).tolist()
