"""Recording in a training's folder which stages have run, and with which settings."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ravel import distributed, formats
from ravel.errors import RavelError
from ravel.evaluation.runner import split_digest
from ravel.evaluation.runs import CONNECTION_OPTIONS
from ravel.files import holds_files, replacing, replacing_folder, short_digest, write_json
from ravel.models.encoders.loading import open_encoder
from ravel.models.training_outputs import TRAINING
from ravel.plugins import source_of
from ravel.progress import note
from ravel.questioners.model import prompt_file
from ravel.training.environment import Environment
from ravel.training.questioner.rewards import reward_function
from ravel.training.recipe import QUESTIONER_STAGES, RETRIEVER_STAGES, STAGES, Recipe, Stage

SFT_EXAMPLES, ROLLOUTS, POOL = "lessons.jsonl", "rollouts.jsonl", "pool.jsonl"

# The file that shows that a stage has begun, and the settings that decide its result.
_STAGES = {
    "irra": ("irra.checkpoint", ()),
    "rde": ("rde.checkpoint", ()),
    "adapt": ("adapt", ()),
    "planner": ("planner.checkpoint", ("planner.", "reward.", "witness.")),
    "lookforward": (SFT_EXAMPLES, ("sft.file", "sft.dialogues", "teacher")),
    "sft": ("sft.checkpoint", ("sft.", "lora.", "questioner.")),
    "selector": ("selector.checkpoint", ("selector.", "sft.", "lora.", "questioner.")),
    "pool": (ROLLOUTS, ("pool.", "witness.", "questioner.", "start")),
    "grpo": (
        "grpo.checkpoint",
        ("grpo.", "reward.", "pool.", "lora.", "witness.", "questioner.", "start"),
    ),
}
# What a finished stage leaves for later ones, besides a folder of its name.
_RESULTS = {"lookforward": [SFT_EXAMPLES], "pool": [POOL], "grpo": ["grpo.checkpoint"]}
_ALL = ("data", "seed", "hold_out", "retriever.model")


class Folder:
    """A training's output folder, which refuses new settings for a stage that has begun.

    The settings of later stages may still change.
    """

    def __init__(self, path: Path, recipe: Recipe, env: Environment) -> None:
        self.path, self._settings = path, _settings(recipe, env)
        self._record: dict[str, Any] = {
            "format": formats.TRAINING.version,
            "settings": {},
            "seconds": {},
        }
        self._record |= {"finished": [], "questioner": None}
        if (path / TRAINING).exists():
            self._record |= formats.TRAINING.read(path / TRAINING)
        elif holds_files(path):
            raise RavelError(f"{path} holds other files, and is no training: choose another --out")
        self._retriever_stages = [stage for stage in RETRIEVER_STAGES if stage in recipe.stages]
        if not self._retriever_stages:
            self._record["retriever"] = env.encoder.name
        for stage, old in self._record["settings"].items():
            begun = self.finished(stage) or (path / _STAGES[stage][0]).exists()
            if begun and (difference := self._difference(stage, old)):
                raise RavelError(
                    f"{path} holds a training with other settings ({difference}): "
                    "choose another --out"
                )

    def finished(self, stage: str) -> bool:
        return stage in self._record["finished"]

    def latest(self, stages: Sequence[str]) -> str | None:
        """Return the last of `stages` that has finished, if any has."""
        return next(filter(self.finished, reversed(stages)), None)

    @property
    def seconds(self) -> dict[str, float]:
        return dict(self._record["seconds"])

    def inherit(self, file: Path) -> None:
        """Copy in another training's checkpoint or rollouts, unless this one has its own."""
        if not (path := self.path / file.name).exists():
            self._write()
            with file.open("rb") as theirs, replacing(path) as ours:
                shutil.copyfileobj(theirs, ours)

    def adopt(self, source: Path, stages: Sequence[Stage]) -> None:
        """Copy in the leading `stages` that another training has finished with these settings."""
        if not (source / TRAINING).exists():
            raise RavelError(f"{source} is not a training's folder")
        theirs = formats.TRAINING.read(source / TRAINING)
        for number, stage in enumerate(stages):
            unlike = "it has not finished that stage"
            if stage in theirs["finished"]:
                unlike = self._difference(stage, theirs["settings"][stage])
            if unlike and not number:
                raise RavelError(f"cannot take the stage {stage} from {source}: {unlike}")
            if unlike:
                return note(f"The stage {stage} is not taken from {source}: {unlike}.")
            if not self.finished(stage):
                note(f"Taking the stage {stage} from {source}.")
                self._record["seconds"][stage] = theirs["seconds"].get(stage, 0)
                with self.running(stage):
                    distributed.on_main(partial(_copy_result, stage, source, self.path))

    @contextmanager
    def running(self, stage: Stage) -> Iterator[None]:
        """Record a stage's settings and its time, and mark it finished if the block succeeds."""
        record, start = self._record, time.monotonic()
        record["settings"][stage] = self._settings_of(stage)
        distributed.barrier()  # until all have read it
        self._write()
        try:
            yield
            record["finished"].append(stage)
            for role, stages in ("retriever", RETRIEVER_STAGES), ("questioner", QUESTIONER_STAGES):
                record[role] = self.latest(stages) or record.get(role)
        finally:
            record["seconds"][stage] = record["seconds"].get(stage, 0) + time.monotonic() - start
            self._write()

    def _difference(self, stage: Stage, old: dict[str, object]) -> str:
        """Name a setting in which a stage would differ from one that had the `old` ones, if any."""
        new = self._settings_of(stage)
        # These are there only if they were given; other keys come with releases.
        given = {
            key
            for key in {*old, *new}
            if key.startswith(("witness.", "teacher.", "reward.function"))
        }
        keys = sorted(key for key in (old.keys() & new) | given if old.get(key) != new.get(key))
        return f"{keys[0]} was {old.get(keys[0])!r}, is now {new.get(keys[0])!r}" if keys else ""

    def _write(self) -> None:
        if distributed.is_main():
            write_json(self.path / TRAINING, self._record)

    def _settings_of(self, stage: Stage) -> dict[str, object]:
        """Pick the settings that decide a stage's result."""
        fitted = {"irra": "finetune.", "rde": "finetune.", "adapt": "adapt."}
        before = STAGES[: STAGES.index(stage) + 1]
        tables = [fitted[name] for name in self._retriever_stages if name in before]
        shared = (
            _ALL
            if stage in RETRIEVER_STAGES
            else (*_ALL, "rounds", "retriever.ranker", "retriever.precision")
        )
        starts = (*shared, *tables, *_STAGES[stage][1])
        if stage == "lookforward" and "teacher.name" in self._settings:
            starts += ("witness.",)
        kept = {key: value for key, value in self._settings.items() if key.startswith(starts)}
        return kept | {
            "retriever stages": [name for name in self._retriever_stages if name in before]
        }


def _copy_result(stage: Stage, source: Path, out: Path) -> None:
    if (source / stage).is_dir():
        with replacing_folder(out / stage) as draft:
            shutil.copytree(source / stage, draft, dirs_exist_ok=True)
    for name in _RESULTS.get(stage, ()):
        with (source / name).open("rb") as theirs, replacing(out / name) as ours:
            shutil.copyfileobj(theirs, ours)


def flattened(recipe: Recipe) -> dict[str, Any]:
    """Flatten a recipe into one dictionary, with keys such as `grpo.beta`."""
    flat: dict[str, Any] = {}
    for name, table in recipe.model_dump(mode="json").items():
        inner = isinstance(table, dict)
        flat |= {f"{name}.{key}": value for key, value in table.items()} if inner else {name: table}
    return flat


def _settings(recipe: Recipe, env: Environment) -> dict[str, object]:
    """Collect the settings that a resumed training must match.

    Files are recorded by their digests, so they may move but not change.
    """
    settings = {
        key: v
        for key, v in flattened(recipe).items()
        if key.rpartition(".")[2] not in CONNECTION_OPTIONS
    }
    del settings["dataset"]
    files = {"sft.file": recipe.sft.file, "pool.file": recipe.pool.file}
    for key, path in (files | {"questioner.prompt": prompt_file(recipe.questioner.prompt)}).items():
        if path:
            settings[key] = short_digest(path)
    if name := recipe.reward.function:
        source = source_of(reward_function(name))
        settings["reward.function"] = f"{name} {short_digest(source) if source else ''}"
    return settings | {
        "data": split_digest(env.split),
        "retriever.model": open_encoder(recipe.retriever.model).fingerprint,
        "start": "sft" if "sft" in recipe.stages else "questioner.model",
    }
