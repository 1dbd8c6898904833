"""The throughput of a distilled run's SavedModel, beside that of a run on its teacher.

Usage: distilled RUN TEACHER_RUN INPUT    INPUT is what `predict` takes.
"""

import sys
from functools import partial
from pathlib import Path

from common.rounds import race, show
from exports import ROUNDS, sample, throughput

if __name__ == "__main__":
    student, teacher, file = map(Path, sys.argv[1:])
    inputs, runs = sample(student, file), {"distilled": student, "teacher": teacher}
    rates = race({name: partial(throughput, run, inputs) for name, run in runs.items()}, ROUNDS)
    for name, run in runs.items():
        size = sum(path.stat().st_size for path in (run / "saved_model").rglob("*")) / 1e6
        show(f"{name}, {size:.1f} MB: inputs a second", rates[name], 0)
    show("  speed-up", rates["distilled"] / rates["teacher"], 0)
