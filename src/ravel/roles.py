"""Making a ranker, questioner or witness from its name or from `module:Class`."""

import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model

from ravel.dialogue import Items, Questioner, Ranker, Witness
from ravel.errors import RavelError, error_context
from ravel.extras import explain_missing_extra
from ravel.models.encoders.text_cache import TextVectors
from ravel.models.training_outputs import selector_of
from ravel.plugins import load_callable, source_of
from ravel.ranking.grounding import GalleryStatistics, Grounding
from ravel.reading.bank import Bank

BUILT_IN = {
    "ranker": {
        "evidence": "ravel.ranking.evidence:EvidenceRanker",
        "append": "ravel.ranking.append:AppendRanker",
        "rewrite": "ravel.ranking.rewrite:RewriteRanker",
    },
    "questioner": {
        "planner": "ravel.questioners.planner:Planner",
        "none": "ravel.questioners.controls:Silent",
        "once": "ravel.questioners.controls:AskOnce",
        "random": "ravel.questioners.controls:RandomQuestioner",
        "fixed": "ravel.questioners.controls:FixedQuestioner",
        "simrv": "ravel.questioners.simrv:SimRV",
        "chatir": "ravel.questioners.chatir:ChatIR",
        "plugir": "ravel.questioners.plugir:PlugIR",
        "model": "ravel.questioners.model:ModelQuestioner",
        "llava-reid": "ravel.questioners.llava_reid:LlavaReid",
        "api": "ravel.questioners.api:ApiQuestioner",
    },
    "witness": {
        "extractive": "ravel.witnesses.extractive:ExtractiveWitness",
        "llm": "ravel.witnesses.llm:LlmWitness",
        "vision": "ravel.witnesses.vision:VisionWitness",
    },
}
_PROTOCOLS: dict[str, Any] = {"ranker": Ranker, "questioner": Questioner, "witness": Witness}
_OFFERED = ("items", "texts", "grounding")


@dataclass
class Resources:
    """The objects that a role's constructor can ask for, by a parameter of the same name."""

    items: Items
    texts: TextVectors
    banks: Sequence[Bank]
    statistics: GalleryStatistics | None = None  # of the whole gallery, if `items` is a part of it

    @cached_property
    def grounding(self) -> Grounding:
        return Grounding(self.items, self.texts, self.banks, self.statistics)


@dataclass
class Role:
    """A role's class and options, checked before any model loads."""

    kind: str
    name: str
    options: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Import the role's class, and validate its options.

        Options go to the constructor's other parameters, or to its pydantic model `options`.
        """
        if self.kind == "questioner" and _names_a_model(self.name):
            self.options = {**self.options, "model": self.name}
            self.name = "llava-reid" if selector_of(self.name) else "model"
        if self.name.lower() in BUILT_IN[self.kind]:
            self.name = self.name.lower()
        self._factory = self._import()
        parameters = inspect.signature(self._factory).parameters
        self._wants = [name for name in _OFFERED if name in parameters]
        fields: dict[str, Any] = {
            name: (
                self._resolved(p),
                ... if p.default is p.empty else p.default,
            )
            for name, p in parameters.items()
            if name not in _OFFERED and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
        model = fields.get("options", (None,))[0]
        bundled = inspect.isclass(model) and issubclass(model, BaseModel)
        if not bundled:
            config = ConfigDict(arbitrary_types_allowed=True)
            model = create_model("Options", __config__=config, **fields)
        label = f"the {self.name} {self.kind}"
        if unknown := set(self.options) - set(model.model_fields):
            has = f"it has {', '.join(model.model_fields) or 'none'}"
            raise RavelError(f"{label} has no option {min(unknown)!r}; {has}")
        with error_context(f"an option of {label}"):
            checked = model.model_validate(self.options)
        self.values = dict(checked)
        self.arguments = {"options": checked} if bundled else self.values

    def build(self, resources: Resources | None = None) -> Any:
        """Construct the role. A witness is given no resources: it must not see the gallery."""
        if self._wants and resources is None:
            raise RavelError(f"a {self.kind} cannot be given {self._wants[0]}")
        given = {name: getattr(resources, name) for name in self._wants}
        with explain_missing_extra():
            role = self._factory(**given, **self.arguments)
        if not isinstance(role, protocol := _PROTOCOLS[self.kind]):
            method = next(name for name in vars(protocol) if not name.startswith("_"))
            raise RavelError(f"{self.name} is not a {self.kind}: it has no method {method}")
        return role

    @property
    def own_source(self) -> Path | None:
        """The source file of a user's own class, or None for a built-in role."""
        return source_of(self._factory) if ":" in self.name else None

    def _resolved(self, parameter: inspect.Parameter) -> Any:
        """Resolve an option's type. One that only a type checker can import takes any value."""
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        holder = types.SimpleNamespace(__annotations__={"option": annotation})
        names = vars(inspect.getmodule(self._factory) or types)
        try:
            return typing.get_type_hints(holder, names, include_extras=True)["option"]
        except NameError:
            return Any

    def _import(self) -> Callable[..., Any]:
        known = BUILT_IN[self.kind]
        module, _, attribute = known.get(self.name, self.name).partition(":")
        if not (module and attribute):
            raise RavelError(
                f"there is no {self.kind} {self.name!r}; choose {', '.join(known)} or module:Class"
                + (", or name a model's folder" if self.kind == "questioner" else "")
            )
        return load_callable(f"{module}:{attribute}", f"the {self.kind} {self.name}")


def _names_a_model(name: str) -> bool:
    """Tell whether a questioner's name is a folder or a hub name. A built-in name is neither."""
    return name.lower() not in BUILT_IN["questioner"] and ("/" in name or Path(name).is_dir())
