"""The commands that measure methods: `evaluate`, `compare` and `diagnose`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ravel import distributed
from ravel.cli import options


def evaluate(
    dataset: Annotated[Path, Argument(help="A data set's folder, or a CSV or JSON Lines table.")],
    out: options.Out,
    questioner: options.Questioner = "planner",
    questioner_options: options.QuestionerOptions = None,
    ranker: options.Ranker = "evidence",
    ranker_options: options.RankerOptions = None,
    witness: Annotated[
        str, Option(metavar="NAME", help="extractive, llm, vision or module:Class.")
    ] = "extractive",
    witness_options: options.WitnessOptions = None,
    retriever: Annotated[
        str | None,
        Option(metavar="NAME|DIR", help="A CLIP or SigLIP model, a training or a checkpoint."),
    ] = None,
    base: Annotated[
        str | None,
        Option(metavar="NAME|DIR|FILE.npy", help="Transfer: average with this model's scores."),
    ] = None,
    banks: options.Banks = None,
    split: Literal["train", "val", "test"] = "test",
    rounds: Annotated[int, Option(min=1, max=100)] = 5,
    limit: Annotated[int | None, Option(min=1, help="Play a fixed sample of the queries.")] = None,
    seed: int = 42,
    gate: Annotated[bool, Option(help="Whether an invalid question spends its round.")] = True,
    precision: Annotated[
        Literal["exact", "quick", "fast"],
        Option(help="Of the default encoder. A search uses quick."),
    ] = "exact",
    batch_size: Annotated[int, Option(min=1, help="Queries between saves.")] = 32,
) -> None:
    """Play every query of a data set against a simulated witness. A rerun resumes."""
    from ravel.evaluation import runner, tables
    from ravel.models.encoders.base import DEFAULT_ENCODER

    settings = runner.Settings(
        dataset=dataset,
        split=split,
        questioner=questioner,
        ranker=ranker,
        witness=witness,
        questioner_options=options.pairs(questioner_options),
        ranker_options=options.pairs(ranker_options),
        witness_options=options.pairs(witness_options),
        retriever=retriever or DEFAULT_ENCODER,
        base=base,
        banks=banks or [],
        rounds=rounds,
        limit=limit,
        seed=seed,
        gate=gate,
        precision=None if precision == "exact" else precision,
    )
    with distributed.process_group():
        metrics = runner.evaluate(settings, out, batch_size=batch_size)
        distributed.on_main(lambda: print(tables.summary(metrics)))


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="Each is compared with the first.")
    ],
    format: Literal["markdown", "csv", "latex", "html"] = "markdown",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write all four formats here.")
    ] = None,
) -> None:
    """Print the paper's Table 1 for finished runs, with paired intervals."""
    from ravel.evaluation.comparison import compare_runs
    from ravel.evaluation.report import FORMATS
    from ravel.files import write_whole
    from ravel.progress import note

    comparison = compare_runs(runs)
    if out:
        files = {name: render(comparison) for name, render in FORMATS.values()}
        out.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            write_whole(out / name, text)
        note(f"Wrote {', '.join(files)} to {out}.")
    print(FORMATS[format][1](comparison), end="")


def diagnose(
    runs: Annotated[
        list[Path], Argument(metavar="RUN [RUN]", help="The report goes into the first.")
    ],
    states: Annotated[int, Option(min=1, help="States to sample from each run.")] = 200,
    reliance: Annotated[bool, Option(help="Whether to load the questioners' weights.")] = True,
    judge: Annotated[
        str | None, Option(metavar="NAME|DIR", help="A vision-language model to judge questions.")
    ] = None,
    judge_options: Annotated[
        list[str] | None,
        Option("--judge-option", "-J", metavar="KEY=VALUE", help="Such as url or image_size."),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The label sheet, if it was saved elsewhere.")
    ] = None,
) -> None:
    """Explain a questioner: the paper's diagnostics as one report. A rerun resumes."""
    from ravel.diagnosis import runner

    judging = options.pairs(judge_options) | ({"model": judge} if judge else {})
    print(runner.diagnose(runs, states=states, reliance=reliance, judge=judging, labels=labels))
