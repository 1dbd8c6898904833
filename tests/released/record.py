"""Store a release's interface, and runs that it wrote. Never rewrite an earlier release's files.

In a checkout of the release: python -m tests.released.record NAME
"""

import contextlib
import json
import shutil
import signal
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from tests.helpers import python
from tests.released import cases, surface
from tests.released.surface import run_command
from tests.text_preset import sentences, write_preset


def write_data():
    """Pictures in groups of two; `new.csv` has other groups. Each text has its own ending."""
    random, rows = np.random.default_rng(0), []
    Path("pictures").mkdir()
    for number in range(360):
        label = number // 2 % 2
        pixels = random.integers(0, 200, (4, 4)) + 55 * label
        Image.fromarray(pixels.astype(np.uint8)).save(f"pictures/{number}.png")
        rows.append(f"pictures/{number}.png,{('dark', 'light')[label]},g{number // 2}\n")
    Path("pictures.csv").write_text("image,label,group\n" + "".join(rows[:280]))
    Path("new.csv").write_text("image,label,group\n" + "".join(rows[280:]))
    texts = [
        f"{text} {i},{1 + i % 3 + 5 * (1 - label)},{1 + 5 * label}\n"
        for i, (text, label) in enumerate(sentences(200))
    ]
    Path("texts.csv").write_text("text,votes_no,votes_sí\n" + "".join(texts), "utf-8")
    write_preset(Path("preset"))
    short = {"data": "pictures.csv", "method": "mccl-mcls", "epochs": 9, "batch_size": 32}
    Path("short.yaml").write_text(yaml.safe_dump(short | {"training.max_steps": 24}))
    grid = {"base": "short.yaml", "grid": {"method": ["plain", "mccl-mcls"]}}
    Path("sweep.yaml").write_text(yaml.safe_dump(grid))


def write_runs():
    for name, arguments in cases.TRAIN.items():
        run_command("train", *arguments, "--out", name)
    shutil.copytree("certified", "recalibrated")
    run_command("calibrate", "recalibrated", "--data", "new.csv", "--max-risk", 0.4)
    run_command("score", *cases.PICTURES, "--epochs", 2, "--out", "scores.csv")
    run_command(*cases.SWEEP)
    command = [Path(a).resolve() if a == "short.yaml" else a for a in cases.INTERRUPTED]
    stop = ["tests/programs/interrupted.py", "SIGTERM", "step", "Training", 9]
    python(*stop, *command, Path("interrupted").resolve(), status=128 + signal.SIGTERM)


def describe():
    found = {"commands": surface.commands(), "python": surface.python_names()}
    found["answers"] = {name: surface.answers(name, x) for name, x in cases.INPUTS.items()}
    for name, inputs in cases.INPUT_FILES.items():
        with tempfile.TemporaryDirectory() as scratch:
            found[name] = surface.outputs(Path(shutil.copytree(name, f"{scratch}/run")), inputs)
    return found


def anonymous(entry):
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return None if entry.name.endswith(".lock") else entry


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_data()
        write_runs()
        Path("interface.json").write_text(json.dumps(describe(), indent=1, sort_keys=True))
        for file in (f for f in Path().rglob("*") if f.suffix in cases.WITH_PATHS):
            file.write_text(file.read_text("utf-8").replace(folder, cases.HERE), "utf-8")
        with tarfile.open(target.with_suffix(".tar.xz"), "w:xz") as archive:
            archive.add(".", filter=anonymous)
