"""Time and peak memory of `evaluate --predictions` on 1,000,000 × 10, start-up included."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 3


def write_files(folder: Path) -> None:
    import numpy as np

    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (1_000_000, 10)).astype(np.float32)
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    np.savez(folder / "p.npz", labels=labels, logits=logits)
    header = ",".join(["label", *(f"logit_{i}" for i in range(10))])
    table = np.column_stack([labels, logits])
    np.savetxt(folder / "p.csv", table, "%.6g", ",", header=header, comments="")


def measure(file: Path) -> tuple[float, float]:
    command = [sys.executable, "-m", "keras_selcurr", "evaluate", "--predictions", str(file)]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"evaluate failed on {file}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        # In a process of its own, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_files, args=[Path(temporary)])
        writer.start()
        writer.join()
        for name in ("p.npz", "p.csv"):
            seconds, memory = zip(
                *(measure(Path(temporary, name)) for _ in range(REPEATS)), strict=True
            )
            print(
                f"{name}: {statistics.median(seconds):.1f} s ({min(seconds):.1f} to "
                f"{max(seconds):.1f}), {max(memory):.0f} MB"
            )
