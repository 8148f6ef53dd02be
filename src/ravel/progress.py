"""Notes and progress bars, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from ravel import distributed
from ravel.escaping import printable

LOG_SECONDS = 15  # between progress lines, where standard error is not a terminal

# Hears the label, the steps done and the total of work in its thread, and may raise to stop it.
WATCHER: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("watcher", default=None)

_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def note(text: str, *, from_any_process: bool = False) -> None:
    """Print a line on standard error, by default from the main process only."""
    if from_any_process or distributed.is_main():
        _console.print(printable(text))


def duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours, whichever suits its length."""
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and yield a function that takes the number of steps just done."""
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    live = _console.is_terminal and total > 0 and distributed.is_main()
    bar = Progress(*columns, console=_console, transient=True, redirect_stdout=False)
    with bar if live else nullcontext():
        task = bar.add_task(label, total=total)
        start = logged = time.monotonic()
        done = 0

        def advance(steps: int) -> None:
            nonlocal done, logged
            done += steps
            bar.advance(task, steps)
            if total and (watcher := WATCHER.get()):
                watcher(label, done, total)
            now = time.monotonic()
            if not live and 0 < done < total and now - logged > LOG_SECONDS:
                left = (now - start) / done * (total - done)
                note(f"{label}: {done:,} of {total:,}, {duration(left)} left")
                logged = now

        advance(0)
        yield advance
