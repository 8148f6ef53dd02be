"""`ravel dataset describe`: a vision-language model labels pictures that have no labels.

It names what each picture shows, then answers the bank's questions about it, one at a time: a small
model can do that where it cannot write a whole description.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field

from ravel import formats
from ravel.batching import batched
from ravel.datasets.records import annotation, prepare_folder, write_annotations
from ravel.dialogue import Dialogue, Turn, derive_seed, why_invalid
from ravel.dialogue.cleaning import sentences
from ravel.dialogue.conduct import screen
from ravel.errors import RavelError, error_context
from ravel.files import (
    append_lines,
    only_writer,
    replacing,
    resume_lines,
    short_digest,
    write_json,
    write_whole,
)
from ravel.index.ingest.encoding import digest_files
from ravel.index.ingest.scan import absolute, is_within, scan
from ravel.media.pictures import UnreadablePicture, as_jpeg, looks_like_picture, read_picture
from ravel.models.llm.chat import Sampling
from ravel.models.llm.options import ModelOptions
from ravel.models.llm.prompting import PromptTemplate
from ravel.progress import note, progress
from ravel.reading.bank import KIND, Bank, Slot, load_banks
from ravel.reading.facts import Fact, settles
from ravel.reading.reader import Reading, bank_named_in, read_dialogue

TEST_SHARE, SENTENCE_WORDS = 0.2, 4
_LABELS, _SETTINGS, _BATCH = ".labels.jsonl", ".settings.json", 16
_ANYONE, _WHO, _WHAT = (
    "Is there a person in the picture?",
    "Is it a man or a woman?",
    "What is this?",
)
_FRAME = re.compile(
    r"^((this|it|that) is |these are )?(an? (picture|photo|image) of )?", re.IGNORECASE
)
_DECIDING = {"model", "prompt", "image_size", "image_tokens", "questions", "max_tokens"}


class LabellerOptions(ModelOptions):
    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    questions: int = Field(6, ge=1, le=100)
    max_tokens: int = Field(32, ge=1, le=4096)


class Label(BaseModel):
    """An empty description says that the model could tell nothing of the picture."""

    digest: str
    description: str
    pairs: list[tuple[str, str]]


class Labeller:
    def __init__(self, options: LabellerOptions, banks: Sequence[Bank]) -> None:
        self._prompt = PromptTemplate(options.prompt or "describe", ["image", "question"])
        self._sampling, self._questions = Sampling(options.max_tokens, 0), options.questions
        self._model, self._banks = options.open(), banks

    def label(self, pictures: Mapping[str, Path]) -> list[Label]:
        """`pictures` are by digest. Each question follows from what has been said so far."""
        told = {digest: Dialogue(text) for digest, text in self._describe(pictures).items()}
        labels = {d: Label(digest=d, description=told[d].description, pairs=[]) for d in told}
        for _ in range(self._questions):
            asked = {d: q for d in told if labels[d].description and (q := self._next(told[d]))}
            for digest, reply in self._ask(pictures, asked).items():
                before = self._read(dialogue := told[digest])
                told[digest] = replace(
                    dialogue, turns=(*dialogue.turns, Turn(asked[digest], reply))
                )
                if answer := _in_full(reply, before, self._read(told[digest])):
                    labels[digest].pairs.append((asked[digest], answer))
        return [*labels.values()]

    def _ask(self, pictures: Mapping[str, Path], questions: Mapping[str, str]) -> dict[str, str]:
        """The first sentence of each reply, less what conduct cuts."""
        requests = [
            self._prompt.request(image=pictures[digest], question=question)
            for digest, question in questions.items()
        ]
        replies = self._model.complete(requests, self._sampling) if requests else []
        return {
            digest: next(iter(sentences(screen(reply)[0])), "")
            for digest, reply in zip(questions, replies, strict=True)
        }

    def _read(self, dialogue: Dialogue) -> Reading:
        bank = bank_named_in(dialogue.description, self._banks) or self._banks[0]
        return read_dialogue(dialogue, bank)

    def _describe(self, pictures: Mapping[str, Path]) -> dict[str, str]:
        """What each picture is of, and no more: the rest is for the questions.

        A small model sees a person in any garment, so that is asked only where it names no kind.
        """
        what = self._ask(pictures, dict.fromkeys(pictures, _WHAT))
        facts = {digest: self._subject(reply) for digest, reply in what.items()}
        unclear = {digest: _ANYONE for digest, fact in facts.items() if not (fact and fact.thing)}
        anyone = self._ask(pictures, unclear)
        people = {digest: _WHO for digest in anyone if anyone[digest].lower().startswith("yes")}
        facts |= {digest: self._subject(who) for digest, who in self._ask(pictures, people).items()}
        return {d: f"{fact.phrase.capitalize()}." if fact else "" for d, fact in facts.items()}

    def _subject(self, reply: str) -> Fact | None:
        """Its `thing` is None unless the bank lists its noun."""
        reading = self._read(Dialogue(_FRAME.sub("", reply)))
        facts = [fact for fact in reading.facts if fact.present]
        for fact in facts:
            if settles(fact, reading.bank).get(Slot(reading.bank.subject, KIND)):
                return replace(fact, modifiers=())
        return replace(facts[0], thing=None) if facts else None

    def _next(self, dialogue: Dialogue) -> str | None:
        """The one that a witness is most likely to remember."""
        questions = sorted(self._read(dialogue).askable(), key=lambda question: -question.recall)
        return next(
            (q.text for q in questions if not why_invalid(q.text, dialogue.questions)), None
        )


def describe_folder(
    folder: str | Path, out: Path, options: Mapping[str, object], banks: Sequence[Path] = ()
) -> int:
    """Write a data set in the Interactive-PEDES format. Returns the number of pictures in it."""
    with error_context("an option of the model"):
        settings = LabellerOptions.model_validate(options)
    loaded, root, out = load_banks(banks), absolute(folder), Path(absolute(out))
    own = [str(out / "imgs")] if (out / _SETTINGS).exists() else []
    found = scan([root])
    paths = [p for p in found.files if not is_within(p, own) and looks_like_picture(p)]
    digests, skipped = digest_files(sorted(paths))
    skipped |= found.unreachable
    originals = {digest: path for path, digest in reversed(digests.items())}
    for path, reason in skipped.items():
        note(f"Skipped {path}: {reason}")
    if not originals:
        raise RavelError(f"no readable picture in {root}")
    prepare_folder(out, "describe")
    with only_writer(out):
        labels = {label.digest: label for label in resume_lines(out / _LABELS, Label)}
        _keep_settings(out, settings, banks, begun=bool(labels))
        if labels and labels.keys().isdisjoint(originals):
            raise RavelError(
                f"{out} describes none of the pictures in {root}: choose another --out"
            )
        labels = {d: label for d, label in labels.items() if _is_whole(label, out)}
        if waiting := [digest for digest in originals if digest not in labels]:
            labeller = Labeller(settings, loaded)
        with progress("Describing", len(waiting)) as advance:
            for batch in batched(waiting, _BATCH):
                copies = {d: copy for d in batch if (copy := _copy(originals[d], out, d))}
                append_lines(out / _LABELS, new := labeller.label(copies))
                labels |= {label.digest: label for label in new}
                advance(len(batch))
        if all(
            os.access(path, os.R_OK) for path in skipped
        ):  # or else a picture may only be out of reach
            labels = {digest: label for digest, label in labels.items() if digest in originals}
        kept = [labels[digest] for digest in sorted(labels) if labels[digest].description]
        if not kept:
            raise RavelError(f"{settings.model} could describe no picture in {root}")
        if lost := len(labels) - len(kept):
            note(f"Left out {lost:,} pictures of which the model could tell nothing.")
        _write(out, kept, Path(settings.model).name)
        write_whole(out / _LABELS, "".join(one.model_dump_json() + "\n" for one in labels.values()))
    return len(kept)


def _in_full(reply: str, before: Reading, after: Reading) -> str:
    """A witness quotes whole sentences, so `Blue.` becomes `I saw a blue jacket.`

    A reply that settles nothing of the bank is dropped: from a small model, it is mostly babble.
    """
    new = [fact for fact in after.facts if fact not in before.facts]
    if not (new := [fact for fact in new if any(settles(fact, after.bank).values())]):
        return ""
    if len(reply.split()) >= SENTENCE_WORDS and reply.endswith((".", "!")):
        return reply
    return " ".join(_sentence(fact) for fact in new)


def _sentence(fact: Fact) -> str:
    if fact.present and fact.link in ("in", "on"):
        return f"It was {fact.link} {fact.phrase}."
    bare = " ".join((*fact.modifiers, fact.noun))
    return f"I saw {fact.phrase if fact.present else f'no {bare}'}."


def _copy(original: str, out: Path, digest: str) -> Path | None:
    """Reduced, upright and with no metadata."""
    try:
        picture = read_picture(original)
    except UnreadablePicture as error:
        note(f"Skipped {error}")
        return None
    with replacing(path := out / "imgs" / f"{digest}.jpg") as file:
        file.write(as_jpeg(picture, quality=95))
    return path


def _is_whole(label: Label, out: Path) -> bool:
    return not label.description or (out / "imgs" / f"{label.digest}.jpg").exists()


def _keep_settings(
    out: Path, options: LabellerOptions, banks: Sequence[Path], *, begun: bool
) -> None:
    settings = {
        "format": formats.DESCRIBED_SET.version,
        **options.model_dump(mode="json", include=_DECIDING),
    }
    settings["banks"] = [short_digest(Path(bank)) for bank in banks] or None
    old = formats.DESCRIBED_SET.read(out / _SETTINGS) if begun else settings
    for key in (key for key in settings if old.get(key) != settings[key]):
        raise RavelError(f"{out} was described with {key}={old.get(key)}: choose another --out")
    write_json(out / _SETTINGS, settings)


def _write(out: Path, labels: Sequence[Label], model: str) -> None:
    """Each picture is its own identity. Its content decides its split, so more can be added."""
    rows = []
    tested = {label.digest: derive_seed(label.digest) < TEST_SHARE * 2**31 for label in labels}
    for number, label in enumerate(sorted(labels, key=lambda label: tested[label.digest])):
        split = "test" if tested[label.digest] else "train"
        said = [label.description, *(answer for _, answer in label.pairs)]
        told = (label.description, " ".join(dict.fromkeys(said)), label.pairs)
        row = annotation(split, number, f"imgs/{label.digest}.jpg", *told)
        rows.append(row | {"model_labelled_by": model})
    write_annotations(out, rows)
    write_whole(
        out / "README.md",
        f"# A model-labelled data set\n\n{model} wrote these descriptions and answers. Nobody has "
        "checked them: figures measured\non them show agreement with that model, "
        "not with the truth.\n",
    )
    wanted = {f"{label.digest}.jpg" for label in labels}
    for path in (out / "imgs").glob(f"{'[0-9a-f]' * 32}.jpg"):
        if path.name not in wanted:  # its original has gone
            path.unlink()
