"""The operations that differ between an index in a folder and one under a prefix in S3."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import filelock

from ravel.errors import RavelError
from ravel.files import DRAFT, as_json, replacing
from ravel.index.ingest.scan import absolute

PATIENCE = 10.0  # seconds to wait for another writer, such as a watcher, to finish
LEASE = 60.0  # seconds after which the lock of a writer that has died is taken over


class IndexBusy(RavelError):
    """Another process holds the index for writing."""


def index_path(index: str | Path) -> Path:
    """Resolve an index's location to a path, or for S3 to an object that behaves as one."""
    if not str(index).lower().startswith("s3:/"):
        return Path(absolute(index))
    try:
        import botocore.exceptions
        import s3fs  # noqa: F401
        from upath import UPath
    except ImportError:
        raise RavelError("an index in S3 needs the extra: pip install 'ravel-search[s3]'") from None
    place: Any = UPath(
        f"s3://{str(index)[3:].strip('/')}",
        use_listings_cache=False,
        client_kwargs={"region_name": _region()},
    )
    try:
        place.fs.call_s3("head_bucket", Bucket=place.drive)
    except (OSError, botocore.exceptions.BotoCoreError) as error:
        raise RavelError(f"cannot open the bucket {place.drive}: {error}") from None
    return cast(Path, place)


def lance_options(index: Path) -> dict[str, str]:
    return {"region": region} if not isinstance(index, Path) and (region := _region()) else {}


def _region() -> str | None:
    """Name S3's region for both clients: left alone, botocore does not read `AWS_REGION`."""
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")


def make_private(path: Path) -> None:
    """Take all rights to a file or a folder from others, if it is this user's own."""
    with suppress(OSError):
        if isinstance(path, Path) and (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def write_private_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path, private=True) as file:
        file.write(as_json(content).encode())


def drop_old_objects(index: Any) -> None:
    """Delete the earlier versions of an index's objects, in a bucket that keeps them."""
    if isinstance(index, Path):
        return
    call = partial(index.fs.call_s3, Bucket=index.drive)
    if not call("get_bucket_versioning").get("Status"):
        return
    prefix, old = f"{index.path.partition('/')[2].strip('/')}/".lstrip("/"), []
    page = call("list_object_versions", Prefix=prefix)
    while True:
        old += [one for one in page.get("Versions", ()) if not one["IsLatest"]]
        if not page.get("IsTruncated"):
            break
        place = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker")}
        page = call("list_object_versions", Prefix=prefix, **place)
    for one in old:
        call("delete_object", Key=one["Key"], VersionId=one["VersionId"])


def drop_drafts(index: Path) -> None:
    """Delete the half-written files that a kill has left."""
    for draft in (*index.glob(f".*{DRAFT}"), *index.glob(f"searches/.*{DRAFT}")):
        draft.unlink(missing_ok=True)


def sizes_in(folder: Any) -> dict[str, int]:
    """Return the size of each file in a folder, by name, in one listing."""
    if isinstance(folder, Path):
        return {path.name: path.stat().st_size for path in folder.glob("*")}
    return {
        n.rpartition("/")[2]: o["size"] for n, o in folder.fs.find(folder.path, detail=True).items()
    }


def make_folder(folder: Path) -> None:
    if isinstance(folder, Path):  # S3 has no folders
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)


def remove_folder(folder: Any) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder) if isinstance(folder, Path) else folder.fs.rm(folder.path, True)


@contextmanager
def write_lock(index: Path) -> Iterator[Callable[[], None]]:
    """Hold an index's write lock, and yield a check to call before each commit.

    The check raises if the lock has been lost.
    """
    if not isinstance(index, Path):
        with _lease(index) as check:
            yield check
        return
    try:
        lock = filelock.FileLock(index / ".lock", mode=0o600).acquire(PATIENCE)
    except filelock.Timeout:
        raise IndexBusy(f"another process is writing to {index}") from None
    except OSError as error:
        raise RavelError(f"cannot write to the index {index}: {error.strerror}") from None
    with lock:
        _require_hard_links(index)
        try:
            yield lambda: None
        finally:  # Lance has no setting for its files' mode
            for pattern in ("*.json", "items*.lance/**", "derived/**", ".detections/**"):
                for path in index.glob(pattern):
                    make_private(path)


def _require_hard_links(index: Path) -> None:
    """Refuse a file system on which Lance cannot commit, and no file can be private."""
    link = index / ".link"
    try:
        link.unlink(missing_ok=True)
        link.hardlink_to(index / ".lock")
        link.unlink()
    except OSError as error:
        raise RavelError(
            f"cannot keep an index in {index}: making a hard link failed ({error.strerror}), as it "
            "does on FAT and exFAT. The pictures can stay there: put the index on another drive"
        ) from None


@contextmanager
def _lease(index: Any) -> Iterator[Callable[[], None]]:
    """Lock an index in S3, through an object that only one writer can create and then renews.

    A writer that takes over an expired lease creates the next in number, so two cannot both
    succeed.
    """
    held = {int(path.name.rpartition("-")[2]): path for path in index.glob(".lock-*")}
    mine, done = index / f".lock-{max(held, default=0) + 1}", threading.Event()
    try:
        if any(time.time() - path.stat().st_mtime < LEASE for path in held.values()):
            raise FileExistsError
        index.fs.pipe_file(mine.path, b"", mode="create")
    except (FileExistsError, FileNotFoundError):
        raise IndexBusy(f"another process is writing to {index}, or was a minute ago") from None

    renewed = time.time()

    def lapsed() -> bool:
        """Tell whether the lease went unrenewed too long to leave time for a commit."""
        return time.time() - renewed > LEASE * 3 / 4

    def renew() -> None:
        nonlocal renewed
        while not done.wait(LEASE / 6) and not lapsed():
            with suppress(OSError):
                start, _ = time.time(), mine.write_bytes(b"")
                renewed = start

    def check() -> None:
        if lapsed():
            raise RavelError(f"the lock on {index} has lapsed: run the command again, to go on")

    (renewing := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield check
    finally:
        done.set()
        renewing.join()
        for path in () if lapsed() else (*held.values(), mine):  # its number may be another's now
            path.unlink(missing_ok=True)
