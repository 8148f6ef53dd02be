import csv
import json
import re
import subprocess
import sys
import zipfile

import pytest
import python_calamine
import xlsxwriter
from doubles import WordEncoder

from ravel import RavelError
from ravel.diagnosis import report
from ravel.diagnosis.judge import FLAGS, TEXTS, USEFUL, JudgeOptions
from ravel.diagnosis.runner import diagnose
from ravel.evaluation.runner import Settings, evaluate


class Judging:
    """It finds a question useful if it has an even number of words, but spoils every first try."""

    def __init__(self):
        self.shown = []

    def complete(self, requests, sampling):
        texts = ["".join(p for p in r.messages[0].parts if isinstance(p, str)) for r in requests]
        self.shown += texts
        return [self._reply(text) if sampling.temperature else "Hmm." for text in texts]

    def _reply(self, text):
        question = re.search("The new question: (.*)", text)[1]
        if "legs" in question:
            return "{}"
        flags = dict.fromkeys(FLAGS, False) | {USEFUL: len(question.split()) % 2 == 0}
        if "JSON" in text:
            return json.dumps(flags | dict.fromkeys(TEXTS, "hair"))
        return (
            "Yes."
            if text.endswith(FLAGS[USEFUL] + " Answer yes or no.") and flags[USEFUL]
            else "No"
        )


@pytest.fixture
def judge(monkeypatch):
    model = Judging()
    monkeypatch.setattr(JudgeOptions, "open", lambda self: model)
    return model


@pytest.fixture
def unplotted(monkeypatch):
    monkeypatch.setattr(report, "write_report", lambda *_: None)


@pytest.fixture
def play(tmp_path, drawn):
    def play(name, **settings):
        evaluate(Settings(dataset=drawn, **settings), tmp_path / name, encoder=WordEncoder())
        return tmp_path / name

    return play


def numbers(run):
    return json.loads((run / "diagnosis.json").read_text())


def test_a_planner_run_gives_all_that_needs_no_weights(play):
    run = play("planner")
    code = "import sys; from ravel.cli import app; app(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", code, "diagnose", run]
    printed = subprocess.run(command, capture_output=True, check=True, text=True).stdout.split()
    assert printed[0] == str(run / "diagnosis.html") and "torch" not in printed
    page, found = (run / "diagnosis.html").read_text(), numbers(run)["runs"]["planner"]
    assert page.count("<article>") == 12 and not re.search("https?:", page)
    assert (page.count("<table>"), page.count("<figure>"), page.count("&lt;")) == (1, 2, 0)
    types = found["behaviour"]["all queries"]["types"]["all"]
    assert sum(kind["share"] for kind in types.values()) == pytest.approx(1)
    assert (found["reliance"], found["value"]) == (None, None)
    files = {path.name for path in (run / "diagnosis").glob("[!.]*")}
    assert files == {"figure-5.pdf", "figure-6.pdf", "labels.xlsx"}


def test_two_runs_with_a_model_and_a_judge(play, tiny, judge):
    options = {"image_size": 32, "max_tokens": 12, "prompt": "brief"}
    model = play(
        "<b>$x_", questioner=str(tiny("idefics3")), questioner_options=options, gate=False, rounds=2
    )
    planner = play("planner", rounds=2)
    page = diagnose([model, planner], states=6, judge={"model": "any"}).read_text()
    found = numbers(model)["runs"]
    assert found["<b>$x_"]["reliance"]["rounds"]["2"]["states"] == 3
    assert found["planner"]["reliance"] is None and len(found["planner"]["behaviour"]) == 3
    assert "<b>$x_" not in page and "undefined" in page and not re.search(r">\s*nan\b", page)
    assert {"figure-2.pdf", "figure-3.pdf"} <= {
        path.name for path in (model / "diagnosis").iterdir()
    }


@pytest.mark.parametrize("style", ["json", "fields"])
def test_malformed_verdicts_are_retried_counted_and_never_guessed(play, judge, unplotted, style):
    run, options = play("planner"), {"model": "any", "style": style}
    diagnose([run], judge=options)
    value = numbers(run)["runs"]["planner"]["value"]
    judged, failed = value["rounds"]["all"]["states"], value["without_verdict"]
    requests = 1 if style == "json" else len(FLAGS)
    assert judged > 20 and failed > 0
    assert value["malformed_replies"] == requests * (judged + 3 * failed)
    assert value["rounds"]["all"]["discriminative_attribute"]["spearman"] is None
    assert -1 < value["rounds"]["all"][USEFUL]["spearman"]["value"] < 1
    assert not any(re.search(r"rank|\d", text) for text in judge.shown)
    asked = len(judge.shown)
    diagnose([run], judge=options)
    assert len(judge.shown) == asked


def test_a_persons_labels_are_read_as_a_spreadsheet_saves_them(play, judge, unplotted, tmp_path):
    diagnose([run := play("planner")])
    sheet = run / "diagnosis" / "labels.xlsx"
    assert any("media/image" in name for name in zipfile.ZipFile(sheet).namelist())
    book = python_calamine.CalamineWorkbook.from_path(sheet)
    rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    for row in rows[2:22]:  # they agree with the judge
        row[1] = "useless" if len(row[4].split()) % 2 else (" Partial", 1)[len(row[5]) % 2]
    with xlsxwriter.Workbook(sheet) as book:
        page = book.add_worksheet()
        for number, row in enumerate(rows):
            page.write_row(number, 0, row)
    with (table := tmp_path / "labels.CSV").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([*rows[:2], [], *reversed(rows[2:])])

    found = []
    for labels in (None, table):
        diagnose([run], states=5, judge={"model": "any"}, labels=labels)
        found.append(numbers(run)["labels"])
    assert found[0]["spearman"] == pytest.approx(found[1]["spearman"])
    assert [(one["labelled"], one["kappa"]) for one in found] == [(20, 1)] * 2
    for text, cause in {
        f"state,label\n{rows[2][0]},great": "line 2: 'great' is not",
        "state,label\nstate-000000000000,useful": "none of these runs",
        f"state,label\n{rows[2][0]},0\n{rows[2][0]},1": "another label",
        "state,verdict\n": "column label",
    }.items():
        table.write_text(text)
        with pytest.raises(RavelError, match=cause):
            diagnose([run], labels=table)
