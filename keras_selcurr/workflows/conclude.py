"""From a trained network to a finished run."""

import dataclasses
from importlib.metadata import version

import numpy as np

from keras_selcurr import files
from keras_selcurr.config.cluster import cluster
from keras_selcurr.data.prepare import Job
from keras_selcurr.errors import NotCertifiedError, diverged
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.difficulty_file import read_difficulty
from keras_selcurr.runs.folder import DISPENSABLE, RunFolder
from keras_selcurr.runs.store import Store
from keras_selcurr.serving.network import Network, Outputs
from keras_selcurr.stats.decision import Decision, Goal, choose_selector, decide
from keras_selcurr.stats.eligibility import Marks, calibration_roles
from keras_selcurr.stats.tuning import tune
from keras_selcurr.training import speed
from keras_selcurr.training.devices import devices
from keras_selcurr.training.inputs import frozen_features
from keras_selcurr.workflows.gallery import collect_gallery
from keras_selcurr.workflows.publish import Outcome, publish

_PACKAGES = ("keras-selcurr", "tensorflow", "keras", "keras-hub", "numpy", "scikit-learn")
_STAGES = {"validation": "Validating", "test": "Testing"}


def conclude(
    run: RunFolder, job: Job, network: Network, shared: Store | None = None, export: bool = True
) -> None:
    """`shared` holds a sweep's frozen features."""
    config, splits = job.config, job.splits
    roles = job.data.validation_rows
    outputs = _outputs(job, network, "validation", shared)
    tuning = tune(outputs.logits[roles["tune"]], splits.validation.labels[roles["tune"]])
    validation = network.predictions(splits.validation, outputs, tuning).with_rows(**roles)
    selector = choose_selector(validation, config.selector)
    goal, refusal = Goal(config.coverage, config.max_risk, config.delta), None
    try:
        decision = decide(validation.ranked_by(validation.scores[selector]), selector, goal)
    except NotCertifiedError as error:
        decision = Decision(selector, None)
        refusal = f"{error} The model is kept: set its threshold with calibrate {run.quoted}."
        files.remove(run.saved_model)  # of an earlier conclusion

    test = network.predictions(splits.test, _outputs(job, network, "test", shared), tuning)
    # For anyone who gives the test file to calibrate --predictions.
    marks, used = splits.test.marks(), job.data.trained + Marks.of(roles).take(roles["tune"])
    test = test.with_rows(**vars(marks), **calibration_roles(marks, splits.test.groups, used))
    difficulty = None
    if run.difficulty_file.exists():
        labels = splits.train.label_names(job.facts.classes)
        with reading(run.difficulty_file, DISPENSABLE):
            scores = read_difficulty(run.difficulty_file, list(splits.train.names), labels)
        difficulty = scores.difficulty
    gallery = collect_gallery(splits.test, test, splits.train, difficulty)
    files.write_arrays(run.trained_file, vars(job.data.trained))
    files.write_text(run.gallery_file, files.to_json(gallery))
    notes = {"reason": refusal, **provenance()}
    if run.cost_file.exists():  # an imported run was trained elsewhere
        notes["speed"] = dataclasses.asdict(speed.choose(config))
    outcome = Outcome(tuning, decision, validation, test, notes)
    publish(run, network if export else None, outcome)
    if refusal:
        raise NotCertifiedError(refusal)


def provenance() -> dict[str, object]:
    versions = {name: version(name) for name in _PACKAGES}
    return {"versions": versions, "devices": devices(), "workers": cluster().workers}


def _outputs(job: Job, network: Network, split: str, shared: Store | None) -> Outputs:
    if shared and job.config.model.frozen:
        features = frozen_features(job, network.encoder, split, shared)["features"]
        outputs = network.outputs_of(np.array_split(features, 1 + len(features) // 128))
    else:
        outputs = network.outputs(getattr(job.splits, split), _STAGES[split])
    if not outputs.are_finite:
        raise diverged("The trained model's outputs are NaN or infinite")
    return outputs
