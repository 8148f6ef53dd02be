"""Telling a user that what they asked for needs the optional `research` libraries."""

from collections.abc import Iterator
from contextlib import contextmanager

from ravel.errors import RavelError

# The packages of the extra in pyproject.toml, by the names under which they are imported.
RESEARCH = {
    "accelerate": "accelerate",
    "matplotlib": "matplotlib",
    "openai": "openai",
    "peft": "peft",
    "python_calamine": "python-calamine",
    "sklearn": "scikit-learn",
    "tensorboard": "tensorboard",
    "xlsxwriter": "xlsxwriter",
}


@contextmanager
def explain_missing_extra() -> Iterator[None]:
    """Turn the failed import of a research library into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not (package := RESEARCH.get((error.name or "").partition(".")[0])):
            raise
        raise RavelError(
            f"this needs {package}, from the extra: pip install 'ravel-search[research]'"
        ) from None
