"""How the plain command's time and memory grow with the examples, on embeddings. Linux only.

Usage: solving [EXAMPLES]...    By default 20,000 and 200,000, of 384 numbers in 50 classes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

WIDTH = 384
CLASSES = 50


def measure(count: int, folder: Path) -> tuple[float, float]:
    random = np.random.default_rng(0)
    means, labels = random.normal(0, 0.15, (CLASSES, WIDTH)), random.integers(CLASSES, size=count)
    x = random.standard_normal((count, WIDTH), np.float32)
    x += means.astype(np.float32)[labels]
    np.savez(folder / "data.npz", x_train=x, y_train=labels)
    del x
    return timed_training(folder, "data.npz")


def timed_training(folder: Path, data: str) -> tuple[float, float]:
    """Run the plain command. Return its seconds, and its peak resident megabytes."""
    command = ["-m", "keras_selcurr", "train", "--data", data, "--out", "run"]
    began, process = time.perf_counter(), subprocess.Popen([sys.executable, *command], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


if __name__ == "__main__":
    results = {}
    for count in map(int, sys.argv[1:] or (20_000, 200_000)):
        with tempfile.TemporaryDirectory() as name:
            results[count] = measure(count, Path(name))
    for count, figures in results.items():
        times = np.divide(figures, next(iter(results.values())))
        print(
            f"{count:,} examples: {figures[0]:.0f} s and {figures[1]:,.0f} MB, which is "
            f"{times[0]:.1f} and {times[1]:.2f} times the first's"
        )
