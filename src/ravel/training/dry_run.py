"""`ravel train --dry-run`: check everything, and time a little of each kind of work."""

import time
from collections.abc import Callable
from pathlib import Path

import psutil
import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from ravel.dialogue import Dialogue, Turn
from ravel.dialogue.loop import TOP_K
from ravel.errors import RavelError
from ravel.evaluation.tables import Table, as_markdown
from ravel.files import expanded
from ravel.index.vector_cache import count_uncached
from ravel.media.pictures import read_picture
from ravel.models.devices import compute_dtype, find_device
from ravel.models.llm.chat import Sampling
from ravel.models.pretrained import loading, require_four_bit
from ravel.models.training_outputs import base_of
from ravel.models.weights import locate
from ravel.progress import duration
from ravel.training.output_folder import Folder
from ravel.training.questioner.lookforward import teachable
from ravel.training.questioner.policy import Policy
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
_SAVED_WIDTHS = (14, 4)  # kept for the backward pass: so many of a layer's width, and its MLP's


def plan_training(recipe: Recipe, out: str | Path) -> str:
    """Nothing is written to `out`."""
    training = Training(recipe, expanded(out).resolve())
    folder = Folder(training.out, recipe, training.env)
    split = training.env.split
    pictures = [str(record.image) for record in split.records]
    rows = [["Train gallery", f"{len(pictures):,} pictures, {len(split.queries):,} queries"]]
    policy = None
    if not set(recipe.stages) <= set(RETRIEVER_STAGES):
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
    """If it fits. With it, the rows that tell of its size."""
    recipe, device = training.recipe, find_device(training.recipe.questioner.device)
    free = _free_memory(device)
    weights = _weight_bytes(training, device)
    _check_fit("The questioner's weights need", weights, free, device)
    policy = Policy(training.options(), recipe)
    longest = Dialogue(training.env.split.queries[0].description, (_TURN,) * (recipe.rounds - 1))
    tokens = len(policy.prompt(longest, pictures[:TOP_K]))
    if tokens > recipe.sft.max_length and "sft" in recipe.stages:
        raise RavelError(f"a prompt has about {tokens:,} tokens: raise sft.max_length")
    needed = weights + _training_bytes(policy, recipe, tokens)
    _check_fit("Training the questioner needs", needed, free, device)
    memory = f"about {needed / _GB:.1f} of {free / _GB:.1f} GB"
    return policy, [
        ["Trained weights", f"{sum(w.numel() for w in policy.lora.weights.values()):,}"],
        ["Prompt in the last round", f"about {tokens:,} tokens"],
        [f"The questioner's memory on {device}", memory],
    ]


def _retriever_seconds(
    training: Training, pictures: list[str], picture: float, text: float
) -> dict[str, float]:
    """From the seconds that one picture and one text take."""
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
    splits = {"val"} if recipe.hold_out and times else set()
    splits |= {recipe.evaluate.split} if "evaluate" in recipe.stages else set()
    paths = pictures + [str(r.image) for name in splits for r in env.dataset.split(name).records]
    count = len(paths) if changes else count_uncached(paths, env.encoder)
    return {"encoding the pictures": count * picture, **times}


def _questioner_seconds(
    training: Training, policy: Policy, pictures: list[str], text: float
) -> dict[str, float]:
    """For each stage, from the times of its smallest parts."""
    recipe, env, engine = training.recipe, training.env, policy.engine
    query, group, rounds = env.split.queries[0], recipe.grpo.group, recipe.rounds
    asked = [_TURN.question + " " * number for number in range(group)]
    answer = _timed(lambda: env.witness.answer([query.remembered(0)] * group, asked)) / group
    middle = Dialogue(query.description, (_TURN,) * (rounds // 2))
    shown = iter([pictures[:TOP_K], pictures[-TOP_K:]])
    look = _timed(lambda: policy.prompt(middle, next(shown))) / TOP_K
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

    lessons = texts = 0
    if "lookforward" in recipe.stages and recipe.sft.file:
        lessons = texts = len(read_conversations(env, recipe.sft.file))
    elif "lookforward" in recipe.stages:
        choices = [range(len(q.pairs), 1, -1)[:rounds] for q in teachable(env, recipe)]
        lessons, texts = sum(map(len, choices)), sum(map(sum, choices))
    if "adapt" in recipe.stages:  # it encodes each sentence once, and the others only add them up
        texts = 0
    states, history = recipe.pool.states, turn * (rounds - 1) / 2
    state = sample + update * recipe.grpo.reuse + group * (answer + text)
    times = {
        "lookforward": texts * text,
        "sft": lessons * recipe.sft.epochs * example + min(lessons, len(pictures)) * look,
        "selector": 2 * min(lessons, recipe.selector.examples or lessons) * (example + look),
        "pool": states * (text if recipe.pool.file else history),
        "grpo": states * recipe.grpo.epochs * (state + recipe.grpo.fresh * history),
    }
    if "evaluate" in recipe.stages:
        queries = env.dataset.split(recipe.evaluate.split).queries
        times["evaluate"] = len(queries[: recipe.evaluate.limit or None]) * rounds * turn
    return {stage: seconds for stage, seconds in times.items() if stage in recipe.stages}


def _finetuning_seconds(training: Finetuning, recipe: Recipe) -> float:
    """From a few pairs. RDE also reads every pair before each epoch, at a third of the cost."""
    pairs = min(_TIMED_PAIRS, recipe.finetune.batch_size, training.pairs)
    each = _timed(lambda: training.learn(range(pairs), 0, 0)) / pairs
    return each * training.pairs * recipe.finetune.epochs * (4 / 3 if "rde" in recipe.stages else 1)


def _timed(work: Callable[[], object]) -> float:
    """The second call: the first also loads and warms up."""
    for _ in range(2):
        start = time.monotonic()
        work()
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
    return time.monotonic() - start


def _weight_bytes(training: Training, device: torch.device) -> float:
    """From the model's settings alone, before it is loaded."""
    options = training.options()
    folder = locate(base_of(locate(options.model)) or options.model)
    with loading(folder), torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(AutoConfig.from_pretrained(folder))
    size, layers = compute_dtype(device).itemsize, 0
    if options.four_bit:
        require_four_bit()
        layers = sum(weight.numel() for weight in model.get_decoder().layers.parameters())
    return float((model.num_parameters() - layers) * size + layers * _NF4_BYTES)


def _training_bytes(policy: Policy, recipe: Recipe, prompt: int) -> float:
    config, sft, grpo = policy.engine.decoder.config, recipe.sft, recipe.grpo
    questions = max(sft.batch_size, grpo.batch_size * grpo.group) * policy.options.max_tokens
    tokens = max(sft.batch_size, grpo.batch_size) * prompt + questions
    layers = len(policy.engine.decoder.layers[-recipe.lora.last_layers :])
    widths = _SAVED_WIDTHS[0] * config.hidden_size + _SAVED_WIDTHS[1] * config.intermediate_size
    adapter = _ADAPTER_COPIES * sum(weight.numel() for weight in policy.lora.weights.values())
    return float(4 * (tokens * layers * widths + 3 * questions * config.vocab_size + adapter))


def _free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return int(psutil.virtual_memory().available)


def _check_fit(what: str, needed: float, free: int, device: torch.device) -> None:
    if needed > free:
        raise RavelError(
            f"{what} about {needed / _GB:.0f} GB, and {device} has {free / _GB:.0f} GB free: "
            "try questioner.four_bit, a smaller batch_size or a smaller model"
        )
