"""Time `ravel index --people` on a busy clip, and on footage that is still 95% of the time.

    python benchmarks/footage.py VIDEO

The still footage is the clip in four pieces, between stretches of its empty background with
sensor noise, as H.264 at the clip's size and rate. The times are the whole command's.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

from ravel.media.video import Video

PIECES, STILL_TO_BUSY, NOISE = 4, 19, 3


def write_mostly_still(clip, path):
    with av.open(clip) as source:
        rate = source.streams.video[0].average_rate
        busy = np.stack([frame.to_ndarray(format="yuv420p") for frame in source.decode(video=0)])
    empty, rng = np.median(busy[::10], axis=0), np.random.default_rng(0)
    still = (empty + rng.normal(0, NOISE, (61, *empty.shape))).clip(0, 255).astype(np.uint8)
    with av.open(path, "w") as out:
        stream = out.add_stream("libx264", rate, {"preset": "superfast"})
        stream.cctx.width, stream.cctx.height = empty.shape[1], empty.shape[0] * 2 // 3
        for piece in np.array_split(busy, PIECES):
            quiet = (still[i % len(still)] for i in range(STILL_TO_BUSY * len(piece)))
            for pixels in (*quiet, *piece):
                out.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="yuv420p")))
        out.mux(stream.encode())


def report(path, index):
    with Video(str(path)) as video:
        length = video.seconds
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "ravel", "index", path, "--people", "--index", index], check=True
    )
    took = time.perf_counter() - start
    print(
        f"{path.name}: {took:.0f} s for {length:.0f} s, {took / length:.3f} of its length",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    clip = parser.parse_args().video
    with tempfile.TemporaryDirectory() as scratch:
        report(clip, Path(scratch, "busy"))
        write_mostly_still(clip, still := Path(scratch, "still.mp4"))
        report(still, Path(scratch, "still"))


if __name__ == "__main__":
    main()
