"""Reading and writing a run's folder: its settings, its episodes and its metrics."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from ravel import distributed, formats
from ravel.dialogue import Turn
from ravel.errors import RavelError
from ravel.evaluation.metrics import Doubles, best_log_rank_integral, interval, per_query
from ravel.files import holds_files, only_writer, read_lines, write_json
from ravel.reading.reader import says_unknown

# Options that say how a model is reached, not which it is: a resume may change them.
CONNECTION_OPTIONS = ("device", "url", "key_env", "concurrency", "timeout", "retries")
DIALOGUES = "dialogues.jsonl"


class Episode(BaseModel):
    """One query's dialogue, with its ranks and candidates at round 0 and each round after it.

    `spent` is its share of its batch's seconds, requests, tokens and dollars.
    """

    key: str
    identity: str
    image: str
    description: str
    turns: list[Turn]
    ranks: list[int]
    ap: list[float]
    inp: list[float]
    candidates: list[list[str]]
    spent: dict[str, float]


@dataclass(frozen=True)
class Run:
    """An evaluation's settings and episodes."""

    folder: Path
    settings: dict[str, Any]
    episodes: Sequence[Episode]

    @cached_property
    def values(self) -> dict[str, Doubles]:
        """Compute each metric for each query: [queries, rounds + 1], and `bri` [queries]."""
        ranks, ap, inp = (
            [getattr(e, name) for e in self.episodes] for name in ("ranks", "ap", "inp")
        )
        return per_query(ranks, ap, inp) | {"bri": best_log_rank_integral(ranks)}

    @cached_property
    def choices(self) -> dict[str, object]:
        """The settings that decide the result, with each option under a key of its own."""
        flat: dict[str, object] = {}
        for name, setting in self.settings.items():
            if isinstance(value := _without_connection_options(setting), dict):
                flat |= {f"{name.removesuffix('_options')}.{k}": v for k, v in value.items()}
            elif name not in ("format", "dataset"):
                flat[name] = value
        return flat

    def metrics(self) -> dict[str, Any]:
        """Aggregate the episodes into the content of `metrics.json`."""
        identities = [episode.identity for episode in self.episodes]
        means = {name: values.mean(axis=0) for name, values in self.values.items()}
        bounds = {name: interval(values, identities) for name, values in self.values.items()}
        names = [name for name in means if name != "bri"]
        turns = [turn for episode in self.episodes for turn in episode.turns]
        answers = [turn.answer for turn in turns if not turn.invalid]
        spent = {name: sum(e.spent[name] for e in self.episodes) for name in self.episodes[0].spent}
        return {
            "format": formats.RUN.version,
            "queries": len(self.episodes),
            "bri": float(means["bri"]),
            "bri_interval": bounds["bri"].tolist(),
            "rounds": [
                {name: float(means[name][t]) for name in names}
                | {"intervals": {name: bounds[name][:, t].tolist() for name in names}}
                for t in range(self.settings["rounds"] + 1)
            ],
            "questions": len(turns),
            "invalid_rate": _percent([bool(turn.invalid) for turn in turns]),
            "invalid_reasons": dict(Counter(turn.invalid for turn in turns if turn.invalid)),
            "dont_know_rate": _percent([says_unknown(answer) for answer in answers]),
            **{name: round(total, 4) for name, total in spent.items()},
        }


def read_run(folder: Path) -> Run:
    """Read a finished run from its folder."""
    settings = _read_settings(folder)
    if not (folder / "metrics.json").exists():
        raise RavelError(f"{folder} is not finished: run the same `ravel evaluate` again")
    episodes = read_lines(folder / DIALOGUES, Episode)
    return Run(folder, settings, sorted(episodes, key=lambda episode: episode.key))


def check_settings(folder: Path, settings: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but a run with these settings. Its `limit` may grow."""
    if (folder / "settings.json").exists():
        old = _read_settings(folder)
        for name, value in json.loads(json.dumps(settings)).items():
            if name == "limit" and old.get(name) and (value is None or value > old[name]):
                continue
            if _without_connection_options(old.get(name)) != _without_connection_options(value):
                raise RavelError(
                    f"{folder} holds a run with other settings ({name} was {old.get(name)!r}, "
                    f"is now {value!r}): choose another --out"
                )
    elif holds_files(folder):
        raise RavelError(f"{folder} holds other files, and is not a run: choose another --out")


@contextmanager
def writing_run(folder: Path, settings: dict[str, Any]) -> Iterator[None]:
    """Lock a run's folder and record its settings, refusing a folder that holds other ones."""
    path = folder / "settings.json"
    with only_writer(folder):
        distributed.on_main(lambda: check_settings(folder, settings))
        distributed.on_main(lambda: _record_settings(path, settings))
        try:
            yield
        finally:
            if distributed.is_main() and list(folder.glob("[!.]*")) == [path]:
                path.unlink()  # nothing was done: let the settings change


def _record_settings(path: Path, settings: dict[str, Any]) -> None:
    if path.exists() and _read_settings(path.parent).get("limit") != settings.get("limit"):
        path.with_name("metrics.json").unlink(missing_ok=True)  # the run is unfinished again
    write_json(path, {"format": formats.RUN.version, **settings})


def _without_connection_options(setting: object) -> object:
    if isinstance(setting, dict):
        return {name: value for name, value in setting.items() if name not in CONNECTION_OPTIONS}
    return setting


def _read_settings(folder: Path) -> dict[str, Any]:
    path = folder / "settings.json"
    if not path.exists():
        raise RavelError(f"{folder} is not a run: it has no settings.json")
    return formats.RUN.read(path)


def _percent(flags: list[bool]) -> float:
    return 100 * float(np.mean(flags)) if flags else 0.0
