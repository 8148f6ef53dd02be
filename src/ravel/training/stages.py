"""Running a recipe's stages in order, each from where it stopped, as `ravel train` does."""

import gc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ravel import distributed
from ravel.errors import RavelError, error_context
from ravel.evaluation import runner, tables
from ravel.files import expanded, only_writer, read_lines, write_whole
from ravel.index.vector_cache import encode_sharded
from ravel.models.devices import find_device
from ravel.models.encoders.loading import open_encoder
from ravel.models.llm.options import load_engine
from ravel.models.training_outputs import selector_of
from ravel.progress import note
from ravel.questioners.model import ModelQuestioner, QuestionerOptions, QuestionPrompt, prompt_file
from ravel.training.environment import Environment
from ravel.training.output_folder import POOL, ROLLOUTS, SFT_EXAMPLES, Folder
from ravel.training.questioner import state_pool
from ravel.training.questioner.distillation import demonstrate, teacher_role
from ravel.training.questioner.grpo import train_grpo
from ravel.training.questioner.lookforward import look_forward
from ravel.training.questioner.planner_policy import train_planner
from ravel.training.questioner.policy import Policy
from ravel.training.questioner.rewards import reward_function
from ravel.training.questioner.selector import train_selector
from ravel.training.questioner.sft import train_sft
from ravel.training.questioner.sft_examples import (
    QueryExamples,
    SftExample,
    teachable,
    write_sft_examples,
)
from ravel.training.questioner.sft_import import import_sft_examples, read_conversations
from ravel.training.recipe import QUESTIONER_STAGES, RETRIEVER_STAGES, Recipe, Stage
from ravel.training.report import model_card, table_8
from ravel.training.retriever.adapt import adapt_retriever
from ravel.training.retriever.finetune import finetune
from ravel.training.step_loop import checkpoint_path, read_checkpoint

POOL_TOP_P = 0.95  # as GRPO samples, so that the pool's histories vary


def train(
    recipe: Recipe, out: str | Path, stage: Stage | None = None, source: str | Path | None = None
) -> str:
    """Run or resume all of the recipe's stages in `out`, or one. Returns the summary.

    The stages that the training `source` has finished with the same settings are taken from it.
    """
    training = Training(recipe, expanded(out).resolve())
    if stage and stage not in recipe.stages:
        raise RavelError(f"the recipe has no stage {stage}; it has {', '.join(recipe.stages)}")
    with only_writer(training.out):
        if source:
            folder, stages = Folder(training.out, recipe, training.env), recipe.stages
            folder.adopt(expanded(source).resolve(), [s for s in stages if s != "evaluate"])
        return training.run((stage,) if stage else recipe.stages)


class Training:
    """One run of a recipe. Making it checks all that can be checked without loading a model."""

    def __init__(self, recipe: Recipe, out: Path) -> None:
        self.recipe, self.out, self.env = recipe, out, Environment(recipe)
        for needed, by in (("lookforward", "sft"), ("sft", "selector"), ("pool", "grpo")):
            if by in recipe.stages and needed not in recipe.stages:
                raise RavelError(f"stages: {by} needs {needed}")
        for device in (recipe.retriever.device, recipe.questioner.device):
            find_device(device)
        self._teacher = teacher_role(recipe, out)
        QuestionPrompt(prompt_file(self.options().prompt or "full"))
        if "lookforward" in recipe.stages and recipe.sft.file:
            read_conversations(self.env, recipe.sft.file)
        elif "lookforward" in recipe.stages:
            teachable(self.env, recipe)
        if "pool" in recipe.stages and recipe.pool.file:
            state_pool.read_pool(self.env, recipe.pool.file)
        if recipe.reward.function:
            reward_function(recipe.reward.function)
        if "evaluate" in recipe.stages:
            scored = self.env.dataset.split(recipe.evaluate.split).records[0]
            if scored.split == "train" and not recipe.hold_out:
                raise RavelError("evaluate.split = 'val' needs hold_out, or it scores train data")

    def run(self, stages: tuple[Stage, ...]) -> str:
        folder, metrics = Folder(self.out, self.recipe, self.env), None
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
            self.env.unload_witness()  # this stage's models make room for the next one's
            load_engine.cache_clear()
            gc.collect()
        grpo = checkpoint_path(self.out, "grpo")
        history = read_checkpoint(grpo)["history"] if grpo.exists() else []
        summary = table_8(self.recipe, history, folder.seconds, metrics)
        summary = f"{tables.summary(metrics)}\n\n{summary}" if metrics else summary
        distributed.on_main(lambda: write_whole(self.out / "summary.md", summary))
        return summary

    def _run_stage(self, stage: Stage) -> None:
        """Run one stage. A retriever's loss couples a whole batch, so one process trains it."""
        env, recipe, out = self.env, self.recipe, self.out
        run: Callable[[], None] = {
            "irra": lambda: finetune("irra", env, recipe, out),
            "rde": lambda: finetune("rde", env, recipe, out),
            "adapt": lambda: adapt_retriever(env, recipe, out / "adapt"),
            "planner": lambda: train_planner(env, recipe, out),
            "lookforward": self._lookforward,
            "sft": self._sft,
            "selector": self._selector,
            "pool": self._pool,
            "grpo": self._grpo,
        }[stage]
        if stage in (*RETRIEVER_STAGES, "planner"):
            distributed.on_main(run)
            return
        encode_sharded([str(record.image) for record in env.split.records], env.encoder)
        run()
        distributed.barrier()  # until the main process has written the stage's files

    def options(self, stage: str | None = None) -> QuestionerOptions:
        """Return the options of the recipe's questioner, as it is after `stage`."""
        given = {key: value for key, value in self.recipe.questioner if value}
        if stage in self.recipe.stages:
            given["model"] = str(self.out / stage)
            del given["prompt"]  # it has its own copy
        with error_context("the questioner"):
            return QuestionerOptions.model_validate(given)

    def evaluation(self, options: QuestionerOptions) -> runner.Settings:
        """Return the settings with which the recipe evaluates a questioner."""
        recipe = self.recipe
        return runner.Settings(
            dataset=self.env.dataset.source,
            split=recipe.evaluate.split,
            questioner="llava-reid" if selector_of(options.model) else "model",
            questioner_options=options.model_dump(mode="json", exclude_defaults=True),
            ranker=recipe.retriever.ranker,
            witness=recipe.witness.name,
            witness_options=recipe.witness.model_extra or {},
            retriever=self.env.encoder.name,
            precision=None if recipe.retriever.precision == "exact" else recipe.retriever.precision,
            rounds=recipe.rounds,
            limit=recipe.evaluate.limit or None,
            seed=recipe.seed,
        )

    def use_retriever(self, folder: Folder) -> None:
        """Switch to the latest retriever that has been trained in this folder, if any."""
        latest = folder.latest(RETRIEVER_STAGES)
        if latest and self.env.encoder.name != str(self.out / latest):
            self.env.encoder = open_encoder(self.out / latest, self.recipe.retriever.device)

    def _lookforward(self) -> None:
        if self.recipe.sft.file:
            distributed.on_main(
                partial(
                    import_sft_examples, self.env, self.recipe.sft.file, self.out / SFT_EXAMPLES
                )
            )
            return
        choose = partial(look_forward, self.env, rounds=self.recipe.rounds)
        if self._teacher:
            choose = partial(
                demonstrate, self.env, self._teacher.build(self.env.resources), self.recipe
            )
        write_sft_examples(self.env, self.recipe, self.out / SFT_EXAMPLES, choose)

    def _examples(self) -> list[SftExample]:
        labelled = read_lines(self.out / SFT_EXAMPLES, QueryExamples)
        examples = [example for query in labelled for example in query.examples]
        if not examples:
            raise RavelError("look-forward found no record with two answers that say something new")
        return examples

    def _sft(self) -> None:
        examples, policy = self._examples(), Policy(self.options(), self.recipe)
        gallery = [str(record.image) for record in self.env.split.records]
        history = train_sft(policy, examples, gallery, self.recipe, self.out)
        policy.save(self.out / "sft", model_card(self.recipe, policy.engine.name, "sft", history))

    def _selector(self) -> None:
        policy = Policy(self.options("sft"), self.recipe)
        selector = train_selector(policy, self.env, self._examples(), self.recipe, self.out)
        card = model_card(self.recipe, policy.engine.name, "selector", [])
        policy.save(self.out / "selector", card, selector)

    def _pool(self) -> None:
        env, recipe = self.env, self.recipe
        if recipe.pool.file:
            states = state_pool.load_pool(env, recipe, recipe.pool.file)
        else:
            options = self.options("sft").model_copy(update={"top_p": POOL_TOP_P})
            rollouts = self.out / ROLLOUTS
            states = state_pool.build_pool(env, lambda: ModelQuestioner(options), recipe, rollouts)
        lines = "".join(state.model_dump_json() + "\n" for state in states)
        distributed.on_main(lambda: write_whole(self.out / POOL, lines))

    def _grpo(self) -> None:
        states = read_lines(self.out / POOL, state_pool.PoolState)
        policy = Policy(self.options("sft"), self.recipe)
        history = train_grpo(policy, self.env, states, self.recipe, self.out)
        policy.save(self.out / "grpo", model_card(self.recipe, policy.engine.name, "grpo", history))

    def _evaluate(self, folder: Folder) -> dict[str, Any]:
        if not (stage := folder.latest([s for s in QUESTIONER_STAGES if s in self.recipe.stages])):
            raise RavelError("the stage evaluate comes after sft or grpo: run that first")
        note("Stage evaluate.")
        settings = self.evaluation(self.options(stage))
        name = (
            f"{stage}-{settings.split}-{settings.limit or 'all'}"
            + "-4bit" * self.recipe.questioner.four_bit
        )
        return runner.evaluate(settings, self.out / "runs" / name, encoder=self.env.encoder)
