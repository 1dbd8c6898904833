"""`predict` on many rows of a mixed table, from Parquet to Parquet, beside ONNX Runtime alone.

Usage: scoring [ROWS [ROUNDS]]    By default a million, as `rows` makes them, in three rounds.

The model is the plain command's on 20,000 such rows, exported as ONNX. Ours is a whole command that
keeps every column. ONNX Runtime gets prepared numbers in memory, at its quickest setting.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from common.rounds import processor, show
from rows import table

from keras_selcurr.deploy.location import Location
from keras_selcurr.environment import cores

TRAINED = 20_000
TRIED = 20_000
BATCHES = (64, 128, 256, 1024)


def command(folder: Path, *arguments: str) -> float:
    began, line = time.perf_counter(), [sys.executable, "-m", "keras_selcurr", *arguments]
    subprocess.run(line, check=True, capture_output=True, cwd=folder)
    return time.perf_counter() - began


def alone(file: Path, rows: np.ndarray, threads: int, batch: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session, began = onnxruntime.InferenceSession(file, options), time.perf_counter()
    batches = (rows[start : start + batch] for start in range(0, len(rows), batch))
    with ThreadPoolExecutor(cores() // threads) as pool:
        list(pool.map(lambda some: session.run(None, {"row": some}), batches))
    return time.perf_counter() - began


def main(folder: Path, count: int = 1_000_000, rounds: int = 3) -> None:
    table(TRAINED).to_csv(folder / "data.csv", index=False)
    command(folder, "train", "--data", "data.csv", "--out", "run")
    command(folder, "export", "run", "--format", "onnx", "--out", "export")
    (frame := table(count).drop(columns="label")).to_parquet(folder / "rows.parquet")
    model, file = (place := Location.of(folder / "export")).load(), folder / "export/model.onnx"
    rows = np.stack(list(model.prepare(model.reader.from_python(frame, place.settings))))
    settings = [(threads, batch) for threads in {1, cores()} for batch in BATCHES]
    best = min(settings, key=lambda setting: alone(file, rows[:TRIED], *setting))
    line = "predict", "export", "rows.parquet", "--keep", "all", "--out", "answers.parquet"
    turns = [(command(folder, *line), alone(file, rows, *best)) for _ in range(rounds)]
    ours, theirs = np.transpose(turns)
    print(processor())
    show(f"predict on {count:,} rows: seconds", ours, 1)
    show("ONNX Runtime alone, on {} threads in batches of {}".format(*best), theirs, 1)
    show("  ours over those", ours / theirs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *map(int, sys.argv[1:]))
