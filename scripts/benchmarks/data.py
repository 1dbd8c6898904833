"""How preparation time and memory grow with ten times the pictures. Linux only.

Each size runs in a fresh process with an empty cache. It lists, decodes and splits the pictures,
which is timed, and then reads an epoch of batches. Memory is the peak of RssAnon, which leaves
out the page cache.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SIZES = (5_000, 50_000)


def work(folder: str) -> None:
    from keras_selcurr.environment import start_tensorflow

    start_tensorflow()
    from keras_selcurr.runs.config.load import load_config
    from keras_selcurr.training.curricula import Batches
    from keras_selcurr.workflows.prepare import prepare

    began = time.perf_counter()
    train = prepare(load_config(None, {"data": folder, "method": "plain"})).splits.train
    print(time.perf_counter() - began)
    batches = Batches(train.inputs, train.labels)
    for step in range(len(batches)):
        batches[step]


def measure(folder: Path, count: int) -> tuple[float, float]:
    random = np.random.default_rng(count)
    for number in range(count):
        path = folder / "pictures" / str(number % 10) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (64, 64, 3), np.uint8)).save(path)
    env = os.environ | {"SELCURR_CACHE": str(folder / "cache")}
    command, peak = [sys.executable, __file__, str(folder / "pictures")], 0
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.02)
        return float(process.communicate()[0]), peak / 1024


def main() -> None:
    results = []
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(Path(folder), count))
        print(f"{count:,} pictures of 64×64: {results[-1][0]:.1f} s, {results[-1][1]:.0f} MB")
    seconds, memory = np.divide(results[1], results[0])
    print(f"Ten times the pictures: {seconds:.1f} times the time, {memory:.2f} times the memory")


if __name__ == "__main__":
    work(sys.argv[1]) if sys.argv[1:] else main()
