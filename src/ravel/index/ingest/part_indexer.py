"""Indexing the parts of files: a video's frames, and the people in videos and photos."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ravel.batching import batched
from ravel.index.ingest.detection import detecting, journal_folder, open_detector
from ravel.index.ingest.encoding import encode_parts
from ravel.index.ingest.report import Reporter
from ravel.index.parts import FileSettings, Part
from ravel.index.schema import Entry, Row, file_id
from ravel.index.store import BATCH, Store
from ravel.index.thumbnails import Thumbnails
from ravel.index.volumes import File
from ravel.media.pictures import UnreadablePicture, read_picture
from ravel.media.video import Video
from ravel.media.views import DETAIL_SIDE
from ravel.models.encoders.base import Encoder
from ravel.progress import progress

COMMIT_SECONDS = 20.0  # of work: the most encoding that a kill can cost


@dataclass
class PartIndexer:
    """Finds, encodes and commits the frames and people of files, and tells a `reporter` of them."""

    store: Store
    encoder: Encoder
    reporter: Reporter

    def run(self, wanted: Sequence[Entry], stored: Sequence[Entry]) -> None:
        """Store each file's parts as its entry's settings ask."""
        by_content = {(e.digest, e.settings): e.file for e in stored if e.done} if wanted else {}
        ready: list[Row] = []
        due = time.monotonic() + COMMIT_SECONDS
        photos = [entry for entry in wanted if not entry.video]
        with progress("Finding people", len(photos)) as advance:
            for whole in self._wholes(photos):
                with self._skipping(entry := whole.entry):
                    ready += self._copied(entry, by_content) or self._photo(whole)
                if ready and (time.monotonic() > due or entry is photos[-1]):
                    self.store.put(ready, replacing=True)
                    ready, due = [], time.monotonic() + COMMIT_SECONDS
                advance(1)
        for entry in wanted:
            if entry.video:
                with self._skipping(entry):
                    rows = self._copied(entry, by_content) or self._video(entry)
                    self.store.put(rows, replacing=True)
                    self._journal(entry).unlink(missing_ok=True)
                    by_content[entry.digest, entry.settings] = entry.file

    @contextmanager
    def _skipping(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except UnreadablePicture as error:
            self.reporter.skip({entry.file.path: error.reason})

    def _copied(
        self, entry: Entry, by_content: Mapping[tuple[str, FileSettings], File]
    ) -> list[Row]:
        """Reuse the rows of a stored file with the same content and settings, if there is one."""
        source = by_content.get((entry.digest, entry.settings))
        rows = self.store.rows_of([source] if source else [])
        same = all(
            (row.entry.digest, row.entry.settings) == (entry.digest, entry.settings) for row in rows
        )
        return [replace(row, entry=entry) for row in rows if same]

    def _wholes(self, photos: Sequence[Entry]) -> Iterator[Row]:
        """Yield each photo's whole-picture row, read in batches since a read scans the table."""
        for entries in batched(photos, BATCH):
            embeddings = self.store.embeddings_of({entry.digest for entry in entries})
            yield from (Row(entry, embeddings[entry.digest]) for entry in entries)

    def _photo(self, whole: Row) -> list[Row]:
        from ravel.index.ingest.frames import people_in

        if not (entry := whole.entry).settings.people:
            return [whole]
        image = read_picture(entry.file.path, DETAIL_SIDE)
        return [whole, *self._rows(entry, people_in(image, open_detector(entry.settings.detector)))]

    def _video(self, entry: Entry) -> list[Row]:
        """Index one video, with commits along the way, and return all of its rows.

        After a kill the video is decoded again, but nothing is detected or encoded twice.
        """
        from ravel.index.ingest.frames import extract_parts

        path, settings, unfinished = entry.file.path, entry.settings, replace(entry, done=False)
        earlier = self.store.rows_of([entry.file])
        if any(row.entry.digest != entry.digest for row in earlier):
            self.store.remove([entry.file])
            earlier = []
        embeddings = {row.part.locations: row.embedding for row in earlier if row.part}
        parts: list[Part] = []
        waiting: list[Part] = []

        def commit() -> None:
            if rows := self._rows(unfinished, waiting):
                self.store.put(rows, replacing=False)
                embeddings.update((row.part.locations, row.embedding) for row in rows if row.part)
                waiting.clear()

        with Video(path) as video, detecting(settings.detector, self._journal(entry)) as detect:
            length = min(settings.end or video.seconds, video.seconds or np.inf) - settings.start
            total, shown = max(round(length), 0), 0
            due = time.monotonic() + COMMIT_SECONDS
            with progress(f"Seconds of {Path(path).name}", total) as advance:
                for moment, found in extract_parts(video, settings, detect):
                    parts += [replace(part, images=()) for part in found]
                    waiting += [part for part in found if part.locations not in embeddings]
                    if time.monotonic() > due or len(waiting) >= 16:
                        commit()
                        due = time.monotonic() + COMMIT_SECONDS
                    reached = min(int(moment - settings.start), total)
                    advance(reached - shown)
                    shown = reached
                commit()
            if not parts:
                late = settings.start and settings.start >= video.seconds
                raise UnreadablePicture(
                    path, "it ends before --start" if late else "it has no frame"
                )
            if damage := video.damage(settings.start, settings.end or np.inf):
                self.reporter.read_in_part(entry, damage)
        return [Row(entry, embeddings[part.locations], part) for part in parts]

    def _journal(self, entry: Entry) -> Path:
        return journal_folder(self.store.folder) / file_id(entry.digest + entry.settings.detector)

    def _rows(self, entry: Entry, parts: Sequence[Part]) -> list[Row]:
        embeddings = encode_parts([part.images for part in parts], self.encoder)
        for part in parts:
            for location, image in zip(part.locations, part.images, strict=True):
                Thumbnails(self.store.folder).put(entry.digest, location, image)
                self.reporter.report.encoded += 1
        return [
            Row(entry, e, replace(p, images=())) for e, p in zip(embeddings, parts, strict=True)
        ]
