"""The commands that search and serve a user's own pictures."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ravel.cli import options

_DEMO_FIGURES = 48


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
    device: options.Device = None,
    json: options.Json = False,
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
    gallery = Gallery(index if within else options.existing(index), encoder, banks=banks or ())
    if within:
        try:
            report = gallery.add(within, restore=False, upgrade=False)
            for remark in [report.summary()] * report.has_changes + report.remarks():
                note(remark)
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
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    roots: Annotated[
        list[str] | None,
        Option("--root", metavar="DIR", help="The page may add folders under this one."),
    ] = None,
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="Another name that the server goes by."),
    ] = None,
    browse: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
    watch: Annotated[bool, Option(help="Follow the index's folders as they change.")] = True,
    device: options.Device = None,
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
        watch=watch,
    )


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
    from ravel.web import server

    folder = cache_folder() / "demo"
    write_synthetic(folder / "figures", _DEMO_FIGURES, views=1)
    gallery = Gallery(folder / f"index-{derive_seed(encoder)}", encoder)
    gallery.add(folder / "figures" / "imgs")
    queries = load_dataset(folder / "figures").split("test").queries
    target = conversation.hardest(gallery, queries[:8])
    if page or (page is None and not play and sys.stdout.isatty() and server.has_browser()):
        practice = gallery.catalog.at(
            gallery.catalog.within(str(target.image.resolve())).nonzero()[0]
        )[0].id
        server.serve(gallery, port=0, practice=practice, browse=server.has_browser())
    else:
        conversation.demonstrate(gallery, target, play=play)
