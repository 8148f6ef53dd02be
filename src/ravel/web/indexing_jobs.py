"""Adding, rescanning and forgetting folders from the page: one at a time, at low priority."""

import os
import secrets
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ravel.errors import RavelError, error_context
from ravel.index.catalog import NotFound
from ravel.index.ingest.report import IndexReport
from ravel.index.ingest.scan import absolute, is_passed_over, is_within
from ravel.index.storage import IndexBusy
from ravel.progress import WATCHER
from ravel.search import Gallery
from ravel.web.schema import Indexing, Listing, NewIndexing

_NICENESS = 10
_PATIENCE = 4.0  # seconds that indexing waits between two batches, while searches are served


class Forbidden(RavelError):
    """The folder is not under a root."""


class _Stopped(Exception):
    pass


def _lower_priority() -> None:
    if sys.platform == "linux":  # where a thread has a priority of its own
        os.nice(_NICENESS)


class Adder:
    """Runs one indexing at a time in a thread, and reports its progress in `status`."""

    def __init__(self, gallery: Gallery, roots: Sequence[str]) -> None:
        self.roots, self.status, self._gallery = list(roots), Indexing(), gallery
        self._starting, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._watcher: threading.Thread | None = None
        self._closed, self._asked = threading.Event(), list[None]()
        self._searches, self._waited, self._quiet = 0, 0.0, threading.Condition()

    async def give_way(self) -> AsyncIterator[None]:
        """Count a search request as running, so that indexing pauses for it. A route dependency."""
        self._searches += 1
        try:
            yield
        finally:
            self._searches -= 1
            with self._quiet:
                self._quiet.notify()

    def listing(self, path: str | None) -> Listing:
        if path is None:
            return Listing(path=None, parent=None, folders=self.roots)
        folder = self._allowed(path)
        with error_context(path):
            inside = [p for p in folder.iterdir() if not is_passed_over(p.name) and p.is_dir()]
        names = [str(p) for p in inside if p.name.isprintable() and self._is_allowed(p)]
        parent = str(folder.parent) if folder.name and self._is_allowed(folder.parent) else None
        return Listing(path=str(folder), parent=parent, folders=sorted(names, key=str.casefold))

    def start(self, asked: NewIndexing) -> Indexing:
        """Start to add a folder that lies under the roots."""
        folder, settings = self._allowed(asked.path), asked.model_dump(exclude={"path"})
        job = Indexing(kind="restore" if asked.restore else "add", path=str(folder))
        return self._begin(job, partial(self._gallery.add, folder, confined=self.roots, **settings))

    def rescan(self, path: str | None) -> Indexing:
        """Start to scan one of the library's folders, or all, also outside the roots.

        Nothing that was forgotten comes back.
        """
        added = {folder.path for folder in self._gallery.library().folders}
        if path is None and not added:
            raise RavelError("the library has no folders yet")
        if path is not None and path not in added:
            raise NotFound(f"{path} is not one of the library's folders")
        within = [] if path is None else [path]
        return self._begin(
            Indexing(kind="rescan", path=path), partial(self._gallery.refresh, within)
        )

    def stop(self) -> Indexing:
        """Stop the indexing. What is committed stays, and the next indexing goes on from there."""
        self._stop.set()
        if self._thread:
            self._thread.join(30)
        return self.status

    def forget(self, path: str) -> int:
        """Erase a path under the roots, and return the number of items."""
        with error_context("the folder"):
            if not self._is_allowed(path):
                raise Forbidden(f"to forget {path} from here, start the server with it as a --root")
        with self._ahead_of_watching():
            return self._gallery.forget(path, missing_ok=False)

    def watch(self) -> None:
        """Follow the index's folders in a thread, which steps aside for whatever a user asks."""

        def step_aside(*_: object) -> None:
            if self._asked or self._closed.is_set():
                raise IndexBusy("a user's request comes first")
            self._pause()

        def follow() -> None:
            _lower_priority()
            WATCHER.set(step_aside)
            self._gallery.watch(self._closed)

        self._watcher = threading.Thread(target=follow, daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        self.stop()
        if self._watcher:
            self._watcher.join(30)

    @contextmanager
    def _ahead_of_watching(self) -> Iterator[None]:
        self._asked.append(None)
        try:
            yield
        finally:
            self._asked.pop()

    def _begin(self, job: Indexing, work: Callable[[], IndexReport]) -> Indexing:
        with self._starting:
            if self.status.state == "running":
                busy = self.status.path or "the library"
                raise IndexBusy(f"{busy} is being indexed: wait for it, or stop it")
            self._stop.clear()
            begun = {"id": secrets.token_hex(8), "state": "running", "label": "Looking for files"}
            self.status = job.model_copy(update=begun)
            self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
            self._thread.start()
            return self.status

    def _run(self, work: Callable[[], IndexReport]) -> None:
        _lower_priority()
        WATCHER.set(self._show_progress)
        try:
            with self._ahead_of_watching():
                report = work()
            self._update(state="done", report=asdict(report))
        except _Stopped:
            self._update(state="stopped")
        except Exception as error:
            self._update(state="failed", error=str(error))
            if not isinstance(error, RavelError | OSError):
                raise

    def _show_progress(self, label: str, done: int, total: int) -> None:
        if self._stop.is_set():
            raise _Stopped
        self._update(label=label, done=done, total=total)
        self._pause()

    def _pause(self) -> None:
        if time.monotonic() > self._waited + _PATIENCE / 4:
            with self._quiet:
                self._quiet.wait_for(lambda: not self._searches, _PATIENCE)
            self._waited = time.monotonic()

    def _update(self, **fields: object) -> None:
        self.status = self.status.model_copy(update=fields)

    def _allowed(self, path: str) -> Path:
        if not self.roots:
            raise Forbidden("to add folders from here, start the server with --root FOLDER")
        with error_context("the folder"):
            if not self._is_allowed(path):
                raise Forbidden(f"folders can be added only under {', '.join(self.roots)}")
        if not (folder := Path(absolute(path))).is_dir():
            raise RavelError(f"there is no folder {path}")
        return folder

    def _is_allowed(self, path: str | Path) -> bool:
        return is_within(absolute(path), self.roots)
