"""load → split → score difficulty → fit → choose selector → set threshold → evaluate → export."""

from keras_selcurr import files
from keras_selcurr.config.schema import Config
from keras_selcurr.data.prepare import Job, prepare
from keras_selcurr.difficulty.scoring import Scorer
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.progress import say
from keras_selcurr.report.text import describe_plan
from keras_selcurr.runs.difficulty_file import write_difficulty
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.store import Store
from keras_selcurr.serving.encoder import Encoder
from keras_selcurr.serving.network import Network
from keras_selcurr.training.devices import devices
from keras_selcurr.training.fit import fit
from keras_selcurr.training.inputs import model_inputs
from keras_selcurr.workflows.conclude import conclude


def train(
    config: Config,
    run: RunFolder,
    resume: bool = False,
    overwrite: bool = False,
    shared: Store | None = None,
) -> None:
    """Each stage stores its result, and is passed over when that is there."""
    run.check_writable(replace=resume or overwrite)
    job = prepare(config)
    resuming = resume and run.is_run and run.config_file.exists()
    if resuming:
        _check_same(run, job)
        if run.metrics_file.exists():
            _confirm_finished(run)
            return
    # Whatever else can be refused is tried here, before an earlier run is touched.
    encoder, scorer = Encoder.untrained(job.config, job.facts), Scorer(job)
    with run.locked():
        run.check_writable(replace=resume or overwrite)
        if not resuming:
            run.begin(job.config, job.facts)
        say(describe_plan(job.config, job.facts, devices()))
        if not run.model_file.exists():
            _score_and_fit(job, encoder, scorer, run, shared or Store(run.stages))
        del encoder, scorer
        files.remove(run.stages)
        conclude(run, job, Network.of_run(run, job.config.body))


def _score_and_fit(
    job: Job, encoder: Encoder, scorer: Scorer, run: RunFolder, store: Store
) -> None:
    examples = job.splits.train
    inputs, feature_seconds = model_inputs(job, encoder, store)
    scores = scorer.score(inputs, store)
    if scores.difficulty is not None:
        labels = examples.label_names(job.facts.classes)
        write_difficulty(run.difficulty_file, examples.names.tolist(), labels, scores)
    checkpoint = run.stages / "checkpoint.npz"
    model, history = fit(job, inputs, scores, checkpoint, "Training", run.write_history)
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


def _check_same(run: RunFolder, job: Job) -> None:
    was, now = run.facts().fingerprints, job.facts.fingerprints
    stored = run.config().flat()
    changes = [
        f"{key} was {stored[key]}, and is now {value}"
        for key, value in job.config.flat().items()
        # The data may have moved: its content is what has to be the same.
        if value != stored[key] and key not in ("data.source", "data.test_source")
    ]
    changes += [
        f"the {split} data differs ({run.facts().examples.get(split, 0):,} examples then, "
        f"{job.facts.examples[split]:,} now)"
        for split in now
        if was.get(split) != now[split]
    ]
    if changes:
        raise InputError(
            f"--resume needs the settings and the data that {run.path} began with, but "
            f"{'; '.join(changes)}. Restore them, or start afresh with --overwrite."
        )


def _confirm_finished(run: RunFolder) -> None:
    metrics = RunFolder.finished(run.path).metrics()
    if metrics["threshold"] is None:
        raise NotCertifiedError(metrics["reason"])
    say(f"{run.path} has already finished.")
