"""Building the state pool of appendix B: the dialogues from which GRPO samples questions.

Every prefix of a pool is balanced, so a smaller pool is the start of a larger one.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Self

from pydantic import BaseModel, model_validator

from ravel import distributed
from ravel.datasets.records import Query
from ravel.dialogue import Dialogue, Memory, Questioner, State, Turn, derive_seed, retrieval_text
from ravel.dialogue.loop import TOP_K
from ravel.errors import RavelError
from ravel.files import append_lines, read_lines, resume_lines
from ravel.progress import note, progress
from ravel.training.environment import Environment
from ravel.training.questioner.policy import Policy
from ravel.training.recipe import Recipe

_BATCH = 32

_Cell = tuple[str, int]  # a source and a round


class PoolState(BaseModel):
    """One line of a pool file, in the authors' format. `invalid` and `query` are our own."""

    state_id: str | int = ""
    split: str
    source: str = ""
    round: int = 0
    pid: str | int
    initial_query: str
    fine_grained_description: str
    questions: list[str]
    answers: list[str]
    collection: str = ""
    candidate_images: list[str] = []
    rank_before: int = 0
    invalid: list[str | None] = []
    query: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.split.strip().lower() != "train":
            raise ValueError(f"a state must be of the train split, not {self.split!r}")
        if len(self.answers) != len(self.questions):
            raise ValueError("it needs one answer for each question")
        return self

    @property
    def dialogue(self) -> Dialogue:
        reasons = [*self.invalid, *[None] * len(self.questions)]
        return Dialogue(self.initial_query, tuple(map(Turn, self.questions, self.answers, reasons)))

    def after(self, dialogue: Dialogue) -> Self:
        """Return a copy of this state with the questions and answers of `dialogue`."""
        turns = dialogue.turns
        history = {"answers": [t.answer for t in turns], "invalid": [t.invalid for t in turns]}
        return self.model_copy(update={"questions": dialogue.questions, **history})


def build_pool(
    env: Environment, questioner: Callable[[], Questioner], recipe: Recipe, rollouts: Path
) -> list[PoolState]:
    """Build the pool by rolling out `questioner`, one dialogue for each state.

    Finished rollouts are appended to the file `rollouts`, from which a rerun resumes.
    """
    finished = {state.state_id: state for state in resume_lines(rollouts, PoolState)}
    queries = sorted(env.split.queries, key=lambda q: derive_seed(recipe.seed, "pool", q.key))
    slots = balanced_slots(Counter(q.source for q in queries), recipe.rounds, recipe.pool.states)
    questioner = cache(questioner)

    def fill(source: str, round: int, wanted: int) -> Iterator[PoolState]:
        of_source = [query for query in queries if query.source == source]
        turn = round * len(of_source) // recipe.rounds  # each round starts with other queries
        waiting, seen = of_source[turn:] + of_source[:turn], set[object]()
        while waiting and (room := min(wanted - len(seen), _BATCH)):
            batch, waiting = waiting[:room], waiting[room:]
            if new := [query for query in batch if f"{query.key}/{round}" not in finished]:
                states = distributed.map_sharded(
                    lambda shard: _roll_out(env, questioner(), shard, round, recipe), new
                )
                append_lines(rollouts, states)
                finished.update((state.state_id, state) for state in states)
            for state in (finished[f"{query.key}/{round}"] for query in batch):
                if state.rank_before > 1 and (state.pid, state.dialogue) not in seen:
                    seen.add((state.pid, state.dialogue))
                    yield state

    cells: dict[_Cell, list[PoolState]] = defaultdict(list)
    with progress("State pool", len(slots)) as advance:
        for cell, wanted in Counter(slots).items():
            for state in fill(*cell, wanted):
                cells[cell].append(state)
                advance(1)
    if cells:
        return _check_size([cells[cell].pop(0) for cell in slots if cells[cell]], recipe)
    note(
        "The retriever ranks every train target first, as it does on a very small data set. "
        "So the pool holds Rank-1 states, and GRPO can learn only to keep that rank."
    )
    by_round = [
        [state for state in finished.values() if state.round == r] for r in range(recipe.rounds)
    ]
    in_turn = [state for states in zip_longest(*by_round) for state in states if state]
    return _check_size(in_turn[: recipe.pool.states], recipe)


def balanced_slots(sources: Counter[str], rounds: int, count: int) -> list[_Cell]:
    """Assign a source and a round to each place in the pool, so that every prefix is balanced.

    Rounds take turns. The source is the one furthest short of its share, in that round and overall.
    """
    shares = {source: size / sources.total() for source, size in sorted(sources.items())}
    slots, overall, cells = list[_Cell](), Counter[str](), Counter[_Cell]()
    for number in range(count):
        before, round = divmod(number, rounds)
        lacking = {
            source: share * (number + before + 2) - overall[source] - cells[source, round]
            for source, share in shares.items()
        }
        slots.append((max(lacking, key=lacking.__getitem__), round))
        overall[slots[-1][0]] += 1
        cells[slots[-1]] += 1
    return slots


def load_pool(env: Environment, recipe: Recipe, path: Path) -> list[PoolState]:
    """Load a pool from a file: its first distinct states not at Rank-1 under this retriever."""
    states, kept = read_pool(env, path), list[PoolState]()
    with progress("State pool", min(len(states), recipe.pool.states)) as advance:
        while states and (room := min(recipe.pool.states - len(kept), _BATCH)):
            batch, states = states[:room], states[room:]
            restored = env.loop.restore([state.dialogue for state in batch], [0] * len(batch))
            for state, now in zip(batch, restored, strict=True):
                if (rank := env.rank(now, str(state.pid))) > 1:
                    kept.append(state.model_copy(update={"rank_before": rank}))
                    advance(1)
    return _check_size(kept, recipe)


def read_pool(env: Environment, path: Path) -> list[PoolState]:
    """Read a pool file's states, without duplicates and without held-out identities."""
    train = {record.identity for record in env.dataset.records if record.split == "train"}
    keys = {(q.identity, memory): q.key for q in env.split.queries for memory in (None, q.memory)}
    states: dict[object, PoolState] = {}
    for state in read_lines(path, PoolState):
        if (identity := str(state.pid)) not in train:
            raise RavelError(f"{path}: {identity} is no train identity of {env.dataset.source}")
        memory = state.fine_grained_description.strip()
        named = env.queries.get(str(state.query))
        key = keys.get((identity, memory), keys.get((identity, None)))
        if key := named.key if named and named.identity == identity else key:
            states.setdefault((identity, state.dialogue), state.model_copy(update={"query": key}))
    return [*states.values()]


def witness_memory(env: Environment, state: PoolState, seed: int) -> Memory:
    """Build the witness's memory for a state, from the description that the state holds."""
    memory = env.queries[str(state.query)].remembered(seed)
    return replace(memory, text=state.fine_grained_description)


def _roll_out(
    env: Environment, questioner: Questioner, queries: Sequence[Query], rounds: int, recipe: Recipe
) -> list[PoolState]:
    """Play each query for `rounds` rounds, and return the states that they reach.

    The gate is on whatever the reward says, so that trainings that are compared share a pool.
    """
    loop = replace(env.loop, questioner=questioner)
    seeds = [derive_seed(recipe.seed, "rollout", query.key, rounds) for query in queries]
    memories = [query.remembered(recipe.seed) for query in queries]
    states = loop.start([query.description for query in queries], seeds)
    for _ in range(rounds):
        states = loop.round(states, env.witness, memories)
    return [_as_pool_state(env, *pair) for pair in zip(queries, states, strict=True)]


def _as_pool_state(env: Environment, query: Query, state: State) -> PoolState:
    """Convert a state of the dialogue loop to a line of the pool file."""
    turns = state.dialogue.turns
    return PoolState(
        state_id=f"{query.key}/{len(turns)}",
        split="train",
        source=query.source,
        round=len(turns),
        pid=query.identity,
        initial_query=state.dialogue.description,
        fine_grained_description=query.memory,
        questions=[turn.question for turn in turns],
        answers=[turn.answer for turn in turns],
        collection=retrieval_text(state.dialogue),
        candidate_images=[env.loop.items.paths[i] for i in state.best(TOP_K)],
        rank_before=env.rank(state, query.identity),
        invalid=[turn.invalid for turn in turns],
        query=query.key,
    )


def _check_size(states: list[PoolState], recipe: Recipe) -> list[PoolState]:
    """Return the states, after refusing an empty pool and noting one that is too small."""
    if not states:
        raise RavelError("the state pool is empty: there is no train state outside Rank-1")
    if len(states) < recipe.pool.states:
        note(f"The pool has {len(states):,} states, not {recipe.pool.states:,}: there are no more.")
    return states


def with_on_policy_histories(
    pool: Sequence[PoolState],
    places: Sequence[int],
    number: int,
    policy: Policy,
    env: Environment,
    recipe: Recipe,
) -> dict[int, PoolState]:
    """Return the states at `places`, some with their history replayed by the current policy.

    The pool's dialogues are the SFT model's. On those alone, a policy never meets its own favourite
    question in the history, and so never learns not to ask it again. A replay that ends at Rank-1
    is dropped, as such a state is from the pool.
    """
    rng = random.Random(derive_seed(recipe.seed, "fresh", number))
    chosen = [i for i, s in enumerate(pool) if rng.random() < recipe.grpo.fresh and s.questions]
    seeds = {i: rng.getrandbits(31) for i in chosen}
    if not (chosen := [i for i in chosen if i in places]):
        return {i: pool[i] for i in places}
    loop = replace(env.loop, questioner=policy.questioner(), gate=recipe.reward.gate)
    starts = loop.start([pool[i].initial_query for i in chosen], [seeds[i] for i in chosen])
    states = dict(zip(chosen, starts, strict=True))
    while unfinished := [
        i for i in chosen if len(states[i].dialogue.turns) < len(pool[i].questions)
    ]:
        memories = [witness_memory(env, pool[i], recipe.seed) for i in unfinished]
        states |= zip(
            unfinished,
            loop.round([states[i] for i in unfinished], env.witness, memories),
            strict=True,
        )
    kept = {i: s.dialogue for i, s in states.items() if env.rank(s, str(pool[i].pid)) > 1}
    return {i: pool[i].after(kept[i]) if i in kept else pool[i] for i in places}
