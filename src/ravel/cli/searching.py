"""The commands that index, search, serve and forget a user's own pictures."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ravel.cli import options

if TYPE_CHECKING:
    from ravel.index.ingest.update import IndexReport

_DEMO_FIGURES = 48

_Paths = Annotated[list[str], Argument(metavar="PATH...", help="Folders, pictures or videos.")]
_Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]


def index(
    paths: _Paths,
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
    ray: Annotated[bool, Option("--ray", help="Encode pictures on a running Ray cluster.")] = False,
    json: _Json = False,
) -> None:
    """Add folders to the index, or bring it up to date with them."""
    from dataclasses import asdict
    from json import dumps

    from ravel import Gallery, RavelError

    since, until = options.seconds(start), options.seconds(end)
    gallery = Gallery(index, encoder)
    report = gallery.add(
        paths,
        people=people,
        detector=detector,
        fps=fps,
        start=since,
        end=until,
        taken=taken,
        ray=ray,
    )
    if not report.items:
        raise RavelError(f"no readable picture or video in {', '.join(paths)}")
    print(dumps(asdict(report)) if json else _summary(report))


def search(
    description: Annotated[
        list[str] | None, Argument(metavar="[DESCRIPTION]", help="What you remember.")
    ] = None,
    within: Annotated[
        list[str] | None,
        Option("--in", metavar="PATH", help="Search only here, and index it as needed."),
    ] = None,
    like: Annotated[Path | None, Option(metavar="PICTURE", help="Start from an example.")] = None,
    sought: Annotated[
        str | None, Option(metavar="KIND", help="person or thing. [default: as described]")
    ] = None,
    source: Annotated[
        str | None, Option(metavar="KIND|FILE", help="Only photos, videos, or one file.")
    ] = None,
    after: Annotated[
        str | None, Option(metavar="WHEN", help="Taken then or later: a date, or words.")
    ] = None,
    before: Annotated[
        str | None, Option(metavar="WHEN", help="Taken then or earlier, as 'last week'.")
    ] = None,
    index: options.Index = None,
    encoder: options.Encoder = None,
    questioner: options.Questioner = "planner",
    questioner_options: options.QuestionerOptions = None,
    ranker: options.Ranker = "evidence",
    banks: options.Banks = None,
    top: Annotated[
        int | None, Option(min=1, help="Candidates to show. [default: 5, or 10 with --json]")
    ] = None,
    fold: Annotated[
        bool | None, Option(help="Show copies and bursts as one. [default: unless --json]")
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="At the end, write an .html or .csv report.")
    ] = None,
    json: _Json = False,
) -> None:
    """Describe what you remember, then answer questions."""
    from ravel import Gallery
    from ravel.cli import conversation
    from ravel.index.storage import IndexBusy
    from ravel.progress import note
    from ravel.roles import Role
    from ravel.search.exports import check_destination
    from ravel.search.filters import Filters

    chosen = options.pairs(questioner_options)
    Role("questioner", questioner, chosen), Role("ranker", ranker)  # refuse before indexing
    filters = Filters.of(source=source, after=after, before=before)
    if export:
        check_destination(export)
    gallery = Gallery(index if within else _existing(index), encoder, banks=banks or ())
    if within:
        try:
            report = gallery.add(within, upgrade=False)
            if report.added or report.updated or report.moved or report.removed:
                note(_summary(report))
        except IndexBusy:
            note("Another process is indexing: searching what it has committed so far.")
    with gallery.warming() if questioner == "planner" and not like else nullcontext():
        told = " ".join(description or ())
        started = gallery.search(
            told if description or like else conversation.ask_description(json),
            like=like,
            sought=sought,
            within=within or (),
            filters=filters,
            questioner=questioner,
            ranker=ranker,
            questioner_options=chosen,
        )
        if json:
            conversation.with_program(started, top or 10, fold=bool(fold))
        else:
            conversation.with_person(started, top or 5, fold=fold is not False)
    if export:
        started.export(export, top or 24)
        note(f"Wrote {export}.")


def serve(
    index: options.Index = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8420,
    host: Annotated[
        str, Option(help="Any address but this machine's needs a token.")
    ] = "127.0.0.1",
    roots: Annotated[
        list[str] | None,
        Option("--root", metavar="DIR", help="The page may add folders under this one."),
    ] = None,
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="Another name that the server goes by."),
    ] = None,
    browse: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
    encoder: options.Encoder = None,
    questioner: options.Questioner = "planner",
    questioner_options: options.QuestionerOptions = None,
    ranker: options.Ranker = "evidence",
    banks: options.Banks = None,
) -> None:
    """Search in a web page, or over HTTP."""
    from ravel import Gallery
    from ravel.web import server

    chosen = options.pairs(questioner_options)
    server.serve(
        Gallery(index, encoder, banks=banks or ()),
        host=host,
        port=port,
        roots=roots or (),
        allowed_hosts=allowed_hosts or (),
        roles={"questioner": questioner, "ranker": ranker, "questioner_options": chosen},
        browse=browse,
    )


def reindex(
    encoder: Annotated[
        str,
        Argument(metavar="NAME|DIR", help="A CLIP or SigLIP model, a training or a checkpoint."),
    ],
    index: options.Index = None,
) -> None:
    """Change the index's encoder. Searches use the old one until it is done. A rerun resumes."""
    from ravel import Gallery

    gallery = Gallery(_existing(index))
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
    """Erase folders, files or old items from the index. The files themselves stay."""
    from ravel import Gallery, RavelError
    from ravel.files import expanded

    if not paths and older_than is None:
        raise RavelError("name a folder or a file to forget, or give --older-than")
    count = Gallery(_existing(index)).forget(*paths or (), older_than=older_than)
    if paths and not count and not any(expanded(path).exists() for path in paths):
        raise RavelError(f"neither the index nor the disk has {', '.join(paths)}")
    print(f"Forgot {count:,} item{'s' * (count != 1)}.")


def demo(
    play: Annotated[bool, Option("--play", help="Answer the questions in the terminal.")] = False,
    page: Annotated[
        bool | None, Option(help="Search in the web page. [default: where there is a browser]")
    ] = None,
    encoder: options.Encoder = None,
) -> None:
    """Look for one of some drawn figures, or watch a simulated witness do it."""
    from ravel import Gallery
    from ravel.cli import conversation
    from ravel.datasets.readers import load_dataset
    from ravel.datasets.synthetic import write_synthetic
    from ravel.dialogue import derive_seed
    from ravel.files import cache_folder
    from ravel.index.schema import file_id
    from ravel.web import server

    folder = cache_folder() / "demo"
    write_synthetic(folder / "figures", _DEMO_FIGURES, views=1)
    gallery = Gallery(folder / f"index-{derive_seed(encoder)}", encoder)
    gallery.add(folder / "figures" / "imgs")
    queries = load_dataset(folder / "figures").split("test").queries
    target = conversation.hardest(gallery, queries[:8])
    if page or (page is None and not play and sys.stdout.isatty() and server.has_browser()):
        practice = file_id(str(target.image.resolve()))
        server.serve(gallery, port=0, practice=practice, browse=server.has_browser())
    else:
        conversation.demonstrate(gallery, target, play=play)


def _existing(index: str | None) -> str | None:
    """Return the index's name, and raise if it is absent, so that a misspelt one is not created."""
    from ravel import RavelError
    from ravel.index.storage import index_path

    if index is not None and not index_path(index).exists():
        raise RavelError(f"there is no index in {index}: make one with `ravel index`")
    return index


def _summary(report: "IndexReport") -> str:
    counts = {name: getattr(report, name) for name in ("added", "updated", "moved", "removed")}
    counts |= {"unchanged": report.unchanged, "skipped": len(report.skipped)}
    changes = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    held = f"{report.items:,} pictures"
    if report.items != report.files:
        held = f"{report.items:,} items from {report.files:,} file{'s' * (report.files > 1)}"
    return f"{held} in the index ({changes or 'no change'})."
