"""Store a result in its run. All that depends on the threshold is written as one change."""

import contextlib
import shlex
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from keras_selcurr import files
from keras_selcurr.data.job import Job
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.score_files import read_difficulty
from keras_selcurr.deploy import write_export
from keras_selcurr.deploy.folder import can_recut, recut
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.models.network import Network, column_kinds
from keras_selcurr.report.views import collect_gallery, doubtful_labels, run_view
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.damage import reading, seal
from keras_selcurr.runs.folder import DISPENSABLE, RunFolder
from keras_selcurr.runs.migrations import FORMAT
from keras_selcurr.runs.records import DataRecord, Provenance, RunRecord
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.records import Metrics, RiskOption
from keras_selcurr.selection.risk_options import risk_options, with_coverage
from keras_selcurr.selection.rules.certificate import repeated_input
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.workflows.audit import training_doubts
from keras_selcurr.workflows.guesses import without_guesses
from keras_selcurr.workflows.importance import column_importances
from keras_selcurr.workflows.thresholds import Result

_PACKAGES = ("keras-selcurr", "tensorflow", "keras", "keras-hub", "numpy", "scikit-learn")


def publish(
    run: RunFolder,
    result: Result,
    provenance: Provenance,
    calibration: Metrics | None = None,
    export: bool = True,
) -> None:
    """Store the predictions, the SavedModel, the report and metrics.json, as one change."""
    from keras_selcurr.report.pages import run_page  # Matplotlib is slow to import

    config, facts, model = run.config(), run.facts(), result.model
    test = model.ranked(result.test.unspent()) if result.test else None
    held_out = result.calibration or result.validation
    goal = model.rule.goal or config.goal
    data = DataRecord(examples=facts.examples, fingerprint=files.digest(facts.fingerprints))
    record = RunRecord(
        format=FORMAT,
        method=config.method,
        body=config.body,
        columns=column_kinds(config, facts),
        time_column=config.data.column_for("time"),
        group_column=config.data.group_column
        if held_out and held_out.hashes.groups.any()
        else None,
        views=run.views(),
        **model.record().as_json(),
        **provenance.as_json(),
        reason=result.refusal,
        calibration=calibration,
        validation=model.measure(result.validation),
        test=model.measure(result.test),
        data=data.updated(extra=facts.extra) if facts.extra else data,
        targets=_targets(result, goal, test),
        repeated_input=repeated_input(held_out) if held_out else None,
    )
    if unaided := without_guesses(run.unaided(), result, goal):
        record = record.updated(without_guesses=unaided)
    page = run_page(run_view(run, record, test, record.test))
    is_shipped = export and model.rule.threshold is not None
    is_recut = is_shipped and _can_recut(run, model)
    with run.update() as staged:
        for split in ("validation", "test", "calibration"):
            if (predictions := getattr(result, split)) is not None:
                arrays = model.ranked(predictions).arrays()
                files.write_arrays(staged.predictions_file(split), arrays)
        if is_recut:
            recut(run.saved_model, staged.saved_model, model.record())
        elif is_shipped:
            write_export(model, staged.saved_model)
        if is_shipped:
            seal(staged.saved_model, staged.export_checksums)
        files.write_text(staged.report_file, page)
        staged.write_record(record, model.gate)


def _targets(result: Result, goal: Goal, test: Predictions | None) -> list[RiskOption]:
    if (held_out := result.calibration or result.validation) is None:
        return []
    held_out = result.model.ranked(held_out)
    return with_coverage(risk_options(held_out, goal, result.model.rule), test or held_out.sample())


def _can_recut(run: RunFolder, model: SelectiveModel[Network]) -> bool:
    """Return whether the run has a whole SavedModel that only needs a new cut."""
    with contextlib.suppress(InputError):
        is_whole = run.metrics_file.exists() and run.verify_export()
        return is_whole and can_recut(run.saved_model, model.record())
    return False


def publish_first(run: RunFolder, job: Job, result: Result, export: bool = True) -> None:
    """Publish a new run, with what later commands must know of data that may be gone."""
    splits, preview = job.splits, reader_of(job.facts).shown
    gallery, difficulty = {}, _difficulty(run, job)
    if result.test:
        gallery = collect_gallery(preview, splits.test, result.test, splits.train, difficulty)
    if doubted := training_doubts(job, run.out_of_fold()):
        gallery["doubtful"] = doubtful_labels(preview, splits.train, job.facts.classes, *doubted)
    if importances := column_importances(job, result):
        gallery["columns"] = importances
    files.write_arrays(run.trained_file, job.data.trained.arrays())
    files.write_text(run.gallery_file, files.to_json(gallery))
    if result.refusal:
        kept = f"The model is kept in {run.quoted}, and calibrate can give it another target."
        if aside := run.aside():
            kept = (
                f"The earlier run in {run.home} stays in use. The new model is kept in "
                f"{shlex.quote(str(aside))}, and calibrate can give it another target."
            )
        result = replace(result, refusal=f"{result.refusal} {kept}")
        run.remove_export()  # of an earlier result
    publish(run, result, provenance(run, result.model.predictor), export=export)
    if result.refusal:
        raise NotCertifiedError(result.refusal)


def provenance(run: RunFolder, network: Network) -> Provenance:
    from keras_selcurr.models.placement import devices
    from keras_selcurr.training.fit import speed_of

    versions = {name: version(name) for name in _PACKAGES}
    found = Provenance(versions=versions, devices=devices(), workers=cluster().workers)
    return found.updated(speed=vars(speed_of(network))) if run.cost_file.exists() else found


def _difficulty(run: RunFolder, job: Job) -> np.ndarray | None:
    if not run.difficulty_file.exists():
        return None
    train = job.splits.train
    with reading(run.difficulty_file, DISPENSABLE):
        labels = train.label_names(job.facts.classes)
        return read_difficulty(run.difficulty_file, list(train.names), labels).difficulty
