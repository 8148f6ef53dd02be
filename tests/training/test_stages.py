import json
import re
import shutil
import subprocess
import sys

import pytest
import torch
from doubles import SEEING, WordEncoder
from peft import PeftModel
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForImageTextToText

from ravel import RavelError
from ravel.dialogue import why_invalid
from ravel.evaluation.runner import Settings, evaluate
from ravel.evaluation.runs import read_run
from ravel.models.encoders.loading import open_encoder
from ravel.roles import Role
from ravel.training import dry_run, step_loop
from ravel.training.ablation import ablate
from ravel.training.environment import Environment
from ravel.training.export.merge_lora import export_merged
from ravel.training.output_folder import Folder
from ravel.training.questioner.policy import Policy
from ravel.training.stages import Training, train

LEARNING = "lookforward sft pool grpo"


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")


def same(first, second):
    return all(torch.equal(weights(first)[name], w) for name, w in weights(second).items())


@pytest.mark.parametrize("kind", SEEING)
def test_kl_starts_at_0_weights_move_and_a_resumed_run_is_the_same(
    recipe, tmp_path, monkeypatch, kind, dtype
):
    settings = recipe(kind, stages=LEARNING, lora__dropout=0.1, seed=7, grpo__group=8)
    train(settings, whole := tmp_path / "whole")
    history = step_loop.read_checkpoint(whole / "grpo.checkpoint")["history"]
    assert history[0]["kl"] == 0 < history[-1]["kl"]
    assert not same(whole / "sft", whole / "grpo")
    assert any(w.any() for name, w in weights(whole / "sft").items() if "lora_B" in name)

    def save_and_stop(*arguments, save=step_loop._save):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(step_loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(step_loop, "_save", save_and_stop)
    for _ in range(6):  # three steps of each stage
        with pytest.raises(KeyboardInterrupt):
            train(settings, tmp_path / "broken")
    train(settings, tmp_path / "broken")
    assert same(whole / "grpo", tmp_path / "broken/grpo")
    log = EventAccumulator(str(tmp_path / "broken/logs/grpo")).Reload()
    assert [event.step for event in log.Scalars("grpo/reward")] == [0, 1, 2]


def test_paper_runs_end_to_end_in_4_bits_and_after_a_kill(ravel, tiny, drawn, tmp_path, dtype):
    (path := tmp_path / "mine.toml").write_text(
        f"""extends = "paper"
        retriever.model = "{tiny("clip")}"
        witness = {{ model = "{tiny("qwen2")}", max_tokens = 8 }}
        questioner = {{ model = "{tiny("llava_onevision")}", max_tokens = 12 }}
        finetune = {{ epochs = 2, warmup_epochs = 1, height = 48, width = 16 }}
        sft.dialogues = 4
        pool.states = 4
        evaluate.limit = 2"""
    )
    command = ["train", path, "--dataset", drawn, "--out", out := tmp_path / "out"]
    with subprocess.Popen([sys.executable, "-m", "ravel", *command], stderr=subprocess.PIPE) as run:
        next(line for line in run.stderr if b"Stage pool" in line)
        run.kill()
    done = ravel(*command)
    assert "Stage sft" not in done.stderr and "reward" in done.stderr
    assert "| Optimizer updates" in done.stdout and "32 (8 per state)" in done.stdout
    assert {w.dtype for w in weights(out / "grpo").values()} == {torch.float32}
    assert all("language_model" in name for name in weights(out / "grpo"))
    assert str(tmp_path.parent) not in (out / "grpo/README.md").read_text()


@pytest.mark.parametrize("kind", ["idefics3", "llava_onevision", "qwen3_vl"])
def test_4_bits_hold_the_language_layers_alone(recipe, kind):
    pytest.importorskip("bitsandbytes")
    options = {"model": recipe(kind).questioner.model, "four_bit": True}
    model = Role("questioner", "model", options).build()._model.model
    packed = [name for name, m in model.named_modules() if type(m).__name__ == "Linear4bit"]
    assert len(packed) == 2 * 7 and all("vis" not in name for name in packed)


def test_the_result_is_a_peft_adapter_that_exports_evaluates_and_searches(
    recipe, tiny, drawn, tmp_path, float32
):
    train(recipe(), out := tmp_path / "out")
    base = AutoModelForImageTextToText.from_pretrained(tiny("idefics3"))
    adapted = PeftModel.from_pretrained(base, out / "grpo")
    export_merged(out, tmp_path / "merged")
    merged = AutoModelForImageTextToText.from_pretrained(tmp_path / "merged")
    ids = torch.tensor([[20, 21, 22]])
    torch.testing.assert_close(merged(ids).logits, adapted(ids).logits, atol=1e-4, rtol=1e-4)

    def questions(name, run):
        settings = Settings(dataset=drawn, questioner=str(name), retriever=str(out), limit=3)
        evaluate(settings.model_copy(update={"ranker": "append"}), tmp_path / run)
        return [
            [t.question for t in episode.turns] for episode in read_run(tmp_path / run).episodes
        ]

    moved = shutil.move(out / "sft", tmp_path / "moved")
    assert questions(out, "a") == questions(tmp_path / "merged", "b") != questions(moved, "c")
    assert open_encoder(out).name == str(out / "adapt")
    with pytest.raises(RavelError, match="was trained with image_tokens=4"):
        Role("questioner", str(out), {"image_tokens": "1"})

    pytest.importorskip("lance")  # which a GPU machine may lack
    from ravel import Gallery

    gallery = Gallery(tmp_path / "index", WordEncoder())
    gallery.add(drawn / "imgs")
    asked = gallery.search("a man in a red top", questioner=out).question
    assert not why_invalid(asked) and asked == gallery.search("a man in a red top").question


def test_a_stage_keeps_its_settings_and_later_ones_may_change(recipe, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(RavelError, match="sft comes after adapt"):
        train(recipe(), out, "sft")
    train(recipe(), out, "adapt")
    train(recipe(), out, "lookforward")
    with pytest.raises(RavelError, match="has no questioner yet"):
        Role("questioner", str(out))
    with pytest.raises(RavelError, match="no model folder"):
        train(recipe(questioner__model="./typo"), out, "sft")
    train(recipe(), out, "sft")
    with pytest.raises(RavelError, match=r"lora\.rank was 2, is now 4"):
        train(recipe(lora__rank=4), out)
    train(recipe(grpo__beta=0, questioner__device="cpu"), out)
    (out / "grpo.checkpoint").write_bytes(b"PK")
    with pytest.raises(RavelError, match="damaged"):
        train(recipe(grpo__beta=0), out)
    with pytest.raises(RavelError, match="holds other files"):
        train(recipe(), tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dataset": None}, "--dataset"),
        ({"questioner__device": "cuda:9"}, "no device"),
        ({"witness": {"name": "extractive", "tearse": True}}, "no option"),
        ({"stages": "grpo"}, "grpo needs pool"),
        ({"hold_out": False}, "scores train data"),
        ({"sft__file": "absent.json"}, "absent.json"),
    ],
)
def test_a_fault_is_found_before_any_work(recipe, tmp_path, changes, cause):
    with pytest.raises(RavelError, match=cause):
        train(recipe(**changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_set_whose_targets_all_rank_first_still_trains(recipe, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Environment, "rank", lambda *_: 1)
    train(recipe(stages=LEARNING), tmp_path)
    assert "the pool holds Rank-1 states" in capsys.readouterr().err
    pool = [json.loads(line) for line in (tmp_path / "pool.jsonl").read_text().splitlines()]
    assert [state["round"] for state in pool] == [0, 1] * 3 and weights(tmp_path / "grpo")


def test_a_dry_run_writes_nothing_and_checks_memory(recipe, tiny, tmp_path, monkeypatch):
    local = recipe(witness={"name": "llm", "model": str(tiny("qwen2"))})
    assert "for the witness" in dry_run.plan_training(local, tmp_path / "out")
    assert "Time of grpo" in dry_run.plan_training(recipe(), tmp_path / "out")
    alone = recipe(stages="adapt", questioner__model="./absent")
    assert "Time of adapt" in dry_run.plan_training(alone, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    monkeypatch.setattr(dry_run, "memory_of", lambda device: (1000, 1000))
    with pytest.raises(RavelError, match="weights need"):
        dry_run.plan_training(recipe(), tmp_path / "out")


def test_an_ablation_has_every_row_and_its_short_cut_changes_nothing(recipe, tmp_path, capsys):
    report = ablate(recipe(), out := tmp_path / "ablation", limit=3)
    for row in ("Untrained", "RL only", "no gate", "2 states", "10 states", "Planner"):
        assert row in report
    assert re.findall(r"Resuming GRPO after (\d)", capsys.readouterr().err) == ["1", "3"]
    train(recipe(pool__states=10), tmp_path / "direct")
    assert same(tmp_path / "direct/grpo", out / "states-10/grpo")
    assert ablate(recipe(), out, limit=3) == report


@pytest.mark.real
def test_smoke_with_the_real_models(ravel, drawn, tmp_path):
    ravel("train", "smoke", "--dataset", drawn, "--out", tmp_path / "out")
    history = step_loop.read_checkpoint(tmp_path / "out/sft.checkpoint")["history"]
    assert history[-1]["loss"] < history[0]["loss"]
    assert json.loads((tmp_path / "out/runs/grpo-val-4/metrics.json").read_text())["questions"]


@pytest.mark.parametrize("four_bit", [False, True])
def test_the_model_that_is_evaluated_is_the_one_that_was_trained(recipe, tmp_path, dtype, four_bit):
    if four_bit:
        pytest.importorskip("bitsandbytes")
    settings = recipe(grpo__learning_rate=1e-3, questioner__four_bit=four_bit)
    train(settings, tmp_path)
    assert {w.dtype for w in weights(tmp_path / "grpo").values()} == {torch.float32}
    (run,) = map(read_run, (tmp_path / "runs").iterdir())

    @torch.no_grad()
    def scores(engine):
        return engine.log_probs(engine.new_cache(), [[20, 21, 22]], [[*range(23, 60)]])

    sft, trained = (
        scores(Policy(Training(settings, tmp_path).options(stage), settings).engine)
        for stage in ("sft", "grpo")
    )
    merged = dtype == "float32" and not four_bit
    for role in (("model", run.settings["questioner_options"]), (str(tmp_path),)):
        evaluated = scores(Role("questioner", *role).build()._model)
        assert (evaluated - trained).abs().max() <= (1e-4 if merged else 0)
        assert (evaluated - sft).abs().max() > 1e-3


def test_a_begun_stage_refuses_a_witness_with_one_more_option(recipe, tmp_path):
    honest = recipe(witness__name="extractive")
    with Folder(tmp_path, honest, Environment(honest)).running("pool"):
        pass
    erring = honest.but({"witness.mistaken": 0.3})
    with pytest.raises(RavelError, match=r"witness\.mistaken was None, is now 0\.3"):
        Folder(tmp_path, erring, Environment(erring))
