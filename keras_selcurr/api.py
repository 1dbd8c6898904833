"""The commands, from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_selcurr.config.cluster import cluster
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.workflows import evaluate, export, goals

if TYPE_CHECKING:
    from keras_selcurr.serving.served import Answers, Served

PathLike = str | os.PathLike[str]


class Run:
    """A finished run. Get one from `train` or `load`."""

    def __init__(self, path: PathLike, body: str | None = None) -> None:
        self.path, self._body = Path(path), body
        if cluster().is_chief:  # other workers may be on machines that do not have the folder
            self._folder()
        self._served: tuple[dict[str, Any], Served] | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _folder(self) -> RunFolder:
        return RunFolder.finished(self.path)

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self._folder().metrics()

    @property
    def classes(self) -> list[str]:
        return self._folder().facts().classes

    def predict(self, inputs: Any) -> "Answers":
        """The SavedModel's `label`, `probabilities`, `confidence` and `accept`, as arrays.

        Args:
            inputs: A batch of texts, of picture paths, or of images from 0 to 255 of any size.
        """
        start_tensorflow()
        from keras_selcurr.serving.served import Served

        run = self._folder()
        # A calibration since the last call, by whichever process, changes the metrics too.
        metrics = run.metrics()
        if self._served is None or self._served[0] != metrics:
            self._served = metrics, Served(run.require_export(), run.facts())
        return self._served[1].answer(inputs)

    def calibrate(
        self,
        *,
        coverage: float | None = None,
        max_risk: float | None = None,
        delta: float | None = None,
        selector: str | None = None,
        data: PathLike | None = None,
        skip_trained: bool = False,
    ) -> dict[str, Any]:
        """Set a new threshold, and return what `calibrate --json` prints.

        Raises:
            NotCertifiedError: No threshold can be certified. The run is unchanged.
        """
        goal = goals.parse_goal(coverage, max_risk, delta)
        start_tensorflow()
        from keras_selcurr.workflows.calibrate import calibrate_run

        return calibrate_run(self._folder(), goal, selector, data, skip_trained, self._body)

    def evaluate(
        self,
        data: PathLike | None = None,
        *,
        coverage: float | None = None,
        report: PathLike | None = None,
    ) -> dict[str, Any]:
        """Return what `evaluate --json` prints. The run is not changed."""
        page = None if report is None else Path(report)
        return evaluate.evaluate_run(self._folder(), data, coverage, page, self._body).figures

    def export(self, out: PathLike, *, version: int | None = None) -> Path:
        """Copy the SavedModel to `out`, or to `out/version`, and return where it is."""
        return export.export_run(self._folder(), Path(out), version)


def load(path: PathLike, *, body: str | None = None) -> Run:
    """Open a run. `body` allows the import of its `module:function`, where it has custom layers."""
    return Run(path, body)


def train(
    config: PathLike | None = None,
    *,
    out: PathLike,
    data: PathLike | None = None,
    test_data: PathLike | None = None,
    method: str | None = None,
    body: str | None = None,
    coverage: float | None = None,
    max_risk: float | None = None,
    delta: float | None = None,
    selector: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Train, calibrate, evaluate and export, as `selcurr-keras train` does.

    The arguments are that command's flags, and `settings` is its `--set`, for example
    `{"training.learning_rate": 0.01}`.

    Raises:
        InputError: A setting or the data is wrong. Nothing has been trained.
        NotCertifiedError: `max_risk` cannot be certified. The trained model is kept in `out`.
        SelcurrError: Training diverged.
    """
    flags = {
        "data": data,
        "test_data": test_data,
        "method": method,
        "body": body,
        "coverage": coverage,
        "max_risk": max_risk,
        "delta": delta,
        "selector": selector,
        "epochs": epochs,
        "batch_size": batch_size,
        "seed": seed,
    }
    from keras_selcurr.workflows.start import start_training

    file = None if config is None else Path(config)
    run = start_training(file, flags, settings or {}, Path(out), resume, overwrite)
    return Run(run.path, run.config().body if cluster().is_chief else body)
