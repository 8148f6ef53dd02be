"""The commands that add pictures to an index, report on it, and erase from it."""

from typing import Annotated

from typer import Argument, Option

from ravel.cli import options
from ravel.errors import RavelError


def index(
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="[PATH]...",
            help="Folders, pictures or videos. [default: the folders added so far]",
        ),
    ] = None,
    index: options.Index = None,
    encoder: options.Encoder = None,
    people: Annotated[
        bool | None,
        Option(help="Find each person in photos and video. The folder remembers this."),
    ] = None,
    detector: Annotated[
        str | None, Option(metavar="NAME|DIR", help="An object detector. [default: DETR]")
    ] = None,
    fps: Annotated[
        float | None, Option(help="Frames to look at in a second of video. [default: 2]")
    ] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="Into each video, as 1:30.")] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="Where to stop in each video.")] = None,
    taken: Annotated[
        str | None,
        Option(
            metavar="WHEN",
            help="Set these files' capture time, as '2026-01-31 14:30'; 'file' undoes it.",
        ),
    ] = None,
    zone: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The camera's time zone, as Europe/Paris or +02:00; 'camera' if its videos hold "
            "local time; 'local' undoes it. The folder remembers this.",
        ),
    ] = None,
    restore: Annotated[
        bool, Option("--restore", help="Also bring back all that was forgotten here.")
    ] = False,
    watch: Annotated[
        bool, Option("--watch", help="Then follow the index's folders, until interrupted.")
    ] = False,
    ray: Annotated[bool, Option("--ray", help="Encode pictures on a running Ray cluster.")] = False,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Add folders to the index, or bring it up to date with them."""
    from dataclasses import asdict
    from json import dumps

    from ravel import Gallery
    from ravel.progress import note

    since, until = options.seconds(start), options.seconds(end)
    if paths:
        gallery = Gallery(index, encoder)
        report = gallery.add(
            paths,
            people=people,
            detector=detector,
            fps=fps,
            start=since,
            end=until,
            taken=taken,
            zone=zone,
            restore=restore or None,
            ray=ray,
        )
    elif (
        restore
        or ray
        or any(v is not None for v in (people, detector, fps, start, end, taken, zone))
    ):
        raise RavelError("name the folders or files that these options are for")
    else:
        gallery = Gallery(options.existing(index), encoder)
        if not (folders := gallery.library().folders):
            raise RavelError("name a folder to index: none has been added yet")
        for folder in folders:
            if folder.state == "missing":
                note(f"{folder.path} is missing: index it where it is now, or forget it.")
        report = gallery.refresh()
    for remark in report.remarks():
        note(remark)
    if paths and not (report.items or report.removed or report.forgotten or watch):
        raise RavelError(f"no readable picture or video in {', '.join(paths)}")
    seen = report.unchanged or report.skipped or report.remarks() or report.waiting
    if paths and not (report.has_changes or seen):
        note(f"There is no picture or video in {', '.join(paths)}.")
    print(dumps(asdict(report)) if json else report.summary(), flush=True)
    if watch:
        note("Watching for changes. Ctrl+C stops.")
        gallery.watch()


def library(index: options.Index = None, json: options.Json = False) -> None:
    """List the index's folders, offline drives and problem files."""
    from json import dumps

    from ravel import Gallery
    from ravel.escaping import printable

    held = Gallery(options.existing(index)).library()
    if json:
        return print(dumps(held.model_dump()))
    print(f"{held.items:,} item{'s' * (held.items != 1)} in the index.")
    for folder in held.folders:
        state = "" if folder.state == "present" else f" ({folder.state})"
        print(printable(f"{folder.items:>9,}  {folder.path}{state}"))
    if held.elsewhere:
        print(f"{held.elsewhere:>9,}  elsewhere")
    for problem in held.problems:
        label = "Read in part" if problem.partly_read else "Skipped"
        print(printable(f"{label}: {problem.path}: {problem.reason}"))


def reindex(
    encoder: Annotated[
        str,
        Argument(metavar="NAME|DIR", help="A CLIP or SigLIP model, a training or a checkpoint."),
    ],
    index: options.Index = None,
    device: options.Device = None,
) -> None:
    """Change the index's encoder. Searches use the old one until it is done. A rerun resumes."""
    from ravel import Gallery

    gallery = Gallery(options.existing(index))
    gallery.reindex(encoder)
    print(f"{len(gallery):,} items in the index, encoded by {encoder}.")


def forget(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Folders or files.")
    ] = None,
    older_than: Annotated[
        str | None,
        Option(metavar="AGE|DATE", help="Only what was taken before, as 30d or 2026-01-31."),
    ] = None,
    index: options.Index = None,
) -> None:
    """Erase folders, files or old items from the index, and keep them out. The files stay."""
    from ravel import Gallery

    if not paths and older_than is None:
        raise RavelError("name a folder or a file to forget, or give --older-than")
    gallery = Gallery(options.existing(index))
    count = gallery.forget(*paths or (), older_than=older_than, missing_ok=False)
    print(f"Forgot {count:,} item{'s' * (count != 1)}.")
