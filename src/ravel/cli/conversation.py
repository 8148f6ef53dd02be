"""A search in a terminal, or over JSON lines."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase as LETTERS

from rich.console import Console
from rich.style import Style
from rich.text import Text

from ravel.datasets.records import Query
from ravel.dialogue import Memory
from ravel.errors import RavelError
from ravel.escaping import printable
from ravel.files import expanded
from ravel.index.time_words import lifts_time_limit
from ravel.media.damage import clock
from ravel.progress import note
from ravel.search import Gallery, Item, Result, Search
from ravel.search.media import copy_originals
from ravel.search.replies import NoSuchCandidate
from ravel.witnesses.extractive import ExtractiveWitness

_HELP = "Answer in your own words. Enter skips; `undo`, `more` and `quit` do what they say."
_MORE_HELP = (
    "`like 2` asks for more like that candidate, and `not 2` rules it out. `drop a red top` takes "
    "a fact back. `why 2` says what that candidate fits, and `found 2` ends the search. "
    "`any time` takes a time limit off. "
    "`seek person` and `seek thing` say what is sought. `copy 1 3 to FOLDER` copies originals."
)
_NOTHING_FITS = "Nothing here seems to be the kind of thing that you describe."
_HOW_TO_ANSWER = {
    "pictures": "Answer with a letter, or `none`.",
    "confirm": "Answer `yes` or `no`.",
    "time": "Such as `last week` or `July 2019`.",
}
_DEMO_ROUNDS = 5

_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def ask_description(as_json: bool) -> str:
    if not as_json:
        _console.print("What do you remember?", style="bold")
    return _read_line(prompt=not as_json) or ""


def with_program(search: Search, top: int, *, fold: bool) -> None:
    """One line out for each round, one line in for each answer, until the input ends."""
    while True:
        _say_left_out(search)
        results = search.results(top, fold=fold)
        line = {
            "round": search.round,
            "results": [result.as_json() for result in results],
            "question": search.question,
            "understood": search.understood,
            "sought": search.sought,
            "found": search.match and search.match.as_json(),
            "left_out": search.left_out,
            "suggestions": search.suggestions,
            "hints": search.hints,
            "nothing_fits": search.nothing_fits,
            "question_kind": search.question_kind,
            "choices": [item.as_json() for item in search.choices],
            "filters": search.filters.model_dump(mode="json"),
        }
        print(json.dumps(line), flush=True)
        if (answer := _read_line(prompt=False)) is None:
            return
        try:
            search.answer(answer, shown=results)
        except NoSuchCandidate as error:
            note(f"ravel: {error}")


def with_person(search: Search, top: int, target: str | None = None, *, fold: bool = True) -> None:
    _console.print(f"{_HELP} `help` lists more.", style="dim")
    hinted: list[str] = []
    shown = top
    while True:
        if search.match:
            return _show_match(search, search.match)
        for hint in (hints := search.hints):
            if hint not in hinted:
                note(hint)
        results, hinted = search.results(shown, fold=fold), hints
        _show(search, results, target)
        _show_question(search)
        line = _read_line(prompt=True)
        command = "quit" if line is None else line.strip().lower().strip("/:.")
        if command in ("quit", "exit", "q") or not (command or search.question):
            return
        shown = shown + 2 * top if command == "more" else top
        try:
            _obey(search, command, line or "", results)
        except RavelError as error:  # the search is still worth keeping
            note(f"ravel: {error}")


def _obey(search: Search, command: str, line: str, results: Sequence[Result]) -> None:
    def chosen(numbers: str) -> list[Result]:
        places = [int(number) for number in re.findall(r"\d{1,9}", numbers)]
        if not all(1 <= place <= len(results) for place in places):
            raise RavelError(f"the candidates on show are 1 to {len(results)}")
        return [results[place - 1] for place in places]

    if command in ("help", "?"):
        _console.print(f"{_HELP} {_MORE_HELP}", style="dim")
    elif marked := re.fullmatch(r"(like|not|found) *(#?\d(?:[\d ,#]|and|n?or)*)", command):
        if marked[1] != "found":
            (search.like if marked[1] == "like" else search.reject)(chosen(marked[2]))
        elif len(found := chosen(marked[2])) == 1:
            search.found(found[0])
        else:
            raise RavelError("one candidate ends a search: found 2")
    elif command == "undo":
        search.undo()
    elif search.question_kind == "pictures" and re.fullmatch(r"(number |#)?\d+", command):
        raise RavelError("answer with a picture's letter; to mark a candidate, write: like 2")
    elif asked := re.fullmatch(r"why #?(\d+)\??", command):
        why = search.why(chosen(asked[1])[0])
        for label, facts in (("Seems to fit", why.fits), ("Does not seem to fit", why.misfits)):
            _console.print(printable(f"{label}: {' · '.join(facts) or 'nothing'}"))
    elif sought := re.fullmatch(r"seek (?:an? )?(\S+)", command):
        search.seek(sought[1])
    elif copied := re.fullmatch(r"(?i)copy (\d[\d ,]*) to (.+)", line.strip()):
        for path in copy_originals(chosen(copied[1]), expanded(copied[2].strip("'\""))):
            note(f"Copied to {path}.")
    elif re.match(r"copy\b", command):
        raise RavelError("to copy originals, write: copy 1 3 to FOLDER")
    elif re.fullmatch(r"(number |#)\d+", command):
        raise RavelError("to mark a candidate, write: like 2, or: not 2")
    elif command.startswith("drop ") and not lifts_time_limit(command, search.filters.when):
        search.edit(_fact_meant(command[5:], search.understood))
    elif command != "more":
        search.answer("" if command == "skip" else line, shown=results)


def _fact_meant(told: str, facts: Sequence[str]) -> str:
    words = set(told.split()) - {"a", "an", "the"}
    meant = [told] if told in facts else [fact for fact in facts if words <= {*fact.split()}]
    if len(meant) != 1:
        raise RavelError(f"drop one of these facts: {', '.join(facts) or 'there is none'}")
    return meant[0]


def hardest(gallery: Gallery, queries: Sequence[Query]) -> Query:
    return max(queries, key=lambda query: _rank(gallery.search(query.description), query))


def _rank(search: Search, query: Query) -> int:
    paths = [result.path for result in search.results(search.candidates)]
    return paths.index(str(query.image.resolve())) + 1


def demonstrate(gallery: Gallery, target: Query, *, play: bool) -> None:
    """The extractive witness answers, or the user."""
    path = str(target.image.resolve())
    search = gallery.search(target.description)
    _console.print(Text.assemble(f"Among {len(gallery)} drawn figures, we look for ", _link(path)))
    _console.print(f"The witness starts with: {target.description}")
    if play:
        return with_person(search, 5, path)
    witness, ranks = ExtractiveWitness(), []
    while True:
        ranks.append(_rank(search, target))
        _show(search, search.results(3), path)
        while search.question_kind not in ("words", None):  # this witness cannot see pictures
            search.skip()
        if search.question is None or len(ranks) > _DEMO_ROUNDS:
            break
        (answer,) = witness.answer([Memory(target.memory)], [search.question])
        _console.print(search.question, style="bold cyan")
        _console.print(f"> {answer}")
        search.answer(answer)
    _console.print(
        f"The figure's rank, round by round: {' → '.join(map(str, ranks))}", style="bold"
    )
    _console.print(
        "Now try `ravel demo --play` or `--page`, or your own pictures: `ravel search --in FOLDER`."
    )


def _show(search: Search, results: Sequence[Result], target: str | None) -> None:
    _console.print()
    _say_left_out(search)
    _console.print(Text.assemble(("Sought: ", "dim"), printable(search.sought)))
    _console.print(Text.assemble(("Understood: ", "dim"), printable(" · ".join(search.understood))))
    if search.liked or search.rejected:
        marks = f"Marked: {len(search.liked)} liked, {len(search.rejected)} ruled out"
        _console.print(marks, style="dim")
    if search.filters.timed:
        limit = printable(search.filters.describe_time())
        _console.print(Text.assemble(("Taken: ", "dim"), limit, ("  `any time` removes it", "dim")))
    if search.nothing_fits:
        _console.print(_NOTHING_FITS, style="bold yellow")
    _console.print("Candidates to check, best first:", style="dim")
    for place, result in enumerate(results, 1):
        mark = "  ← the one we look for" if result.path == target else ""
        link, where = _link(result.path), (_where(result), "dim")
        _console.print(Text.assemble(f"{place:>3}. ", link, where, (mark, "bold green")))
    if not results:
        _console.print("None: the filters and your marks leave out everything.")
    _console.print()


def _show_question(search: Search) -> None:
    question = search.question or "Nothing more to ask. Add a detail, or Enter to finish."
    _console.print(printable(question), style="bold cyan")
    for letter, item in zip(LETTERS, search.choices, strict=False):
        label = f"{letter:>3}. " if search.question_kind == "pictures" else "     "
        _console.print(Text.assemble(label, _link(item.path), (_where(item), "dim")))
    if advice := _HOW_TO_ANSWER.get(search.question_kind or ""):
        _console.print(advice, style="dim")


def _show_match(search: Search, match: Item) -> None:
    _console.print(Text.assemble(("Found: ", "bold green"), _link(match.path), _where(match)))
    around = search.around(match, 1)
    for label, items in (("Just before: ", around.before), ("Just after: ", around.after)):
        for item in items:
            _console.print(Text.assemble((label, "dim"), _link(item.path), (_where(item), "dim")))


def _where(result: Item) -> str:
    told = [] if result.time is None else [f"at {clock(result.time)}"]
    if result.box:
        across = (result.box[0] + result.box[2]) / 2
        told.append(("on the left", "in the middle", "on the right")[min(int(3 * across), 2)])
    if isinstance(result, Result) and result.similar:
        told.append(f"and {len(result.similar)} similar")
    if not os.path.lexists(result.path):
        told.append("its drive is offline" if result.offline else "no longer there")
    return f"  {', '.join(told)}" if told else ""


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
