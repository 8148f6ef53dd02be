"""Playing a split's queries through the one round, and noting where the target stands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ravel.datasets.records import Query, Split
from ravel.dialogue import Floats, Loop, Memory, State, Witness, derive_seed
from ravel.dialogue.loop import TOP_K
from ravel.evaluation.metrics import Standing, standing
from ravel.evaluation.runs import Episode
from ravel.progress import progress
from ravel.questioners.controls import FixedQuestioner
from ravel.ranking.fusion import fuse


@dataclass(frozen=True)
class Evaluator:
    """`base` gives a query's scores under the transfer protocol's base model."""

    split: Split
    loop: Loop
    witness: Witness
    seed: int
    base: Callable[[Query], Floats] | None = None

    def play(self, queries: Sequence[Query], rounds: int) -> list[Episode]:
        states, memories = self._start(queries)
        history = [self._look(queries, states)]
        for done in range(rounds):
            going = [i for i, state in enumerate(states) if len(state.dialogue.turns) == done]
            if going:  # a questioner that has stopped is not asked again
                pending = ([states[i] for i in going], [memories[i] for i in going])
                after = self.loop.round(pending[0], self.witness, pending[1])
                for i, state in zip(going, after, strict=True):
                    states[i] = state
            history.append(self._look(queries, states))
        return [
            Episode(
                key=query.key,
                identity=query.identity,
                image=str(query.image),
                description=state.dialogue.description,
                turns=list(state.dialogue.turns),
                ranks=[place.rank for place, _ in seen],
                ap=[place.ap for place, _ in seen],
                inp=[place.inp for place, _ in seen],
                candidates=[paths for _, paths in seen],
                spent={},
            )
            for query, state, *seen in zip(queries, states, *history, strict=True)
        ]

    def best_order(self, queries: Sequence[Query], pool: Sequence[str], rounds: int) -> list[str]:
        """Greedily, the questions from `pool` that give these queries the lowest mean log rank."""
        states, memories = self._start(queries)
        fixed = FixedQuestioner()
        loop = replace(self.loop, questioner=fixed)
        order: list[str] = []
        with progress("Choosing the fixed order", rounds * len(pool)) as advance:
            for _ in range(min(rounds, len(pool))):
                best: tuple[float, str, list[State]] | None = None
                for question in pool:
                    if question not in order:
                        fixed.questions = [*order, question]
                        after = loop.round(states, self.witness, memories)
                        ranks = [place.rank for place, _ in self._look(queries, after)]
                        cost = float(np.log(ranks).mean())
                        if not after[0].dialogue.turns[-1].invalid and (not best or cost < best[0]):
                            best = (cost, question, after)
                    advance(1)
                if best is None:
                    break
                order.append(best[1])
                states = best[2]
        return order

    def _start(self, queries: Sequence[Query]) -> tuple[list[State], list[Memory]]:
        seeds = [derive_seed(self.seed, "questioner", query.key) for query in queries]
        memories = [query.remembered(self.seed) for query in queries]
        return self.loop.start([query.description for query in queries], seeds), memories

    def _look(
        self, queries: Sequence[Query], states: Sequence[State]
    ) -> list[tuple[Standing, list[str]]]:
        """The base model moves the target's standing, never the candidates that are shown."""
        return [
            (
                standing(
                    fuse(state.scores, self.base(query)) if self.base else state.scores,
                    self.split.identities == query.identity,
                ),
                [self.loop.items.paths[i] for i in state.best(TOP_K)],
            )
            for query, state in zip(queries, states, strict=True)
        ]
