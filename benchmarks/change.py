"""Time adding one picture to a large index and forgetting one, and look for the erased bytes.

    python benchmarks/change.py LARGE_INDEX PICTURES

LARGE_INDEX is one that `scale.py --scratch DIR` has kept. The encoder is loaded first.
"""

import argparse
import mmap
import time
from pathlib import Path

from ravel import Gallery
from ravel.index.store import Store

TRIES = 5


def holds(index, signs):
    """Tell whether any file of an index has one of these byte strings."""
    for path in index.rglob("*"):
        if path.is_file() and path.stat().st_size:
            with (
                path.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                if any(data.find(sign) >= 0 for sign in signs):
                    return True
    return False


def timed(label, act, paths):
    seconds = []
    for path in paths:
        start = time.perf_counter()
        act(path)
        seconds.append(time.perf_counter() - start)
    print(f"{label}: {' '.join(f'{s:.2f}' for s in seconds)} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("index", type=Path)
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    gallery, store = Gallery(given.index), Store(given.index)
    first, *new = sorted(given.folder.glob("*.jpg"))[: 1 + TRIES]
    gallery.add(first)
    timed("Adding a picture", gallery.add, new)
    timed("Forgetting it", gallery.forget, [first, *new])
    with store.table() as table:
        old = table.take([len(store) * n // 7 for n in range(1, 1 + TRIES)], ["path", "vector"])
    vector = old["vector"][0].values.to_numpy()
    signs = [vector.tobytes()[:32], vector.astype("float16").tobytes()[:32]]
    assert all(holds(given.index, [sign]) for sign in signs)
    timed(
        "Forgetting one from a full fragment",
        gallery.forget,
        map(bytes.decode, old["path"].to_pylist()),
    )
    print("Its vector is", "still there" if holds(given.index, signs) else "gone")


if __name__ == "__main__":
    main()
