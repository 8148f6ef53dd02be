"""Encoding pictures on a Ray cluster. The workers only read; the driver commits."""

import logging
import os
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

from ravel.batching import batched
from ravel.errors import RavelError
from ravel.index.ingest.encoding import BATCH, EncodedFiles, encode_locally
from ravel.index.thumbnails import SIDE
from ravel.models.encoders.base import Encoder
from ravel.progress import note, progress


def connect() -> Any:
    """Connect to a running Ray cluster. Starting one opens ports, so that is left to its owner."""
    try:
        import ray
    except ImportError:
        raise RavelError("--ray needs the extra: pip install 'ravel-search[ray]'") from None
    if not ray.is_initialized():
        try:
            ray.init(
                os.environ.get("RAY_ADDRESS", "auto"), logging_level="error", log_to_driver=False
            )
        except ConnectionError:
            raise RavelError(
                "no Ray cluster answers: run `ray start --head`, or set RAY_ADDRESS"
            ) from None
    return ray


def encode_on_cluster(digests: Mapping[str, str], encoder: Encoder) -> Iterator[EncodedFiles]:
    """Encode these files on the cluster. Ray restarts a worker that dies, and retries its batch."""
    if not digests:
        return
    ray, files = connect(), list(digests.items())
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    steps = [{"step": pickle.dumps(step)} for step in batched(files, BATCH)]
    resources = ray.cluster_resources()
    unit = "GPU" if resources.get("GPU") else "CPU"
    if not (available := int(resources.get(unit, 0))):  # a head node alone, before it scales up
        note("The cluster has no CPU or GPU to spare yet: waiting for a worker to join it.")
    encoded = ray.data.from_items(steps, override_num_blocks=len(steps)).map(
        _Worker,
        fn_constructor_args=(encoder, encoder.fingerprint),
        compute=ray.data.ActorPoolStrategy(size=max(min(available, len(steps)), 1)),
        **{f"num_{unit.lower()}s": 1},
    )
    with progress("Encoding pictures on the cluster", len(files)) as advance:
        for row in encoded.iter_batches(batch_size=None, prefetch_batches=0):
            for result in map(pickle.loads, row["result"]):
                if isinstance(result, RavelError):
                    raise result
                yield result
                advance(len(result.digests) + len(result.skipped))


class _Worker:
    def __init__(self, encoder: Encoder, fingerprint: str) -> None:
        self._encoder, self._fingerprint = encoder, fingerprint

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        try:
            return {"result": pickle.dumps(self._encode(dict(pickle.loads(row["step"]))))}
        except RavelError as error:
            return {"result": pickle.dumps(RavelError(f"on a worker: {error}"))}

    def _encode(self, digests: dict[str, str]) -> EncodedFiles:
        if self._encoder.fingerprint != self._fingerprint:
            raise RavelError(f"{self._encoder.name} has other weights than it has here")
        for path in digests:
            if not os.path.exists(path):  # noqa: PTH110
                raise RavelError(f"there is no {path}: every machine needs the files at that path")
        (batch,) = encode_locally(digests, self._encoder)
        for image in batch.encoded.values():
            image.thumbnail((SIDE, SIDE))
        return batch
