"""Finding the files beside a picture or video that describe it: XMP, and Google Takeout's JSON."""

import os
import re
from collections.abc import Callable, Iterator

_TAKEOUT_LENGTH = 46  # characters of a sidecar's name, before any number and `.json`
_NUMBERED = re.compile(r"(.*)(\(\d+\))", re.DOTALL)
# An edited copy has no sidecar of its own. Its mark is in the account's language.
_EDITED = re.compile(
    r"-(edited|effects|bearbeitet|modifié|modificato|editado|editat|bewerkt|edytowane|編集済み)"
    r"(?=(\(\d+\))?$)"
)
_LIVE_STILLS = (".HEIC", ".heic", ".JPG", ".jpg")


def sidecars_of(path: str, exists: Callable[[str], bool] = os.path.exists) -> list[str]:
    """List the sidecars that a file has, the most trusted first. Only `exists` touches the disk."""
    name = os.path.basename(path)  # noqa: PTH119
    folder, (stem, suffix) = path.removesuffix(name), os.path.splitext(name)  # noqa: PTH122
    names = [name + ".xmp", name + ".XMP", stem + ".xmp", stem + ".XMP", *_takeout(stem, suffix)]
    return [folder + one for one in dict.fromkeys(names) if one != name and exists(folder + one)]


def _takeout(stem: str, suffix: str) -> Iterator[str]:
    """Yield the names that Takeout may have given to a file's sidecar."""
    original = _EDITED.sub("", stem)
    stems = [(stem, "")] if original == stem else [(stem, ""), (original, "")]
    if numbered := _NUMBERED.fullmatch(original):  # `a(1).jpg` has `a.jpg(1).json`
        stems.append((numbered[1], numbered[2]))
    # The video of a Live Photo shares the sidecar of its still.
    suffixes = (suffix, *_LIVE_STILLS) if suffix.lower() in (".mp4", ".mov") else (suffix,)
    for ending in suffixes:
        for start, number in stems:
            for title in (f"{start}{ending}.supplemental-metadata", start + ending, start):
                yield f"{title[:_TAKEOUT_LENGTH]}{number}.json"
                yield f"{title}{number}.json"
