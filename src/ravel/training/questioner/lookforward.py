"""The cold start's supervision: at each round, the recorded question whose answer ranks best."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from ravel import distributed
from ravel.batching import batched
from ravel.datasets.records import Query
from ravel.dialogue import Dialogue, Turn, clean_answer, derive_seed, retrieval_text
from ravel.dialogue.conduct import screen
from ravel.dialogue.loop import TOP_K
from ravel.errors import RavelError
from ravel.files import append_lines, resume_lines
from ravel.progress import progress
from ravel.training.environment import Environment
from ravel.training.recipe import Recipe
from ravel.witnesses.extractive import DO_NOT_KNOW

# As in the reference code, some dialogues are given twice, the second time with gaps in memory.
REPEATED, FORGOTTEN = 0.067, 0.106


class SftExample(BaseModel):
    """What to ask after `dialogue`. The candidates are places in the train gallery."""

    dialogue: Dialogue
    candidates: list[int]
    question: str


class QueryExamples(BaseModel):
    """The examples that one query gives."""

    key: str
    examples: list[SftExample]


def write_sft_examples(env: Environment, recipe: Recipe, path: Path) -> None:
    done = {lesson.key for lesson in resume_lines(path, QueryExamples)}
    queries = [query for query in teachable(env, recipe) if query.key not in done]

    def lesson(query: Query) -> QueryExamples:
        examples = look_forward(env, query, recipe.rounds)
        examples += with_gaps(examples, random.Random(derive_seed(recipe.seed, query.key)))
        return QueryExamples(key=query.key, examples=examples)

    with progress("Look-forward", len(queries)) as advance:
        for batch in batched(queries, distributed.num_processes()):
            lessons = distributed.map_sharded(lambda mine: [*map(lesson, mine)], batch)
            append_lines(path, lessons)
            advance(len(lessons))


def teachable(env: Environment, recipe: Recipe) -> list[Query]:
    queries = [query for query in env.split.queries if len(query.pairs) >= 2]
    if not queries:
        raise RavelError(
            f"{env.dataset.source} has no train record with two or more questions and answers, "
            "which the cold start learns from"
        )
    queries.sort(key=lambda query: derive_seed(recipe.seed, "lookforward", query.key))
    return queries[: recipe.sft.dialogues or None]


def look_forward(env: Environment, query: Query, rounds: int) -> list[SftExample]:
    """Greedy, the first on a tie, and even where every answer makes the rank worse."""
    (state,) = env.loop.start([query.description], [0])
    turns = [Turn(*pair) for pair in query.pairs if pair[0].strip() and not screen(pair[0])[1]]
    examples = []
    for _ in range(rounds):
        text = retrieval_text(state.dialogue)
        turns = [turn for turn in turns if clean_answer(turn.answer) not in text]
        if len(turns) < 2:
            break
        futures = env.loop.tell([state] * len(turns), turns)
        ranks = [env.rank(future, query.identity) for future in futures]
        best = ranks.index(min(ranks))
        shown, question = state.best(TOP_K).tolist(), turns.pop(best).question
        examples.append(SftExample(dialogue=state.dialogue, candidates=shown, question=question))
        state = futures[best]
    return examples


def with_gaps(examples: Sequence[SftExample], rng: random.Random) -> list[SftExample]:
    if not examples or rng.random() >= REPEATED:
        return []
    whole = examples[-1].dialogue
    turns = tuple(
        replace(turn, answer=DO_NOT_KNOW) if rng.random() < FORGOTTEN else turn
        for turn in whole.turns
    )
    return [
        example.model_copy(update={"dialogue": replace(whole, turns=turns[:done])})
        for done, example in enumerate(examples)
    ]
