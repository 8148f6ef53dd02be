"""Train the tagger on data/*.tsv, and write its weights into the package.

    python scripts/tagger/train.py [--epochs N] [--hold-out SHARE] [--out FOLDER]

It takes about ten minutes on one core. With --hold-out it reports on texts that it did not see.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

import torch
from augment import Augmenter
from examples import DATA, TOPICS, load
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F
from word_vectors import vocabulary

from ravel.batching import batched
from ravel.dialogue import derive_seed
from ravel.reading.questions import context_of
from ravel.tagging.labels import FLAGS, LANGUAGES, PROTECTED, SOUGHT, Act, Context
from ravel.tagging.network import LAYERS, TEXT_HEADS, WEIGHTS
from ravel.tagging.tokens import BUCKETS, ngram_buckets, tokenize, vocabulary_rows

WORD_SIZE, NGRAM_SIZE, HIDDEN = 64, 48, 128
BATCH, RATE, WEIGHT_DECAY, DROPOUT, WORD_DROPOUT = 48, 4e-3, 0.05, 0.25, 0.06
IGNORED = -100
ACTS = {"T": Act.TELL, "M": Act.TELL, "N": Act.DENY, "S": Act.SCENE, "E": Act.SAME_AS}
ACTS |= {"Y": Act.YES, "X": Act.NO, "U": Act.UNKNOWN, "Q": Act.EXPLAIN}
ACTS |= {"L": Act.LIKE, "R": Act.REJECT, "F": Act.FOUND}
HEADS = {"act": Act, "flags": FLAGS, "protected": ("none", *PROTECTED)}
HEADS |= {"language": LANGUAGES, "sought": SOUGHT}


def encode(example):
    """Turn an example into its tokens, and the network's other inputs and targets."""
    question, rows = example.question, []
    asked = {token.key for token in tokenize(question)} if question[0] not in "#?-" else set()
    tagged = not example.conduct and example.language != "other"
    for label, words in example.pieces:
        topic = TOPICS.index(label) + 1 if label in TOPICS else 0
        act = ACTS[label[0].upper()] if label and not topic else Act.NONE
        for i, token in enumerate(tokenize(words)):
            flags = [IGNORED] * len(FLAGS)
            if tagged and label:
                flags = [i == 0, label[0] in "Mmyx", label[0] in "tmn", "!" in label]
            act_id = act.value - 1 if tagged else IGNORED
            rows.append((token.key, token.key in asked, act_id, flags, topic))
    if not rows:
        return None
    special = {"#": Context.DESCRIPTION, "?": Context.QUESTION} if tagged else {}
    context = special.get(question[0]) or context_of(question)
    keys, *columns = zip(*rows, strict=True)
    return keys, dict(zip(("asked", "act", "flags", "protected"), columns, strict=True)) | {
        "context": context.value - 1,
        "language": LANGUAGES.index(example.language),
        "sought": SOUGHT.index(question[1:]) if context is Context.DESCRIPTION else IGNORED,
    }


def batches(examples, rng):
    """Group texts of equal length, so that no batch needs padding."""
    by_length = defaultdict(list)
    for keys, fields in filter(None, map(encode, examples)):
        by_length[len(keys)].append((keys, fields))
    groups = [group for same in by_length.values() for group in batched(same, BATCH)]
    rng.shuffle(groups)
    for group in groups:
        keys, fields = zip(*group, strict=True)
        yield keys, {name: torch.tensor([f[name] for f in fields]).long() for name in fields[0]}


class Tagger(nn.Module):
    """The network of `ravel.tagging.network`, for training. The word vectors stay frozen."""

    def __init__(self, words, vectors):
        super().__init__()
        self.rows, self.vectors = dict(zip(words, range(len(vectors)), strict=False)), vectors
        self.project = nn.Linear(vectors.shape[1], WORD_SIZE, bias=False)
        self.ngrams = nn.EmbeddingBag(BUCKETS, NGRAM_SIZE)
        self.context = nn.Embedding(len(Context), WORD_SIZE + NGRAM_SIZE)
        self.asked = nn.Embedding(2, WORD_SIZE + NGRAM_SIZE)
        for table in (self.ngrams, self.context, self.asked):
            nn.init.normal_(table.weight, std=0.05)
        self.lstm = nn.LSTM(
            WORD_SIZE + NGRAM_SIZE,
            HIDDEN,
            LAYERS,
            batch_first=True,
            bidirectional=True,
            dropout=DROPOUT,
        )
        self.heads = nn.ModuleDict({n: nn.Linear(2 * HIDDEN, len(of)) for n, of in HEADS.items()})

    def forward(self, texts, fields):
        keys = [key for text in texts for key in text]
        words = F.embedding_bag(
            *_bags([vocabulary_rows(key, self.rows) for key in keys], self.vectors)
        )
        ngrams = F.embedding_bag(*_bags(list(map(ngram_buckets, keys)), self.ngrams.weight))
        # Dropping a whole vector makes the network read a word from its neighbours too.
        parts = [self.project(F.dropout(words, 0.1, self.training)), ngrams]
        if self.training:
            draw = torch.rand(len(keys), 1)
            parts = [parts[0] * (draw > WORD_DROPOUT), parts[1] * ((draw - 0.15).abs() > 0.12)]
        states = torch.cat(parts, dim=1).unflatten(0, (len(texts), -1))
        states = states + self.context(fields["context"])[:, None] + self.asked(fields["asked"])
        states = self.lstm(F.dropout(states, DROPOUT / 2, self.training))[0]
        states = F.dropout(states, DROPOUT, self.training)
        return {
            name: head(states.amax(dim=1) if name in TEXT_HEADS else states)
            for name, head in self.heads.items()
        }


def _bags(rows, table):
    offsets = torch.tensor([0, *map(len, rows[:-1])]).cumsum(0)
    return torch.tensor([i for row in rows for i in row], dtype=torch.long), table, offsets


def loss_of(logits, fields):
    flags = fields["flags"] != IGNORED
    total = F.binary_cross_entropy_with_logits(
        logits["flags"][flags], fields["flags"][flags].float(), reduction="sum"
    )
    for name in HEADS.keys() - {"flags"}:
        wanted = fields[name].flatten()
        total = total + F.cross_entropy(logits[name].flatten(0, -2), wanted, reduction="sum")
    return total / (10 * BATCH)


@torch.no_grad()
def accuracy(model, examples):
    """Measure, for each head, the share of texts in which all of its outputs are right."""
    right = defaultdict(list)
    for keys, fields in batches(examples, random.Random(0)):
        for name, logits in model.eval()(keys, fields).items():
            chosen = logits > 0 if name == "flags" else logits.argmax(dim=-1)
            counted = (fields[name] != IGNORED).reshape(len(keys), -1)
            wrong = (chosen != fields[name]).reshape(len(keys), -1) & counted
            right[name] += (~wrong.any(dim=1))[counted.any(dim=1)].tolist()
    return {name: round(sum(flags) / len(flags), 3) for name, flags in right.items()}


def train(model, examples, held, epochs):
    rng = random.Random(0)
    augment = Augmenter(examples, rng)
    adam = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    for epoch in range(epochs):
        varied = [*map(augment, examples), *augment.bank_examples(share=0.15)]
        steps = list(batches(varied, rng))
        for step, (keys, fields) in enumerate(steps):
            done = (epoch + step / len(steps)) / epochs
            adam.param_groups[0]["lr"] = RATE * min(50 * done + 0.01, 1, 1.5 * (1 - done))
            adam.zero_grad()
            loss_of(model.train()(keys, fields), fields).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
            adam.step()
        print(f"Epoch {epoch + 1} of {epochs}", accuracy(model, held) or "", flush=True)


@torch.no_grad()
def save(model, words, folder):
    """Write the vector tables in 8 bits, and the rest in 16."""
    tables = {"words": model.project(model.vectors), "ngrams": model.ngrams.weight}
    vectors = {}
    for name, table in tables.items():
        vectors[f"{name}.scale"] = scale = table.abs().amax(dim=0) / 127
        vectors[name] = (table / scale).round().to(torch.int8)
    state = model.state_dict()
    rest = {n: w for n, w in state.items() if n.startswith(("heads", "context", "asked"))}
    for layer in range(LAYERS):
        both = {
            name: torch.stack([state[f"lstm.{name}_l{layer}{end}"] for end in ("", "_reverse")])
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        }
        rest[f"{layer}.input"], rest[f"{layer}.state"] = both["weight_ih"].mT, both["weight_hh"].mT
        rest[f"{layer}.bias"] = (both["bias_ih"] + both["bias_hh"])[:, None]
    folder.mkdir(exist_ok=True)
    (folder / "words.txt").write_text("\n".join(words) + "\n", encoding="utf-8")
    save_file(vectors, folder / "vectors.safetensors")
    save_file({n: w.half().contiguous() for n, w in rest.items()}, folder / "lstm.safetensors")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--hold-out", type=float, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    given = parser.parse_args()
    torch.manual_seed(0)
    examples = [example for path in sorted(DATA.glob("*.tsv")) for example in load(path)]
    held = {e for e in examples if derive_seed(e.text) % 1000 < 1000 * given.hold_out}
    examples = [example for example in examples if example not in held]
    listed = Augmenter([], random.Random(0)).bank_examples(share=1)
    words, vectors = vocabulary(example.text for example in (*examples, *listed))
    model = Tagger(words, vectors)
    train(model, examples, sorted(held), given.epochs)
    save(model, words, given.out)


if __name__ == "__main__":
    main()
