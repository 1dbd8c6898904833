"""The files of a run, who may write them, and how they change together."""

import contextlib
import csv
import itertools
import shlex
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr import files
from keras_selcurr.errors import DivergedError, InputError
from keras_selcurr.progress import warn
from keras_selcurr.runs import damage, migrations
from keras_selcurr.runs.changes import COMMIT, WHOLE, apply_commit, exclusive, is_vacant
from keras_selcurr.runs.config.load import read_stored, to_yaml
from keras_selcurr.runs.config.resolved import BlendConfig, Resolved
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.predictions_file import checked_predictions
from keras_selcurr.runs.records import RunRecord
from keras_selcurr.selection.gate import Gate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.roles import NO_HASHES, ExampleHashes

History = list[dict[str, Any]]
_NEXT = ".next"
OUR_FILES = {
    "predictions": ("validation.npz", "test.npz", "calibration.npz"),
    "saved_model": (
        "saved_model.pb",
        "fingerprint.pb",
        "variables/variables.*",
        "assets/cut.txt",
        "assets/about.txt",
        *(f"assets.extra/{name}.json" for name in ("selcurr", "selectors", "checksums")),
    ),
    "tokenizer": ("tokenizer.json", "checksums.json", "vocabulary.*", "merges.txt"),
}
DISPENSABLE = "delete it: only reports and comparisons read it."


class RunFolder:
    """The files of a run, with their readers and writers.

    `run.json` marks a folder as a run, and `metrics.json` marks the run as finished.

    `home` is where the user knows the run to be, if it is being written somewhere else.
    """

    def __init__(self, path: Path, home: Path | None = None) -> None:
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
        self.out_of_fold_file = path / "out_of_fold.npz"
        self.solved_file = path / "solved.json"
        self.unaided_file = path / "without_guesses.npz"
        self.gate_file = path / "gate.npz"
        self.trained_file = path / "trained_on.npz"
        self.stages = path / "stages"
        self.config_file = path / "config.yaml"
        self._replaceable = list(vars(self).values())
        self.facts_file = path / "run.json"
        self.export_checksums = self.saved_model / "assets.extra" / damage.CHECKSUMS
        self.path, self.home = path, home or path
        self.quoted = shlex.quote(str(self.home))
        self.retrain = f"train again with --out {self.quoted} --overwrite."
        self._conclude_again = (
            f"delete {self.metrics_file} and run train --out {self.quoted} --resume, which needs "
            "the data but does not train, and sets the threshold as training did."
        )

    @classmethod
    def finished(cls, path: Path) -> Self:
        """Open a run that has its results."""
        run = cls(path)
        if not run.is_run:
            problem = "is no run: it has no run.json" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Give the folder that train --out wrote.")
        run._settle()
        run.facts()
        if not run.metrics_file.exists():
            raise InputError(
                f"{path} has not finished: it has no metrics.json. Go on with: train --out "
                f"{run.quoted} --resume"
            )
        return run

    @property
    def is_run(self) -> bool:
        # Other tools write a run.json too, and their folders must never be overwritten.
        with contextlib.suppress(InputError):
            stored = files.read_json(self.facts_file)
            return isinstance(stored, dict) and {"format", "fingerprints"} <= stored.keys()
        with contextlib.suppress(InputError):  # run.json is missing or damaged
            others = (self.facts_file, self.trained_file, self.stages, self.export_checksums)
            return any(path.exists() for path in others) and bool(self.config())
        return False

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
        if not self.path.exists():
            files.check_writable(self.path)

    @contextlib.contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Be the run's only writer, and tidy up after one that was killed."""
        with exclusive(self.path, wait):
            self._complete_changes()
            try:
                yield
            except DivergedError:
                files.remove(self._next.path)
                raise
            finally:
                self._complete_changes()

    def begin(self, config: Resolved, facts: Facts) -> "RunFolder":
        """Start afresh, under the lock, and return where to write.

        An earlier run stays whole until the new one has finished, and for good if only the earlier
        has a threshold. Files that a user added stay.
        """
        target = self._next if self.is_run else self
        files.remove(self._next.path)
        target.write_settings(config, facts)
        return target

    def to_resume(self) -> "RunFolder | None":
        """Return the run that was last begun here, if it got as far as storing its settings."""
        self._settle()
        begun = (run for run in (self._next, self) if any(p.exists() for p in run._replaceable))
        return next(begun, None) if self.is_run else None

    @contextlib.contextmanager
    def update(self) -> Iterator["RunFolder"]:
        """Yield an empty run whose files then replace this one's, all of them or none.

        One rename commits the change. If we are killed during the few renames that follow it,
        whoever opens the run next completes them.
        """
        try:
            with files.atomic(self.path / COMMIT) as staged:
                staged.mkdir()
                yield RunFolder(staged)
        finally:
            self._apply_commit()

    @property
    def _next(self) -> "RunFolder":
        return RunFolder(self.path / _NEXT, self.home)

    def _settle(self) -> None:
        pending = (self.path / COMMIT, self._next.path / COMMIT, self._next.metrics_file)
        if any(path.exists() for path in pending):
            with self.locked(wait=30):
                pass

    def _complete_changes(self) -> None:
        for run in (self, self._next):
            run._apply_commit()
            files.remove_partials(run.path)
            files.remove_partials(run.stages)
        if not self._next.metrics_file.exists():
            return
        if not self._next.has_threshold and (aside := self._next.aside()):
            self._next.path.rename(aside)
        else:
            (self._next.path / WHOLE).touch()
            self._next.path.rename(self.path / COMMIT)
            self._apply_commit()

    def aside(self) -> Path | None:
        """Return where this run goes if it gets no threshold, as the one at `home` has one."""
        if self.path == self.home or not RunFolder(self.home).has_threshold:
            return None
        names = (f"uncertified-{number}" for number in itertools.count(1))
        return next(self.home / name for name in names if not (self.home / name).exists())

    @property
    def has_threshold(self) -> bool:
        with contextlib.suppress(InputError):  # it is unfinished or damaged
            return self.record().threshold is not None
        return False

    def _added_files(self) -> list[Path]:
        """List the files in the run's own folders that we did not write."""
        added = []
        for name, patterns in OUR_FILES.items():
            ours = {file for pattern in patterns for file in (self.path / name).glob(pattern)}
            inside = (self.path / name).rglob("*")
            added += [p for p in inside if (p.is_symlink() or not p.is_dir()) and p not in ours]
        return added

    def files_without_examples(self) -> list[Path]:
        """List the files that commands need. They show no input, as the report and gallery do."""
        shown = (self.report_file, self.gallery_file, self.difficulty_file, self.stages)
        parts = [self.facts_file, *(path for path in self._replaceable if path not in shown)]
        inside = {path for part in parts for path in (part, *part.rglob("*")) if path.is_file()}
        return sorted(inside - set(self._added_files()))

    def remove_export(self) -> None:
        """Delete the SavedModel, but for any files that a user has put into its folder."""
        if not any(self.saved_model in file.parents for file in self._added_files()):
            files.remove(self.saved_model)
        for pattern in OUR_FILES[self.saved_model.name]:
            for file in list(self.saved_model.glob(pattern)):
                file.unlink()

    def _apply_commit(self) -> None:
        commit = self.path / COMMIT
        for file in self._added_files() if commit.exists() else ():
            place = file.relative_to(self.path)
            is_replaced = (commit / WHOLE).exists() or (commit / place.parts[0]).exists()
            if is_replaced and not (commit / place).exists():
                (commit / place).parent.mkdir(parents=True, exist_ok=True)
                file.replace(commit / place)
        apply_commit(self.path, self._replaceable, last=self.metrics_file.name)

    @property
    def stored_format(self) -> int:
        with reading(self.facts_file, self.retrain):
            return int(files.read_json(self.facts_file)["format"])

    def facts(self) -> Facts:
        migrations.is_earlier(self.stored_format, str(self.path))
        with reading(self.facts_file, self.retrain):
            stored = files.read_json(self.facts_file)
            return Facts.model_validate(stored | {"format": migrations.FORMAT})

    def config(self) -> Resolved:
        try:
            config = read_stored(self.config_file)
        except InputError as error:
            raise InputError(
                f"{self.config_file} is missing or damaged: {error}\nRestore it from a copy, or "
                f"{self.retrain}"
            ) from error
        return config

    def record(self) -> RunRecord:
        """Read metrics.json."""
        with reading(self.metrics_file, self._conclude_again):
            stored = files.read_json(self.metrics_file)
            return RunRecord.model_validate(migrations.upgraded_record(stored))

    def trained(self) -> ExampleHashes:
        """Read the hashes of the training examples. A run imported without data has none."""
        if not self.facts().examples:
            return NO_HASHES
        with reading(self.trained_file, self._conclude_again):
            return ExampleHashes.from_arrays(files.read_arrays(self.trained_file))

    def gallery(self) -> dict[str, Any]:
        with reading(self.gallery_file, DISPENSABLE):
            return dict(files.read_json(self.gallery_file)) if self.gallery_file.exists() else {}

    def views(self) -> dict[str, float]:
        """Return the weight of each view, if the model is a blend."""
        return dict(self._chosen().get("views", {}))

    def holds_examples(self) -> bool:
        """Return whether the model is a release's blend, whose centres are training examples."""
        return migrations.has_rows_as_centres(self._chosen())

    def _chosen(self) -> dict[str, Any]:
        if not self.solved_file.exists():
            return {}
        with reading(self.solved_file, DISPENSABLE):
            return dict(files.read_json(self.solved_file))

    def seconds(self) -> float | None:
        """Return the time that training took, or None for a run that was trained elsewhere."""
        if not self.cost_file.exists():
            return None
        with reading(self.cost_file, DISPENSABLE):
            return sum(files.read_json(self.cost_file).values())

    def check_model(self) -> None:
        """Refuse a network or a tokenizer whose files are damaged."""
        with reading(self.model_file, self.retrain):
            zipfile.ZipFile(self.model_file).close()
        damage.verify(self.tokenizer, self.tokenizer / damage.CHECKSUMS, self.retrain)

    def predictions_file(self, split: str) -> Path:
        return self.predictions_folder / f"{split}.npz"

    def predictions(self, split: str) -> Predictions | None:
        """Read the validation, test or calibration predictions, if the run has such data."""
        file, is_own = self.predictions_file(split), split != "calibration"
        if not (split in self.facts().examples if is_own else file.exists()):
            return None
        remedy = self._conclude_again if is_own else "run calibrate with --data again."
        with reading(file, remedy):
            trained = None if split == "test" else self.trained
            return checked_predictions(file, files.read_arrays(file), trained)

    def unaided(self) -> dict[str, np.ndarray] | None:
        """Read the outputs of the model that was fitted without the guesses, if there was one."""
        with reading(self.unaided_file, DISPENSABLE):
            return files.read_arrays(self.unaided_file) if self.unaided_file.exists() else None

    def held_out(self) -> Predictions | None:
        """Read the predictions that set the threshold: of any calibration data, or validation."""
        last = self.record().calibration
        if last and (stored := self.predictions("calibration")):
            return stored
        if last:
            file = self.predictions_file("calibration")
            lack = f"{self.path} was calibrated on {last.source}, but lacks {file}"
            if not migrations.lacks_groups(self.trained()):  # such a run never had the file
                raise InputError(f"{lack}. To write it, run calibrate again.")
            warn(f"{lack}, so this threshold comes from its validation split.")
        return self.predictions("validation")

    def out_of_fold(self) -> Predictions | None:
        """Read the out-of-fold predictions of training examples, if the method gives any."""
        if not isinstance(self.config(), BlendConfig):
            return None
        with reading(self.out_of_fold_file, self.retrain):
            return checked_predictions(
                self.out_of_fold_file, files.read_arrays(self.out_of_fold_file)
            )

    def gate(self) -> Gate | None:
        if not self.record().gate:
            return None
        with reading(self.gate_file, self._conclude_again):
            return Gate.restore(files.read_arrays(self.gate_file))

    def history(self) -> History:
        if not self.history_file.exists():
            return []
        with reading(self.history_file, DISPENSABLE):
            text = self.history_file.read_text()
            rows = list(csv.DictReader(text.splitlines()))
            if not (rows and text.endswith("\n")):
                raise EOFError
            return [{key: float(value) for key, value in row.items()} for row in rows]

    def write_history(self, history: History) -> None:
        rows = [history[0], *(row.values() for row in history)]
        files.write_lines(self.history_file, (",".join(map(str, row)) + "\n" for row in rows))

    def write_settings(self, config: Resolved, facts: Facts) -> None:
        files.write_text(self.facts_file, files.to_json(facts.stored()))
        files.write_text(self.config_file, to_yaml(config))

    def write_record(self, record: RunRecord, gate: Gate | None) -> None:
        """Write the gate's weights, and then metrics.json, which marks the run as finished."""
        if gate:
            files.write_arrays(self.gate_file, gate.arrays())
        files.write_text(self.metrics_file, files.to_json(record.as_json()))

    @property
    def export_remedy(self) -> str:
        """The command that writes the SavedModel again, and keeps any promise of the run."""
        record = self.record()
        flags = (
            f"--selector {record.selector}" if record.rule.goal else "--coverage C or --max-risk R"
        )
        return f"write it with: calibrate {self.quoted} {flags}"

    def verify_export(self) -> bool:
        """Refuse a SavedModel that is absent or damaged. False if only TensorFlow can tell."""
        if not self.saved_model.is_dir():
            raise InputError(
                f"{self.path} has no saved_model, as after sweep --no-export or a risk that could "
                f"not be certified. You can {self.export_remedy}"
            )
        return damage.verify(self.saved_model, self.export_checksums, self.export_remedy)
