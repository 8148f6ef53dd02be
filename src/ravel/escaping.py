"""Users' text stays text, in a terminal and in a spreadsheet."""

import re


def printable(text: object) -> str:
    """`text` without the control characters by which a file name could drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", str(text))


def as_cell(text: object) -> str:
    """`text` as a spreadsheet will show it, and not run it as a formula."""
    return re.sub(r"(^|[;,])(?=\s*[=+\-@])", r"\1'", printable(text))
