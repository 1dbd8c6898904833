"""The commands, from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_selcurr.config.cluster import cluster
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError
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

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads the SavedModel again when it needs it."""
        return vars(self) | {"_served": None}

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
            inputs: A batch of texts, or of pictures of any size: paths, Pillow images, or arrays
                from 0 to 255. A data frame gives its `text` or `image` column.
        """
        start_tensorflow()
        from keras_selcurr.serving.served import Served

        run = self._folder()
        # A calibration since the last call, by whichever process, changes the metrics too.
        metrics = run.metrics()
        if self._served is None or self._served[0] != metrics:
            self._served = metrics, Served(run)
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
        use_validation: bool = False,
    ) -> dict[str, Any]:
        """Set a new threshold, and return what `calibrate --json` prints.

        `data` stays in use for later calls, until one gives other data or `use_validation`.

        Raises:
            NotCertifiedError: No threshold can be certified. The run is unchanged.
        """
        goal = goals.parse_goal(coverage, max_risk, delta)
        from keras_selcurr.workflows.calibrate import Basis, calibrate_run

        basis = Basis(_source(data), skip_trained, use_validation)
        return calibrate_run(self._folder(), goal, selector, basis, self._body)

    def evaluate(
        self,
        data: PathLike | None = None,
        *,
        coverage: float | None = None,
        report: PathLike | None = None,
    ) -> dict[str, Any]:
        """Return what `evaluate --json` prints. The run is not changed."""
        page = None if report is None else Path(report)
        return evaluate.evaluate_run(
            self._folder(), _source(data), coverage, page, self._body
        ).figures

    def export(self, out: PathLike, *, version: int | None = None) -> Path:
        """Copy the SavedModel to `out`, or to `out/version`, and return where it is."""
        return export.export_run(self._folder(), Path(out), version)


def _source(data: PathLike | None) -> PathLike | None:
    if not isinstance(data, str | os.PathLike | Mapping | None):
        raise InputError(
            f"The data must be a name or a path, got a {type(data).__name__}. Save a data frame "
            "with to_csv, or arrays with numpy.savez(file, x_train=x, y_train=y), and give that."
        )
    return data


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
        "data": _source(data),
        "test_data": _source(test_data),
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
