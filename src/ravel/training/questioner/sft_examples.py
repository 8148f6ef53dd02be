"""Writing the cold start's examples, whether look-forward or a teacher chooses their questions."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from ravel import distributed
from ravel.batching import batched
from ravel.datasets.records import Query
from ravel.dialogue import Dialogue, derive_seed
from ravel.errors import RavelError
from ravel.files import append_lines, resume_lines
from ravel.progress import progress
from ravel.training.environment import Environment
from ravel.training.recipe import Recipe
from ravel.witnesses.extractive import DO_NOT_KNOW

# As in the reference code, some dialogues are given twice, the second time with gaps in memory.
REPEATED, FORGOTTEN = 0.067, 0.106
_BATCH = 32  # queries whose answers are encoded together


class SftExample(BaseModel):
    """What to ask after `dialogue`. The candidates are places in the train gallery."""

    dialogue: Dialogue
    candidates: list[int]
    question: str


class QueryExamples(BaseModel):
    """The examples that one query gives."""

    key: str
    examples: list[SftExample]


def write_sft_examples(
    env: Environment,
    recipe: Recipe,
    path: Path,
    choose: Callable[[Sequence[Query]], list[list[SftExample]]],
) -> None:
    """Run the stage, and append the examples that `choose` gives each query to the file `path`."""
    done = {written.key for written in resume_lines(path, QueryExamples)}
    queries = [query for query in teachable(env, recipe) if query.key not in done]

    def label(queries: Sequence[Query]) -> list[QueryExamples]:
        labelled = []
        for query, examples in zip(queries, choose(queries), strict=True):
            examples += with_gaps(examples, random.Random(derive_seed(recipe.seed, query.key)))
            labelled.append(QueryExamples(key=query.key, examples=examples))
        return labelled

    with progress("SFT examples", len(queries)) as advance:
        for batch in batched(queries, _BATCH * distributed.num_processes()):
            append_lines(path, distributed.map_sharded(label, batch))
            advance(len(batch))


def teachable(env: Environment, recipe: Recipe) -> list[Query]:
    """List the train queries to learn from. With no teacher, they need recorded questions."""
    queries = [query for query in env.split.queries if recipe.teacher or len(query.pairs) >= 2]
    if not queries:
        raise RavelError(
            f"{env.dataset.source} has no train record with two or more questions and answers, "
            "which the cold start learns from: use the recipe distil, whose teacher needs none"
        )
    queries.sort(key=lambda query: derive_seed(recipe.seed, "lookforward", query.key))
    return queries[: recipe.sft.dialogues or None]


def with_gaps(examples: Sequence[SftExample], rng: random.Random) -> list[SftExample]:
    """Sometimes copy a dialogue's examples, with some answers replaced by "I don't know"."""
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
