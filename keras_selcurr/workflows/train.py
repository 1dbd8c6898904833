"""load → split → score difficulty → fit → choose selector → set threshold → evaluate → export."""

import tempfile
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.config.schema import Config
from keras_selcurr.data.prepare import Job, prepare
from keras_selcurr.difficulty.scoring import Scorer
from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.progress import say
from keras_selcurr.report.text import describe_plan
from keras_selcurr.runs.difficulty_file import write_difficulty
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.store import Store
from keras_selcurr.serving.encoder import Encoder
from keras_selcurr.serving.network import Network
from keras_selcurr.training import workers
from keras_selcurr.training.devices import devices
from keras_selcurr.training.fit import fit
from keras_selcurr.training.inputs import model_inputs
from keras_selcurr.workflows.conclude import SweepPart, conclude
from keras_selcurr.workflows.sameness import agree, check_resumable

_CHECKPOINT = "checkpoint.npz"


def train(
    config: Config,
    run: RunFolder,
    resume: bool = False,
    overwrite: bool = False,
    sweep: SweepPart | None = None,
) -> None:
    """Each stage stores its result, and is passed over when that is there."""
    job = prepare(config)
    resuming = resume and run.is_run and run.config_file.exists()
    if resuming:
        check_resumable(run, job)
    # Whatever else can be refused is tried here, before an earlier run is touched.
    fitting = not (resuming and run.model_file.exists())
    parts = (Encoder.untrained(job.config, job.facts), Scorer(job)) if fitting else None
    agree(job, fitting)
    if resuming and run.metrics_file.exists():
        _confirm_finished(run)
        return
    if sweep:
        run.check_writable(replace=True)  # before the lock's file is put there
    with run.locked():
        run.check_writable(replace=resume or overwrite)
        if not resuming:
            run.begin(job.config, job.facts)
        say(describe_plan(job.config, job.facts, devices()))
        if parts:
            _score_and_fit(job, *parts, run, sweep.store if sweep else Store(run.stages))
        del parts
        files.remove(run.stages)
        conclude(run, job, Network.of_run(run, job.config.body), sweep)


def assist(config: Config) -> None:
    """The part of a worker other than the chief: the same steps, and nothing kept."""
    job = prepare(config)
    encoder, scorer = Encoder.untrained(job.config, job.facts), Scorer(job)
    if agree(job):
        with tempfile.TemporaryDirectory() as folder:
            stages = Path(folder)
            workers.copy_stages(stages)
            inputs, _ = model_inputs(job, encoder, Store(stages))
            scores = workers.chiefs_scores(scorer.score(inputs, Store(stages)))
            fit(job, inputs, scores, stages / _CHECKPOINT, "Training")


def _score_and_fit(
    job: Job, encoder: Encoder, scorer: Scorer, run: RunFolder, store: Store
) -> None:
    examples = job.splits.train
    workers.copy_stages(run.stages)
    inputs, feature_seconds = model_inputs(job, encoder, store)
    scores = workers.chiefs_scores(scorer.score(inputs, store))
    if scores.difficulty is not None:
        labels = examples.label_names(job.facts.classes)
        write_difficulty(run.difficulty_file, examples.names.tolist(), labels, scores)
    model, history = fit(
        job, inputs, scores, run.stages / _CHECKPOINT, "Training", run.write_history
    )
    run.write_history(history)
    fitting = feature_seconds + sum(row["seconds"] for row in history)
    cost = {"scoring_seconds": scores.seconds, "fitting_seconds": fitting}
    files.write_text(run.cost_file, files.to_json(cost))
    if encoder.tokenizer is not None:
        files.remove(run.tokenizer)
        with files.atomic(run.tokenizer) as folder:
            encoder.tokenizer.save(folder)
    with files.atomic(run.model_file) as file:
        model.save(file)


def _confirm_finished(run: RunFolder) -> None:
    metrics = RunFolder.finished(run.path).metrics()
    if metrics["threshold"] is None:
        raise NotCertifiedError(metrics["reason"])
    say(f"{run.path} has already finished.")
