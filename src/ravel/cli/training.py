"""The commands that train and export models: `train`, `ablate`, `export` and `convert`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ravel import distributed
from ravel.cli import options

if TYPE_CHECKING:
    from ravel.training.recipe import Recipe

_Recipe = Annotated[
    str, Argument(help="cpu, gallery, adapt, planner, smoke, paper, llava-reid or a TOML file.")
]
_Dtype = Literal["float32", "bfloat16", "float16"]
_Dataset = Annotated[
    Path | None, Option(metavar="DIR", help="The data set. [default: the recipe's]")
]
_Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as grpo.beta=0.01."),
]


def train(
    recipe: _Recipe,
    out: options.Out,
    dataset: _Dataset = None,
    stage: Annotated[
        Literal[
            "irra",
            "rde",
            "adapt",
            "planner",
            "lookforward",
            "sft",
            "selector",
            "pool",
            "grpo",
            "evaluate",
        ]
        | None,
        Option(help="Run only this stage."),
    ] = None,
    source: Annotated[
        Path | None,
        Option("--from", metavar="DIR", help="Take the finished stages of this training."),
    ] = None,
    changes: _Changes = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check data, models and memory, and estimate the time.")
    ] = False,
) -> None:
    """Train a questioner: the cold start, then GRPO on rank feedback. A rerun resumes."""
    settings = _load(recipe, dataset, changes)
    if dry_run:
        from ravel.training.dry_run import plan_training

        print(plan_training(settings, out), end="")
    else:
        from ravel.training import stages

        with distributed.process_group():
            summary = stages.train(settings, out, stage, source)
            distributed.on_main(lambda: print(summary, end=""))


def ablate(
    recipe: _Recipe,
    out: options.Out,
    dataset: _Dataset = None,
    limit: Annotated[int | None, Option(min=1, help="Test queries for each row.")] = None,
    changes: _Changes = None,
) -> None:
    """Train and evaluate every row of the paper's Tables 3 and 9. A rerun resumes."""
    settings = _load(recipe, dataset, changes)
    from ravel.training import ablation

    print(ablation.ablate(settings, out, limit), end="")


def export(
    questioner: Annotated[
        Path, Argument(metavar="DIR", help="A training, or one of its adapters.")
    ],
    out: options.Out,
    dtype: _Dtype = "float32",
) -> None:
    """Merge a questioner into its base model, for vLLM or any other server."""
    from ravel.training.export.merge_lora import export_merged

    export_merged(questioner, out, dtype)


def convert(
    sources: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="Their merged model, their adapters, or both, in order."),
    ],
    out: options.Out,
    base: Annotated[
        str, Option(metavar="NAME|DIR", help="The model that they began with.")
    ] = "llava-hf/llava-onevision-qwen2-7b-ov-hf",
    dtype: _Dtype = "bfloat16",
) -> None:
    """Convert the weights that LLaVA-ReID's own code saves into a Ravel questioner."""
    from ravel.training.export.convert_llava_reid import convert_questioner

    convert_questioner(sources, base, out, dtype)


def _load(source: str, dataset: Path | None, changes: list[str] | None) -> "Recipe":
    from ravel.training.recipe import load_recipe

    given: dict[str, object] = {key.lower(): v for key, v in options.pairs(changes).items()}
    return load_recipe(source).but(given | ({"dataset": dataset} if dataset else {}))
