"""The versions of the formats in which Ravel stores things, and the one check of them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ravel.errors import RavelError
from ravel.files import read_json


@dataclass(frozen=True)
class Format:
    """A stored format, of which Ravel writes `version` and reads all from `oldest` on."""

    name: str
    version: int
    oldest: int = 1

    def check(self, found: object, source: object) -> None:
        """Raise unless `found`, the version that `source` states, can be read."""
        if type(found) is not int:
            raise RavelError(
                f"{source} states no {self.name} format: it is damaged, or not Ravel's"
            )
        stated = f"{source} has {self.name} format {found}"
        if found > self.version:
            raise RavelError(f"{stated}, and this Ravel reads up to {self.version}: upgrade Ravel")
        if found < self.oldest:
            raise RavelError(f"{stated}, which no release of Ravel wrote: make it again")

    def read(self, path: Path) -> dict[str, Any]:
        """Read a JSON file that states its version under `format`."""
        content = read_json(path)
        self.check(content.get("format"), path)
        return content


INDEX = Format("index", 4, oldest=3)
SEARCH = Format("search", 2)
RUN = Format("run", 1)
BANK = Format("bank", 1)
TRAINING = Format("training", 1)
DESCRIBED_SET = Format("described set", 1)
DIAGNOSIS = Format("diagnosis", 1)
