"""One person's search: the round, with the person as the witness."""

from dataclasses import dataclass, replace

from ravel.dialogue import Dialogue, Loop, State, Turn
from ravel.errors import RavelError
from ravel.questioners.planner import Planner
from ravel.ranking.grounding import Grounding

MAX_TEXT = 2_000  # characters in a description or an answer
MAX_ROUNDS = 200
_TRIES = 3  # of a questioner whose questions are refused, before the planner asks instead


@dataclass(frozen=True)
class Result:
    """A candidate for a person to check. The score orders one ranking; it is no probability."""

    path: str
    score: float


class Search:
    """Made by `Gallery.search`. It searches the gallery as it was at that moment."""

    def __init__(self, loop: Loop, grounding: Grounding, description: str) -> None:
        self._loop, self._grounding = loop, grounding
        (state,) = loop.start([_checked(description, "description")], [0])
        if not any(character.isalnum() for character in state.dialogue.description):
            cause = (
                f"Ravel does not search by {state.left_out[0]}" if state.left_out else "it is empty"
            )
            raise RavelError(f"describe clothing, carried things or the scene: {cause}")
        self._steps = [(state, self._ask(state))]

    @property
    def question(self) -> str | None:
        """What to answer next, or None when nothing is worth asking."""
        return self._steps[-1][1]

    @property
    def round(self) -> int:
        """The number of answers given."""
        return len(self._steps) - 1

    @property
    def dialogue(self) -> Dialogue:
        return self._state.dialogue

    @property
    def understood(self) -> list[str]:
        """The facts read so far, such as `a red top`, `no hat` and `maybe blue shoes`."""
        return [str(fact) for fact in self._grounding.read(self.dialogue).facts]

    @property
    def left_out(self) -> tuple[str, ...]:
        """The topics that were cut from the latest text, because Ravel does not search by them."""
        return self._state.left_out

    def answer(self, text: str) -> None:
        """Answer the question, or with no question pending, add whatever else comes to mind."""
        if self.round >= MAX_ROUNDS:
            raise RavelError(f"a search takes at most {MAX_ROUNDS} answers")
        turn = Turn(self.question or "", _checked(text, "answer"))
        (state,) = self._loop.tell([self._state], [turn])
        self._steps.append((state, self._ask(state)))

    def skip(self) -> None:
        self.answer("")

    def undo(self) -> None:
        """Take back the latest answer. Before the first, this does nothing."""
        if self.round:
            self._steps.pop()

    def results(self, count: int = 10) -> list[Result]:
        """The best candidates, best first."""
        paths, scores = self._loop.items.paths, self._state.scores
        return [Result(paths[i], float(scores[i])) for i in self._state.best(count)]

    @property
    def _state(self) -> State:
        return self._steps[-1][0]

    def _ask(self, state: State) -> str | None:
        """A person never sees a question that the gate or conduct refuses."""
        planning = replace(self._loop, questioner=Planner(self._grounding))
        for attempt, loop in enumerate([*[self._loop] * _TRIES, planning]):
            (question,) = loop.ask([State(state.dialogue, state.scores, attempt)])
            if question is None or not question.invalid:
                return question.text if question else None
        return None


def _checked(text: str, name: str) -> str:
    if len(text) > MAX_TEXT:
        raise RavelError(f"the {name} is over {MAX_TEXT:,} characters")
    return text
