"""Loading recipes: TOML files that hold a training's settings, and can extend one another.

A setting that no file gives has the value of the paper's appendix B.
"""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from ravel.errors import RavelError, error_context
from ravel.files import expanded, read_text
from ravel.models.encoders.loading import Precision

SHIPPED = Path(__file__).parent / "recipes"
MAX_BYTES = 100_000
MAX_EXTENDS = 16

Stage = Literal[
    "irra", "rde", "adapt", "planner", "lookforward", "sft", "selector", "pool", "grpo", "evaluate"
]
STAGES: tuple[Stage, ...] = get_args(Stage)
RETRIEVER_STAGES, QUESTIONER_STAGES = STAGES[:3], ("sft", "selector", "grpo")

_Count = Annotated[int, Field(ge=1, le=10**7)]
_CountOrAll = Annotated[int, Field(ge=0, le=10**7)]  # 0 sets no limit
_Rate = Annotated[float, Field(gt=0, le=1)]
_Weight = Annotated[float, Field(ge=0)]
# A path in a recipe starts from the recipe's folder.
_PATHS = [("dataset",), ("sft", "file"), ("pool", "file")]
_NAMES_OR_PATHS = [
    *((role, "model") for role in ("retriever", "witness", "teacher", "questioner")),
    *((role, "prompt") for role in ("witness", "teacher", "questioner")),
    ("teacher", "recall"),
    ("teacher", "order"),
]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class RetrieverConfig(_Table):
    """The retriever to start from, and the ranker that scores the gallery with it."""

    model: str
    device: str | None = None
    ranker: str = "append"
    precision: Precision = "exact"


class FinetuneConfig(_Table):
    """The settings for fine-tuning the whole retriever, in the stage `irra` or `rde`."""

    text: Literal["memory", "description"] = "memory"
    height: int = Field(default=384, ge=1, le=2048)
    width: int = Field(default=128, ge=1, le=2048)
    text_length: int = Field(default=192, ge=3, le=4096)
    epochs: _Count = 30
    warmup_epochs: _CountOrAll = 5
    batch_size: int = Field(default=128, ge=2, le=10**5)
    learning_rate: _Rate = 1e-5
    weight_decay: _Weight = 4e-5


class AdaptConfig(_Table):
    """The settings for fitting heads and probes to a frozen retriever."""

    queries: _Count = 4000
    steps: _Count = 600
    probes: bool = False
    learning_rate: _Rate = 1e-3


class PlannerConfig(_Table):
    """The settings for training the planner, whose loss is GRPO's."""

    dialogues: _Count = 480
    batch_size: _Count = 12
    learning_rate: _Rate = 0.1
    group: int = Field(default=8, ge=2, le=1024)
    temperature: float = Field(default=0.7, gt=0)
    beta: _Weight = 0.01


class RoleConfig(_Table):
    """A witness's or a teacher's name. Any other key is one of its options."""

    model_config = ConfigDict(extra="allow")

    name: str


class QuestionerConfig(_Table):
    """The vision-language model to train, its prompt and the size of its pictures."""

    model: str
    device: str | None = None
    four_bit: bool = False
    prompt: str = Field(default="full", min_length=1)
    image_size: int = Field(default=0, ge=0, le=2048)  # 0 is the model's own
    image_tokens: int = Field(default=0, ge=0, le=4096)
    max_tokens: int = Field(default=100, ge=1, le=4096)


class LoraConfig(_Table):
    """The shape of the questioner's LoRA adapter."""

    rank: int = Field(default=128, ge=1, le=4096)
    alpha: _Count = 256
    dropout: float = Field(default=0.05, ge=0, lt=1)
    last_layers: _CountOrAll = 0


class SftConfig(_Table):
    """The settings for supervised fine-tuning, and for making its examples."""

    file: Path | None = None
    dialogues: _CountOrAll = 0
    epochs: _Count = 1
    batch_size: _Count = 4
    accumulation: _Count = 4
    learning_rate: _Rate = 1e-5
    warmup: float = Field(default=0.02, ge=0, le=1)
    weight_decay: _Weight = 0
    max_grad_norm: float = Field(default=1, gt=0)
    max_length: _Count = 4096


class SelectorConfig(_Table):
    """The settings for LLaVA-ReID's selector. Joint training uses `sft`'s batches and schedule."""

    width: int = Field(default=512, ge=8, le=4096, multiple_of=8)
    layers: int = Field(default=5, ge=1, le=64)
    warmup_epochs: _CountOrAll = 10
    warmup_batch_size: _Count = 64
    warmup_learning_rate: _Rate = 1e-5
    examples: _CountOrAll = 0
    learning_rate: _Rate = 1e-6


class PoolConfig(_Table):
    """The size of the state pool, and a file to read it from in place of rollouts."""

    file: Path | None = None
    states: _Count = 3000


class RewardConfig(_Table):
    """The terms of the reward (Eq. 9), or a `function` in its place, and the gate's switch."""

    function: str | None = Field(default=None, pattern=r"^[\w.]+:\w+$")
    gate: bool = True
    rank1_bonus: float = 0.35
    repeat_penalty: float = 0.02
    invalid: float = -0.2


class GrpoConfig(_Table):
    """The settings for GRPO. `fresh` is the share of states given an on-policy history."""

    group: int = Field(default=8, ge=2, le=1024)
    epochs: _Count = 1
    batch_size: _Count = 1
    accumulation: _Count = 2
    reuse: _Count = 1
    learning_rate: _Rate = 1e-6
    weight_decay: _Weight = 0
    max_grad_norm: float = Field(default=1, gt=0)
    temperature: float = Field(default=1, gt=0)
    top_p: _Rate = 0.95
    clip: _Weight = 0.2
    beta: _Weight = 0.03
    fresh: float = Field(default=0, ge=0, le=1)


class EvaluateConfig(_Table):
    """The queries on which the trained models are evaluated."""

    split: Literal["val", "test"] = "test"
    limit: _CountOrAll = 0


class Recipe(_Table):
    """Every setting of a training."""

    dataset: Path | None = None
    stages: tuple[Stage, ...] = Field(
        default=("lookforward", "sft", "pool", "grpo", "evaluate"), min_length=1
    )
    seed: int = 42
    rounds: int = Field(default=5, ge=1, le=100)
    hold_out: bool = True
    retriever: RetrieverConfig
    witness: RoleConfig
    teacher: RoleConfig | None = None
    questioner: QuestionerConfig
    finetune: FinetuneConfig = FinetuneConfig()
    adapt: AdaptConfig = AdaptConfig()
    planner: PlannerConfig = PlannerConfig()
    lora: LoraConfig = LoraConfig()
    sft: SftConfig = SftConfig()
    selector: SelectorConfig = SelectorConfig()
    pool: PoolConfig = PoolConfig()
    reward: RewardConfig = RewardConfig()
    grpo: GrpoConfig = GrpoConfig()
    evaluate: EvaluateConfig = EvaluateConfig()

    @field_validator("stages", mode="before")
    @classmethod
    def _listed(cls, stages: object) -> object:
        return stages.lower().replace(",", " ").split() if isinstance(stages, str) else stages

    @field_validator("stages")
    @classmethod
    def _in_order(cls, stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
        if {"irra", "rde"} <= set(stages):
            raise ValueError("a retriever is trained as irra or as rde, not as both")
        return tuple(stage for stage in STAGES if stage in stages)

    @model_validator(mode="after")
    def _exact_to_fit(self) -> Self:
        if self.retriever.precision != "exact" and set(self.stages) & set(RETRIEVER_STAGES):
            raise ValueError("a retriever can be trained only with retriever.precision = 'exact'")
        return self

    def but(self, changes: Mapping[str, object]) -> "Recipe":
        """Return a copy with other values for keys such as `grpo.beta`."""
        tables = self.model_dump()
        for key, value in sorted(
            changes.items(), key=lambda change: not change[0].endswith(".name")
        ):
            for name in reversed(key.split(".")):
                value = {name: value}
            assert isinstance(value, dict)
            tables = _merged(tables, value)
        with error_context("a setting"):
            return Recipe.model_validate(tables)


def load_recipe(source: str | Path) -> Recipe:
    """Load a recipe by a shipped recipe's name, or from a file."""
    path = _find(str(source), Path())
    tables = _read(path, [])
    with error_context(path):
        return Recipe.model_validate(tables)


def _find(name: str, folder: Path) -> Path:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    path = shipped.get(name.lower(), folder / expanded(name))
    if not path.is_file():
        raise RavelError(f"there is no recipe {path}; name a file, or one of {', '.join(shipped)}")
    return path.resolve()


def _read(path: Path, children: list[Path]) -> dict[str, Any]:
    """Read a recipe's tables, resolve its paths, and merge it over the recipe that it extends."""
    with error_context(path):
        if path in children or len(children) > MAX_EXTENDS:
            raise ValueError(f"it extends itself, or more than {MAX_EXTENDS} recipes")
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"a recipe has at most {MAX_BYTES:,} bytes")
        tables = _lowered(tomllib.loads(read_text(path)))
    for *outer, key in [*_PATHS, *_NAMES_OR_PATHS]:
        table = tables.get(outer[0]) if outer else tables
        if isinstance(table, dict) and isinstance(value := table.get(key), str):
            beside = path.parent / expanded(value)
            if (*outer, key) in _PATHS or beside.exists() or value.startswith((".", "~")):
                table[key] = str(beside.resolve())
    if (parent := tables.pop("extends", None)) is None:
        return tables
    return _merged(_read(_find(str(parent), path.parent), [*children, path]), tables)


def _lowered(table: dict[str, Any]) -> dict[str, Any]:
    """Normalise the spelling of keys: `[GRPO]` becomes `[grpo]`, and `top-p` becomes `top_p`."""
    lowered = {}
    for key, value in table.items():
        if (name := key.lower().replace("-", "_")) in lowered:
            raise ValueError(f"{name} is given twice")
        lowered[name] = _lowered(value) if isinstance(value, dict) else value
    return lowered


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Merge `new` over `old`, table by table. A different role inherits no options."""
    if new.get("name", old.get("name")) != old.get("name"):
        return new
    return old | {
        key: _merged(old[key], value)
        if isinstance(value, dict) and isinstance(old.get(key), dict)
        else value
        for key, value in new.items()
    }
