"""Opening an encoder of the right kind from its name or path."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from ravel import formats
from ravel.errors import error_context
from ravel.models.encoders.adapted import HEADS, AdaptedEncoder, FittedSlot
from ravel.models.encoders.base import DEFAULT_ENCODER, DualEncoder, Encoder, Towers
from ravel.models.training_outputs import RETRIEVER, SETTINGS, resolve
from ravel.models.weights import digest_of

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

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        return {}

    def _load_towers(self) -> Towers:
        from ravel.models.devices import find_device  # torch takes seconds to import
        from ravel.models.encoders.reid.checkpoints import ReidTowers, load_reid

        return ReidTowers(load_reid(self._file).to(find_device(self._device)), self._dtype)


class Int8Encoder(DualEncoder):
    """The default encoder in 8 bits with merged tokens, whose vectors mix with exact ones.

    Where there is an accelerator, or the CPU is not x86, it runs as a plain `DualEncoder`.
    """

    picture_side = 224

    def __init__(self, precision: Precision) -> None:
        super().__init__()
        self.precision = precision

    @property
    def number_format(self) -> str:
        return f"int8-{self.precision}" if _runs_int8() else super().number_format

    def _load_towers(self) -> Towers:
        folder = self.folder
        if not _runs_int8():
            return super()._load_towers()
        from ravel.models.encoders.int8 import siglip

        return siglip.Int8Towers(folder, siglip.TOKENS_KEPT[self.precision])


def _runs_int8() -> bool:
    from ravel.models.devices import find_device  # torch takes seconds to import
    from ravel.models.encoders.int8.linear import is_usable

    return find_device().type == "cpu" and is_usable()


def open_encoder(
    name: str | Path, device: str | None = None, precision: Precision = "exact"
) -> Encoder:
    """Open a CLIP or SigLIP model, an adapted one, a re-id checkpoint or a training's folder.

    `precision` affects only the default encoder, for which its cost has been measured.
    """
    if precision != "exact" and name == DEFAULT_ENCODER:
        return Int8Encoder(precision)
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
