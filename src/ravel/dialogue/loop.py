"""The round that every use of Ravel runs: observe, ask, gate, answer, rank again.

`ask` and `tell` are its two halves, so that a live search can wait for a person between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue.conduct import screen
from ravel.dialogue.gate import why_invalid
from ravel.dialogue.records import (
    Candidates,
    Dialogue,
    Floats,
    Items,
    Memory,
    Observation,
    Turn,
    derive_seed,
    take_rows,
)
from ravel.dialogue.roles import Questioner, Ranker, Witness
from ravel.errors import RavelError
from ravel.threads import one_thread

TOP_K = 4  # the candidates that the paper's questioner sees


@dataclass(frozen=True, eq=False)
class State:
    """A dialogue and every item's score [N].

    `left_out` names the topics that the conduct rules cut from the latest text.
    """

    dialogue: Dialogue
    scores: Floats
    seed: int
    left_out: tuple[str, ...] = ()

    def best(self, count: int) -> NDArray[np.intp]:
        """Return the indexes of the `count` best items, best first. Ties keep gallery order.

        An item whose score is minus infinity has been ruled out.
        """
        count = min(count, int(np.count_nonzero(self.scores > -np.inf)))
        if count <= 0:
            return np.empty(0, np.intp)
        near = np.flatnonzero(self.scores >= np.partition(self.scores, -count)[-count])
        return near[np.argsort(-self.scores[near], kind="stable")[:count]]


@dataclass(frozen=True)
class Question:
    """A questioner's question, with the reason if the gate refuses it."""

    text: str
    invalid: str | None = None


@dataclass(frozen=True)
class Loop:
    """Runs batches of dialogues over one set of items, with a ranker and a questioner."""

    items: Items
    ranker: Ranker
    questioner: Questioner
    gate: bool = True

    def start(self, descriptions: Sequence[str], seeds: Sequence[int]) -> list[State]:
        """Rank the items for each first description."""
        screened = [screen(description) for description in descriptions]
        dialogues = [Dialogue(text) for text, _ in screened]
        return [
            State(dialogue, scores, seed, left_out)
            for dialogue, scores, seed, (_, left_out) in zip(
                dialogues, self._score(dialogues), seeds, screened, strict=True
            )
        ]

    def restore(self, dialogues: Sequence[Dialogue], seeds: Sequence[int]) -> list[State]:
        """Rebuild the states that these dialogues have reached."""
        screened = [
            replace(
                dialogue,
                description=screen(dialogue.description)[0],
                turns=tuple(replace(t, answer=screen(t.answer)[0]) for t in dialogue.turns),
            )
            for dialogue in dialogues
        ]
        return list(map(State, screened, self._score(screened), seeds))

    def observe(self, state: State) -> Observation:
        """Build what the questioner may see of a state: the dialogue and the best candidates."""
        best = state.best(getattr(self.questioner, "looks_at", TOP_K))
        paths = tuple(self.items.paths[i] for i in best.tolist())
        arrays = take_rows(self.items.arrays, best)
        candidates = Candidates(paths, self.items.vectors[best], state.scores[best], arrays)
        seed = derive_seed(state.seed, len(state.dialogue.turns))
        return Observation(state.dialogue, candidates, seed)

    def ask(self, states: Sequence[State]) -> list[Question | None]:
        """Return each state's next question with the gate's verdict, or None to stop."""
        with one_thread():
            texts = self.questioner.ask([self.observe(state) for state in states])
        _expect_texts("questioner", texts, len(states), str | None)
        return [
            None if text is None else Question(text, self._verdict(text, state.dialogue))
            for text, state in zip(texts, states, strict=True)
        ]

    def tell(self, states: Sequence[State], turns: Sequence[Turn | None]) -> list[State]:
        """Add a turn to each state and rank again. None leaves a state as it is."""
        told = list(states)
        for i, (state, turn) in enumerate(zip(states, turns, strict=True)):
            if turn is not None:
                answer, left_out = screen(turn.answer)
                history = (*state.dialogue.turns, replace(turn, answer=answer))
                dialogue = replace(state.dialogue, turns=history)
                told[i] = replace(state, dialogue=dialogue, left_out=left_out)
        answered = [i for i, turn in enumerate(turns) if turn is not None and not turn.invalid]
        for i, scores in zip(
            answered, self._score([told[i].dialogue for i in answered]), strict=True
        ):
            told[i] = replace(told[i], scores=scores)
        return told

    def round(
        self, states: Sequence[State], witness: Witness, memories: Sequence[Memory]
    ) -> list[State]:
        """Run one whole round. An invalid question spends it and never reaches the witness."""
        questions = self.ask(states)
        valid = {i: q.text for i, q in enumerate(questions) if q and not q.invalid}
        replies = witness.answer([memories[i] for i in valid], [*valid.values()]) if valid else []
        _expect_texts("witness", replies, len(valid), str)
        answers = dict(zip(valid, replies, strict=True))
        turns = [
            Turn(q.text, answers.get(i, ""), q.invalid) if q else None
            for i, q in enumerate(questions)
        ]
        return self.tell(states, turns)

    def _verdict(self, question: str, dialogue: Dialogue) -> str | None:
        reason = why_invalid(question, dialogue.questions) if self.gate else None
        return reason or ("conduct" if screen(question)[1] else None)

    def _score(self, dialogues: Sequence[Dialogue]) -> Floats:
        shape = (len(dialogues), len(self.items.paths))
        if not dialogues:
            return np.empty(shape, np.float32)
        with one_thread():
            scores = np.asarray(self.ranker.score(dialogues), np.float32)
        if scores.shape != shape:
            raise RavelError(f"the ranker gave scores of shape {scores.shape}, not {shape}")
        if np.isnan(scores).any():
            raise RavelError("the ranker gave a score that is not a number")
        return scores


def _expect_texts(role: str, texts: object, count: int, kind: object) -> None:
    """Check what a role returned. It can be a user's code, so the error names the role."""
    if not (
        isinstance(texts, list | tuple)
        and len(texts) == count
        and all(isinstance(text, kind) for text in texts)  # type: ignore[arg-type]
    ):
        raise RavelError(f"the {role} must return a list of {count} texts, not {texts!r:.200}")
