"""Two processes under `accelerate launch`, against one."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from ravel.evaluation.runs import read_run
from ravel.training.output_folder import flattened
from ravel.training.stages import train
from ravel.training.step_loop import read_checkpoint


def launch(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    command += ["--num_processes", "2", "--main_process_port", str(port), "-m", "ravel", *arguments]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_two_processes_take_the_same_steps_and_reach_the_same_metrics(recipe, tmp_path, float32):
    selector = {"examples": 4, "warmup_epochs": 1, "width": 16, "layers": 1}
    stages = "adapt lookforward sft selector pool grpo evaluate"
    settings = recipe(
        stages=stages, selector=selector, grpo__batch_size=3, pool__states=4, evaluate__limit=3
    )
    train(settings, one := tmp_path / "one")
    changes = {k: v for k, v in flattened(settings).items() if v is not None} | {"stages": stages}
    options = (f"--set={key}={value}" for key, value in changes.items())
    printed = launch("train", "smoke", "--out", two := tmp_path / "two", *options)
    assert printed == (two / "summary.md").read_text()

    for name in ("lessons.jsonl", "pool.jsonl"):
        assert (one / name).read_text() == (two / name).read_text()
    for stage in ("sft", "selector", "grpo"):
        alone, shared = (read_checkpoint(out / f"{stage}.checkpoint") for out in (one, two))
        for ours, theirs in zip(alone["history"], shared["history"], strict=True):
            assert ours.pop("questions", None) == theirs.pop("questions", None)
            assert ours | {"seconds": 0} == pytest.approx(theirs | {"seconds": 0}, abs=1e-3)
        first, second = (load_file(out / stage / "adapter_model.safetensors") for out in (one, two))
        assert torch.cat([(first[n] - second[n]).flatten() for n in first]).abs().mean() < 1e-5
    runs = [read_run(out / "runs" / "grpo-val-3") for out in (one, two)]
    assert runs[0].metrics() | {"seconds": 0} == runs[1].metrics() | {"seconds": 0}
