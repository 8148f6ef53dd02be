"""The training loop that the stages share, with its checkpoints and its log of each step."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

import torch
from torch.utils.tensorboard.writer import SummaryWriter

from ravel import distributed, formats
from ravel.errors import RavelError
from ravel.files import replacing
from ravel.models.llm.local.lora import Lora
from ravel.progress import LOG_SECONDS, note, progress
from ravel.training.recipe import GrpoConfig, SftConfig

CHECKPOINT_SECONDS = 30
WORK_FOR_EACH_SAVE = 20  # a checkpoint that is slow to save waits this many times as long

StepMetrics = dict[str, Any]  # a step's numbers, and under `questions` some of what it sampled


class Resumable(Protocol):
    """Anything whose training state can be saved in a checkpoint and loaded again."""

    def state(self) -> dict[str, Any]: ...

    def load(self, saved: dict[str, Any]) -> None: ...


class Optimiser:
    """An AdamW optimiser for a questioner's LoRA adapter, with gradient clipping."""

    def __init__(self, lora: Lora, settings: SftConfig | GrpoConfig) -> None:
        self.lora, self._settings = lora, settings
        self._weights = [*lora.weights.values()]
        self.adam = torch.optim.AdamW(
            self._weights, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        for weight in self._weights:  # AdamW skips a missing gradient, but not one of zero
            weight.grad = torch.zeros_like(weight)

    def state(self) -> dict[str, Any]:
        return {"weights": self.lora.snapshot(), "adam": self.adam.state_dict()}

    def load(self, saved: dict[str, Any]) -> None:
        self.lora.restore(saved["weights"])
        self.adam.load_state_dict(saved["adam"])

    def update(self, rate: float = 1) -> float:
        """Take a step at `rate` times the learning rate, and return the unclipped gradient norm."""
        distributed.sum_gradients(self._weights)
        norm = float(torch.nn.utils.clip_grad_norm_(self._weights, self._settings.max_grad_norm))
        if not math.isfinite(norm):
            raise RavelError("training diverged: start again with a lower learning_rate")
        self.adam.param_groups[0]["lr"] = rate * self._settings.learning_rate
        self.adam.step()
        self.adam.zero_grad(set_to_none=False)
        return norm


def cosine_schedule(step: int, steps: int, warmup: float) -> float:
    """Return a step's share of the learning rate: a linear warm-up, then a cosine decay."""
    rising = math.ceil(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def run_steps(
    stage: str, out: Path, learner: Resumable, total: int, step: Callable[[int], StepMetrics]
) -> list[StepMetrics]:
    """Run a stage's steps from its last checkpoint on, and return the metrics of every step.

    A step must depend on its number and the weights alone: then a resumed run is the same run.
    """
    path, history = checkpoint_path(out, stage), []
    if path.exists():
        saved = read_checkpoint(path)
        learner.load(saved)
        history = saved["history"]
        note(f"Resuming {stage.upper()} after {len(history):,} steps.")
    done = shown = len(history)
    save_at, show_at = time.monotonic() + CHECKPOINT_SECONDS, 0.0
    with (
        SummaryWriter(out / "logs" / stage, purge_step=0, flush_secs=10)
        if distributed.is_main()
        else nullcontext() as board,
        progress(stage.upper(), total - done) as advance,
    ):
        for number, record in enumerate(history):  # the checkpoint is the truth, not an old log
            _log(board, stage, number, record)
        for number in range(done, total):
            start = time.monotonic()
            history.append(step(number))
            now, last = time.monotonic(), number == total - 1
            history[-1]["seconds"] = now - start
            _log(board, stage, number, history[-1])
            if now >= show_at or last:
                note(f"{stage.upper()} step {number + 1:,}: {_line(history[shown:])}")
                shown, show_at = len(history), now + LOG_SECONDS
            if distributed.is_main() and (now >= save_at or last):
                _save(path, learner, history)
                save_at = now + max(
                    CHECKPOINT_SECONDS, WORK_FOR_EACH_SAVE * (time.monotonic() - now)
                )
            advance(1)
    return history


def checkpoint_path(out: Path, stage: str) -> Path:
    return out / f"{stage}.checkpoint"


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        saved = dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception:  # zip, pickle and torch each have their own
        raise RavelError(f"{path} is damaged: delete it to run its stage again") from None
    formats.TRAINING.check(saved.get("format"), path)
    return saved


def _save(path: Path, learner: Resumable, history: list[StepMetrics]) -> None:
    with replacing(path) as file:
        try:
            torch.save(
                {"format": formats.TRAINING.version, "history": history, **learner.state()}, file
            )
        except RuntimeError as error:  # which is how torch reports a full disk
            raise RavelError(f"cannot write {path}: {error.__context__ or error}") from None


def _log(board: SummaryWriter | None, stage: str, number: int, record: StepMetrics) -> None:
    if board is None:
        return
    for name, value in record.items():
        if name == "questions":  # indented, Markdown shows it as it is
            board.add_text(f"{stage}/{name}", "\n".join(f"    {q!r}" for q in value), number)
        else:
            board.add_scalar(f"{stage}/{name}", value, number)


def _line(records: list[StepMetrics]) -> str:
    """Summarise several steps as one line of mean metrics, with a sampled question."""
    shown = ("loss", "reward", "kl", "valid", "unique", "top_4")
    names = [name for name in shown if all(name in record for record in records)]
    means = ", ".join(f"{name} {fmean(r[name] for r in records):.3f}" for name in names)
    return means + "".join(f", asked {q!r}" for q in records[-1].get("questions", ())[:1])
