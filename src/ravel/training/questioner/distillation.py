"""The cold start's supervision from a teacher: another questioner's dialogues with the witness."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ravel.datasets.records import Query
from ravel.dialogue import Questioner, derive_seed
from ravel.dialogue.loop import TOP_K
from ravel.roles import Role
from ravel.training.environment import Environment
from ravel.training.questioner.planner_policy import RECALL
from ravel.training.questioner.sft_examples import SftExample
from ravel.training.recipe import Recipe


def teacher_role(recipe: Recipe, out: Path) -> Role | None:
    """Check the recipe's teacher, if it has one. The planner is as its own stage leaves it."""
    if recipe.teacher is None:
        return None
    options = dict(recipe.teacher.model_extra or {})
    if recipe.teacher.name.lower() == "planner" and "planner" in recipe.stages:
        options.setdefault("recall", out / "planner" / RECALL)
    return Role("questioner", recipe.teacher.name, options)


def demonstrate(
    env: Environment, teacher: Questioner, recipe: Recipe, queries: Sequence[Query]
) -> list[list[SftExample]]:
    """Play each query with the teacher, and make an example of each valid question that it asks."""
    loop = replace(env.loop, questioner=teacher)
    seeds = [derive_seed(recipe.seed, "teacher", query.key) for query in queries]
    memories = [query.remembered(recipe.seed) for query in queries]
    states = loop.start([query.description for query in queries], seeds)
    examples: list[list[SftExample]] = [[] for _ in queries]
    for _ in range(recipe.rounds):
        before, states = states, loop.round(states, env.witness, memories)
        for own, state, after in zip(examples, before, states, strict=True):
            own += [
                SftExample(
                    dialogue=state.dialogue,
                    candidates=state.best(TOP_K).tolist(),
                    question=turn.question,
                )
                for turn in after.dialogue.turns[len(state.dialogue.turns) :]
                if not turn.invalid
            ]
    return examples
