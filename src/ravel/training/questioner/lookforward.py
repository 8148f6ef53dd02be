"""The cold start's supervision: at each round, the recorded question whose answer ranks best."""

from collections.abc import Sequence
from itertools import chain, islice

from ravel.datasets.records import Query
from ravel.dialogue import Turn, clean_answer, retrieval_text
from ravel.dialogue.conduct import screen
from ravel.dialogue.loop import TOP_K
from ravel.training.environment import Environment
from ravel.training.questioner.sft_examples import SftExample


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
