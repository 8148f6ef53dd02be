"""Reporting on a training: the paper's Table 8, and a model card."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ravel.evaluation.tables import Table, as_markdown
from ravel.models.devices import find_device
from ravel.progress import duration
from ravel.training.output_folder import flattened
from ravel.training.recipe import Recipe
from ravel.training.step_loop import StepMetrics


def table_8(
    recipe: Recipe,
    history: Sequence[StepMetrics],
    seconds: Mapping[str, float],
    metrics: Mapping[str, Any] | None = None,
) -> str:
    """Tabulate a training's scale, action validity and cost, as the paper's Table 8.

    `history` holds GRPO's steps, `seconds` the time of each stage, and `metrics` the evaluation's
    results.
    """
    rows, settings = [], recipe.grpo
    if history:
        visits = sum(record["states"] for record in history)
        valid, unique, repeated = (
            sum(record[name] * record["states"] for record in history) / visits
            for name in ("valid", "unique", "repeated")
        )
        rows += [
            ["RL training states", f"{visits // settings.epochs:,}"],
            ["Question rollouts", f"{visits * settings.group:,} ({settings.group} per state)"],
            ["Optimizer updates", f"{len(history) * settings.reuse:,}"],
            ["Invalid-gate trigger rate", f"{1 - valid:.2%}"],
            ["Valid-action rate", f"{valid:.2%}"],
            ["Mean unique questions / group", f"{unique:.2f} / {settings.group}"],
            ["Mean repetition rate", f"{repeated:.2%}"],
            ["RL wall-clock time", duration(sum(record["seconds"] for record in history))],
        ]
    rows += [[f"Time of {name}", duration(s)] for name, s in seconds.items() if name != "grpo"]
    rows.append(["Training hardware", _hardware(recipe.questioner.device)])
    if metrics:
        label = f"{recipe.rounds}-round evaluation time, {metrics['queries']:,} queries"
        rows.append([label, duration(metrics["seconds"])])
    return as_markdown(Table("Scale, action validity and cost", ["Category", "Value"], rows))


def model_card(recipe: Recipe, base: str, stage: str, history: Sequence[StepMetrics]) -> str:
    """Write an adapter's model card. It may be shared, so a path shows only its last part."""
    settings = {
        key: Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
        for key, value in flattened(recipe).items()
        if value is not None and not key.endswith((".url", ".key_env"))
    }
    rows = [[key, str(value)] for key, value in settings.items()]
    method = {
        "sft": "supervised fine-tuning",
        "selector": "supervised fine-tuning together with a selector, which picks the candidates",
        "grpo": "GRPO on rank feedback",
    }[stage]
    base = Path(base).name if Path(base).is_absolute() else base
    return f"""---
base_model: {json.dumps(base)}
library_name: peft
pipeline_tag: image-text-to-text
tags: [ravel, lora, {stage}]
---

# A Ravel questioner

It sees a dialogue with a witness and the four best candidates, and asks the next question. Its
last stage of training was {method}.

```console
$ ravel search --questioner THIS_FOLDER
```

`prompt.txt` and `ravel.json` hold the prompt and the picture settings that it must be used with.

It asks about clothing, carried things and the scene, as its data did. It is not for recognising
faces or naming people. Outside Ravel, nothing checks its questions. The terms of its base model
and of its training data apply to it: Market-1501's, for one, allow no distribution.

{table_8(recipe, history, {}) if stage == "grpo" else ""}
{as_markdown(Table("The recipe", ["Setting", "Value"], rows))}"""


def _hardware(name: str | None) -> str:
    device = find_device(name)
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{os.cpu_count()} CPU cores" if device.type == "cpu" else device.type
