"""`ravel dataset describe`: turning a folder of pictures into a model-labelled data set."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ravel import formats
from ravel.batching import batched
from ravel.datasets.records import annotation, prepare_folder, write_annotations
from ravel.dialogue import derive_seed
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
from ravel.labelling.labeller import Label, Labeller, LabellerOptions
from ravel.media.kinds import kind_of
from ravel.media.pictures import UnreadablePicture, as_jpeg, read_picture
from ravel.progress import note, progress
from ravel.reading.bank import load_banks

TEST_SHARE = 0.2
_LABELS, _SETTINGS, _BATCH = ".labels.jsonl", ".settings.json", 16
_DECIDING = {"model", "prompt", "image_size", "image_tokens", "questions", "max_tokens"}


def describe_folder(
    folder: str | Path, out: Path, options: Mapping[str, object], banks: Sequence[Path] = ()
) -> int:
    """Label a folder's pictures, and write them to `out` in the Interactive-PEDES format.

    Returns the number of pictures in the data set. A rerun labels only those that are new.
    """
    with error_context("an option of the model"):
        settings = LabellerOptions.model_validate(options)
    loaded, root, out = load_banks(banks), absolute(folder), Path(absolute(out))
    own = [str(out / "imgs")] if (out / _SETTINGS).exists() else []
    found = scan([root])
    paths = [p for p in found.files if not is_within(p, own) and kind_of(p) == "picture"]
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
        _check_and_save_settings(out, settings, banks, begun=bool(labels))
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
        # Drop the labels of deleted pictures, unless some may only be out of reach.
        if all(os.access(path, os.R_OK) for path in skipped):
            labels = {digest: label for digest, label in labels.items() if digest in originals}
        kept = [labels[digest] for digest in sorted(labels) if labels[digest].description]
        if not kept:
            raise RavelError(f"{settings.model} could describe no picture in {root}")
        if lost := len(labels) - len(kept):
            note(f"Left out {lost:,} pictures of which the model could tell nothing.")
        _write_dataset(out, kept, Path(settings.model).name)
        write_whole(out / _LABELS, "".join(one.model_dump_json() + "\n" for one in labels.values()))
    return len(kept)


def _copy(original: str, out: Path, digest: str) -> Path | None:
    """Copy a picture into the data set, reduced, upright and with no metadata."""
    try:
        picture = read_picture(original)
    except UnreadablePicture as error:
        note(f"Skipped {error}")
        return None
    with replacing(path := out / "imgs" / f"{digest}.jpg") as file:
        file.write(as_jpeg(picture, quality=95))
    return path


def _is_whole(label: Label, out: Path) -> bool:
    """Tell whether a label still has the copy of its picture, if it needs one."""
    return not label.description or (out / "imgs" / f"{label.digest}.jpg").exists()


def _check_and_save_settings(
    out: Path, options: LabellerOptions, banks: Sequence[Path], *, begun: bool
) -> None:
    """Record the settings that decide the labels, and refuse others once labelling has begun."""
    settings = {
        "format": formats.DESCRIBED_SET.version,
        **options.model_dump(mode="json", include=_DECIDING),
    }
    settings["banks"] = [short_digest(Path(bank)) for bank in banks] or None
    old = formats.DESCRIBED_SET.read(out / _SETTINGS) if begun else settings
    for key in (key for key in settings if old.get(key) != settings[key]):
        raise RavelError(f"{out} was described with {key}={old.get(key)}: choose another --out")
    write_json(out / _SETTINGS, settings)


def _write_dataset(out: Path, labels: Sequence[Label], model: str) -> None:
    """Write the annotations and a README, and delete the copies that no label uses.

    Each picture is its own identity. Its digest decides its split, so adding more moves none.
    """
    rows = []
    tested = {label.digest: derive_seed(label.digest) < TEST_SHARE * 2**31 for label in labels}
    for number, label in enumerate(sorted(labels, key=lambda label: tested[label.digest])):
        split = "test" if tested[label.digest] else "train"
        said = [label.description, *(answer for _, answer in label.pairs)]
        texts = (label.description, " ".join(dict.fromkeys(said)), label.pairs)
        row = annotation(split, number, f"imgs/{label.digest}.jpg", *texts)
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
