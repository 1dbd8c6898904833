"""From a trained network to a finished run."""

import dataclasses
from importlib.metadata import version

import numpy as np

from keras_selcurr import files
from keras_selcurr.config.cluster import cluster
from keras_selcurr.data.prepare import Job
from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.runs.difficulty_file import read_difficulty
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.store import Store
from keras_selcurr.serving.network import Network, Outputs
from keras_selcurr.stats.decision import Decision, Goal, choose_selector, decide
from keras_selcurr.stats.tuning import divide, tune
from keras_selcurr.training import speed
from keras_selcurr.training.devices import devices
from keras_selcurr.training.inputs import frozen_features
from keras_selcurr.training.monitor import diverged
from keras_selcurr.workflows.gallery import collect_gallery
from keras_selcurr.workflows.publish import Outcome, publish

_PACKAGES = ("keras-selcurr", "tensorflow", "keras", "keras-hub", "numpy", "scikit-learn")
_STAGES = {"validation": "Validating", "test": "Testing"}


@dataclasses.dataclass(frozen=True)
class SweepPart:
    """What a run of a sweep shares with the others, and whether it writes its SavedModel."""

    store: Store
    export: bool = True


def conclude(run: RunFolder, job: Job, network: Network, sweep: SweepPart | None = None) -> None:
    config, splits = job.config, job.splits
    roles = divide(splits.validation.groups, config.data.split_seed)
    outputs = _outputs(job, network, "validation", sweep)
    tuning = tune(outputs.logits[roles["tune"]], splits.validation.labels[roles["tune"]])
    validation = network.predictions(splits.validation, outputs, tuning).with_rows(**roles)
    selector = choose_selector(validation, config.selector)
    goal, refusal = Goal(config.coverage, config.max_risk, config.delta), None
    try:
        decision = decide(validation.ranked_by(validation.scores[selector]), selector, goal)
    except NotCertifiedError as error:
        decision = Decision(selector, None)
        refusal = f"{error} The model is kept: set its threshold with calibrate {run.path}."

    test = network.predictions(splits.test, _outputs(job, network, "test", sweep), tuning)
    difficulty = None
    if run.difficulty_file.exists():
        labels = splits.train.label_names(job.facts.classes)
        difficulty = read_difficulty(
            run.difficulty_file, list(splits.train.names), labels
        ).difficulty
    gallery = collect_gallery(splits.test, test, splits.train, difficulty)
    files.write_arrays(run.trained_file, {"hashes": splits.train.hashes})
    files.write_text(run.gallery_file, files.to_json(gallery))
    notes = {"reason": refusal, **provenance()}
    if run.cost_file.exists():  # an imported run was trained elsewhere
        notes["speed"] = dataclasses.asdict(speed.choose(config))
    outcome = Outcome(tuning, decision, validation, test, notes)
    publish(run, network if sweep is None or sweep.export else None, outcome)
    if refusal:
        raise NotCertifiedError(refusal)


def provenance() -> dict[str, object]:
    versions = {name: version(name) for name in _PACKAGES}
    return {"versions": versions, "devices": devices(), "workers": cluster().workers}


def _outputs(job: Job, network: Network, split: str, sweep: SweepPart | None) -> Outputs:
    if sweep and job.config.model.frozen:
        features = frozen_features(job, network.encoder, split, sweep.store)["features"]
        outputs = network.outputs_of(np.array_split(features, 1 + len(features) // 128))
    else:
        outputs = network.outputs(getattr(job.splits, split), _STAGES[split])
    if not outputs.are_finite:
        raise diverged("The trained model's outputs are NaN or infinite")
    return outputs
