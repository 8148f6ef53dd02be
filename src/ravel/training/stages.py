"""`ravel train`: the stages in order, each from where it stopped."""

import gc
from functools import partial
from pathlib import Path
from typing import Any

from ravel import team
from ravel.errors import RavelError, blaming
from ravel.evaluation import runner, tables
from ravel.files import expanded, only_writer, read_lines, write_whole
from ravel.gallery.cached import share_encoding
from ravel.models import source
from ravel.models.retrievers import open_encoder
from ravel.models.runtime import find_device
from ravel.models.trained import selector_of
from ravel.progress import note
from ravel.questioners.model import ModelQuestioner, QuestionerOptions, QuestionPrompt, prompt_file
from ravel.training import pool
from ravel.training.adapt import adapt_retriever
from ravel.training.conversations import import_lessons, read_conversations
from ravel.training.finetune import finetune
from ravel.training.folder import LESSONS, POOL, ROLLOUTS, Folder
from ravel.training.grpo import train_grpo
from ravel.training.lookforward import Example, Lesson, teachable, write_lessons
from ravel.training.policy import Policy
from ravel.training.recipe import QUESTIONER_STAGES, RETRIEVER_STAGES, Recipe, Stage
from ravel.training.report import model_card, table_8
from ravel.training.selection import train_selector
from ravel.training.sft import train_sft
from ravel.training.steps import checkpoint_path, read_checkpoint
from ravel.training.world import World

POOL_TOP_P = 0.95  # as GRPO samples, so that the pool's histories vary


def train(recipe: Recipe, out: str | Path, stage: Stage | None = None) -> str:
    """Run or resume all of the recipe's stages in `out`, or one. Returns the summary."""
    training = Training(recipe, expanded(out).resolve())
    if stage and stage not in recipe.stages:
        raise RavelError(f"the recipe has no stage {stage}; it has {', '.join(recipe.stages)}")
    with only_writer(training.out):
        return training.run((stage,) if stage else recipe.stages)


class Training:
    """Making one checks all that can be checked without loading a model."""

    def __init__(self, recipe: Recipe, out: Path) -> None:
        self.recipe, self.out, self.world = recipe, out, World(recipe)
        for needed, by in (("lookforward", "sft"), ("sft", "selector"), ("pool", "grpo")):
            if by in recipe.stages and needed not in recipe.stages:
                raise RavelError(f"stages: {by} needs {needed}")
        for device in (recipe.retriever.device, recipe.questioner.device):
            find_device(device)
        QuestionPrompt(prompt_file(self.options().prompt or "full"))
        if "lookforward" in recipe.stages and recipe.sft.file:
            read_conversations(self.world, recipe.sft.file)
        elif "lookforward" in recipe.stages:
            teachable(self.world, recipe)
        if "pool" in recipe.stages and recipe.pool.file:
            pool.read_pool(self.world, recipe.pool.file)
        if "evaluate" in recipe.stages:
            scored = self.world.dataset.split(recipe.evaluate.split).records[0]
            if scored.split == "train" and not recipe.hold_out:
                raise RavelError("evaluate.split = 'val' needs hold_out, or it scores train data")

    def run(self, stages: tuple[Stage, ...]) -> str:
        folder, metrics = Folder(self.out, self.recipe, self.world), None
        for stage in stages:
            self.use_retriever(folder)
            earlier = self.recipe.stages[: self.recipe.stages.index(stage)]
            if stage == "evaluate":
                metrics = self._evaluate(folder)
            elif waiting := [name for name in earlier if not folder.finished(name)]:
                raise RavelError(f"the stage {stage} comes after {waiting[0]}: run that first")
            elif not folder.finished(stage):
                note(f"Stage {stage}.")
                with folder.running(stage):
                    self._run_stage(stage)
            source.local.cache_clear()  # a stage's questioner makes room for the next one's
            gc.collect()
        grpo = checkpoint_path(self.out, "grpo")
        history = read_checkpoint(grpo)["history"] if grpo.exists() else []
        summary = table_8(self.recipe, history, folder.seconds, metrics)
        summary = f"{tables.summary(metrics)}\n\n{summary}" if metrics else summary
        team.by_leader(lambda: write_whole(self.out / "summary.md", summary))
        return summary

    def _run_stage(self, stage: Stage) -> None:
        """A retriever's loss couples a whole batch, so in a team the leader trains it alone."""
        if stage in RETRIEVER_STAGES:
            team.by_leader(getattr(self, f"_{stage}"))
            return
        share_encoding(
            [str(record.image) for record in self.world.split.records], self.world.encoder
        )
        getattr(self, f"_{stage}")()
        team.wait()  # for the leader's files

    def options(self, stage: str | None = None) -> QuestionerOptions:
        """The recipe's questioner, as it is after `stage`."""
        given = {key: value for key, value in self.recipe.questioner if value}
        if stage in self.recipe.stages:
            given["model"] = str(self.out / stage)
            del given["prompt"]  # it has its own copy
        with blaming("the questioner"):
            return QuestionerOptions.model_validate(given)

    def evaluation(self, options: QuestionerOptions) -> runner.Settings:
        """The recipe's evaluation of a questioner."""
        recipe = self.recipe
        return runner.Settings(
            dataset=self.world.dataset.source,
            split=recipe.evaluate.split,
            questioner="llava-reid" if selector_of(options.model) else "model",
            questioner_options=options.model_dump(
                mode="json", exclude_defaults=True, exclude={"four_bit"}
            ),
            ranker=recipe.retriever.ranker,
            witness=recipe.witness.name,
            witness_options=recipe.witness.model_extra or {},
            retriever=self.world.encoder.name,
            rounds=recipe.rounds,
            limit=recipe.evaluate.limit or None,
            seed=recipe.seed,
        )

    def use_retriever(self, folder: Folder) -> None:
        """From here on, the latest one that has been trained in this folder."""
        latest = folder.latest(RETRIEVER_STAGES)
        if latest and self.world.encoder.name != str(self.out / latest):
            self.world.encoder = open_encoder(self.out / latest, self.recipe.retriever.device)

    def _irra(self) -> None:
        finetune("irra", self.world, self.recipe, self.out)

    def _rde(self) -> None:
        finetune("rde", self.world, self.recipe, self.out)

    def _adapt(self) -> None:
        adapt_retriever(self.world, self.recipe, self.out / "adapt")

    def _lookforward(self) -> None:
        if self.recipe.sft.file:
            team.by_leader(
                partial(import_lessons, self.world, self.recipe.sft.file, self.out / LESSONS)
            )
        else:
            write_lessons(self.world, self.recipe, self.out / LESSONS)

    def _examples(self) -> list[Example]:
        examples = [e for lesson in read_lines(self.out / LESSONS, Lesson) for e in lesson.examples]
        if not examples:
            raise RavelError("look-forward found no record with two answers that say something new")
        return examples

    def _sft(self) -> None:
        examples, policy = self._examples(), Policy(self.options(), self.recipe)
        gallery = [str(record.image) for record in self.world.split.records]
        history = train_sft(policy, examples, gallery, self.recipe, self.out)
        policy.save(self.out / "sft", model_card(self.recipe, policy.engine.name, "sft", history))

    def _selector(self) -> None:
        policy = Policy(self.options("sft"), self.recipe)
        selector = train_selector(policy, self.world, self._examples(), self.recipe, self.out)
        card = model_card(self.recipe, policy.engine.name, "selector", [])
        policy.save(self.out / "selector", card, selector)

    def _pool(self) -> None:
        world, recipe = self.world, self.recipe
        if recipe.pool.file:
            states = pool.load_pool(world, recipe, recipe.pool.file)
        else:
            options = self.options("sft").model_copy(update={"top_p": POOL_TOP_P})
            rollouts = self.out / ROLLOUTS
            states = pool.build_pool(world, lambda: ModelQuestioner(options), recipe, rollouts)
        lines = "".join(state.model_dump_json() + "\n" for state in states)
        team.by_leader(lambda: write_whole(self.out / POOL, lines))

    def _grpo(self) -> None:
        states = read_lines(self.out / POOL, pool.PoolState)
        policy = Policy(self.options("sft"), self.recipe)
        history = train_grpo(policy, self.world, states, self.recipe, self.out)
        policy.save(self.out / "grpo", model_card(self.recipe, policy.engine.name, "grpo", history))

    def _evaluate(self, folder: Folder) -> dict[str, Any]:
        if not (stage := folder.latest([s for s in QUESTIONER_STAGES if s in self.recipe.stages])):
            raise RavelError("the stage evaluate comes after sft or grpo: run that first")
        note("Stage evaluate.")
        vars(self.world).pop("witness", None)  # the evaluation loads its own
        gc.collect()
        settings = self.evaluation(self.options(stage))
        name = f"{stage}-{settings.split}-{settings.limit or 'all'}"
        return runner.evaluate(settings, self.out / "runs" / name, encoder=self.world.encoder)
