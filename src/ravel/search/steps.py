"""Reading a search's list of steps as the exchanges that its person saw."""

from collections.abc import Sequence

from ravel.dialogue import Turn
from ravel.reading.questions import edit_question
from ravel.search.saved import SearchRecord, Step


def actions(steps: Sequence[Step]) -> list[list[Step]]:
    """Group steps by the action that made them, which one undo takes back."""
    groups: list[list[Step]] = []
    for step in steps:
        if step.spoken and groups:
            groups[-1].append(step)
        else:
            groups.append([step])
    return groups


def as_one_action(steps: Sequence[Step]) -> list[Step]:
    """Join steps, so that one undo takes them all back."""
    return [step.model_copy(update={"spoken": place > 0}) for place, step in enumerate(steps)]


def transcript(record: SearchRecord) -> list[Turn]:
    """List each question and answer as they were given, with times and picks."""
    turns = []
    for step in record.steps:
        if step.kind == "answer":
            turns.append(Turn(step.question or "", step.typed or step.text))
        elif step.kind == "edit" and step.text:
            turns.append(Turn(edit_question(step.about), step.text))
    return turns
