"""Contestants that take turns, so that a machine's slow spells fall on all of them alike.

Each has a process of its own, because TensorFlow chooses its kernels once, when it is imported.
"""

import contextlib
import io
import multiprocessing
import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

# A contestant calls `report` with its seconds, which returns when its next turn has come.
Report = Callable[[Any], None]
Contestant = Callable[[Report], None]


def race(contestants: dict[str, Contestant], rounds: int) -> dict[str, np.ndarray]:
    """What each contestant reported in each round, after one round of warming up."""
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    try:
        for name, contestant in contestants.items():
            pipes[name], theirs = context.Pipe()
            processes.append(context.Process(target=_compete, args=(contestant, theirs)))
            processes[-1].start()
            theirs.close()
        for pipe in pipes.values():
            pipe.recv()
        results: dict[str, list[Any]] = {name: [] for name in pipes}
        for _ in range(rounds):
            for name, pipe in pipes.items():
                pipe.send(None)
                results[name].append(pipe.recv())
        return {name: np.array(values) for name, values in results.items()}
    finally:
        for pipe in pipes.values():
            pipe.close()
        for process in processes:
            process.join()


def _compete(contestant: Contestant, pipe: Connection) -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

    def report(seconds: Any) -> None:
        try:
            pipe.send(seconds)
            pipe.recv()
        except (EOFError, ConnectionError):  # the race is over
            sys.exit()

    with contextlib.suppress(SystemExit), contextlib.redirect_stderr(io.StringIO()):
        contestant(report)
    os._exit(0)  # freeing TensorFlow's graphs would take longer than some races


def show(label: str, values: np.ndarray, digits: int = 2) -> None:
    """The median of the rounds, and their range."""
    low, middle, high = (f"{v:,.{digits}f}" for v in np.percentile(values, (0, 50, 100)))
    print(f"{label:<58}{middle:>8}  ({low} to {high})", flush=True)


def processor() -> str:
    """Describe the processor, and the kernels that NumPy's BLAS has chosen for it. Linux only."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    kernels = {each["architecture"] for each in threadpool_info() if "architecture" in each}
    name = ", ".join(f"{key} {facts[key]}" for key in ("model name", "cpu family") if key in facts)
    return f"Processor: {name}; {len(os.sched_getaffinity(0))} cores; BLAS for {', '.join(kernels)}"
