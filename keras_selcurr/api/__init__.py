"""Runs and exports, from Python.

Pickles name this module. It imports only what an export needs to answer, and each method the rest.
"""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keras_selcurr.data.readers import reader_of
from keras_selcurr.deploy import SAVED_MODEL
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.packing import Packed, packed, unpacked
from keras_selcurr.deploy.runtimes import Runtime
from keras_selcurr.errors import InputError
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.answers import Answers, checked_share
from keras_selcurr.selection.model import ModelRecord
from keras_selcurr.selection.rules.goal_change import GoalChange

PathLike = str | os.PathLike[str]
# A source's name or path, a pandas data frame with a table's columns, or a pair (x, y).
Source = Any


class _Loaded(NamedTuple):
    record: ModelRecord
    settings: DataSettings
    runtime: Runtime


class Model(ABC):
    """What a run and an export both do.

    It follows its folder at `path`. A pickle or a copy carries the model's files instead, so it
    needs no folder, and what changes the one never changes the other.
    """

    path: Path
    _body: str | None = None
    _carried: Packed | None = None
    _served: _Loaded | None = None

    def __repr__(self) -> str:
        name = f"{type(self).__name__}({str(self.path)!r})"
        return f"<copy of {name}>" if self._carried else name

    def __getstate__(self) -> dict[str, Any]:
        carried = self._carried or packed(self._at(self.path))
        return vars(self) | {"_carried": carried, "_served": None}

    @abstractmethod
    def _at(self, folder: Path) -> Location: ...

    @contextlib.contextmanager
    def _opened(self, changes: bool = False) -> Iterator[Location]:
        """Yield the model's place. A copy has one only in the block, and keeps any `changes`."""
        if self._carried is None:
            yield self._at(self.path)
            return
        with unpacked(self._carried, self.path.name) as folder:
            yield (place := self._at(folder))
            if changes and (now := packed(place)) != self._carried:
                self._carried, self._served = now, None

    def _current(self) -> _Loaded:
        """Return the loaded model. Any process may have calibrated or steered its folder since."""
        if self._carried and self._served:
            return self._served
        with self._opened() as place:
            record = place.record()
            if self._served is None or self._served.record != record:
                self._served = _Loaded(record, place.settings(), place.load())
            return self._served

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of `probabilities`."""
        if self._carried and self._served:
            return list(self._served.record.classes)
        with self._opened() as place:
            return place.record().classes

    def predict(self, inputs: Any, *, check_share: float | None = None) -> Answers:
        """Return the model's `label`, `probabilities`, `confidence`, `accept` and `foreign`.

        Args:
            inputs: A batch of texts; of pictures of any size, as paths, Pillow images or arrays
                from 0 to 255; or of rows of raw numbers. A data frame gives its `text` or `image`
                column, or the columns that the model was trained on. Rows of mixed columns may also
                be dictionaries.
            check_share: Mark this share of the answers at random in `check`, for people to check.

        Returns:
            The answers, whose `to_frame()` gives them as a data frame.

        Example:
        >>> import numpy as np
        >>> load("runs/digits").predict(np.zeros((2, 8, 8), np.uint8)).accept.tolist()  # two blanks
        [False, False]
        """
        check_share, loaded = checked_share(check_share, "check_share"), self._current()
        batch = loaded.runtime.reader.from_python(inputs, lambda: loaded.settings)
        return loaded.runtime.answer(batch).marked(check_share).indexed_like(inputs)

    def evaluate(
        self,
        data: Source | None = None,
        *,
        coverage: float | None = None,
        report: PathLike | None = None,
        foreign: Any = None,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Return what `evaluate --json` prints. The model is not changed.

        Its `alarm` is true if the examples break the promise beyond chance.

        Args:
            data: Labelled examples. An export needs them, and a run has its test split.
            coverage: Measure a run at the threshold for this coverage, and not at its own.
            report: An HTML file to write.
            foreign: Inputs of no class: a path, or a batch as `predict` takes it.
            overwrite: Replace `report` even if it is not an unchanged report of `evaluate`.

        Example:
        >>> load("runs/digits").evaluate(coverage=1)["accepted"]
        360
        """
        from keras_selcurr.workflows.evaluate import evaluate_model
        from keras_selcurr.workflows.predict import read_inputs

        page = None if report is None else Path(report)
        with self._opened() as place:
            if isinstance(foreign, str | os.PathLike):
                foreign = read_inputs(place, [Path(foreign)])
            elif foreign is not None:
                facts = place.facts() or self._current().runtime.reader.facts
                foreign = reader_of(facts).from_python(foreign, place.settings)
            result = evaluate_model(place, data, coverage, page, self._body, foreign, overwrite)
        return result.as_json()

    def monitor(self, answers: Any, *, steer: bool = False) -> dict[str, Any]:
        """Return what `monitor --json` prints.

        Args:
            answers: A table's path or a data frame of the model's answers, oldest first. A column
                `truth` has the true class of those that someone checked.
            steer: Tighten the model's threshold while the checks show too many mistakes.

        Example:
        >>> import numpy as np
        >>> run = load("runs/digits")
        >>> run.monitor(run.predict(np.zeros((300, 8, 8), np.uint8)).to_frame())["alarm"]
        True
        """
        from keras_selcurr.workflows.monitor import monitor

        with self._opened(changes=steer) as place:
            return monitor(place.folder, answers, steer).as_json()


class Run(Model):
    """A finished run. Get one from `train` or `load`.

    Args:
        path: The run's folder.
        body: As for `load`.

    Example:
    >>> Run("runs/digits").classes[:3]
    ['0', '1', '2']
    """

    def __init__(self, path: PathLike, body: str | None = None) -> None:
        self.path, self._body = Path(path), body
        if cluster().is_chief:  # other workers may be on machines that do not have the folder
            self._at(self.path)

    def _at(self, folder: Path) -> Location:
        return Location(folder, RunFolder.finished(folder))

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        with self._opened() as place:
            return place.record().as_json()

    def calibrate(
        self,
        *,
        coverage: float | None = None,
        max_risk: float | str | None = None,
        delta: float | None = None,
        selector: str | None = None,
        data: Source | None = None,
        skip_trained: bool = False,
        use_validation: bool = False,
        class_risk: Mapping[Any, float | str] | None = None,
        max_miss: Mapping[Any, float | str] | None = None,
        review_cost: float | str | None = None,
        mistake_cost: float | Mapping[Any, float | str] | None = None,
        accept: str | None = None,
        segment_column: str | None = None,
    ) -> dict[str, Any]:
        """Set a new threshold, and return what `calibrate --json` prints.

        What you do not name stays. The value "none" removes it, as in `{"refund": "none"}`.

        Args:
            coverage: The share of the inputs to accept.
            max_risk: In place of `coverage`, the error among accepted answers to certify.
            delta: The chance that the certificate is false; 0.05 by default.
            selector: The score that ranks answers. By default it stays as it is.
            data: Held-out examples, as `train` takes them. They stay in use for later calls.
            skip_trained: Leave out those of `data` that the run trained on, and do not refuse it.
            use_validation: Go back from such data to the run's own validation split.
            class_risk: With `max_risk`, the error among the inputs accepted as each of some
                classes, as in `{"refund": 0.02}`. A class with 0 is never accepted.
            max_miss: With `max_risk`, the share of each of some classes that may be accepted as
                another, as in `{"fraud": 0.01}`.
            review_cost: What a review costs. Answers and abstentions are then chosen by cost.
            mistake_cost: What a mistake costs, 1 by default, or a mapping from `(truth, answer)` to
                that mistake's cost, in which "*" stands for all others.
            accept: For tags, "whole" sets or each of the sure "tags". By default it stays as it is.
            segment_column: A column of `data`, within each of whose values the promise holds.

        Raises:
            NotCertifiedError: No threshold can be certified. The run is unchanged.

        Example:
        >>> load("runs/digits").calibrate(max_risk=0.05)["certificate"]["max_risk"]
        0.05
        """
        from keras_selcurr.labelling.own_run import follow_calibration
        from keras_selcurr.workflows.calibrate import CalibrationSource, calibrate_run

        change = GoalChange(
            coverage, max_risk, delta, class_risk, max_miss, review_cost, mistake_cost, flags=False
        )
        source = CalibrationSource(data, skip_trained, use_validation, segment_column)
        with self._opened(changes=True) as place:
            run = RunFolder(place.folder)
            result = calibrate_run(run, change, selector, source, self._body, accept)
            follow_calibration(run)
        return result.as_json()

    def export(
        self,
        out: PathLike,
        *,
        version: int | None = None,
        format: str = SAVED_MODEL,
        int8: bool = False,
        data: Source | None = None,
    ) -> Path:
        """Write the model, and return the folder that it is in.

        Args:
            out: The folder to write. With a `version`, it may hold other versions.
            version: Write to `out/version`, as a server expects.
            format: "saved-model", "onnx" or "litert".
            int8: Store the weights as bytes. The threshold is then set anew, and `selcurr.json`
                says what that cost.
            data: Labelled examples that set that threshold, in place of the run's held-out ones.

        Raises:
            NotCertifiedError: The int8 model cannot keep the run's promise. Nothing is written.

        Example:
        >>> load("runs/digits").export("models/digits", version=1).as_posix()
        'models/digits/1'
        """
        from keras_selcurr.labelling.own_run import checked_inputs
        from keras_selcurr.workflows.export import export_run

        with self._opened() as place:
            run = RunFolder(place.folder)
            data = checked_inputs(run) if int8 and data is None else data
            return export_run(run, Path(out), version, format, self._body, int8, data)


class Export(Model):
    """What `export` wrote, in any format. One in ONNX or LiteRT needs no TensorFlow.

    Args:
        path: The export's folder. Of a folder of numbered versions, it takes the highest.

    Example:
    >>> load(load("runs/digits").export("models/loaded", version=1)).classes[:3]
    ['0', '1', '2']
    """

    def __init__(self, path: PathLike) -> None:
        place = Location.of(Path(path))
        if place.run:
            raise InputError(f"{path} is a run, and no export. Open it with keras_selcurr.load.")
        self.path = place.folder
        place.record()  # names a damaged file

    def _at(self, folder: Path) -> Location:
        return Location.of(folder)


def load(path: PathLike, *, body: str | None = None) -> Run | Export:
    """Open a finished run, an export in any format, or the highest of a folder of versions.

    Args:
        path: The folder.
        body: A run's own `module:function`, if it has custom layers. This allows its import.

    Example:
    >>> load("runs/digits").metrics["test"]["examples"]
    360
    """
    place = Location.of(Path(path))
    return Run(path, body) if place.run else Export(place.folder)
