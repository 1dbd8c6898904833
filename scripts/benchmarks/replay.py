"""Rounds of review: is it better to label what the model abstains on, or random inputs?

Usage: replay TRAIN.csv TEST.csv LABEL_COLUMN RISK [SEED]...

It starts from 2,000 random texts of TRAIN.csv, and holds out 2,000 more to certify. Each round
labels up to 500 of the rest. Every run is a fresh `selcurr-keras train`, timed as a whole, and each
seed starts with an empty cache.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

FIRST = 2000
CERTIFYING = 2000
ROUNDS = 4
REVIEWED = 500


def command(folder: Path, *arguments: Any) -> str:
    line = [sys.executable, "-m", "keras_selcurr", *map(str, arguments)]
    cache = {"SELCURR_CACHE": str(folder / "cache")}
    return subprocess.check_output(
        line, cwd=folder, env=os.environ | cache, text=True, stderr=subprocess.DEVNULL
    )


def replay(folder: Path, table: pd.DataFrame, flags: list[Any], seed: int) -> None:
    def train(name: str, extras: list[str]) -> None:
        began = time.perf_counter()
        more = [f"--extra-data={extra}" for extra in extras]
        command(folder, "train", "--data=data.csv", f"--out={name}", *flags, *more)
        took = time.perf_counter() - began
        metrics = json.loads((folder / name / "metrics.json").read_text())
        test, count = metrics["test"], metrics["data"]["examples"]["train"]
        print(
            f"Seed {seed}, {name}: {count:,} examples, coverage {test['coverage']:.1%} at "
            f"{test['selective_risk']:.2%} error, AURC {test['aurc']:.2%}, {took:.1f} s"
        )

    table = table.sample(frac=1, random_state=seed)
    known, pool = table[: FIRST + CERTIFYING], table[FIRST + CERTIFYING :]
    known.assign(split=["train"] * FIRST + ["validation"] * CERTIFYING).to_csv(folder / "data.csv")
    train("first", [])
    rests = dict.fromkeys(("abstained", "random"), pool)
    for turn in range(1, ROUNDS + 1):
        rests["abstained"].to_csv(folder / "rest.csv")
        last = f"abstained-{turn - 1}" if turn > 1 else "first"
        command(folder, "predict", last, "rest.csv", "--out=answers.csv")
        refused = ~pd.read_csv(folder / "answers.csv").accept.to_numpy()
        picked = rests["abstained"][refused][:REVIEWED]  # the pool is in random order
        for arm, rows in (("abstained", picked), ("random", rests["random"][: len(picked)])):
            rows.to_csv(folder / f"{arm}-{turn}.csv")
            rests[arm] = rests[arm].drop(rows.index)
            train(f"{arm}-{turn}", [f"{arm}-{k}.csv" for k in range(1, turn + 1)])
    print(command(folder, "compare", f"random-{ROUNDS}", f"abstained-{ROUNDS}").split("\n\n")[-2])


def main(train: str, test: str, label: str, risk: str, *seeds: str) -> None:
    flags = ["--test-data", Path(test).resolve(), "--label-column", label, "--max-risk", risk]
    for seed in map(int, seeds or "012"):
        with tempfile.TemporaryDirectory() as name:
            replay(Path(name), pd.read_csv(train), flags, seed)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) >= 5 else sys.exit(__doc__)
