"""Store a result in its run. All that depends on the threshold is written as one change."""

import contextlib
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from keras_selcurr import files
from keras_selcurr.commands.opening import loaded
from keras_selcurr.config.cluster import cluster
from keras_selcurr.data.job import Job
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.export import cut, write_export
from keras_selcurr.inputs import input_of
from keras_selcurr.pipeline.auditing import training_doubts
from keras_selcurr.pipeline.result import Result
from keras_selcurr.report.gallery import collect_gallery, doubtful_labels
from keras_selcurr.report.views import run_view
from keras_selcurr.runs.damage import reading, seal
from keras_selcurr.runs.difficulty_file import read_difficulty
from keras_selcurr.runs.facts import FORMAT
from keras_selcurr.runs.folder import DISPENSABLE, RunFolder
from keras_selcurr.runs.predictions_file import write_predictions
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.repeats import repeated_input
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.selection.targets import Target, targets, with_coverage

_PACKAGES = ("keras-selcurr", "tensorflow", "keras", "keras-hub", "numpy", "scikit-learn")


def publish(run: RunFolder, result: Result, notes: dict[str, Any], export: bool = True) -> None:
    """`notes` go into metrics.json as they are."""
    from keras_selcurr.report.pages import run_page  # Matplotlib is slow to import

    config, facts, model = run.config(), run.facts(), result.model
    splits = {"validation": result.validation, "test": result.test}
    metrics = {
        "format": FORMAT,
        "method": config.method,
        "body": config.body,
        **model.about(),
        "reason": result.refusal,
        "calibration": None,
        **{name: model.measure(predictions) for name, predictions in splits.items()},
        "data": {"examples": facts.examples, "fingerprint": files.digest(facts.fingerprints)}
        | ({"extra": facts.extra.model_dump()} if facts.extra else {}),
        **notes,
    }
    test = result.test.unspent().by(model.selector) if result.test else None
    metrics["targets"] = _targets(result, model.rule.goal or config.goal, test)
    held_out = result.calibration or result.validation
    metrics["repeated_input"] = repeated_input(held_out) if held_out else None
    page = run_page(run_view(run, metrics, test, metrics["test"]))
    is_shipped = export and model.rule.threshold is not None
    is_recut = is_shipped and _can_recut(run, model)
    model = loaded(model) if is_shipped and not is_recut else model
    with run.update() as staged:
        for name, predictions in (splits | {"calibration": result.calibration}).items():
            if predictions is not None:
                write_predictions(staged.predictions_file(name), predictions.by(model.selector))
        if is_recut:
            cut.recut(run.saved_model, staged.saved_model, model)
        elif is_shipped:
            write_export(model, staged.saved_model)
        if is_shipped:
            seal(staged.saved_model, staged.export_checksums)
        files.write_text(staged.report_file, page)
        files.write_text(staged.metrics_file, files.to_json(metrics))


def _targets(result: Result, goal: Goal, test: Predictions | None) -> list[Target]:
    if (held_out := result.calibration or result.validation) is None:
        return []
    held_out = held_out.by(result.model.selector)
    return with_coverage(targets(held_out, goal, result.model.rule), test or held_out.sample())


def _can_recut(run: RunFolder, model: SelectiveModel) -> bool:
    """A finished run's SavedModel is of the same network. One that is damaged is written anew."""
    with contextlib.suppress(InputError):
        is_whole = run.metrics_file.exists() and run.verify_export()
        return is_whole and cut.can_recut(run.saved_model, model)
    return False


def publish_first(
    run: RunFolder, job: Job, result: Result, notes: dict[str, Any], export: bool = True
) -> None:
    """With what later commands must know of the data, which they may no longer have."""
    assert result.test is not None
    splits, preview = job.splits, input_of(job.facts).preview
    gallery = collect_gallery(
        preview, splits.test, result.test, splits.train, _difficulty(run, job)
    )
    if doubted := training_doubts(job, run.out_of_fold()):
        gallery["doubtful"] = doubtful_labels(preview, splits.train, job.facts.classes, *doubted)
    files.write_arrays(run.trained_file, vars(job.data.trained))
    files.write_text(run.gallery_file, files.to_json(gallery))
    if gate := result.model.gate:
        files.write_arrays(run.gate_file, gate.arrays())
    if result.refusal:
        kept = f"The model is kept: set its threshold with calibrate {run.quoted}."
        result = replace(result, refusal=f"{result.refusal} {kept}")
        files.remove(run.saved_model)  # of an earlier result
    publish(run, result, notes, export)
    if result.refusal:
        raise NotCertifiedError(result.refusal)


def provenance() -> dict[str, Any]:
    from keras_selcurr.training.devices import devices

    versions = {name: version(name) for name in _PACKAGES}
    return {"versions": versions, "devices": devices(), "workers": cluster().workers}


def _difficulty(run: RunFolder, job: Job) -> np.ndarray | None:
    if not run.difficulty_file.exists():
        return None
    train = job.splits.train
    with reading(run.difficulty_file, DISPENSABLE):
        labels = train.label_names(job.facts.classes)
        return read_difficulty(run.difficulty_file, list(train.names), labels).difficulty
