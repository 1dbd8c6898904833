"""The pipeline's training, in a run folder that can be resumed.

TensorFlow is imported only once there is work for it, so that a slip is answered at once.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_selcurr import files
from keras_selcurr.data.job import Job
from keras_selcurr.data.readers import reader_of
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.models.network import Network
from keras_selcurr.names import plain
from keras_selcurr.progress import say
from keras_selcurr.report.text import describe_plan
from keras_selcurr.runs.changes import Store
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.config.schema import Config
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.selectors import AUTO
from keras_selcurr.workflows.checks import announce_risks, announce_unread
from keras_selcurr.workflows.choose import advice
from keras_selcurr.workflows.finish import finish
from keras_selcurr.workflows.prepare import Datasets, ResumeState, Sources, prepare
from keras_selcurr.workflows.publish import publish_first
from keras_selcurr.workflows.resume import as_begun, check_workers_match, resumable
from keras_selcurr.workflows.together import among_workers


@dataclass(frozen=True)
class SweepPart:
    """What a run of a sweep shares with the others. `twins` would train the same weights."""

    store: Store
    export: bool
    loaded: Datasets
    twins: list[RunFolder]


def start_training(
    file: Path | None,
    flags: Mapping[str, Any],
    settings: Mapping[str, Any],
    out: Path,
    resume: bool,
    overwrite: bool,
    sources: Sources | None = None,
) -> RunFolder:
    """Make a config of the arguments of `train`, and do this machine's part of the run."""
    run = RunFolder(out)
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it. Give one of them.")
    if resume and file is None and (begun := run.to_resume()):
        begun.config()  # names the file if it is damaged
        file = begun.config_file
        if plain(str(flags.get("method"))) == AUTO:  # it has been chosen
            flags = {**flags, "method": None}
    config, is_chief = load_config(file, flags, settings), cluster().is_chief
    if is_chief:
        run.check_writable(replace=resume or overwrite)
    with among_workers():
        if is_chief:
            train_run(config, run, resume, overwrite, sources)
        else:
            from keras_selcurr.training.fitters import fitter_for
            from keras_selcurr.workflows.fit import assist

            if check_workers_match(job := prepare(config, sources)):
                assist(fitter_for(job))
    return run


def train_run(
    config: Config,
    run: RunFolder,
    resume: bool = False,
    overwrite: bool = False,
    sources: Sources | None = None,
    sweep: SweepPart | None = None,
) -> None:
    """Train into a run folder. Each stage stores its result, and is skipped if that is there."""
    begun = run.to_resume() if resume else None
    is_fitted, known = begun is not None and begun.model_file.exists(), None
    if begun:
        config = as_begun(begun, config)
        known = ResumeState(begun.facts(), begun.config().data, is_fitted)
    job = prepare(config, sources, known, sweep.loaded if sweep else None)
    if begun:
        job = resumable(begun, job, config)
        if begun.metrics_file.exists():
            check_workers_match(job, fitting=False)
            _confirm_finished(run)
            return
    start_tensorflow()
    import keras

    from keras_selcurr.training.fitters import fitter_for
    from keras_selcurr.workflows.fit import copy_fit, fit_into, fitted_twin

    twin = fitted_twin(job, sweep.twins) if sweep and not is_fitted else None
    if sweep:
        keras.backend.clear_session()
        run.check_writable(replace=True)  # before the lock's file is put there
    # Whatever else can be refused is tried here, before a folder is made.
    fitter = fitter_for(job) if check_workers_match(job, fitting=not (is_fitted or twin)) else None
    with run.locked():
        run.check_writable(replace=resume or overwrite)
        target = begun or run.begin(job.config, job.facts)
        _announce(job)
        network = features = None
        if fitter:
            announce_unread(job, fitter.encoding.text)
            if hints := advice(config, job):
                say(hints)
            fitted = fit_into(target, fitter, sweep.store if sweep else None)
            # A stored network is used, so that a resumed run and `calibrate` get the very same one.
            network, features = None if fitter.needs_reload else fitted.network, fitted.features
            del fitter, fitted
        elif twin:
            copy_fit(twin, target)
        files.remove(target.stages)
        network = network or Network.stored(target, job.config.body)
        result = finish(job, network, target.out_of_fold(), features)
        publish_first(target, job, result, export=sweep is None or sweep.export)


def _announce(job: Job) -> None:
    from keras_selcurr.models.placement import devices
    from keras_selcurr.training.devices import warn_of_unused_gpu

    warn_of_unused_gpu()
    say(describe_plan(job.config, job.facts, reader_of(job.facts).describe(), devices()))
    if job.config.max_risk:
        announce_risks(job)


def _confirm_finished(run: RunFolder) -> None:
    record = RunFolder.finished(run.path).record()
    if record.threshold is None:
        raise NotCertifiedError(record.reason)
    say(f"{run.path} has already finished.")
