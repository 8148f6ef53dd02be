"""The commands for someone who compares methods."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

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
    quick: Annotated[
        bool, Option("--quick", help="Run the default encoder in 8 bits, as a search does.")
    ] = False,
    batch_size: Annotated[int, Option(min=1, help="Queries between saves.")] = 32,
) -> None:
    """Play every query of a data set against a simulated witness. A rerun resumes."""
    from ravel.evaluation import runner, tables
    from ravel.models.encoder import DEFAULT_ENCODER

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
        quick=quick or None,
    )
    print(tables.summary(runner.evaluate(settings, out, batch_size=batch_size)))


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
        out.mkdir(parents=True, exist_ok=True)
        for name, render in FORMATS.values():
            write_whole(out / name, render(comparison))
        note(f"Wrote {', '.join(name for name, _ in FORMATS.values())} to {out}.")
    print(FORMATS[format][1](comparison), end="")
