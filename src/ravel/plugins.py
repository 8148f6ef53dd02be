"""Loading a user's own class or function from `module:name`."""

import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ravel.errors import RavelError
from ravel.extras import explain_missing_extra


def load_callable(name: str, label: str) -> Callable[..., Any]:
    """Import `module:name`. Any module but Ravel's is looked for in the working folder too."""
    module, _, attribute = name.partition(":")
    if not module.startswith("ravel.") and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # as `python -m` would find the user's module
    try:
        with explain_missing_extra():
            loaded: Callable[..., Any] = getattr(importlib.import_module(module), attribute)
        inspect.signature(loaded)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise RavelError(f"cannot load {label}: {error}") from None
    return loaded


def source_of(loaded: Callable[..., Any]) -> Path | None:
    """Return the file in which a class or a function is written."""
    file = getattr(inspect.getmodule(loaded), "__file__", None)
    return Path(file) if file else None
