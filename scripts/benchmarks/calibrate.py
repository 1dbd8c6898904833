"""The whole `calibrate` command on a copy of each run, beside a bare import of TensorFlow."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common.rounds import show

ROUNDS = 3
GOALS = (["--coverage", "0.9"], ["--max-risk", "0.3", "--selector", "margin"])


def seconds(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def main(runs: list[str]) -> None:
    for run in map(Path, runs):
        with tempfile.TemporaryDirectory(dir=run.parent) as folder:
            copy = shutil.copytree(run, f"{folder}/run")
            commands = [["-m", "keras_selcurr", "calibrate", copy, *goal] for goal in GOALS]
            turns = [["-c", "import tensorflow"], *commands]
            bare, *ours = np.array([[seconds(*turn) for turn in turns] for _ in range(ROUNDS)]).T
        show("import tensorflow: seconds", bare, 1)
        for goal, times in zip(GOALS, ours, strict=True):
            show(f"{run.name} {' '.join(goal)}: seconds", times, 1)
            show("  over the import's", times / bare)


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else sys.exit("Give one or more runs.")
