"""Options that several commands share."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Option

from ravel.errors import RavelError

_PAIR = "KEY=VALUE"

Index = Annotated[
    str | None,
    Option(
        metavar="DIR|s3://…", help="The index. [default: $RAVEL_INDEX, or one in your data folder]"
    ),
]
Encoder = Annotated[
    str | None,
    Option(
        "--encoder",
        "--retriever",
        metavar="NAME|DIR",
        help="A CLIP or SigLIP model, a training or a checkpoint. "
        "[default: the index's own, or SigLIP 2]",
    ),
]
Device = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="cpu, cuda, cuda:1 or mps. [default: $RAVEL_DEVICE, or the best that torch can use]",
        callback=lambda name: name and os.environ.update(RAVEL_DEVICE=name),
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Questioner = Annotated[
    str,
    Option(
        metavar="NAME|DIR",
        help="planner, a trained questioner or another model, random, fixed, once, none, simrv, "
        "chatir, plugir, llava-reid, api or module:Class.",
    ),
]
Ranker = Annotated[str, Option(metavar="NAME", help="evidence, append, rewrite or module:Class.")]
Banks = Annotated[
    list[Path] | None, Option("--bank", metavar="FILE", help="A question bank to add.")
]
QuestionerOptions = Annotated[
    list[str] | None,
    Option("--questioner-option", "-Q", metavar=_PAIR, help="An option of the questioner."),
]
RankerOptions = Annotated[
    list[str] | None,
    Option("--ranker-option", "-R", metavar=_PAIR, help="An option of the ranker."),
]
WitnessOptions = Annotated[
    list[str] | None,
    Option("--witness-option", "-W", metavar=_PAIR, help="An option of the witness."),
]


def existing(index: str | None) -> str | None:
    """Return the index's name, and raise if it is absent, so that a misspelt one is not created."""
    from ravel.index.storage import index_path

    if index is not None and not index_path(index).exists():
        raise RavelError(f"there is no index in {index}: make one with `ravel index`")
    return index


def seconds(text: str | None) -> float | None:
    """Parse a time such as `90`, `1:30` or `0:01:30.5` into seconds."""
    if text is None:
        return None
    if not re.fullmatch(r"(\d+:){0,2}\d+(\.\d+)?", text.strip()):
        raise RavelError(f"write the time {text!r} in seconds, as 1:30 or as 1:02:30")
    return sum(float(part) * 60.0**i for i, part in enumerate(reversed(text.split(":"))))


def pairs(options: list[str] | None) -> dict[str, str]:
    """Parse `KEY=VALUE` options into a dictionary. `KEY` alone means `KEY=true`."""
    parsed = {}
    for option in options or ():
        key, equals, value = option.partition("=")
        key = key.strip().replace("-", "_")
        if key in parsed:
            raise RavelError(f"the option {key} is given twice")
        parsed[key] = value if equals else "true"
    return parsed
