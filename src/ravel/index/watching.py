"""Keeping an index current while its folders change."""

import threading
import time
from collections.abc import Callable, Collection

import watchfiles

from ravel.errors import RavelError
from ravel.index.ingest.report import IndexReport
from ravel.index.ingest.scan import is_within, lineage
from ravel.index.storage import IndexBusy
from ravel.progress import note

SETTLE = 1.5  # seconds for which a file must be left alone before it counts as complete
RESCAN = 300.0  # seconds between whole scans: a network drive reports no changes
_LOOK = 3.0  # seconds between looks for folders that were added, plugged in or unplugged


class Watcher:
    """Indexes the changes in the folders that `present` lists, through `refresh`, until stopped.

    It starts with a whole scan, which catches up with what happened while nothing watched.
    """

    def __init__(
        self,
        present: Callable[[], list[str]],
        refresh: Callable[[Collection[str]], IndexReport],
        own: Collection[str],
        stop: threading.Event,
    ) -> None:
        self._present, self._refresh, self._own, self._stop = present, refresh, own, stop
        self._due: set[str] = set()
        self._said = ""

    def run(self) -> None:
        polling = False
        while not self._stop.is_set():
            try:
                self._watch(self._present(), polling=polling)
            except FileNotFoundError:  # a folder has just left
                self._stop.wait(SETTLE)
            except OSError:  # the system's watches have run out
                polling = True
                self._stop.wait(SETTLE)
            except RavelError as error:
                self._say(error)
                self._stop.wait(_LOOK)

    def _watch(self, roots: list[str], *, polling: bool) -> None:
        """Follow these folders until the list of them changes, or a whole scan is due."""
        if not roots:
            self._stop.wait(_LOOK / 3)
            return
        self._due, started = set(roots), time.time()  # a clock that goes on while a laptop sleeps
        looked = started
        for changes in watchfiles.watch(
            *roots,
            watch_filter=lambda _, path: not is_within(path, self._own),
            debounce=500,
            stop_event=self._stop,
            rust_timeout=300,
            yield_on_timeout=True,
            force_polling=polling or None,
            poll_delay_ms=2000,
            ignore_permission_denied=True,
        ):
            self._due |= {p for _, path in changes for p in lineage(path) if p in roots}
            if self._due:
                self._update()
            if (now := time.time()) > looked + _LOOK:
                looked = now
                if now > started + RESCAN or self._present() != roots:
                    return

    def _update(self) -> None:
        start = time.monotonic()
        try:
            report = self._refresh(self._due)
        except IndexBusy:  # the folders stay due
            return None
        except (RavelError, OSError) as error:
            self._due = set()
            return self._say(error)
        if report.has_changes:
            note(report.summary())
        if not report.waiting:
            self._due = set()
        elif not report.has_changes:  # a recording that goes on must not keep a core busy
            self._stop.wait(max(SETTLE / 2, time.monotonic() - start))

    def _say(self, error: Exception) -> None:
        if str(error) != self._said:
            note(f"Could not follow a change: {error}")
        self._said = str(error)
