"""The exception that Ravel raises for a cause that its user can mend."""

import json
from collections.abc import Iterator
from contextlib import contextmanager


class RavelError(Exception):
    """An error of bad input or a missing resource, whose message names the cause."""


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Report a failure to read, parse or validate as one error that starts with `source`."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        raise RavelError(f"{source}: {place}: {cause}" if place else f"{source}: {cause}") from None
    except json.JSONDecodeError as error:
        raise RavelError(f"{source}: not valid JSON: {error}") from None
    except UnicodeError:
        raise RavelError(f"{source}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise RavelError(f"{source}: nested too deeply") from None
    except OSError as error:
        raise RavelError(f"{source}: {error.strerror or error}") from None
    except ValueError as error:
        raise RavelError(f"{source}: {error}") from None
