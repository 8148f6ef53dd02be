"""From a name or a path to an encoder of the right kind."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter

from ravel import formats
from ravel.errors import error_context
from ravel.models.encoders.adapted import HEADS, AdaptedEncoder, FittedSlot
from ravel.models.encoders.base import DEFAULT_ENCODER, DualEncoder, Encoder
from ravel.models.training_outputs import RETRIEVER, SETTINGS, resolve
from ravel.models.weights import digest_of

if TYPE_CHECKING:
    from ravel.models.encoders.reid.checkpoints import ReidTowers

Precision = Literal["exact", "quick", "fast"]
_PUBLISHED = ("best.pth", "checkpoint.pth")


class ReidEncoder(DualEncoder):
    """An IRRA or RDE retriever, whose weights are in `file`."""

    def __init__(self, name: str, file: Path, device: str | None) -> None:
        super().__init__(name, device)
        self._file = file

    @cached_property
    def fingerprint(self) -> str:
        shaping = (self._file.with_name(name) for name in (SETTINGS, "configs.yaml"))
        return digest_of([self._file, *filter(Path.is_file, shaping)])

    @cached_property
    def _towers(self) -> "ReidTowers":  # type: ignore[override]
        from ravel.models.encoders.reid.checkpoints import (
            ReidTowers,  # torch takes seconds to import
        )

        return ReidTowers.load(self._file, self._device)


class QuickEncoder(DualEncoder):
    """With fewer bits and tokens, on an x86 processor. Its vectors can be mixed with exact ones."""

    def __init__(self, precision: Precision) -> None:
        super().__init__()
        self.precision = precision

    @cached_property
    def _towers(self) -> Any:
        folder = self.folder
        import torch  # which takes seconds

        from ravel.models.encoders.int8 import siglip

        if torch.accelerator.is_available() or not siglip.is_usable():
            return super()._towers
        return siglip.QuickTowers(folder, siglip.KEPT[self.precision])


def cache_name(encoder: Encoder) -> str:
    """Vectors that only nearly agree are cached apart, so that a figure can be reproduced."""
    rounded = f"-int8-{encoder.precision}" if isinstance(encoder, QuickEncoder) else ""
    return encoder.fingerprint + rounded


def open_encoder(
    name: str | Path, device: str | None = None, precision: Precision = "exact"
) -> Encoder:
    """A CLIP or SigLIP model, a trained or adapted one, a checkpoint, or a training's folder.

    `precision` affects only the default encoder, for which its cost has been measured.
    """
    if precision != "exact" and name == DEFAULT_ENCODER:
        return QuickEncoder(precision)
    path = Path(found := resolve(name, "retriever"))
    if (path / HEADS).is_file():
        settings = formats.TRAINING.read(path / SETTINGS)
        base = str(settings.get("base"))
        beside = base.startswith("../")  # so that a training's folder can move
        opened = open_encoder(path / base if beside else base, device)
        with error_context(path / SETTINGS):
            slots = TypeAdapter(list[FittedSlot]).validate_python(settings.get("slots", []))
        return AdaptedEncoder(path, opened, str(settings.get("base_fingerprint")), slots)
    files = (path, *(path / file for file in (RETRIEVER, *_PUBLISHED)))
    if not (path / "model.safetensors").exists() and (
        file := next(filter(Path.is_file, files), None)
    ):
        return ReidEncoder(found, file, device)
    return DualEncoder(found, device)
