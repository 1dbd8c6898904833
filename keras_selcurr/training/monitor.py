"""The callback that follows a fit, and the checkpoint from which a fit goes on."""

import dataclasses
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_selcurr import files
from keras_selcurr.errors import Stopped, diverged
from keras_selcurr.progress import Progress
from keras_selcurr.runs.changes import REDO
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.folder import History
from keras_selcurr.training.curricula import Batches

_SAVE_SECONDS = 300
_SAVE_TIME_SHARE = 0.05


@dataclass
class Position:
    """The steps done, the finished epochs, and sums over the steps of the unfinished one."""

    step: int = 0
    history: History = field(default_factory=list)
    sums: dict[str, Any] = field(default_factory=dict)


class Checkpoint:
    """One file, replaced atomically, or none. Batches need no state: they follow from the step."""

    def __init__(self, path: Path | None, variables: list[keras.Variable]) -> None:
        self.path, self.variables = path, variables

    def save(self, position: Position) -> None:
        if self.path is None:
            return
        arrays = {str(i): variable.numpy() for i, variable in enumerate(self.variables)}
        files.write_arrays(
            self.path, arrays | {"position": json.dumps(dataclasses.asdict(position))}
        )

    def restore(self) -> Position:
        if self.path is None or not self.path.exists():
            return Position()
        with reading(self.path, REDO), files.open_npz(self.path) as archive:
            for i, variable in enumerate(self.variables):
                variable.assign(files.read_array(archive, str(i)))
            return Position(**json.loads(str(np.asarray(files.read_array(archive, "position")))))


class TrainingCallback(keras.callbacks.Callback):
    def __init__(
        self,
        position: Position,
        steps: int,
        batches: Batches,
        checkpoint: Checkpoint,
        progress: Progress,
        on_step: Callable[[int], None],
        on_epoch: Callable[[History], None],
    ) -> None:
        super().__init__()
        self.position, self.steps, self.batches = position, steps, batches
        self.checkpoint, self.progress = checkpoint, progress
        self.on_step, self.on_epoch = on_step, on_epoch
        self._signal: int | None = None
        self._traced = False
        self._saved_at, self._save_took = time.perf_counter(), 0.0

    def stop_soon(self, signal: int) -> None:
        """Stop after the step in hand; on a second signal, at once."""
        if self._signal is not None:
            raise Stopped(signal)
        self._signal = signal

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._carried = dict(self.position.sums)
        self._own = dict.fromkeys(("seconds", "timed_steps", "timed_seconds", "in_play"), 0.0)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        position, means = self.position, logged_figures(logs)
        if not math.isfinite(means["loss"]):
            raise diverged(f"The loss became {means['loss']} at step {position.step + 1}")
        seconds = time.perf_counter() - self._began
        self._own["seconds"] += seconds
        if self._traced:
            self._own["timed_steps"] += 1
            self._own["timed_seconds"] += seconds
        self._traced = True
        self._own["in_play"] += self.batches.share_in_play(position.step)
        # Keras's means begin again when a resumed epoch does, so sums are carried over.
        sums = {"steps": batch + 1, **self._own} | {k: v * (batch + 1) for k, v in means.items()}
        position.sums = {key: value + self._carried.get(key, 0) for key, value in sums.items()}
        position.step += 1
        self.on_step(position.step)
        self.model.stop_training = position.step == self.steps
        self.progress.advance(1, self._describe(means))
        if position.step % len(self.batches) and position.step < self.steps:
            self._save_if_due(_SAVE_SECONDS)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        position, sums = self.position, self.position.sums
        row: dict[str, float] = {"epoch": len(position.history) + 1, "step": position.step}
        row |= {key: sums[key] / sums["steps"] for key in (*logged_figures(logs), "in_play")}
        row |= {f"val_{key}": value for key, value in logged_figures(logs, "val_").items()}
        # The first step also builds the graph, so it is left out unless it was the only one.
        rate = (sums["timed_steps"] or sums["steps"]) / (sums["timed_seconds"] or sums["seconds"])
        row["examples_per_second"] = rate * self.batches.batch_size
        row["seconds"] = sums["seconds"]
        position.history.append(row)
        position.sums = {}
        self._save_if_due(0)
        self.on_epoch(position.history)

    def on_train_end(self, logs: Any = None) -> None:
        self._stop_if_signalled()

    def _describe(self, means: dict[str, float]) -> str:
        epochs = math.ceil(self.steps / len(self.batches))
        shown = "coverage" if "coverage" in means else "accuracy"
        return (
            f"epoch {len(self.position.history) + 1}/{epochs}, loss {means['loss']:.3f}, "
            f"{shown} {means[shown]:.0%}"
        )

    def _save_if_due(self, seconds: float) -> None:
        self._stop_if_signalled()
        now = time.perf_counter()
        if now - self._saved_at >= max(seconds, self._save_took / _SAVE_TIME_SHARE):
            self.checkpoint.save(self.position)
            self._saved_at = time.perf_counter()
            self._save_took = self._saved_at - now

    def _stop_if_signalled(self) -> None:
        if self._signal is not None:
            self.checkpoint.save(self.position)
            raise Stopped(self._signal)


def logged_figures(logs: dict[str, Any], prefix: str = "") -> dict[str, float]:
    """Pick the loss, the accuracy and the coverage from Keras's logs.

    Keras puts the output's name before a metric's where a model has several outputs.
    """
    return {
        name: float(logs[key])
        for name in ("loss", "accuracy", "coverage")
        for key in (f"{prefix}selective_{name}", f"{prefix}{name}")
        if key in logs
    }
