"""A training's folder: which stages have run in it, and with which settings."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ravel.errors import RavelError, blaming
from ravel.evaluation.runner import split_digest
from ravel.files import holds_files, write_json
from ravel.models.adapted import open_encoder
from ravel.models.trained import FORMAT, TRAINING, read_versioned
from ravel.questioners.model import prompt_file
from ravel.training.recipe import Recipe, Stage
from ravel.training.world import World

LESSONS, ROLLOUTS, POOL = "lessons.jsonl", "rollouts.jsonl", "pool.jsonl"

# The file that shows that a stage has begun, and the settings that decide its result.
_STAGES = {
    "adapt": ("adapt", ()),
    "lookforward": (LESSONS, ("sft.file", "sft.dialogues")),
    "sft": ("sft.checkpoint", ("sft.", "lora.", "questioner.")),
    "pool": (ROLLOUTS, ("pool.", "witness.", "questioner.", "start")),
    "grpo": (
        "grpo.checkpoint",
        ("grpo.", "reward.", "pool.", "lora.", "witness.", "questioner.", "start"),
    ),
}
_ALL = ("data", "seed", "rounds", "hold_out", "retriever.", "adapt")
_WHERE = (".device", ".url", ".key_env", ".concurrency", ".timeout", ".retries")  # may change


class Folder:
    """A stage that has begun keeps its settings. Those of later stages may still change."""

    def __init__(self, path: Path, recipe: Recipe, world: World) -> None:
        self.path, self._settings = path, _settings(recipe, world)
        self._record: dict[str, Any] = {"format": FORMAT, "settings": {}, "seconds": {}}
        self._record |= {"finished": [], "questioner": None}
        if (path / TRAINING).exists():
            self._record |= read_versioned(path / TRAINING)
        elif holds_files(path):
            raise RavelError(f"{path} holds other files, and is no training: choose another --out")
        if "adapt" not in recipe.stages:
            self._record["retriever"] = world.encoder.name
        for stage, old in self._record["settings"].items():
            if self.finished(stage) or (path / _STAGES[stage][0]).exists():
                new = self._deciding(stage)
                for key in sorted(key for key in old if old[key] != new.get(key)):
                    raise RavelError(
                        f"{path} holds a training with other settings ({key} was {old[key]!r}, "
                        f"is now {new.get(key)!r}): choose another --out"
                    )

    def finished(self, stage: str) -> bool:
        return stage in self._record["finished"]

    @property
    def seconds(self) -> dict[str, float]:
        return dict(self._record["seconds"])

    @contextmanager
    def running(self, stage: Stage) -> Iterator[None]:
        record, start = self._record, time.monotonic()
        record["settings"][stage] = self._deciding(stage)
        write_json(self.path / TRAINING, record)
        try:
            yield
            record["finished"].append(stage)
            if role := {"adapt": "retriever", "sft": "questioner", "grpo": "questioner"}.get(stage):
                record[role] = stage
        finally:
            record["seconds"][stage] = record["seconds"].get(stage, 0) + time.monotonic() - start
            write_json(self.path / TRAINING, record)

    def _deciding(self, stage: str) -> dict[str, object]:
        starts = (*_ALL, *_STAGES[stage][1])
        return {key: value for key, value in self._settings.items() if key.startswith(starts)}


def flattened(recipe: Recipe) -> dict[str, Any]:
    """With keys such as `grpo.beta`."""
    flat: dict[str, Any] = {}
    for name, table in recipe.model_dump(mode="json").items():
        inner = isinstance(table, dict)
        flat |= {f"{name}.{key}": value for key, value in table.items()} if inner else {name: table}
    return flat


def _settings(recipe: Recipe, world: World) -> dict[str, object]:
    """Files count by what they hold, so that they can move and cannot change."""
    settings = {key: v for key, v in flattened(recipe).items() if not key.endswith(_WHERE)}
    del settings["dataset"]
    files = {"sft.file": recipe.sft.file, "pool.file": recipe.pool.file}
    for key, path in (files | {"questioner.prompt": prompt_file(recipe.questioner.prompt)}).items():
        if path:
            with blaming(path), path.open("rb") as file:
                settings[key] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return settings | {
        "data": split_digest(world.split),
        "retriever.model": open_encoder(recipe.retriever.model).fingerprint,
        "adapted": "adapt" in recipe.stages,
        "start": "sft" if "sft" in recipe.stages else "questioner.model",
    }
