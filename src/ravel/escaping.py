"""Escaping users' text, so that neither a terminal nor a spreadsheet runs it."""

import re


def printable(text: object) -> str:
    """Replace the control characters by which a file name could drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", str(text))


def as_cell(text: object) -> str:
    """Escape `text` so that a spreadsheet shows it, and does not run it as a formula."""
    return re.sub(r"(^|[;,])(?=\s*[=+\-@])", r"\1'", printable(text))
