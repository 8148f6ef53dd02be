"""A search in a terminal, or over JSON lines."""

import contextlib
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.style import Style
from rich.text import Text

from ravel.datasets.records import Query
from ravel.dialogue import Memory
from ravel.errors import RavelError
from ravel.live import Gallery, Search
from ravel.progress import note, printable
from ravel.witnesses.extractive import ExtractiveWitness

_HELP = "Answer in your own words. Enter skips; `undo`, `more` and `quit` do what they say."
_DEMO_ROUNDS = 5

_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def ask_description(as_json: bool) -> str:
    if not as_json:
        _console.print("What do you remember?", style="bold")
    return _read_line(prompt=not as_json) or ""


def with_program(search: Search, top: int) -> None:
    """One line out for each round, one line in for each answer, until the input ends."""
    while True:
        _say_left_out(search)
        line = {
            "round": search.round,
            "results": [asdict(result) for result in search.results(top)],
            "question": search.question,
            "understood": search.understood,
            "left_out": search.left_out,
        }
        print(json.dumps(line), flush=True)
        if (answer := _read_line(prompt=False)) is None:
            return
        search.answer(answer)


def with_person(search: Search, top: int, target: str | None = None) -> None:
    _console.print(_HELP, style="dim")
    shown = top
    while True:
        _show(search, shown, target)
        _console.print(
            printable(search.question or "Nothing more to ask. Add a detail, or Enter to finish."),
            style="bold cyan",
        )
        line = _read_line(prompt=True)
        command = "quit" if line is None else line.strip().lower().strip("/:.")
        if command in ("quit", "exit", "q") or not (command or search.question):
            return
        shown = shown + 2 * top if command == "more" else top
        if command == "undo":
            search.undo()
        elif command in ("help", "?"):
            _console.print(_HELP, style="dim")
        elif command != "more":
            try:
                search.answer("" if command == "skip" else line or "")
            except RavelError as error:  # too long: the search is still worth keeping
                note(f"ravel: {error}")


def demonstrate(gallery: Gallery, queries: Sequence[Query], *, play: bool) -> None:
    """Search for the figure that starts lowest. The extractive witness answers, or the user."""

    def rank(search: Search, query: Query) -> int:
        paths = [result.path for result in search.results(len(gallery))]
        return paths.index(str(query.image.resolve())) + 1

    target = max(queries, key=lambda query: rank(gallery.search(query.description), query))
    path = str(target.image.resolve())
    search = gallery.search(target.description)
    _console.print(Text.assemble(f"Among {len(gallery)} drawn figures, we look for ", _link(path)))
    _console.print(f"The witness starts with: {target.description}")
    if play:
        return with_person(search, 5, path)
    witness, ranks = ExtractiveWitness(), []
    while True:
        ranks.append(rank(search, target))
        _show(search, 3, path)
        if search.question is None or search.round == _DEMO_ROUNDS:
            break
        (answer,) = witness.answer([Memory(target.memory)], [search.question])
        _console.print(search.question, style="bold cyan")
        _console.print(f"> {answer}")
        search.answer(answer)
    _console.print(
        f"The figure's rank, round by round: {' → '.join(map(str, ranks))}", style="bold"
    )
    _console.print("Now try `ravel demo --play`, or your own pictures: `ravel search --in FOLDER`.")


def _show(search: Search, count: int, target: str | None) -> None:
    _console.print()
    _say_left_out(search)
    _console.print(Text.assemble(("Understood: ", "dim"), printable(" · ".join(search.understood))))
    _console.print("Candidates to check, best first:", style="dim")
    for place, result in enumerate(search.results(count), 1):
        mark = "  ← the one we look for" if result.path == target else ""
        _console.print(Text.assemble(f"{place:>3}. ", _link(result.path), (mark, "bold green")))
    _console.print()


def _link(path: str) -> Text:
    file = Path(path)
    shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    return Text(printable(shown), Style(link=file.as_uri()))


def _say_left_out(search: Search) -> None:
    if search.left_out:
        note(
            f"Left out the part about {' and '.join(search.left_out)}: Ravel does not search by it."
        )


def _read_line(*, prompt: bool) -> str | None:
    """None at the end of the input."""
    typing = prompt and sys.stdin.isatty()
    if typing:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401 (gives `input` line editing; Windows has none)
    try:
        line = input("> " if typing else "").lstrip("\ufeff").rstrip("\r")
    except EOFError:
        return None
    if prompt and not typing:
        _console.print(f"> {printable(line)}")
    return line
