"""Time each thing that a searcher does, through Python, the command and HTTP, small and large.

    python benchmarks/features.py INDEX PICTURES [--items 1000 100000]

The gallery mixes the vectors of INDEX, and holds 64 real PICTURES. A cell is the median in
milliseconds, over searches that follow one which loads the models. A command that is started anew
for its feature includes its start.
"""

import argparse
import base64
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from serving import connect
from speed import DESCRIPTIONS, RAVEL, enlarge, replies, report

from ravel import Gallery

ANSWERS, SECONDS = replies(), defaultdict(list)
FACT = "a scarf"


@contextmanager
def timed(*key):
    start = time.perf_counter()
    yield
    SECONDS[key].append(time.perf_counter() - start)


def unseen(picture, path):
    """Copy a picture with other last bytes, so that it must be encoded."""
    path.write_bytes(picture.read_bytes() + path.name.encode())
    return path


def in_python(index, pictures, timed):
    gallery, scratch = Gallery(index), index.parent
    for description, picture in zip(DESCRIPTIONS, pictures, strict=False):
        with timed("start"):
            (search := gallery.search(f"{description}, with {FACT}")).results(24, fold=True)
        for name, step in {
            "answer": lambda search: search.answer(next(ANSWERS)),
            "like": lambda search: search.like(search.results(2)[1]),
            "reject": lambda search: search.reject(search.results(1)[0]),
            "edit": lambda search: search.edit(FACT),
            "undo": lambda search: search.undo(),
            "filter": lambda search: search.filter(folder=pictures[0].parent),
        }.items():
            with timed(name):
                step(search)
                search.results(24, fold=True)
        with timed("report"):
            search.export(scratch / f"{search.record.id}.html")
        with timed("resume"):
            gallery.resume(search.save()).results(24, fold=True)
        with timed("start from a picture"):
            gallery.search(like=picture).results(24, fold=True)
    with timed("add a picture"):
        gallery.add(new := unseen(pictures[-1], scratch / "python.jpg"))
    with timed("forget it"):
        gallery.forget(new)


def by_command(index, pictures, timed):
    def run(*arguments):
        command = [*RAVEL, *arguments, "--index", index]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)

    def until_question(ravel):
        while not ravel.stdout.readline().startswith("Candidates"):
            assert ravel.poll() is None
        while ravel.stdout.readline().strip():
            pass
        ravel.stdout.readline()

    command = [*RAVEL, "search", f"{DESCRIPTIONS[0]}, with {FACT}", "--index", index]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as ravel:
        with timed("start"):
            until_question(ravel)
        for _ in DESCRIPTIONS:
            lines = {"answer": next(ANSWERS), "like": "like 2", "reject": "not 1"}
            for name, line in (lines | {"edit": f"drop {FACT}", "undo": "undo"}).items():
                with timed(name):
                    print(line, file=ravel.stdin, flush=True)
                    until_question(ravel)
    with timed("start from a picture"):
        run("search", "--like", pictures[0])
    with timed("report"):
        run("search", DESCRIPTIONS[0], "--export", index.parent / "command.html")
    with timed("add a picture"):
        run("index", new := unseen(pictures[-1], index.parent / "command.jpg"))
    with timed("forget it"):
        run("forget", new)


def over_http(index, pictures, timed):
    command = [*RAVEL, "serve", "--index", index, "--port", "0", "--root", index.parent]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with connect(server.stdout.readline()) as web:
                _requests(web, index.parent, pictures, timed)
        finally:
            server.terminate()


def _requests(web, scratch, pictures, timed):
    def send(name, method, path, **body):
        with timed(name):
            return web.request(method, path, json=body or None).raise_for_status()

    for description, picture in zip(DESCRIPTIONS, pictures, strict=False):
        view = send("start", "POST", "searches", description=f"{description}, with {FACT}").json()
        path, (first, second) = f"searches/{view['id']}", view["results"][:2]
        send("answer", "POST", f"{path}/answers", text=next(ANSWERS))
        send("like", "PUT", f"{path}/marks/{second['id']}", mark="like")
        send("reject", "PUT", f"{path}/marks/{first['id']}", mark="reject")
        send("edit", "POST", f"{path}/edits", fact=FACT)
        send("undo", "POST", f"{path}/undo", revision=None)
        send("filter", "PUT", f"{path}/filters", folder=str(picture.parent))
        send("report", "GET", f"{path}/report.html")
        send("resume", "GET", path)
        example = base64.b64encode(picture.read_bytes()).decode()
        send("start from a picture", "POST", "searches", example=example)
    (new := scratch / "http").mkdir()
    unseen(pictures[-1], new / "http.jpg")
    with timed("add a picture"):
        web.post("indexing", json={"path": str(new)}).raise_for_status()
        while web.get("indexing").json()["state"] == "running":
            time.sleep(0.05)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--items", type=int, nargs="*", default=[1_000, 100_000])
    options, columns = parser.parse_args(), []
    for count in options.items:
        with tempfile.TemporaryDirectory() as scratch:
            index, real = Path(scratch, "index"), Path(scratch, "real")
            real.mkdir()
            pictures = [
                Path(shutil.copy(p, real)) for p in sorted(options.pictures.glob("*.jpg"))[:64]
            ]
            report(f"making {count:,} items", enlarge, options.index, index, count)
            Gallery(index).add(real)
            for name, part in {
                "Python": in_python,
                "Command": by_command,
                "HTTP": over_http,
            }.items():
                columns.append(column := f"{name}, {count:,}")
                part(index, pictures, lambda feature, column=column: timed(feature, column))
    print(f"| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for feature in dict.fromkeys(feature for feature, _ in SECONDS):
        cells = (SECONDS.get((feature, column)) for column in columns)
        cells = (f"{1000 * statistics.median(s[1:] or s):,.0f}" if s else "" for s in cells)
        print(f"| {feature.capitalize()} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
