"""Train the tagger on data/*.tsv, and write its weights into the package.

    python scripts/tagger/train.py [--epochs N] [--hold-out SHARE] [--out FOLDER]

It fine-tunes the lower half of a multilingual MiniLM (Apache 2.0), whose subword vectors stay
frozen. With --hold-out it reports on texts that it did not see.
"""

import argparse
import random
from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from augment import Augmenter
from examples import DATA, TOPICS, load
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel
from vocabulary import pruned_tokenizer

from ravel.batching import batched
from ravel.dialogue import derive_seed
from ravel.models.devices import compute_dtype, find_device
from ravel.reading.questions import context_of
from ravel.tagging.labels import FLAGS, LANGUAGES, PROTECTED, SOUGHT, Act, Context
from ravel.tagging.network import LAYERS, PIECES, TEXT_HEADS, WEIGHTS, encode
from ravel.tagging.tokens import tokenize

BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BATCH, RATE, HEAD_RATE, WEIGHT_DECAY, TEXT_WEIGHT = 32, 3e-4, 2e-3, 0.01, 2
# The steps of the stored integers, in standard deviations of their row. Coarse ones compress well.
PIECE_STEP, LAYER_STEP = 0.5, 0.15
REPEATS = 3  # further times that an epoch shows the texts that the tests hold the reader to
IGNORED = -100
ACTS = {"T": Act.TELL, "M": Act.TELL, "N": Act.DENY, "S": Act.SCENE, "E": Act.SAME_AS}
ACTS |= {"Y": Act.YES, "X": Act.NO, "U": Act.UNKNOWN, "Q": Act.EXPLAIN}
ACTS |= {"L": Act.LIKE, "R": Act.REJECT, "F": Act.FOUND}
HEADS = {"act": Act, "flags": FLAGS, "protected": ("none", *PROTECTED)}
HEADS |= {"language": LANGUAGES, "sought": SOUGHT}


def fields_of(example, tokenizer):
    """Turn an example into the network's inputs and targets."""
    question, text, tokens = example.question, example.text, tokenize(example.text)
    tagged = not example.conduct and example.language != "other"
    special = {"#": Context.DESCRIPTION, "?": Context.QUESTION} if tagged else {}
    context = special.get(question[0]) or context_of(question)
    fields = encode(tokenizer, text, tokens, "" if question[0] in "#?-" else question)._asdict()
    ends = list(accumulate(len(words) for _, words in example.pieces))
    places = [bisect_right(ends, token.start) for token in tokens]
    fields |= {"act": [], "flags": [], "protected": []}
    for before, place in zip([None, *places], places, strict=False):
        label = example.pieces[place][0]
        act = ACTS[label[0].upper()] if label and tagged else Act.NONE
        flags = [before != place, label[:1] in "Mmyx", label[:1] in "tmn", "!" in label]
        fields["act"].append(act.value - 1 if tagged else IGNORED)
        fields["flags"].append([IGNORED] * len(FLAGS) if act is Act.NONE else flags)
        fields["protected"].append(TOPICS.index(label) + 1 if label in TOPICS else 0)
    return fields | {
        "context": [context.value - 1],
        "language": [LANGUAGES.index(example.language)],
        "sought": [SOUGHT.index(question[1:]) if context is Context.DESCRIPTION else IGNORED],
        "mask": [1] * len(fields["ids"]),
    }


def batches(examples, tokenizer, rng):
    """Shuffle the examples into padded batches of like length."""
    rows = [fields_of(e, tokenizer) for e in examples if tokenize(e.text)]
    groups = batched(sorted(rows, key=lambda row: len(row["ids"]) + 4 * rng.random()), BATCH)
    return [
        {
            name: pad_sequence(
                [torch.tensor(row[name], dtype=torch.long) for row in group],
                batch_first=True,
                padding_value=IGNORED if name in HEADS else 0,
            ).to(find_device())
            for name in group[0]
        }
        for group in rng.sample(groups, len(groups))
    ]


class Tagger(nn.Module):
    """The network of `ravel.tagging.network`, for training. `ids` are the subwords to keep."""

    def __init__(self, ids):
        super().__init__()
        settings = {"hidden_act": "gelu_pytorch_tanh", "attention_probs_dropout_prob": 0}
        self.bert = AutoModel.from_pretrained(
            BASE, num_hidden_layers=LAYERS, add_pooling_layer=False, **settings
        )
        self.pieces = quantised(self.bert.get_input_embeddings().weight[ids], PIECE_STEP)
        rounded = torch.from_numpy(self.pieces[0] * self.pieces[1])
        self.bert.set_input_embeddings(nn.Embedding.from_pretrained(rounded))
        size = self.bert.config.hidden_size
        self.context = nn.Embedding.from_pretrained(torch.zeros(len(Context), size), freeze=False)
        self.asked = nn.Embedding.from_pretrained(torch.zeros(2, size), freeze=False)
        self.heads = nn.ModuleDict({name: nn.Linear(size, len(of)) for name, of in HEADS.items()})

    def forward(self, batch):
        inputs = self.bert.get_input_embeddings()(batch["ids"])
        inputs = inputs + self.context(batch["context"]) + self.asked(batch["asked"])
        dtype, mask = compute_dtype(find_device()), batch["mask"][..., None]
        with torch.autocast(inputs.device.type, dtype, enabled=dtype != torch.float32):
            states = self.bert(inputs_embeds=inputs, attention_mask=batch["mask"])[0].float()
        whole = (states * mask).sum(dim=1, keepdim=True) / mask.sum(dim=1, keepdim=True)
        tokens = states.take_along_dim(batch["firsts"][..., None], dim=1)
        return {n: head(whole if n in TEXT_HEADS else tokens) for n, head in self.heads.items()}


def loss_of(logits, batch):
    flags = batch["flags"] != IGNORED
    total = F.binary_cross_entropy_with_logits(
        logits["flags"][flags], batch["flags"][flags].float(), reduction="sum"
    )
    for name in sorted(HEADS.keys() - {"flags"}):
        loss = F.cross_entropy(logits[name].mT, batch[name], reduction="sum")
        total = total + (TEXT_WEIGHT if name in TEXT_HEADS else 1) * loss
    return total / BATCH


@torch.no_grad()
def accuracy(model, held):
    """Measure, for each head, the share of texts in which all of its outputs are right."""
    right = defaultdict(list)
    for batch in held:
        for name, logits in model.eval()(batch).items():
            chosen = logits > 0 if name == "flags" else logits.argmax(dim=-1)
            counted = (batch[name] != IGNORED).flatten(1)
            wrong = (chosen != batch[name]).flatten(1) & counted
            right[name] += (~wrong.any(dim=1))[counted.any(dim=1)].tolist()
    return {name: round(sum(flags) / len(flags), 3) for name, flags in right.items()}


def train(model, tokenizer, examples, held, epochs):
    rng = random.Random(0)
    augment, held = Augmenter(examples, rng), batches(held, tokenizer, rng)
    new = [*model.heads.parameters(), model.context.weight, model.asked.weight]
    groups = [{"params": new, "peak": HEAD_RATE}, {"params": model.bert.parameters(), "peak": RATE}]
    adam = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)
    for epoch in range(epochs):
        steps = batches([*map(augment, examples), *augment.bank_examples(0.15)], tokenizer, rng)
        for step, batch in enumerate(steps):
            done = (epoch + step / len(steps)) / epochs
            for group in adam.param_groups:
                group["lr"] = group["peak"] * min(20 * done + 0.01, 1 - done)
            adam.zero_grad()
            loss_of(model.train()(batch), batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
            adam.step()
        print(f"Epoch {epoch + 1} of {epochs}", accuracy(model, held) or "", flush=True)


def quantised(matrix, step):
    """Round a matrix to 8-bit integers. Returns them, and each row's step."""
    matrix = matrix.detach().cpu().numpy()
    steps = np.maximum(step * matrix.std(axis=1), np.abs(matrix).max(axis=1) / 127)[:, None] + 1e-9
    return np.rint(matrix / steps).astype(np.int8), steps


def save(model, tokenizer, folder):
    layers = {}
    for name, weight in model.state_dict().items():
        name = name.removeprefix("bert.")
        if name.startswith("encoder") and weight.ndim == 2:
            layers[name], layers[f"{name}.step"] = quantised(weight, LAYER_STEP)
        elif name != PIECES:
            layers[name] = weight.half().cpu().numpy()
    folder.mkdir(exist_ok=True)
    np.savez_compressed(folder / "layers.npz", **layers)
    pieces = dict(zip((PIECES, f"{PIECES}.step"), model.pieces, strict=True))
    np.savez_compressed(folder / "pieces.npz", **pieces)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--hold-out", type=float, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    given = parser.parse_args()
    torch.manual_seed(0)
    examples = [example for path in sorted(DATA.glob("*.tsv")) for example in load(path)]
    held = {e for e in examples if derive_seed(e.text) % 1000 < 1000 * given.hold_out}
    examples = [example for example in examples if example not in held]
    examples += REPEATS * load(DATA / "regressions.tsv")
    listed = Augmenter([], random.Random(0)).bank_examples(1)
    texts = [example.text for example in (*examples, *listed) if example.language != "other"]
    tokenizer, ids = pruned_tokenizer(BASE, texts)
    model = Tagger(ids).to(find_device())
    train(model, tokenizer, examples, sorted(held), given.epochs)
    save(model, tokenizer, given.out)


if __name__ == "__main__":
    main()
