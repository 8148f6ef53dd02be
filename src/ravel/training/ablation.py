"""`ravel ablate`: training and evaluating the variants of the paper's Tables 3 and 9."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

from ravel.errors import RavelError
from ravel.evaluation import runner
from ravel.evaluation.comparison import compare_runs
from ravel.evaluation.tables import Table, as_markdown
from ravel.files import expanded, holds_files, only_writer, write_whole
from ravel.models.llm.options import load_engine
from ravel.progress import note
from ravel.training.output_folder import POOL, ROLLOUTS, Folder
from ravel.training.recipe import Recipe, Stage
from ravel.training.stages import Training, train
from ravel.training.step_loop import checkpoint_path, read_checkpoint

_MAIN = "main"
_NEEDED: tuple[Stage, ...] = ("lookforward", "sft", "pool", "grpo")
_CHECKPOINT = checkpoint_path(Path(), "grpo").name


def ablate(recipe: Recipe, out: str | Path, limit: int | None = None) -> str:
    """Train each variant in its own folder under `out`, test it, and return the tables."""
    out = expanded(out).resolve()
    if lacking := [stage for stage in _NEEDED if stage not in recipe.stages]:
        raise RavelError(f"an ablation needs the stage {lacking[0]}")
    if holds_files(out) and not (out / _MAIN).is_dir():
        raise RavelError(f"{out} holds other files, and is no ablation: choose another --out")
    main = Training(recipe, out / _MAIN)
    main.env.dataset.split("test")
    with only_writer(out):
        rows = _train_rows(main)
        sizes = [name for name in rows if name.startswith("states-")]
        models = {name: row.options("grpo") for name, row in rows.items()}
        models |= {"untrained": main.options(), "sft": main.options("sft")}

        def run(name: str, ranker: str = recipe.retriever.ranker) -> Path:
            settings = main.evaluation(models.get(name, models["sft"]))
            control = {} if name in models else {"questioner": name, "questioner_options": {}}
            changes = {"split": "test", "limit": limit, "ranker": ranker, **control}
            settings = settings.model_copy(update=changes)
            folder = out / "runs" / f"{name}-{ranker}-{limit or 'all'}"
            note(f"Evaluating {name} under {ranker}.")
            runner.evaluate(settings, folder, encoder=main.env.encoder)
            load_engine.cache_clear()
            return folder

        procedure = {
            "Untrained": "untrained",
            "SFT": "sft",
            "RL only": "rl-only",
            "SFT and RL, no gate": "no-gate",
            "SFT and RL": _MAIN,
            "Ask once": "once",
        }
        scaling = {"0 states (SFT)": "sft"} | {
            f"{rows[name].recipe.pool.states:,} states": name
            for name in sorted([_MAIN, *sizes], key=lambda name: rows[name].recipe.pool.states)
        }
        evidence = {
            "SFT": "sft",
            f"SFT and RL against {recipe.retriever.ranker}": _MAIN,
            "SFT and RL against evidence": "evidence",
            "Planner": "planner",
        }
        report = "\n".join(
            [
                _table(
                    "Table 3: the training procedure", {k: run(v) for k, v in procedure.items()}
                ),
                _table("Table 9: the size of the pool", {k: run(v) for k, v in scaling.items()}),
                _table("Under evidence", {k: run(v, "evidence") for k, v in evidence.items()}),
            ]
        )
        write_whole(out / "tables.md", report)
    return report


def _train_rows(main: Training) -> dict[str, Training]:
    """Train the main recipe and each variant, and return the trainings by name.

    As in the paper, the other pools are a third and five thirds the size of the main one.
    """
    recipe, rows = main.recipe, {_MAIN: main}
    for stage in recipe.stages[: recipe.stages.index("grpo")]:
        train(recipe, main.out, stage)
    main.use_retriever(Folder(main.out, recipe, main.env))
    update = recipe.grpo.batch_size * recipe.grpo.accumulation
    small, large = (max(round(recipe.pool.states * n / 3 / update), 1) * update for n in (1, 5))
    shared = {"pool.file": main.out / POOL}

    def add(name: str, changes: Mapping[str, object], after: Training | None = None) -> Training:
        start = {"stages": ("pool", "grpo"), "questioner.model": str(main.out / "sft")}
        start["retriever.model"] = main.env.encoder.name
        row = rows[name] = Training(recipe.but({**start, **changes}), main.out.with_name(name))
        note(f"Training {name}.")
        if not (row.recipe.pool.file or recipe.pool.file):
            _inherit(row, main.out / ROLLOUTS)
        train(row.recipe, row.out, "pool")
        _run_grpo(row, after)
        return row

    first = add(f"states-{small}", shared | {"pool.states": small})
    _run_grpo(main, first)
    add(f"states-{large}", {"pool.states": large}, main)
    add("no-gate", shared | {"reward.gate": False})
    add("rl-only", shared | {"questioner.model": recipe.questioner.model})
    add("evidence", shared | {"retriever.ranker": "evidence"})
    return rows


def _run_grpo(row: Training, smaller: Training | None) -> None:
    """Run a variant's GRPO stage, from the checkpoint of a `smaller` pool's where possible.

    A pool starts with every smaller one, and the learning rate is constant. So in its first epoch a
    training passes through the smaller one's result, and can start from there.
    """
    settings, path = row.recipe.grpo, row.out / _CHECKPOINT
    if smaller and settings.epochs == 1 and not path.exists():
        history = read_checkpoint(smaller.out / _CHECKPOINT)["history"]
        whole = history[-1]["states"] == settings.batch_size * settings.accumulation
        if whole and (row.out / POOL).read_bytes().startswith((smaller.out / POOL).read_bytes()):
            _inherit(row, smaller.out / _CHECKPOINT)
    train(row.recipe, row.out, "grpo")


def _inherit(row: Training, file: Path) -> None:
    """Copy another training's checkpoint or rollouts into this one, unless it has its own."""
    with only_writer(row.out):
        Folder(row.out, row.recipe, row.env).inherit(file)


def _table(title: str, runs: Mapping[str, Path]) -> str:
    """Tabulate the runs at their last round, with paired differences from the SFT run."""
    labels: Sequence[str] = sorted(runs, key=lambda label: not runs[label].name.startswith("sft-"))
    comparison = compare_runs([runs[label] for label in labels])
    last = comparison.rows[0].run.settings["rounds"]
    shown = [(i, c) for i, c in enumerate(comparison.columns) if c.round in (last, None)]
    paired = [(i, c) for i, c in shown if c.metric in ("r1", "r10", "bri")]
    cells = {}
    for label, row in zip(labels, comparison.rows, strict=True):
        metrics = row.run.metrics()
        cells[label] = [
            *(_estimate(astuple(row.estimates[i]), f".{c.digits}f") for i, c in shown),
            *(
                _estimate(astuple(row.differences[i]), f"+.{c.digits}f") if row.differences else ""
                for i, c in paired
            ),
            f"{100 - metrics['invalid_rate']:.1f}%",
            f"{metrics['dont_know_rate']:.1f}%",
        ]
    names = [column.label.partition(" ")[0] for _, column in shown]
    gains = [f"{column.label.partition(' ')[0]} minus SFT's" for _, column in paired]
    title = f"{title}, on {len(comparison.rows[0].run.episodes):,} queries with 95% intervals"
    header = ["Questioner", *names, *gains, "Valid", "Don't know"]
    return as_markdown(Table(title, header, [[label, *cells[label]] for label in runs]))


def _estimate(numbers: Sequence[float], style: str) -> str:
    return "{} [{}, {}]".format(*(format(number, style) for number in numbers))
