"""Time rounds through `ravel serve`: one person alone, then eight while a folder is indexed.

    python benchmarks/serving.py INDEX PICTURES [--items 100000]

The gallery mixes the vectors of INDEX. Every answer is in wording that no bank lists and nobody
has used, so that none is cached. The eight answer at once with no pause, then with one of 1 to 3 s.
"""

import argparse
import itertools
import random
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
from speed import DESCRIPTIONS, RAVEL, enlarge, percentiles, replies, report

from ravel.web.tokens import server_token

_ANSWERS, _TAKING = replies(), threading.Lock()


def connect(printed):
    """Open a client for the API at the address that `ravel serve` printed."""
    url, token = printed.strip().partition("?")[0], {"Authorization": f"Bearer {server_token()}"}
    return httpx2.Client(base_url=f"{url}api", timeout=300, trust_env=False, headers=token)


def person(url, number, searches, pause):
    """The seconds of each round. Each reply must hold this person's words, and no others."""
    seconds, rng = [], random.Random(number)
    with connect(url) as web:
        for description in itertools.islice(
            itertools.cycle(DESCRIPTIONS), number, number + searches
        ):
            view = web.post("searches", json={"description": description}).raise_for_status().json()
            told, path = [], f"searches/{view['id']}/answers"
            for _ in range(5):
                time.sleep(pause * rng.uniform(0.5, 1.5))
                with _TAKING:
                    told.append(next(_ANSWERS))
                start = time.perf_counter()
                view = web.post(path, json={"text": told[-1]}).raise_for_status().json()
                seconds.append(time.perf_counter() - start)
                assert [turn["answer"] for turn in view["turns"]] == told
                assert view["description"] == description and len(view["results"]) == 24
    return seconds


def show(label, seconds):
    cells = ", ".join(f"{name} {value:.0f}" for name, value in percentiles(seconds).items())
    print(f"{label}, {len(seconds)} rounds: {cells}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--items", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        index, folder = Path(scratch, "index"), Path(scratch, "new")
        folder.mkdir()
        for path in sorted(options.pictures.glob("*.jpg"))[:500]:
            shutil.copy(path, folder)
        report(f"making {options.items:,} items", enlarge, options.index, index, options.items)
        command = [*RAVEL, "serve", "--index", index, "--port", "0", "--root", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline()
                show("one alone", person(url, 0, 16, 0))
                web = connect(url)
                web.post("indexing", json={"path": str(folder)}).raise_for_status()
                time.sleep(8)  # so that a commit falls among the rounds
                for pause in (0, 2):
                    with ThreadPoolExecutor(8) as pool:
                        people = [pool.submit(person, url, i, 3, pause) for i in range(8)]
                    status = web.get("indexing").json()
                    assert status["state"] == "running", status
                    label = f"eight, pausing {pause} s, {status['done']} pictures indexed so far"
                    show(label, [seconds for one in people for seconds in one.result()])
                print(f"memory: {psutil.Process(server.pid).memory_info().rss / 2**30:.1f} GB")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
