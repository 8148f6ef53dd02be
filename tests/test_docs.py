"""Every command, option, Python name, recipe key, file and link that the docs show exists."""

import inspect
import pkgutil
import re
import shlex
from functools import reduce
from itertools import takewhile
from pathlib import Path

import pytest
import typer
from doubles import paint

import ravel
from ravel.cli import app
from ravel.training.output_folder import flattened
from ravel.training.recipe import load_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = typer.main.get_command(app)
OPTIONS_OF_OTHER_PROGRAMS = {"--help", "--logdir", "--multi_gpu"}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [code for kind, code in FENCED.findall(page.read_text()) if kind == language]


def spans(text):
    """List the pieces of inline code, outside fenced blocks."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCED.sub("", text))]


def subcommand(words):
    """Follow `words` down to a subcommand, and return it with the words that are left."""
    command = COMMAND
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def options_of(command):
    own = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


def options_in(text):
    return set(re.findall(r"(?<![\w-])(--[a-z][\w-]*|-[A-Z]\b)", text)) - OPTIONS_OF_OTHER_PROGRAMS


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def objects(tmp_path_factory, tiny):
    """The objects that the docs call `gallery`, `search`, `result` and `report`."""
    folder = tmp_path_factory.mktemp("docs")
    gallery = ravel.Gallery(folder / "index", tiny("siglip"))
    report = gallery.add(paint(folder / "a.png", 1))
    search = gallery.search("a man")
    return {"gallery": gallery, "search": search, "result": search.results(1)[0], "report": report}


@each_page
def test_command_lines_parse(page):
    for line in re.findall(r"^\$ (?:.* -m )?ravel (.*)", "".join(blocks(page, "console")), re.M):
        command, arguments = subcommand(shlex.split(line, comments=True))
        command.make_context(command.name, arguments)


@each_page
def test_commands_and_options_in_the_text_exist(page):
    for span in spans(page.read_text()):
        if span.startswith("ravel "):
            assert options_in(span) <= options_of(subcommand(span.split()[1:])[0]), span
        elif span.startswith("-") or span.split()[0] in COMMAND.commands:
            assert options_in(span) <= options_of(COMMAND), span


@each_page
def test_dotted_names_and_their_keywords_exist(page, objects):
    roots = objects | {"Gallery": ravel.Gallery}
    for code in [*spans(page.read_text()), *blocks(page, "python")]:
        for name in re.findall(r"\bravel\.(?!json\b)[\w.]+", code):
            pkgutil.resolve_name(name)
        for names in re.findall(r"^from ravel import (.*)", code, re.M):
            assert set(names.split(", ")) <= set(ravel.__all__)
        uses = r"(?<![\w/])(gallery|search|Gallery)((?:\.(?!py\b|toml\b)\w+)*)(?:\((.*?)\))?"
        for root, path, arguments in re.findall(uses, code):
            found = reduce(getattr, path.split(".")[1:], roots[root])
            if keywords := re.findall(r"(\w+)=", arguments):
                inspect.signature(found).bind_partial(**dict.fromkeys(keywords))


def test_every_name_in_the_table_of_the_python_api_exists(objects):
    section = (ROOT / "docs/searching.md").read_text().partition("\n## Python")[2]
    owners = [ravel, objects["gallery"].media, *objects.values()]
    rows = re.findall(r"^\| (`.*?) \|(.*)", section.partition("\n## ")[0], re.M)
    assert rows
    for names, meaning in rows:
        fields = spans(meaning) if names.startswith(("`gallery.add(", "`search.results(")) else []
        for span in [*spans(names), *fields]:
            name = span.partition("(")[0].rpartition(".")[2]
            assert any(hasattr(owner, name) for owner in owners), span


@each_page
def test_functions_are_in_the_modules_that_are_named_with_them(page):
    text = " ".join(page.read_text().split())
    for file, names in re.findall(r"`([\w/]+)\.py`: ((?:`[\w.]+`(?:, )?)+)", text):
        for name in spans(names):
            pkgutil.resolve_name(f"ravel.{file.replace('/', '.')}:{name}")
    for call, modules in re.findall(r"`(\w+\([^`]*)`,? of ((?:`ravel[\w.]+`(?: and )?)+)", text):
        offered = {name for module in spans(modules) for name in dir(pkgutil.resolve_name(module))}
        assert set(re.findall(r"(?<![\w.])(\w+)\(", call)) <= offered, call


def test_the_table_of_recipe_keys_names_every_key():
    lines = (ROOT / "docs/training.md").read_text().partition("| Table | Keys |\n")[2].splitlines()
    rows = [line.split("|")[1:3] for line in takewhile(str.strip, lines[1:])]
    shown = {".".join([*spans(table), key]) for table, keys in rows for key in spans(keys)}
    assert flattened(load_recipe("cpu")).keys() <= shown


@each_page
def test_source_files_and_links_exist(page):
    for file in filter(re.compile(r"\w+/[\w/]+\.(py|sh)").fullmatch, spans(page.read_text())):
        assert any((ROOT / top / file).exists() for top in ("", "src/ravel", "tests")), file
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
