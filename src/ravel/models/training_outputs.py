"""Finding and reading the models in a folder that `ravel train` wrote."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from ravel import formats
from ravel.errors import RavelError, error_context
from ravel.files import read_json, write_json
from ravel.models.weights import canonical_name

TRAINING = "training.json"  # in a training folder
SETTINGS = "ravel.json"  # beside the weights of a questioner or a retriever
PROMPT = "prompt.txt"
RETRIEVER = "retriever.safetensors"  # of IRRA or RDE
SELECTORS = ("selector.safetensors", "selector.pth")  # ours, and LLaVA-ReID's


class QuestionerSettings(BaseModel):
    """The picture and question sizes that a questioner was trained with, and so needs in use."""

    image_size: int | None = Field(None, ge=16, le=2048)
    image_tokens: int | None = Field(None, ge=1, le=4096)
    max_tokens: int = Field(100, ge=1, le=4096)
    four_bit: bool = False  # whether the base model was quantised under the adapter


def resolve(name: str | Path, role: Literal["questioner", "retriever"]) -> str:
    """Resolve a training folder to its latest model of that role. Other names pass through."""
    folder = Path(canonical_name(name))
    if not (folder / TRAINING).is_file():
        return canonical_name(name)
    if not (model := formats.TRAINING.read(folder / TRAINING).get(role)):
        raise RavelError(f"{folder} has no {role} yet: run the same `ravel train` again")
    return str(folder / model) if (folder / model).is_dir() else str(model)


def selector_of(questioner: str | Path) -> Path | None:
    """Find the file of a questioner's LLaVA-ReID selector, if it has one."""
    folder = Path(resolve(questioner, "questioner"))
    return next(filter(Path.is_file, (folder / name for name in SELECTORS)), None)


def read_settings(folder: Path) -> QuestionerSettings | None:
    """Read the settings saved beside a trained questioner. An untrained model has none."""
    if not (path := folder / SETTINGS).is_file():
        return None
    with error_context(path):
        return QuestionerSettings.model_validate(formats.TRAINING.read(path))


def write_settings(folder: Path, settings: QuestionerSettings) -> None:
    write_json(folder / SETTINGS, {"format": formats.TRAINING.version, **settings.model_dump()})


def base_of(folder: Path) -> str | None:
    """Name the base model of the PEFT adapter in this folder, or None if it holds no adapter."""
    path = folder / "adapter_config.json"
    return str(read_json(path).get("base_model_name_or_path")) if path.is_file() else None
