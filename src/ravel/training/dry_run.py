"""Checking a training and timing a little of each kind of work, for `ravel train --dry-run`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from ravel.dialogue import Dialogue, Turn
from ravel.dialogue.loop import TOP_K
from ravel.errors import RavelError
from ravel.evaluation.tables import Table, as_markdown
from ravel.files import expanded
from ravel.index.vector_cache import count_uncached
from ravel.media.pictures import read_picture
from ravel.models.devices import compute_dtype, find_device, memory_of
from ravel.models.llm.chat import Sampling
from ravel.models.llm.local.prefix_cache import activation_bytes, needs_checkpointing
from ravel.models.llm.options import ModelOptions
from ravel.models.pretrained import loading, require_four_bit
from ravel.models.training_outputs import base_of
from ravel.models.weights import locate
from ravel.progress import duration
from ravel.training.output_folder import Folder
from ravel.training.questioner.policy import Policy
from ravel.training.questioner.sft_examples import teachable
from ravel.training.questioner.sft_import import read_conversations
from ravel.training.recipe import RETRIEVER_STAGES, Recipe
from ravel.training.retriever.adapt import sentences_of
from ravel.training.retriever.finetune import Finetuning
from ravel.training.stages import Training

_GB = 1e9
_TURN = Turn("What is the person wearing on the lower body?", "They are wearing long dark pants.")
_QUESTION_TOKENS, _TIMED, _TIMED_PAIRS = 16, 8, 16
_ADAPT_STEP = 0.03  # seconds on one core
_NF4_BYTES = 0.52  # a weight, with its share of the scales
_ADAPTER_COPIES = 5  # the weights, their gradients, AdamW's two moments and the reference
_CHECKPOINTED_LAYERS = 3  # what a checkpointed pass keeps, in plain layers' activations


def plan_training(recipe: Recipe, out: str | Path) -> str:
    """Check a training and estimate its time and memory, as a table. It writes nothing."""
    training = Training(recipe, expanded(out).resolve())
    folder = Folder(training.out, recipe, training.env)
    split = training.env.split
    pictures = [str(record.image) for record in split.records]
    rows = [["Train gallery", f"{len(pictures):,} pictures, {len(split.queries):,} queries"]]
    policy = None
    if not set(recipe.stages) <= {*RETRIEVER_STAGES, "planner"}:
        policy, sizes = _load_questioner(training, pictures)
        rows += sizes
    images = [read_picture(Path(path)) for path in pictures[:_TIMED]]
    encoder, texts = training.env.encoder, [split.queries[0].memory] * _TIMED
    picture = _timed(lambda: encoder.encode_images(images)) / len(images)
    text = _timed(lambda: encoder.encode_texts(texts)) / len(texts)
    times = _retriever_seconds(training, pictures, picture, text)
    times |= _questioner_seconds(training, policy, pictures, text) if policy else {}
    left = {name: s for name, s in times.items() if not folder.finished(name)}
    rows += [[f"Time of {name}", duration(seconds)] for name, seconds in left.items()]
    rows.append(["Time in all", duration(sum(left.values()))])
    title = "All is in order. The times allow for no cached text and no shared prompt, so err long"
    return as_markdown(Table(title, ["Check", "Result"], rows))


def _load_questioner(training: Training, pictures: list[str]) -> tuple[Policy, list[list[str]]]:
    """Load the questioner if it fits in memory beside the witness, and report its size."""
    recipe, device = training.recipe, find_device(training.recipe.questioner.device)
    free = memory_of(device)[0]
    weights = _weight_bytes(training.options(), device)
    witness = _weight_bytes(training.env.witness_role.arguments.get("options"), device)
    _check_fit("The models' weights need", weights + witness, free, device)
    policy = Policy(training.options(), recipe)
    longest = Dialogue(training.env.split.queries[0].description, (_TURN,) * (recipe.rounds - 1))
    tokens = len(policy.prompt(longest, pictures[:TOP_K]))
    if tokens > recipe.sft.max_length and "sft" in recipe.stages:
        raise RavelError(f"a prompt has about {tokens:,} tokens: raise sft.max_length")
    needed = weights + witness + _training_bytes(policy, recipe, tokens)
    _check_fit("Training the questioner needs", needed, free, device)
    memory = f"about {needed / _GB:.1f} of {free / _GB:.1f} GB"
    memory += f", with {witness / _GB:.1f} for the witness" if witness else ""
    return policy, [
        ["Trained weights", f"{sum(w.numel() for w in policy.lora.weights.values()):,}"],
        ["Prompt in the last round", f"about {tokens:,} tokens"],
        [f"Memory on {device}", memory],
    ]


def _retriever_seconds(
    training: Training, pictures: list[str], picture: float, text: float
) -> dict[str, float]:
    """Estimate the retriever's stages, from the seconds that one picture and one text take."""
    recipe, env, times = training.recipe, training.env, dict[str, float]()
    changes = False  # whether the vectors that are cached now will serve
    for method in ("irra", "rde"):
        if method in recipe.stages:
            times[method] = _finetuning_seconds(Finetuning(method, env, recipe), recipe)
            changes = True
    if "adapt" in recipe.stages:
        told = {
            s for query in env.split.queries[: recipe.adapt.queries] for s in sentences_of(query)
        }
        times["adapt"] = len(told) * text + _ADAPT_STEP * recipe.adapt.steps
        changes |= recipe.adapt.probes
    if "planner" in recipe.stages:  # each sampled question can make a new caption
        times["planner"] = recipe.planner.dialogues * recipe.planner.group * text
    splits = {"val"} if recipe.hold_out and times else set()
    splits |= {recipe.evaluate.split} if "evaluate" in recipe.stages else set()
    paths = pictures + [str(r.image) for name in splits for r in env.dataset.split(name).records]
    count = len(paths) if changes else count_uncached(paths, env.encoder)
    return {"encoding the pictures": count * picture, **times}


def _questioner_seconds(
    training: Training, policy: Policy, pictures: list[str], text: float
) -> dict[str, float]:
    """Estimate the questioner's stages, from the times of their smallest parts."""
    recipe, env, engine = training.recipe, training.env, policy.engine
    query, group, rounds = env.split.queries[0], recipe.grpo.group, recipe.rounds
    asked = [_TURN.question + " " * number for number in range(group)]
    answer = _timed(lambda: env.witness.answer([query.remembered(0)] * group, asked)) / group
    middle = Dialogue(query.description, (_TURN,) * (rounds // 2))
    shown = iter([pictures[:TOP_K], pictures[-TOP_K:]])
    vision = _timed(lambda: policy.prompt(middle, next(shown))) / TOP_K
    prompt = policy.prompt(middle, pictures[:TOP_K])
    replies = [[token] * _QUESTION_TOKENS for token in range(group)]

    def learn(count: int) -> None:
        engine.log_probs(engine.new_cache(), [prompt] * count, replies[:count]).sum().backward()

    sampling = Sampling(_QUESTION_TOKENS, temperature=10)  # so hot that replies differ and run on
    sample = _timed(
        lambda: engine.generate(engine.new_cache(), [prompt] * group, range(group), sampling)
    )
    example, update = _timed(lambda: learn(1)), _timed(lambda: learn(group))
    turn = sample / group + example / 2 + answer + text

    examples = texts = 0
    if "lookforward" in recipe.stages and recipe.sft.file:
        examples = texts = len(read_conversations(env, recipe.sft.file))
    elif "lookforward" in recipe.stages:
        choices = [
            [1] * rounds if recipe.teacher else range(len(q.pairs), 1, -1)[:rounds]
            for q in teachable(env, recipe)
        ]
        examples, texts = sum(map(len, choices)), sum(map(sum, choices))
    if "adapt" in recipe.stages:  # it encodes each sentence once, and the others only add them up
        texts = 0
    states, history = recipe.pool.states, turn * (rounds - 1) / 2
    state = sample + update * recipe.grpo.reuse + group * (answer + text)
    times = {
        "lookforward": texts * text,
        "sft": examples * recipe.sft.epochs * example + min(examples, len(pictures)) * vision,
        "selector": 2 * min(examples, recipe.selector.examples or examples) * (example + vision),
        "pool": states * (text if recipe.pool.file else history),
        "grpo": states * recipe.grpo.epochs * (state + recipe.grpo.fresh * history),
    }
    if "evaluate" in recipe.stages:
        queries = env.dataset.split(recipe.evaluate.split).queries
        times["evaluate"] = len(queries[: recipe.evaluate.limit or None]) * rounds * turn
    return {stage: seconds for stage, seconds in times.items() if stage in recipe.stages}


def _finetuning_seconds(training: Finetuning, recipe: Recipe) -> float:
    """Estimate fine-tuning from a few pairs. RDE first scores them all, which adds a third."""
    pairs = min(_TIMED_PAIRS, recipe.finetune.batch_size, training.pairs)
    each = _timed(lambda: training.learn(range(pairs), 0, 0)) / pairs
    return each * training.pairs * recipe.finetune.epochs * (4 / 3 if "rde" in recipe.stages else 1)


def _timed(work: Callable[[], object]) -> float:
    """Return the seconds of a second call of `work`, since the first also loads and warms up."""
    for _ in range(2):
        start = time.monotonic()
        work()
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
    return time.monotonic() - start


def _weight_bytes(options: object, device: torch.device) -> float:
    """Estimate what a role's model takes on a device, from its config alone."""
    if not isinstance(options, ModelOptions) or options.url:
        return 0
    if find_device(options.device).type != device.type:
        return 0
    folder = locate(base_of(locate(options.model)) or options.model)
    with loading(folder), torch.device("meta"):
        config = AutoConfig.from_pretrained(folder)
        sees = hasattr(config, "vision_config")
        auto_class: Any = AutoModelForImageTextToText if sees else AutoModelForCausalLM
        model = auto_class.from_config(config)
    size, layers = compute_dtype(device).itemsize, 0
    if options.four_bit:
        require_four_bit()
        layers = sum(weight.numel() for weight in model.get_decoder().layers.parameters())
    return float((model.num_parameters() - layers) * size + layers * _NF4_BYTES)


def _training_bytes(policy: Policy, recipe: Recipe, prompt: int) -> float:
    """Estimate the activations, logits and optimiser state of the largest backward pass."""
    decoder, sft, grpo = policy.engine.decoder, recipe.sft, recipe.grpo
    questions = max(sft.batch_size, grpo.batch_size * grpo.group) * policy.options.max_tokens
    tokens = max(sft.batch_size, grpo.batch_size) * prompt + questions
    layer = activation_bytes(decoder, tokens) / len(decoder.layers)
    kept = len(decoder.layers[-recipe.lora.last_layers :])
    kept = _CHECKPOINTED_LAYERS if needs_checkpointing(decoder, tokens) else kept
    adapter = _ADAPTER_COPIES * sum(weight.numel() for weight in policy.lora.weights.values())
    return float(layer * kept + 4 * (3 * questions * decoder.config.vocab_size + adapter))


def _check_fit(what: str, needed: float, free: int, device: torch.device) -> None:
    if needed > free:
        raise RavelError(
            f"{what} about {needed / _GB:.0f} GB, and {device} has {free / _GB:.0f} GB free: "
            "try questioner.four_bit, a smaller batch_size or a smaller model"
        )
