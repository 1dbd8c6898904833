"""The first half of training, with its stages and its network stored in a run."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.data.job import Job
from keras_selcurr.data.score_files import write_difficulty
from keras_selcurr.errors import InputError
from keras_selcurr.progress import say
from keras_selcurr.runs.changes import Store
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.training import workers
from keras_selcurr.training.fitters import FitResult, Fitter
from keras_selcurr.workflows.resume import fit_key

_CHECKPOINT = "checkpoint.npz"


def fit_into(run: RunFolder, fitter: Fitter, shared: Store | None) -> FitResult:
    """Fit the model, and store it with the difficulty and the history."""
    workers.copy_stages(run.stages)
    fitted = fitter.fit(shared or Store(run.stages), run.stages / _CHECKPOINT, run.write_history)
    if fitted.scores.difficulty is not None:
        train = fitter.job.splits.train
        labels = train.label_names(fitter.job.facts.classes)
        write_difficulty(run.difficulty_file, train.names.tolist(), labels, fitted.scores)
    if fitted.history:
        run.write_history(fitted.history)
    store_fit(run, fitted)
    return fitted


def store_fit(run: RunFolder, fitted: FitResult) -> None:
    """Write the cost, what a blend adds and, last, the model."""
    cost = {"scoring_seconds": fitted.scores.seconds, "fitting_seconds": fitted.seconds}
    files.write_text(run.cost_file, files.to_json(cost))
    if fitted.out_of_fold:
        files.write_arrays(run.out_of_fold_file, fitted.out_of_fold.arrays())
        files.write_text(run.solved_file, files.to_json(fitted.chosen))
    if fitted.unaided:
        files.write_arrays(run.unaided_file, fitted.unaided)
    fitted.network.save(run)


def assist(fitter: Fitter) -> None:
    """Work beside the chief, on another worker, and keep nothing but cached features."""
    with tempfile.TemporaryDirectory() as name:
        workers.copy_stages(stages := Path(name))
        fitter.assist(Store(stages), stages / _CHECKPOINT)


def fitted_twin(job: Job, twins: list[RunFolder]) -> RunFolder | None:
    for twin in twins:
        with contextlib.suppress(InputError):  # it has not been trained, or is damaged
            twin.check_model()
            if (fit_key(twin.config()), twin.facts()) == (fit_key(job.config), job.facts):
                return twin
    return None


def copy_fit(twin: RunFolder, run: RunFolder) -> None:
    say(f"{twin.path.name} has trained the same model, so it is copied.")
    fitted = (
        twin.history_file,
        twin.difficulty_file,
        twin.cost_file,
        twin.out_of_fold_file,
        twin.solved_file,
        twin.unaided_file,
        twin.tokenizer,
        twin.model_file,
    )
    with run.update() as staged:
        for source in (path for path in fitted if path.exists()):
            copy = shutil.copytree if source.is_dir() else shutil.copyfile
            copy(source, staged.path / source.name)
