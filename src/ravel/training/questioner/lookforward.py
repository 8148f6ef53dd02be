"""The cold start's supervision: at each round, the recorded question whose answer ranks best."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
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


def write_sft_examples(env: Environment, recipe: Recipe, path: Path) -> None:
    """Run the stage, and append each query's examples to the file `path`."""
    done = {written.key for written in resume_lines(path, QueryExamples)}
    queries = [query for query in teachable(env, recipe) if query.key not in done]

    def label(queries: Sequence[Query]) -> list[QueryExamples]:
        labelled = []
        for query, examples in zip(queries, look_forward(env, queries, recipe.rounds), strict=True):
            examples += with_gaps(examples, random.Random(derive_seed(recipe.seed, query.key)))
            labelled.append(QueryExamples(key=query.key, examples=examples))
        return labelled

    with progress("Look-forward", len(queries)) as advance:
        for batch in batched(queries, _BATCH * distributed.num_processes()):
            append_lines(path, distributed.map_sharded(label, batch))
            advance(len(batch))


def teachable(env: Environment, recipe: Recipe) -> list[Query]:
    """Return the train queries that have recorded questions to choose between."""
    queries = [query for query in env.split.queries if len(query.pairs) >= 2]
    if not queries:
        raise RavelError(
            f"{env.dataset.source} has no train record with two or more questions and answers, "
            "which the cold start learns from"
        )
    queries.sort(key=lambda query: derive_seed(recipe.seed, "lookforward", query.key))
    return queries[: recipe.sft.dialogues or None]


def look_forward(env: Environment, queries: Sequence[Query], rounds: int) -> list[list[SftExample]]:
    """Choose each query's questions greedily, by the target's rank after the recorded answer.

    The first wins a tie, and one is chosen even where every answer makes the rank worse.
    """
    states = env.loop.start([query.description for query in queries], [0] * len(queries))
    unasked = {
        i: [Turn(*pair) for pair in query.pairs if pair[0].strip() and not screen(pair[0])[1]]
        for i, query in enumerate(queries)
    }
    examples: list[list[SftExample]] = [[] for _ in queries]
    for _ in range(rounds):
        for i, turns in unasked.items():
            text = retrieval_text(states[i].dialogue)
            turns[:] = [turn for turn in turns if clean_answer(turn.answer) not in text]
        unasked = {i: turns for i, turns in unasked.items() if len(turns) >= 2}
        before = [states[i] for i, turns in unasked.items() for _ in turns]
        after = iter(env.loop.tell(before, [*chain(*unasked.values())]))
        for i, turns in unasked.items():
            futures = [*islice(after, len(turns))]
            ranks = [env.rank(future, queries[i].identity) for future in futures]
            best, state = ranks.index(min(ranks)), states[i]
            shown, question = state.best(TOP_K).tolist(), turns.pop(best).question
            examples[i].append(
                SftExample(dialogue=state.dialogue, candidates=shown, question=question)
            )
            states[i] = futures[best]
    return examples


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
