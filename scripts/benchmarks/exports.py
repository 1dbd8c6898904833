"""A run beside its exports and its SavedModel: cold start, throughput, size and fused operators.

Usage: exports RUN INPUT [OTHER_RUN]

INPUT is what `predict` takes. Up to a few seconds' worth is timed. The ONNX exports of OTHER_RUN
are timed in the same rounds.
"""

import collections
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common.rounds import Report, processor, race, show
from PIL import Image

from keras_selcurr import files
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.runtimes import Runtime
from keras_selcurr.workflows.predict import read_inputs

ROUNDS = 5
MOST = {"image": 64, "text": 2048, "vector": 100_000}


def command(*arguments: object) -> str:
    line = [sys.executable, "-m", "keras_selcurr", *map(str, arguments)]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def sample(model: Path, file: Path) -> list[Any]:
    place = Location.of(model)
    facts = place.facts()
    assert facts is not None
    inputs = read_inputs(place, [file])
    return [
        inputs[i] for i in np.random.default_rng(0).permutation(len(inputs))[: MOST[facts.kind]]
    ]


def per_second(model: Runtime, inputs: list[Any]) -> float:
    """With tokenising, but with pictures already decoded and resized."""
    inputs = list(model.prepare(inputs)) if model.reader.is_slow_to_read else inputs
    began = time.perf_counter()
    model.run(list(model.prepare(inputs)))
    return len(inputs) / (time.perf_counter() - began)


def throughput(folder: Path, inputs: list[Any], report: Report) -> None:
    model = Location.of(folder).load()
    while True:
        report(per_second(model, inputs))


def first_answer(folder: Path, file: Path) -> float:
    began = time.perf_counter()
    command("predict", folder, file, "--out", file.with_name("answer.csv"))
    return time.perf_counter() - began


def one_input(item: Any, kind: str, folder: Path) -> Path:
    file = folder / {"image": "one.png", "text": "one.txt", "vector": "one.npy"}[kind]
    if kind == "image":
        Image.open(item).save(file)
    elif kind == "text":
        files.write_text(file, " ".join(item.split()))
    else:
        np.save(file, [item])
    return file


def profile(folder: Path, inputs: list[Any]) -> None:
    """ONNX Runtime's own, of the graph as it has optimised it."""
    import onnxruntime

    model: Any = Location.of(folder).load()
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.intra_op_num_threads = True, 1
    options.profile_file_prefix = str(folder.parent / "profile")
    model._session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    model.run(list(model.prepare(inputs[: len(inputs) // 4])))
    times, nodes = collections.Counter[str](), collections.defaultdict(set)
    for event in files.read_json(Path(model._session.end_profiling())):
        if kind := event.get("args", {}).get("op_name"):
            times[kind] += event["dur"]
            nodes[kind].add(event["name"])
    shares = (f"{len(nodes[k])} {k} {t / times.total():.0%}" for k, t in times.most_common(14))
    print(f"  nodes and time: {', '.join(shares)}")


def main(scratch: Path, run: Path, file: Path, other: Path | None = None) -> None:
    flags = {"saved-model": [], "onnx": ["--format=onnx"], "int8": ["--format=onnx", "--int8"]}
    folders, inputs = {name: scratch / name for name in flags}, sample(run, file)
    for name, folder in folders.items():
        print(command("export", run, "--out", folder, *flags[name]), end="")
    for name in ("onnx", "int8") if other else ():
        folders[f"the other's {name}"] = folder = scratch / f"other-{name}"
        command("export", other, "--out", folder, *flags[name])
    one = one_input(inputs[0], files.read_json(run / "run.json")["kind"], scratch)
    os.environ["SELCURR_CACHE"] = str(scratch / "cache")
    converting, models = first_answer(run, one), [*folders.values(), run]
    *cold, of_run = np.array([[first_answer(f, one) for f in models] for _ in range(ROUNDS)]).T
    print(f"{processor()}\nThe run: {converting:.1f} seconds for the first call")
    show("  seconds to the first answer in later calls", of_run)
    show("    over the ONNX export's", of_run / cold[1])
    speeds = race({name: partial(throughput, f, inputs) for name, f in folders.items()}, ROUNDS)
    for (name, folder), seconds in zip(folders.items(), cold, strict=True):
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        print(f"{name}: {size / 1e6:.1f} MB")
        show("  seconds to the first answer", seconds)
        show("    over the SavedModel's", seconds / cold[0], 3)
        show("  inputs a second", speeds[name], 1)
        show("    times the SavedModel's", speeds[name] / speeds["saved-model"])
        if flags.get(name):
            profile(folder, inputs)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(Path, sys.argv[1:]))
