"""Running a diagnosis of one or two finished runs, and writing its files."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ravel import formats
from ravel.batching import batched
from ravel.diagnosis import report
from ravel.diagnosis.behaviour import behaviour
from ravel.diagnosis.cases import extreme_cases, shared_queries
from ravel.diagnosis.judge import FLAGS, TEXTS, Judge, JudgeOptions, Verdict
from ravel.diagnosis.label_sheet import read_labels, write_sheet
from ravel.diagnosis.question_value import agreement, question_value
from ravel.diagnosis.reliance import MEASURES, Reliance, visual_reliance
from ravel.diagnosis.transitions import Transition, sample_transitions, transitions_of
from ravel.dialogue import derive_seed
from ravel.errors import RavelError, error_context
from ravel.evaluation.comparison import compare_runs
from ravel.evaluation.metrics import interval
from ravel.evaluation.runs import Run
from ravel.files import append_lines, only_writer, read_text, resume_lines, short_digest, write_json
from ravel.models.llm.options import load_engine
from ravel.models.training_outputs import resolve
from ravel.progress import note, progress
from ravel.questioners.model import QuestionerOptions, QuestionPrompt, prompt_file
from ravel.roles import BUILT_IN

SHEET_STATES = 100
_FOLDER = "diagnosis"


def diagnose(
    folders: Sequence[str | Path],
    *,
    states: int = 200,
    reliance: bool = True,
    judge: Mapping[str, object] | None = None,
    labels: Path | None = None,
) -> Path:
    """Diagnose one or two runs, and return the path of the report, in the first run's folder.

    A rerun resumes.
    """
    if not 1 <= len(folders) <= 2 or len({Path(f).resolve() for f in folders}) < len(folders):
        raise RavelError("name one run, or two different ones")
    rows = compare_runs([*map(Path, folders)]).rows
    runs, out = {row.name: row.run for row in rows}, rows[0].run.folder
    with error_context("the judge"):
        if unknown := set(judge or ()) - JudgeOptions.model_fields.keys():
            raise ValueError(f"it has no option {min(unknown)!r}")
        judging = JudgeOptions.model_validate(judge) if judge else None
    models = {name: _local_questioner(run) if reliance else None for name, run in runs.items()}
    transitions = {name: transitions_of(run) for name, run in runs.items()}
    samples = {name: sample_transitions(found, states) for name, found in transitions.items()}
    queries = shared_queries([*runs.values()])

    with only_writer(out / _FOLDER):
        labelled = _read_or_write_sheet(out, [*runs], transitions, samples, labels)
        parts: dict[str, dict[str, Any]] = {name: {} for name in runs}
        verdicts: dict[str, Verdict] = {}
        for name, run in runs.items():
            model, sample = models[name], samples[name]
            parts[name]["reliance"] = (
                _measure_reliance(run, sample, model) if model and sample else None
            )
            load_engine.cache_clear()  # one model in memory at a time
        for name, run in runs.items():
            if judging:
                extra = [transition for transition in transitions[name] if transition in labelled]
                verdicts |= _judge_run(run, [*dict.fromkeys([*samples[name], *extra])], judging)
            parts[name]["value"] = question_value(samples[name], verdicts) if judging else None

        groups = {"all queries": queries} | {
            f"only {name} ends at Rank-1": [
                episodes
                for episodes in queries
                if episodes[i].ranks[-1] == 1 < episodes[1 - i].ranks[-1]
            ]
            for i, name in enumerate(runs if len(runs) == 2 else ())
        }
        for i, (name, run) in enumerate(runs.items()):
            parts[name]["questioner"] = run.settings["questioner"]
            parts[name]["behaviour"] = {
                group: behaviour([episodes[i] for episodes in members], transitions[name])
                for group, members in groups.items()
            }
        numbers = {
            "format": formats.DIAGNOSIS.version,
            "judge": judging and judging.model,
            "labels": agreement(labelled, verdicts) if labelled else None,
            "runs": parts,
        }
        write_json(out / "diagnosis.json", numbers)
        return report.write_report(out, out / _FOLDER, numbers, extreme_cases(queries))


def _read_or_write_sheet(
    out: Path,
    names: list[str],
    transitions: Mapping[str, list[Transition]],
    samples: Mapping[str, list[Transition]],
    labels: Path | None,
) -> dict[Transition, float]:
    """Read a person's labels, after writing an empty sheet if there is none.

    An existing sheet is never written again: someone may be filling it in.
    """
    known = {transition.id: transition for found in transitions.values() for transition in found}
    sampled = {transition.id: transition for found in samples.values() for transition in found}
    sheet = out / _FOLDER / f"labels{f'-{derive_seed(names[1]):08x}' if names[1:] else ''}.xlsx"
    if not sheet.exists():
        write_sheet(sheet, [sampled[id] for id in sorted(sampled)[:SHEET_STATES]])
    found = read_labels(labels or sheet, known)
    if labels and not found:
        raise RavelError(f"{labels} has no label yet")
    if found:
        note(f"Read {len(found):,} labels from {labels or sheet}.")
    else:
        note(f"To check a --judge against a person, fill in {sheet} and run this again.")
    return {known[id]: value for id, value in found.items()}


def _local_questioner(run: Run) -> QuestionerOptions | None:
    """Find the options of a run's questioner, if it is a local model. Refuse changed weights."""
    name, given = run.settings["questioner"], run.settings["questioner_options"]
    built_in = name.lower() in BUILT_IN["questioner"] or (":" in name and "/" not in name)
    if given.get("url") or (built_in and name.lower() not in ("model", "llava-reid")):
        return None
    given = {key: value for key, value in given.items() if key != "selector"}
    model = Path(resolve(given.get("model") or name, "questioner"))
    digests = set(map(short_digest, model.glob("adapter_model.*")))
    if not digests <= set(run.settings["file_digests"]):
        raise RavelError(f"{model} has changed since {run.folder} was played: use --no-reliance")
    with error_context(run.folder):
        return QuestionerOptions.model_validate(given | {"model": given.get("model") or name})


def _measure_reliance(
    run: Run, sample: Sequence[Transition], options: QuestionerOptions
) -> dict[str, Any]:
    prompt = QuestionPrompt(prompt_file(options.prompt or "full"))

    def measure(transitions: Sequence[Transition]) -> list[Reliance]:
        shown = (options.image_size, options.image_tokens, options.device, options.four_bit)
        return [visual_reliance(load_engine(options.model, *shown), prompt, s) for s in transitions]

    sample = [transition for transition in sample if transition.turn.question.strip()]
    journal = run.folder / _FOLDER / "reliance.jsonl"
    found = _run_resumably(journal, Reliance, sample, measure, 4, "Measuring reliance")
    values = np.array(
        [[getattr(found[transition.id], name) for name in MEASURES] for transition in sample]
    )
    rounds, rows = np.array([transition.round for transition in sample]), {}
    for label, kept in {
        **{str(t): rounds == t for t in np.unique(rounds)},
        "all": rounds > 0,
    }.items():
        identities = [
            transition.identity for transition, keep in zip(sample, kept, strict=True) if keep
        ]
        estimates = np.vstack([values[kept].mean(axis=0), interval(values[kept], identities)])
        rows[label] = {"states": int(kept.sum())} | {
            name: dict(zip(("mean", "low", "high"), column, strict=True))
            for name, column in zip(MEASURES, estimates.T.tolist(), strict=True)
        }
    maps = [np.array(found[transition.id].by_token) for transition in sample]
    usual = int(np.median([one.shape[1] for one in maps]))
    by_token = [np.mean([m[:, t] for m in maps if m.shape[1] > t], axis=0) for t in range(usual)]
    return {
        "rounds": rows,
        "by_input": np.mean(
            [found[transition.id].by_input for transition in sample], axis=0
        ).tolist(),
        "by_token": np.transpose(by_token).tolist(),
    }


def _judge_run(
    run: Run, transitions: Sequence[Transition], options: JudgeOptions
) -> dict[str, Verdict]:
    deciding = {"model", "url", "style", "tries", "image_size", "image_tokens", "reasoning_effort"}
    prompt = options.prompt and read_text(options.prompt)
    asked = derive_seed(options.model_dump_json(include=deciding), prompt, FLAGS, TEXTS)
    name = f"verdicts-{asked:08x}.jsonl"

    def judge(batch: Sequence[Transition]) -> list[Verdict]:
        return Judge(options).verdicts(batch)

    size = options.concurrency if options.url else 8
    return _run_resumably(run.folder / _FOLDER / name, Verdict, transitions, judge, size, "Judging")


def _run_resumably[Result: (Reliance, Verdict)](
    journal: Path,
    kind: type[Result],
    transitions: Sequence[Transition],
    work: Callable[[Sequence[Transition]], list[Result]],
    size: int,
    label: str,
) -> dict[str, Result]:
    """Apply `work` to the transitions that `journal` has no result for, and append the results."""
    journal.parent.mkdir(exist_ok=True)
    done = {result.id: result for result in resume_lines(journal, kind)}
    left = sorted(
        (transition for transition in transitions if transition.id not in done),
        key=lambda s: s.candidates,
    )
    with progress(f"{label} in {journal.parents[1].name}", len(left)) as advance:
        for batch in batched(left, size):
            append_lines(journal, results := work(batch))
            done |= {result.id: result for result in results}
            advance(len(results))
    return done
