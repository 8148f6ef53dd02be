"""The environment of section 4.2: the train gallery, a frozen retriever and a frozen witness."""

from functools import cached_property

from ravel.datasets.readers import load_dataset
from ravel.datasets.records import Split
from ravel.dialogue import Loop, State, Witness
from ravel.errors import RavelError
from ravel.evaluation.metrics import rank_metrics
from ravel.files import expanded
from ravel.index.vector_cache import cached_items
from ravel.models.encoders.loading import open_encoder
from ravel.models.encoders.text_cache import TextVectors
from ravel.questioners.controls import Silent
from ravel.reading.bank import load_banks
from ravel.roles import Resources, Role
from ravel.training.recipe import Recipe


class Environment:
    """The train split, ranker and witness that a questioner is trained against.

    The data and the roles' options are checked at once. Models load when first needed.
    """

    def __init__(self, recipe: Recipe) -> None:
        if recipe.dataset is None:
            raise RavelError("name the data to train on with --dataset DIR")
        self.dataset = load_dataset(expanded(recipe.dataset).resolve())
        self.split: Split = (
            self.dataset.training_split() if recipe.hold_out else self.dataset.split("train")
        )
        self.queries = {query.key: query for query in self.split.queries}
        self.encoder = open_encoder(
            recipe.retriever.model, recipe.retriever.device, recipe.retriever.precision
        )
        self.ranker_role = Role("ranker", recipe.retriever.ranker)
        self.witness_role = Role("witness", recipe.witness.name, recipe.witness.model_extra or {})
        self._witness: Witness | None = None

    @cached_property
    def loop(self) -> Loop:
        """With no questioner: each stage puts in its own."""
        return Loop(self.resources.items, self.ranker_role.build(self.resources), Silent())

    @cached_property
    def resources(self) -> Resources:
        items = cached_items([str(record.image) for record in self.split.records], self.encoder)
        return Resources(items, self.texts, load_banks())

    @cached_property
    def texts(self) -> TextVectors:
        return TextVectors(self.encoder, keep_all=True)

    @property
    def witness(self) -> Witness:
        if self._witness is None:
            self._witness = self.witness_role.build()
        return self._witness

    def unload_witness(self) -> None:
        self._witness = None

    def rank(self, state: State, identity: str) -> int:
        """Return the rank of the best picture of `identity` in a state's ranking."""
        return rank_metrics(state.scores, self.split.identities == identity).rank
