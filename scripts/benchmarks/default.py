"""The plain command beside a bare script, and its frozen body's pass on one worker and on two.

Usage: default SOURCE [TEST.csv [LABEL_COLUMN]] [--rounds N] [--only commands|pass]

SOURCE is a table of texts, or a folder of pictures for which the plain command takes DINOv2. Each
turn is a whole command, with its imports. The first run has an empty cache, and the next has that
run's cache and a twentieth more examples. Each worker is held to one core, which needs Linux.
"""

import argparse
import json
import multiprocessing
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from common import bare
from common.rounds import processor, show
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from PIL import Image

ADDED_EVERY = 20
OURS = ("-m", "keras_selcurr")


def timed(*arguments: object) -> tuple[float, subprocess.CompletedProcess[str]]:
    began, line = time.perf_counter(), [sys.executable, *map(str, arguments)]
    done = subprocess.run(line, check=True, capture_output=True, text=True)
    return time.perf_counter() - began, done


def ours(settings: dict[str, Any], run: Path) -> tuple[float, float]:
    """Return the seconds and the test error of the plain command."""
    options = [word for pair in settings.items() for word in ("--set", "{}={}".format(*pair))]
    seconds, _ = timed(*OURS, "train", *options, "--out", run)
    accuracy = json.loads((run / "metrics.json").read_text())["test"]["accuracy"]
    return seconds, 1 - accuracy


def with_more(source: Path, folder: Path) -> Path:
    """Copy the source, and add a changed copy of every twentieth example."""
    if source.is_dir():
        for path in sorted(shutil.copytree(source, folder / "more").glob("*/*"))[::ADDED_EVERY]:
            Image.open(path).rotate(180).save(path.with_stem(f"{path.stem}-turned"))
        return folder / "more"
    added = (table := pd.read_csv(source))[::ADDED_EVERY]
    more = pd.concat([table, added.assign(text="Hello. " + added.text)])
    more.to_csv(folder / "more.csv", index=False)
    return folder / "more.csv"


def bare_model(source: Path, run: Path) -> Path:
    """MiniLM's ONNX file from the hub, or the body of this run's float32 export."""
    if not source.is_dir():
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    timed(*OURS, "export", run, "--format", "onnx", "--out", export := run.with_name("export"))
    graph = (model := onnx.load(file := export / "model.onnx")).graph
    last = [i for i, node in enumerate(graph.node) if re.match(r"body.*/concat$", node.name)][-1]
    del graph.node[last + 1 :], graph.output[:]
    graph.output.append(helper.make_empty_tensor_value_info(graph.node[-1].output[0]))
    onnx.save(model, file)
    return file


def pass_on(settings: dict[str, Any], ports: list[int], rank: int | None) -> np.ndarray:
    """The pass's seconds, and training's part of them and of the operations in the body's layers.

    With no `rank`, the process has every core.
    """
    if rank is not None:
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
        place = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        task = {"type": "worker", "index": rank}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": place, "task": task})
    from keras_selcurr.environment import own_process, start_tensorflow
    from keras_selcurr.runs.config.load import load_config
    from keras_selcurr.workflows.prepare import prepare
    from keras_selcurr.workflows.together import among_workers

    own_process()
    start_tensorflow()
    from keras_selcurr.models.encoder import pretrained_encoder
    from keras_selcurr.models.speed.lowering import Block, parts_of
    from keras_selcurr.training import workers
    from keras_selcurr.training.fitters import fitter_for
    from keras_selcurr.training.inputs import training_inputs

    with among_workers():
        job = prepare(load_config(settings=settings))
        encoder = pretrained_encoder(job.config, fitter_for(job).encoding)
        workers.exchange("ready")
        began, inputs = time.perf_counter(), training_inputs(job, encoder, quick=True)
        seconds = time.perf_counter() - began
    blocks = {k: part for k, part in parts_of(encoder.body).items() if isinstance(part, Block)}
    layer, operations = next(iter(blocks)), []
    width, wide = blocks[layer].widen.kernel.shape
    for split in (job.splits.train, job.splits.validation, job.splits.test):
        tokens = np.full(len(split), layer.output.shape[1] or 0)
        if encoder.encoding.text:
            tokens = (encoder.encoding.tokens(encoder.encoding.prepared(split.inputs)) >= 0).sum(1)
        operations.append(len(blocks) * 4.0 * width * tokens @ (2 * width + wide + tokens))
    return np.array([seconds, inputs.seconds, sum(operations), operations[0]])


def passes(settings: dict[str, Any], *ranks: int | None) -> np.ndarray:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = [each.getsockname()[1] for each in (a, b)][: len(ranks)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["SELCURR_CACHE"] = cache
        with multiprocessing.get_context("spawn").Pool(len(ranks)) as pool:
            chiefs = pool.starmap(pass_on, [(settings, ports, rank) for rank in ranks], 1)[0]
            pool.close()
            pool.join()
    return chiefs


def peak(int8: bool, side: int = 1536) -> float:
    """The operations a second of ONNX Runtime's quickest of many large products, on every core."""
    x, kernel = (np.ones((side, side), t) for t in (("u1", "i1") if int8 else ("f4", "f4")))
    node = helper.make_node("MatMulInteger" if int8 else "MatMul", ["x", "kernel"], ["y"])
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    result, weights = helper.make_empty_tensor_value_info("y"), numpy_helper.from_array(kernel)
    weights.name = "kernel"
    graph = helper.make_graph([node], "peak", [given], [result], [weights])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    session, times = onnxruntime.InferenceSession(model.SerializeToString()), []
    for _ in range(50):
        began = time.perf_counter()
        session.run(None, {"x": x})
        times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times)


def quickest_threads(model: Path, label: str, source: Path) -> int:
    """Try the bare script's two settings of threads, twice, on a twentieth of the examples."""
    inputs = bare.read(label, str(source), None)[0][::ADDED_EVERY]

    def seconds(threads: int) -> float:
        began = time.perf_counter()
        bare.encode(str(model), threads, inputs)
        return time.perf_counter() - began

    return min((1, bare.CORES) * 2, key=seconds)


def commands(settings: dict[str, Any], label: str, rounds: int) -> None:
    turns: dict[str, list[Any]] = {"First run": [], "Bare script": [], "With 5% more": []}
    sources = [settings[key] for key in ("data.source", "data.test_source") if key in settings]
    threads = 0
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as name:
            os.environ["SELCURR_CACHE"] = str((folder := Path(name)) / "cache")
            turns["First run"].append(ours(settings, folder / "run"))
            model = bare_model(sources[0], folder / "run")
            threads = threads or quickest_threads(model, label, sources[0])
            whole, done = timed(bare.__file__, model, threads, label, *sources)
            turns["Bare script"].append((whole, *map(float, done.stdout.split())))
            more = settings | {"data.source": with_more(sources[0], folder)}
            turns["With 5% more"].append(ours(more, folder / "next"))
    own = {turn: np.transpose(figures) for turn, figures in turns.items()}
    for turn, (seconds, errors, *parts) in own.items():
        show(f"{turn}, at {errors[0]:.2%} error: seconds", seconds, 1)
        if turn == "Bare script":
            show(f"  encoding, with {threads} threads for each batch", parts[0], 1)
            show("  fitting", parts[1], 1)
        else:
            base = "Bare script" if turn == "First run" else "First run"
            show(f"  over those of: {base}", seconds / own[base][0])


def the_pass(settings: dict[str, Any], rounds: int) -> None:
    turns, peaks = [], {"float32": 0.0, "int8": 0.0}
    teams: list[list[int | None]] = [[None], [0], [0, 1]]
    for ranks in rounds * teams:
        turns.append(passes(settings, *ranks))
        peaks = {form: max(best, peak(form == "int8")) for form, best in peaks.items()}
    (whole, quick, operations, rounded), (one, *_), (two, *_) = np.reshape(
        turns, (rounds, 3, -1)
    ).transpose(1, 2, 0)
    show("The pass: seconds", whole, 1)
    speeds = {"float32": (operations - rounded) / (whole - quick), "int8": rounded / quick}
    for form, speed in speeds.items():
        show(f"  share of the peak in {form}, {peaks[form] / 1e9:.0f} G/s", speed / peaks[form])
    show("On one worker of one core: seconds", one, 1)
    show("  on two, over those", two / one)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("test", type=Path, nargs="?")
    parser.add_argument("label", nargs="?", default="label")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["commands", "pass"])
    asked = parser.parse_args()
    data: dict[str, Any] = {"data.source": asked.source}
    if asked.test:
        data |= {"data.test_source": asked.test, "data.label_column": asked.label}
    print(processor())
    if asked.only != "pass":
        commands(data, asked.label, asked.rounds)
    if asked.only != "commands":
        the_pass({key: str(value) for key, value in data.items()}, asked.rounds)
