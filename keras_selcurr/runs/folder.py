"""The files of a run, who may write them, and how they change together."""

import contextlib
import csv
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import filelock
from pydantic import ValidationError

from keras_selcurr import files
from keras_selcurr.config.load import read_stored, to_yaml
from keras_selcurr.config.schema import Config
from keras_selcurr.errors import InputError, SelcurrError
from keras_selcurr.runs.facts import FORMAT, Facts
from keras_selcurr.runs.predictions_file import read_predictions
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.tables import to_csv

History = list[dict[str, Any]]

_LOCK, _COMMIT, _REPLACED = ".lock", ".commit", ".replaced"


class RunFolder:
    """`run.json` marks a folder as a run, and `metrics.json` marks the run as finished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.metrics_file = path / "metrics.json"
        self.report_file = path / "report.html"
        self.saved_model = path / "saved_model"
        self.predictions_folder = path / "predictions"
        self.gallery_file = path / "gallery.json"
        self.cost_file = path / "cost.json"
        self.model_file = path / "model.keras"
        self.tokenizer = path / "tokenizer"
        self.history_file = path / "history.csv"
        self.difficulty_file = path / "difficulty.csv"
        self.trained_file = path / "trained_on.npz"
        self.stages = path / "stages"
        self.config_file = path / "config.yaml"
        self.facts_file = path / "run.json"

    @classmethod
    def finished(cls, path: Path) -> Self:
        """Open a run that has its results."""
        run = cls(path)
        if not run.is_run:
            problem = "is no run: it has no run.json" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Give the folder that train --out wrote.")
        run.facts()
        if (path / _COMMIT).exists():
            with run.locked(wait=30):
                pass
        if not run.metrics_file.exists():
            raise InputError(f"{path} has not finished. Go on with: train --out {path} --resume")
        return run

    @property
    def is_run(self) -> bool:
        # Other tools write a run.json too, and their folders must never be overwritten.
        stored = files.read_json(self.facts_file) if self.facts_file.is_file() else None
        return isinstance(stored, dict) and {"format", "fingerprints"} <= stored.keys()

    def check_writable(self, replace: bool) -> None:
        """Refuse a folder of other files, and a run unless it may be replaced or resumed."""
        if self.is_run:
            if not replace:
                raise InputError(
                    f"{self.path} already holds a run. Choose another --out, or add --overwrite to "
                    "replace it. To go on with an interrupted one, use train --resume."
                )
        elif not is_vacant(self.path):
            raise InputError(
                f"{self.path} exists and is no run, so it is never overwritten. Choose a new or "
                "empty folder as --out."
            )

    @contextlib.contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Be the run's only writer, and tidy up after one that was killed."""
        with exclusive(self.path, wait):
            self._apply_commit()
            files.remove_partials(self.path)
            files.remove_partials(self.stages)
            yield

    def begin(self, config: Config, facts: Facts) -> None:
        """Start afresh. Files that a user added to an earlier run stay."""
        for own in vars(self).values():
            if own not in (self.path, self.facts_file):
                files.remove(own)
        files.write_text(self.facts_file, files.to_json(facts.model_dump()))
        files.write_text(self.config_file, to_yaml(config))

    @contextlib.contextmanager
    def update(self) -> Iterator["RunFolder"]:
        """Yield an empty run whose files then replace this one's, all of them or none.

        One rename commits the change. If we are killed during the few renames that follow it,
        whoever opens the run next completes them.
        """
        try:
            with files.atomic(self.path / _COMMIT) as staged:
                staged.mkdir()
                yield RunFolder(staged)
            self._apply_commit()
        finally:
            self._apply_commit()

    def _apply_commit(self) -> None:
        commit, replaced = self.path / _COMMIT, self.path / _REPLACED
        if commit.exists():
            replaced.mkdir(exist_ok=True)
            for new in sorted(commit.iterdir(), key=lambda new: new.name == self.metrics_file.name):
                if (self.path / new.name).is_dir():
                    (self.path / new.name).rename(replaced / new.name)
                new.replace(self.path / new.name)
            commit.rmdir()
        files.remove(replaced)

    def facts(self) -> Facts:
        stored = files.read_json(self.facts_file)
        if stored["format"] != FORMAT:
            raise InputError(
                f"This version reads runs of format {FORMAT}, but {self.path} has format "
                f"{stored['format']}. Upgrade keras-selcurr."
            )
        try:
            return Facts.model_validate(stored)
        except ValidationError as error:
            raise InputError(f"{self.facts_file} is damaged: {error.errors()[0]['msg']}.") from None

    def config(self) -> Config:
        return read_stored(self.config_file)

    def metrics(self) -> dict[str, Any]:
        return files.read_json(self.metrics_file)

    def predictions_file(self, split: str) -> Path:
        return self.predictions_folder / f"{split}.npz"

    def predictions(self, split: str) -> Predictions | None:
        """None for a checkpoint that was imported without data."""
        has_split = split in self.facts().examples
        return read_predictions(self.predictions_file(split)) if has_split else None

    def history(self) -> History:
        if not self.history_file.exists():
            return []
        with self.history_file.open(newline="") as stream:
            rows = list(csv.DictReader(stream))
        return [{key: float(value) for key, value in row.items()} for row in rows]

    def write_history(self, history: History) -> None:
        files.write_text(self.history_file, to_csv(list(history[0]), (r.values() for r in history)))

    def require_export(self) -> Path:
        if not self.saved_model.is_dir():
            raise InputError(
                f"{self.path} has no saved_model, as after sweep --no-export or a risk that could "
                f"not be certified. To write one: calibrate {self.path} --coverage 0.8"
            )
        return self.saved_model


def is_vacant(path: Path) -> bool:
    """Whether there is nothing at the path that could be lost."""
    ours = (_LOCK, files.PARTIAL)
    return not path.exists() or (
        path.is_dir() and all(p.name.startswith(ours) for p in path.iterdir())
    )


@contextlib.contextmanager
def exclusive(folder: Path, wait: float = 0) -> Iterator[None]:
    """Hold the folder's lock. The system frees it when its holder dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / _LOCK).acquire(timeout=wait)
    except filelock.Timeout:
        raise InputError(
            f"Another process is working on {folder}. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        kind = SelcurrError if error.errno == errno.ENOSPC else InputError
        raise kind(f"{folder} cannot be written: {os.strerror(error.errno or 0)}.") from error
    with lock:
        yield
