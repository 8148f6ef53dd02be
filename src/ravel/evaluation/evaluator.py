"""Playing a split's queries through the dialogue loop, and recording the target's rank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ravel.datasets.records import Query, Split
from ravel.dialogue import Floats, Loop, Memory, State, Witness, derive_seed
from ravel.dialogue.loop import TOP_K
from ravel.evaluation.metrics import RankMetrics, rank_metrics
from ravel.evaluation.runs import Episode
from ravel.progress import progress
from ravel.questioners.controls import FixedQuestioner
from ravel.ranking.fusion import fuse


@dataclass(frozen=True)
class Evaluator:
    """Plays queries against a simulated witness, and measures the ranking after each round.

    `base` gives a query's scores under the transfer protocol's base model.
    """

    split: Split
    loop: Loop
    witness: Witness
    seed: int
    base: Callable[[Query], Floats] | None = None

    def play(self, queries: Sequence[Query], rounds: int) -> list[Episode]:
        """Play a batch of queries for `rounds` rounds, and return an episode for each."""
        states, memories = self._start(queries)
        history = [self._measure(queries, states)]
        for done in range(rounds):
            active = [i for i, state in enumerate(states) if len(state.dialogue.turns) == done]
            if active:  # a questioner that has stopped is not asked again
                pending = ([states[i] for i in active], [memories[i] for i in active])
                after = self.loop.round(pending[0], self.witness, pending[1])
                for i, state in zip(active, after, strict=True):
                    states[i] = state
            history.append(self._measure(queries, states))
        return [
            Episode(
                key=query.key,
                identity=query.identity,
                image=str(query.image),
                description=state.dialogue.description,
                turns=list(state.dialogue.turns),
                ranks=[metrics.rank for metrics, _ in measured],
                ap=[metrics.ap for metrics, _ in measured],
                inp=[metrics.inp for metrics, _ in measured],
                candidates=[paths for _, paths in measured],
                spent={},
            )
            for query, state, *measured in zip(queries, states, *history, strict=True)
        ]

    def best_order(self, queries: Sequence[Query], pool: Sequence[str], rounds: int) -> list[str]:
        """Greedily choose the questions from `pool` that give the lowest mean log rank."""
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
                        ranks = [metrics.rank for metrics, _ in self._measure(queries, after)]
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

    def _measure(
        self, queries: Sequence[Query], states: Sequence[State]
    ) -> list[tuple[RankMetrics, list[str]]]:
        """Measure each state's ranking, and list its best candidates.

        The base model changes the metrics, never the candidates.
        """
        return [
            (
                rank_metrics(
                    fuse(state.scores, self.base(query)) if self.base else state.scores,
                    self.split.identities == query.identity,
                ),
                [self.loop.items.paths[i] for i in state.best(TOP_K)],
            )
            for query, state in zip(queries, states, strict=True)
        ]
