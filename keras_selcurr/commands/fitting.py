"""The first half of training, with its stages and its network stored in a run."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.commands.resuming import fit_key
from keras_selcurr.data.job import Job
from keras_selcurr.errors import InputError
from keras_selcurr.pipeline.train import Learner, learn
from keras_selcurr.progress import say
from keras_selcurr.runs.difficulty_file import write_difficulty
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.predictions_file import write_predictions
from keras_selcurr.runs.store import Store
from keras_selcurr.training import workers
from keras_selcurr.training.inputs import Inputs

_CHECKPOINT = "checkpoint.npz"


def fit_into(run: RunFolder, learner: Learner, shared: Store | None) -> Inputs | None:
    """Write the difficulty, the history, the cost, what a solved head adds and, last, the model.

    Returns the features of a frozen body.
    """
    workers.copy_stages(run.stages)
    learnt = learn(
        learner, shared or Store(run.stages), run.stages / _CHECKPOINT, run.write_history
    )
    if learnt.scores.difficulty is not None:
        train = learner.job.splits.train
        labels = train.label_names(learner.job.facts.classes)
        write_difficulty(run.difficulty_file, train.names.tolist(), labels, learnt.scores)
    run.write_history(learnt.history)
    cost = {"scoring_seconds": learnt.scores.seconds, "fitting_seconds": learnt.seconds}
    files.write_text(run.cost_file, files.to_json(cost))
    if learnt.out_of_fold:
        write_predictions(run.out_of_fold_file, learnt.out_of_fold)
        files.write_text(run.solved_file, files.to_json(learnt.chosen))
    learnt.network.reader.save(run)
    with files.atomic(run.model_file) as file:
        learnt.network.classifier.save(file)
    return learnt.features


def assist(learner: Learner) -> None:
    """The part of a worker other than the chief: the same steps, and nothing kept."""
    with tempfile.TemporaryDirectory() as name:
        workers.copy_stages(stages := Path(name))
        learn(learner, Store(stages), stages / _CHECKPOINT)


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
        twin.tokenizer,
        twin.model_file,
    )
    with run.update() as staged:
        for source in (path for path in fitted if path.exists()):
            copy = shutil.copytree if source.is_dir() else shutil.copyfile
            copy(source, staged.path / source.name)
