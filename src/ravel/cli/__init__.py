"""The `ravel` command. Each command imports what it needs when it runs, to keep `--help` quick."""

import gc
import io
import os
import sys

import typer

from ravel.cli import datasets, evaluation, library, searching, training
from ravel.errors import RavelError
from ravel.extras import explain_missing_extra

app = typer.Typer(
    help="Find a half-remembered person or thing in pictures, by conversation.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    searching.demo,
    library.index,
    searching.search,
    searching.serve,
    library.library,
    library.reindex,
    library.forget,
    evaluation.evaluate,
    evaluation.compare,
    evaluation.diagnose,
    training.train,
    training.ablate,
    training.export,
    training.convert,
):
    app.command()(command)
app.add_typer(datasets.app, name="dataset")


def main() -> None:
    """Run the command line, and report a failure that the user can mend in one line."""
    gc.set_threshold(100_000)  # the default spends a third of a large rescan on finding nothing
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        with explain_missing_extra():
            app()
    except (RavelError, OSError) as error:
        from ravel.progress import note

        note(f"ravel: {error}", from_any_process=True)
        sys.exit(1)
