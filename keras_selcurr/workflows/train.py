"""load → split → score difficulty → fit → choose selector → set threshold → evaluate → export.

TensorFlow is imported only once there is work for it, so that a slip is answered at once.
"""

import contextlib
import shutil
from dataclasses import dataclass

from keras_selcurr import files
from keras_selcurr.config.schema import Config
from keras_selcurr.data.prepare import Datasets, Job, prepare
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.progress import say
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.store import Store
from keras_selcurr.workflows.new_data import load_network
from keras_selcurr.workflows.sameness import agree, fit_key, resumable


@dataclass(frozen=True)
class SweepPart:
    """What a run of a sweep shares with the others. `twins` would train the same weights."""

    store: Store
    export: bool
    loaded: Datasets
    twins: list[RunFolder]


def train(
    config: Config,
    run: RunFolder,
    resume: bool = False,
    overwrite: bool = False,
    sweep: SweepPart | None = None,
) -> None:
    """Each stage stores its result, and is passed over when that is there."""
    begun = run.to_resume() if resume else None
    job = prepare(config, sweep.loaded if sweep else None, begun)
    if begun:
        job = resumable(begun, job, config)
        if begun.metrics_file.exists():
            agree(job, fitting=False)
            _confirm_finished(run)
            return
    start_tensorflow()
    from keras_selcurr.workflows.conclude import conclude
    from keras_selcurr.workflows.learn import Learner, announce

    is_fitted = begun is not None and begun.model_file.exists()
    twin = _fitted_twin(job, sweep.twins) if sweep and not is_fitted else None
    # Whatever else can be refused is tried here, before a folder is made.
    learner = None if is_fitted or twin else Learner(job, fresh_session=sweep is not None)
    agree(job, fitting=learner is not None)
    if sweep:
        run.check_writable(replace=True)  # before the lock's file is put there
    with run.locked():
        run.check_writable(replace=resume or overwrite)
        target = begun or run.begin(job.config, job.facts)
        announce(job)
        if learner:
            learner.learn(target, sweep.store if sweep else Store(target.stages))
        elif twin:
            _copy_fit(twin, target)
        del learner
        files.remove(target.stages)
        network = load_network(target, job.config.body)
        conclude(
            target, job, network, sweep.store if sweep else None, sweep is None or sweep.export
        )


def assist(config: Config) -> None:
    """The part of a worker other than the chief: the same steps, and nothing kept."""
    from keras_selcurr.workflows.learn import Learner

    job = prepare(config)
    learner = Learner(job)
    if agree(job):
        learner.assist()


def _fitted_twin(job: Job, twins: list[RunFolder]) -> RunFolder | None:
    for twin in twins:
        with contextlib.suppress(InputError):  # it has not been trained, or is damaged
            twin.check_model()
            if (fit_key(twin.config()), twin.facts()) == (fit_key(job.config), job.facts):
                return twin
    return None


def _copy_fit(twin: RunFolder, run: RunFolder) -> None:
    say(f"{twin.path.name} has trained the same model, so it is copied.")
    fitted = (
        twin.history_file,
        twin.difficulty_file,
        twin.cost_file,
        twin.tokenizer,
        twin.model_file,
    )
    with run.update() as staged:
        for source in (path for path in fitted if path.exists()):
            copy = shutil.copytree if source.is_dir() else shutil.copyfile
            copy(source, staged.path / source.name)


def _confirm_finished(run: RunFolder) -> None:
    metrics = RunFolder.finished(run.path).metrics()
    if metrics["threshold"] is None:
        raise NotCertifiedError(metrics["reason"])
    say(f"{run.path} has already finished.")
