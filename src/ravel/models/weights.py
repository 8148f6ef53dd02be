"""Finding a model's files, and telling one set of weights from another."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from ravel.errors import RavelError
from ravel.files import expanded, read_json
from ravel.models.disk_cache import Cache
from ravel.progress import note

_SETTINGS = ["*.json", "*.txt", "*.model", "*.jinja"]
# Ravel's default models come from these. A folder of photos named `google` must not hide them.
_PUBLISHERS = {"facebook", "google", "HuggingFaceTB", "llava-hf", "openai", "Qwen"}
_LONGEST_TIMEOUT = 86_400  # seconds


def canonical_name(name: str | Path) -> str:
    """Return the absolute path of a local model, or a hub name unchanged."""
    path = expanded(name)
    return str(path.resolve()) if path.exists() else str(name)


def locate(name: str) -> Path:
    """Return a model's folder, and download the model first if it is not on this machine."""
    if Path(name).is_dir():
        return Path(name)
    if Path(name).is_absolute() or name.startswith((".", "~")):
        raise RavelError(f"there is no model folder {name}")
    if folder := _downloaded(name):
        return folder
    if _is_mistyped_folder(name):
        raise RavelError(f"there is no model folder {name}")
    from huggingface_hub import constants, snapshot_download

    # A timeout that is set to years, to mean none, overflows the HTTP client's wait to connect.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT)
    note(f"Downloading {name} from huggingface.co, once.")
    try:
        for weights in ("model*.safetensors", "pytorch_model*.bin"):
            patterns = [*_SETTINGS, weights]
            folder = Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="*/*"))
            if _weight_files(folder):
                return folder
    except Exception as error:  # the hub client raises the errors of several libraries
        cause = str(error).strip().partition("\n")[0]
        raise RavelError(f"{name} is not a folder, and could not be downloaded: {cause}") from None
    raise RavelError(f"{name} has no weights in transformers' format")


def read_config(folder: Path) -> dict[str, Any]:
    return read_json(folder / "config.json")


def fingerprint(folder: Path) -> str:
    """Compute a digest of a model's weights, which does not depend on where they lie."""
    if not (files := _weight_files(folder)):
        raise RavelError(f"{folder} has no weights in transformers' format")
    return digest_of(files)


def digest_of(files: list[Path]) -> str:
    """Compute one digest of these files. Each file's own is cached until the file changes."""
    cache, digests = Cache("fingerprints"), []
    for path in files:
        key = f"{path.resolve()} {path.stat().st_size} {path.stat().st_mtime_ns}"
        if not (digest := cache.get([key]).get(key)):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").digest()
            cache.put({key: digest})
        digests.append(digest)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def _downloaded(name: str) -> Path | None:
    """Find a whole copy of the model in the Hugging Face cache, without using the network."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError, OSError, RavelError):  # no hub name, or a damaged copy
        config = try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and _is_whole(Path(config).parent):
            return Path(config).parent
    return None


def _is_mistyped_folder(name: str) -> bool:
    """Tell whether `owner/model` is meant as a path, because a folder `owner` is here."""
    parent = name.rstrip("/").rpartition("/")[0]
    return bool(parent) and parent not in _PUBLISHERS and Path(parent).is_dir()


def _weight_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def _is_whole(folder: Path) -> bool:
    """Tell whether a download is complete: one that was cut short lacks a tokenizer or a shard."""
    files = _weight_files(folder)
    if not files or len(files) != int(files[0].stem.partition("-of-")[2] or 1):
        return False
    names = {path.name for path in folder.iterdir() if path.exists()}
    if "ForObjectDetection" in str(read_config(folder).get("architectures")):
        return "preprocessor_config.json" in names
    vocabularies = {"tokenizer.json", "spiece.model", "vocab.json"}
    return "tokenizer_config.json" in names and bool(names & vocabularies)
