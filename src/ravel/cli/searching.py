"""The commands for someone with a folder of pictures."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ravel.cli import options

if TYPE_CHECKING:
    from ravel.gallery.indexing import IndexReport

_DEMO_FIGURES = 48

_Paths = Annotated[list[str], Argument(metavar="PATH...", help="Folders or pictures.")]
_Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]


def index(
    paths: _Paths, index: options.Index = None, encoder: options.Encoder = None, json: _Json = False
) -> None:
    """Add folders to the index, or bring it up to date with them."""
    from dataclasses import asdict
    from json import dumps

    from ravel import Gallery, RavelError

    gallery = Gallery(index, encoder)
    report = gallery.add(paths)
    items = len(gallery)
    if not items:
        raise RavelError(f"no readable picture in {', '.join(paths)}")
    print(dumps({"items": items, **asdict(report)}) if json else _summary(report, items))


def search(
    description: Annotated[
        list[str] | None, Argument(metavar="[DESCRIPTION]", help="What you remember.")
    ] = None,
    within: Annotated[
        list[str] | None,
        Option("--in", metavar="PATH", help="Search only here, and index it as needed."),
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
    json: _Json = False,
) -> None:
    """Describe what you remember, then answer questions."""
    from ravel import Gallery
    from ravel.cli import conversation
    from ravel.gallery.store import IndexBusy
    from ravel.progress import note
    from ravel.roles import Role

    chosen = options.pairs(questioner_options)
    Role("questioner", questioner, chosen), Role("ranker", ranker)  # refuse before indexing
    gallery = Gallery(index, encoder, banks=banks or ())
    if within:
        try:
            report = gallery.add(within)
            if report.added or report.updated or report.moved or report.removed:
                note(_summary(report, len(gallery)))
        except IndexBusy:
            note("Another process is indexing: searching what it has committed so far.")
    started = gallery.search(
        " ".join(description) if description else conversation.ask_description(json),
        within=within or (),
        questioner=questioner,
        ranker=ranker,
        questioner_options=chosen,
    )
    if json:
        conversation.with_program(started, top or 10)
    else:
        conversation.with_person(started, top or 5)


def reindex(
    encoder: Annotated[
        str,
        Argument(metavar="NAME|DIR", help="A CLIP or SigLIP model, a training or a checkpoint."),
    ],
    index: options.Index = None,
) -> None:
    """Change the index's encoder. Searches use the old one until it is done. A rerun resumes."""
    from ravel import Gallery

    gallery = Gallery(index)
    gallery.reindex(encoder)
    print(f"{len(gallery):,} pictures in the index, encoded by {encoder}.")


def forget(paths: _Paths, index: options.Index = None) -> None:
    """Erase folders or pictures from the index. The files themselves stay."""
    from ravel import Gallery

    print(f"Forgot {Gallery(index).forget(paths):,} items.")


def demo(
    play: Annotated[bool, Option("--play", help="Answer the questions yourself.")] = False,
    encoder: options.Encoder = None,
) -> None:
    """Watch a search of drawn figures, or take the witness's part."""
    from ravel import Gallery
    from ravel.cli import conversation
    from ravel.datasets.readers import load_dataset
    from ravel.datasets.synthetic import write_synthetic
    from ravel.dialogue import derive_seed
    from ravel.files import cache_folder

    folder = cache_folder() / "demo"
    write_synthetic(folder / "figures", _DEMO_FIGURES, views=1)
    gallery = Gallery(folder / f"index-{derive_seed(encoder)}", encoder)
    gallery.add(folder / "figures" / "imgs")
    queries = load_dataset(folder / "figures").split("test").queries
    conversation.demonstrate(gallery, queries[:8], play=play)


def _summary(report: "IndexReport", items: int) -> str:
    counts = {name: getattr(report, name) for name in ("added", "updated", "moved", "removed")}
    counts |= {"unchanged": report.unchanged, "skipped": len(report.skipped)}
    changes = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return f"{items:,} pictures in the index ({changes or 'no change'})."
