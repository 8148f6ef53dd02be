"""Importing the authors' file `training_conversations-c4.json` as SFT examples.

Only the dialogue is taken from each prompt: training and use share the prompt of the recipe.
"""

import re
from pathlib import Path

from pydantic import BaseModel, Field

from ravel.datasets.readers import read_rows
from ravel.dialogue import Dialogue, Turn
from ravel.dialogue.conduct import screen
from ravel.dialogue.loop import TOP_K
from ravel.errors import RavelError
from ravel.files import append_lines, resume_lines
from ravel.progress import progress
from ravel.training.environment import Environment
from ravel.training.questioner.sft_examples import QueryExamples, SftExample

_BATCH = 64
_TRANSCRIPT = re.compile(
    r"^\[Conversation\] Witness: (.*?)(?:\n\n(?!.*^Witness: )|\Z)", re.S | re.M
)


class _Message(BaseModel):
    value: str


class _Conversation(BaseModel):
    id: str
    conversations: list[_Message] = Field(min_length=2, max_length=2)
    description: str


def read_conversations(env: Environment, path: Path) -> list[tuple[Dialogue, str, str]]:
    """Read each dialogue with its retrieval text and next question. Skip held-out identities."""
    train = {record.identity for record in env.dataset.records if record.split == "train"}
    in_split, kept = {record.identity for record in env.split.records}, []
    for number, row in enumerate(read_rows(path, _Conversation), 1):
        prompt, question = (message.value for message in row.conversations)
        identity, found = row.id.rpartition("_")[0], _TRANSCRIPT.search(prompt)
        if identity not in train:
            cause = f"{row.id} is of no train identity of {env.dataset.source}"
            raise RavelError(f"{path}: record {number}: {cause}")
        if not found:
            raise RavelError(
                f"{path}: record {number}: its prompt has no `[Conversation] Witness:`"
            )
        description, *exchanges = found[1].strip().split("\nYou: ")
        turns = tuple(Turn(*exchange.partition("\nWitness: ")[::2]) for exchange in exchanges)
        if identity in in_split and not screen(question)[1]:
            kept.append((Dialogue(description, turns), row.description, question))
    if not kept:
        raise RavelError(f"{path} holds no conversation to train on")
    return kept


def import_sft_examples(env: Environment, source: Path, path: Path) -> None:
    """Convert the authors' conversations in `source` to SFT examples, appended to `path`.

    The candidates are retrieved with the file's own text, and never taken from its `image`.
    """
    rows = read_conversations(env, source)
    done = len(resume_lines(path, QueryExamples))
    with progress("Retrieving candidates", len(rows) - done) as advance:
        for start in range(done, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            states = env.loop.start([text for _, text, _ in batch], [0] * len(batch))
            examples = [
                SftExample(
                    dialogue=dialogue, candidates=state.best(TOP_K).tolist(), question=question
                )
                for (dialogue, _, question), state in zip(batch, states, strict=True)
            ]
            append_lines(
                path,
                (QueryExamples(key=str(i), examples=[e]) for i, e in enumerate(examples, start)),
            )
            advance(len(batch))
