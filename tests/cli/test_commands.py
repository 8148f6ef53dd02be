import json
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from doubles import paint

from ravel.web.tokens import token_file


@pytest.fixture(scope="module")
def index(tmp_path_factory, ravel, drawn, tiny):
    folder = tmp_path_factory.mktemp("index")
    done = ravel("index", drawn, "--index", folder, "--encoder", tiny("siglip"))
    assert done.stdout == "36 pictures in the index (36 added).\n"
    assert "Encoding 36 pictures will take about" in done.stderr
    return folder


def modules_after(*arguments):
    code = "import sys; from ravel.cli import app; app(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, check=True)
    return set(done.stdout.decode().split())


def test_help_and_a_second_indexing_load_no_model(index, drawn):
    assert not modules_after("--help") & {"numpy", "torch", "lance", "pydantic"}
    assert not modules_after("index", drawn, "--index", index) & {"torch", "transformers"}


def test_search_for_programs(ravel, index):
    done = ravel("search", "a man", "--json", "--index", index, input="red shoes\r\n\nhe was Asian")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["round"] for line in lines] == [0, 1, 2, 3]
    assert [result.keys() >= {"path", "score"} for result in lines[0]["results"]] == [True] * 10
    assert lines[1]["results"] == lines[2]["results"] != lines[0]["results"]
    assert lines[3]["left_out"] == ["race or ethnicity"]
    assert "Left out the part about race or ethnicity" in done.stderr


def test_search_for_people_indexes_as_needed(ravel, tiny, tmp_path, dtype):
    """The colours are far apart: near-equal pictures are copies, of which only one is shown."""
    paint(tmp_path / "photos" / "[red]\x1b[2J.png", 1)
    paint(tmp_path / "photos" / "b.png", 200)
    where = ("--in", tmp_path / "photos", "--index", tmp_path / "i", "--encoder", tiny("clip"))
    shown = ravel("search", *where, input="a man\nno hat\nundo\nquit\n").stdout
    understood = [line for line in shown.splitlines() if line.startswith("Understood")]
    assert understood == ["Understood: a man", "Understood: a man · no hat", "Understood: a man"]
    marked = ravel("search", *where, "--no-fold", input="a man\nnot 1 or 2\nundo\n").stdout
    assert marked.count("Marked") == marked.count("0 liked, 2 ruled out") == 1
    assert "[red]\ufffd[2J.png" in shown and "%" not in shown
    assert (
        ravel("forget", tmp_path / "photos", "--index", tmp_path / "i").stdout
        == "Forgot 2 items.\n"
    )


def test_demo(ravel, tiny):
    assert "rank, round by round" in ravel("demo", "--encoder", tiny("siglip")).stdout


def test_dataset_evaluate_and_compare(ravel, tiny, tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Vague:\n    def answer(self, memories, questions):\n"
        "        return ['No idea.' for _ in questions]\n"
    )
    ravel("dataset", "synthetic", "--identities", "4", "--out", tmp_path / "set")
    for name, options in (("a", ["--witness", "mine:Vague"]), ("b", ["-W", "terse"])):
        common = ("--questioner", "random", "--retriever", tiny("siglip"), "--out", name)
        ravel("evaluate", "set", *common, *options, cwd=tmp_path)
    metrics = json.loads((tmp_path / "a" / "metrics.json").read_text())
    assert (metrics["queries"], len(metrics["rounds"]), metrics["dont_know_rate"]) == (4, 6, 100)
    assert "Difference from a" in ravel("compare", "a", "b", "--out", "report", cwd=tmp_path).stdout
    assert (tmp_path / "report" / "report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["index", "nowhere"], "nowhere does not exist"),
        (["search", "a man"], "has no pictures yet"),
        (["search", "a man", "--ranker", "best"], "no ranker 'best'"),
        (["evaluate", ".", "--out", "run"], "must hold one table"),
        (["compare", "."], "is not a run"),
        (["index", ".", "--start", "1m"], "as 1:30"),
        (["forget"], "--older-than"),
        (["serve", "--port", "0", "--root", "nowhere"], "is not a folder"),
    ],
)
def test_bad_input_gets_one_line(ravel, tmp_path, arguments, cause):
    done = ravel(*arguments, ok=False, cwd=tmp_path)
    assert cause in done.stderr and done.stderr.count("\n") == 1 and not done.stdout


def test_marks_copies_and_an_export_in_the_terminal(ravel, index, tmp_path):
    typed = (
        f"not 1\nLike #2\nnot 99\ndrop it\ncopy 1\ndrop the hat\ncopy 1, 2 to {tmp_path / 'Out'}\n"
    )
    done = ravel(
        "search", "a man in a hat", "--index", index, "--export", tmp_path / "a.html", input=typed
    )
    assert "1 to 5" in done.stderr and "Understood: a man\n" in done.stdout
    assert len([*(tmp_path / "Out").iterdir()]) == 2
    assert "more like this" in (tmp_path / "a.html").read_text()


def test_serve_needs_a_token_on_loopback_too(tmp_path):
    command = [sys.executable, "-m", "ravel", "serve", "--port", "0", "--index", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, _, token = server.stdout.readline().strip().partition("?token=")
            asked = Request(f"{url}api/gallery", headers={"Authorization": f"Bearer {token}"})
            assert json.load(build_opener(ProxyHandler({})).open(asked))["items"] == 0
        finally:
            server.send_signal(signal.SIGINT)
    assert url.startswith("http://127.0.0.1:") and token == token_file().read_text()
    assert token_file().stat().st_mode & 0o077 == 0
    assert server.returncode == 0
