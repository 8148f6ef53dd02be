"""Telling what an indexing did, and keeping the list of problem files."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ravel.index.folders import Folders, Problem
from ravel.index.ingest.scan import is_within
from ravel.index.schema import Entry
from ravel.index.volumes import Volumes
from ravel.progress import note

if TYPE_CHECKING:
    from ravel.index.ingest.plan import UpdatePlan
    from ravel.index.ingest.stored_files import StoredFiles


@dataclass
class IndexReport:
    """The size of the index after an indexing, and counts of the files by what happened to them.

    `kept` counts those whose drive is offline, `forgotten` those that stay out, and `waiting` those
    that are still being written. `damaged` files were read in part.
    """

    items: int = 0
    files: int = 0
    added: int = 0
    updated: int = 0
    moved: int = 0
    removed: int = 0
    unchanged: int = 0
    encoded: int = 0
    kept: int = 0
    forgotten: int = 0
    waiting: int = 0
    skipped: dict[str, str] = field(default_factory=dict)  # path -> reason
    damaged: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "IndexReport") -> "IndexReport":
        """Join the reports of two indexings, the later one second."""
        sums = {
            name: value | getattr(other, name)
            if isinstance(value, dict)
            else value + getattr(other, name)
            for name, value in vars(self).items()
        }
        return replace(IndexReport(**sums), items=other.items, files=other.files)

    @property
    def has_changes(self) -> bool:
        return bool(self.added or self.updated or self.moved or self.removed)

    def summary(self) -> str:
        """Describe the index and its changes in one sentence."""
        counts = {
            n: getattr(self, n) for n in ("added", "updated", "moved", "removed", "unchanged")
        }
        counts |= {"skipped": len(self.skipped), "read in part": len(self.damaged)}
        changes = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        held = f"{self.items:,} picture{'s' * (self.items != 1)}"
        if self.items != self.files:
            held = f"{self.items:,} items from {self.files:,} file{'s' * (self.files > 1)}"
        return f"{held} in the index ({changes or 'no change'})."

    def remarks(self) -> list[str]:
        """Say what was left as it was, and how to change that."""
        kept = f"Files whose drive is offline, which stay: {self.kept:,}."
        out = f"Forgotten files that stay out: {self.forgotten:,}."
        out += " `ravel index PATH --restore` brings them back."
        return [text for text, count in ((kept, self.kept), (out, self.forgotten)) if count]


class Reporter:
    """Fills in an indexing's `report`, and names each problem as it comes up.

    With `repeat` false, it keeps quiet about those that `folders` lists already.
    """

    def __init__(self, folders: Folders, *, repeat: bool) -> None:
        self.report, self._folders = IndexReport(), folders
        self._said = set() if repeat else {(p.path, p.reason) for p in folders.problems}

    def skip(self, reasons: Mapping[str, str]) -> None:
        for path, reason in reasons.items():
            if (path, reason) not in self._said:
                note(f"Skipped {path}: {reason}")
        self.report.skipped |= reasons

    def read_in_part(self, entry: Entry, reason: str) -> None:
        """Note a damaged file at once: a later indexing does not read it again."""
        path = entry.file.path
        note(f"Read only a part of {path}: {reason}")
        self.report.damaged[path] = reason
        problem = Problem(path=path, reason=reason, volume=entry.file.volume, digest=entry.digest)
        self._folders.problems = [*(p for p in self._folders.problems if p.path != path), problem]
        self._folders.save()

    def count(self, plan: "UpdatePlan", stored: "StoredFiles", gone: Collection[Entry]) -> None:
        report, present, media = self.report, stored.present, plan.media
        written = {path: e for path, e in plan.changed.items() if path not in report.skipped}
        arrived = [path for path in written if path not in present]
        origins = {plan.moves.origins[path] for path in arrived if path in plan.moves.origins}
        updated = {
            path
            for path, entry in written.items()
            if path in present
            and replace(present[path], file=entry.file, dating=entry.dating) != entry
        }
        remounted = stored.remounted.intersection(media.digests) - updated
        report.added, report.updated = len(arrived) - len(origins), len(updated)
        report.moved = len(origins) + len(remounted)
        report.removed = sum(e not in origins and e.file.path not in written for e in gone)
        others = len(media.digests.keys() & report.skipped) + len(arrived) + len(updated)
        report.unchanged = len(media.digests) - others - len(remounted)
        report.kept, report.forgotten = plan.moves.kept, len(media.forgotten)
        report.waiting = len(media.waiting)

    def list_problems(self, plan: "UpdatePlan", roots: Collection[str], volumes: Volumes) -> None:
        """Replace the listed problems of the scanned folders with those that they have now."""

        def volume_of(path: str) -> str:
            return volumes.name_at(volumes.mount_of(path).point)

        listed, skipped = self._folders.problems, self.report.skipped
        damage = {problem.digest: problem.reason for problem in listed if problem.digest}
        problems = [
            problem
            for problem in listed
            if not is_within(problem.path, roots) or problem.volume != volume_of(problem.path)
        ]
        problems += [Problem(path=p, reason=why, volume=volume_of(p)) for p, why in skipped.items()]
        for path, digest in plan.media.digests.items() if damage else ():
            if (reason := damage.get(digest)) and path not in skipped:
                self.report.damaged[path] = reason
                problems.append(
                    Problem(path=path, reason=reason, volume=volume_of(path), digest=digest)
                )
        self._folders.problems = sorted(problems, key=lambda problem: problem.path)
