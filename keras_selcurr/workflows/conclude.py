"""From a trained network to a finished run."""

from importlib.metadata import version

from keras_selcurr import files
from keras_selcurr.data.examples import Examples
from keras_selcurr.data.prepare import Job
from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.runs.difficulty_file import read_difficulty
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.serving.network import Network, Outputs
from keras_selcurr.stats.decision import Decision, Goal, choose_selector, decide
from keras_selcurr.stats.tuning import divide, tune
from keras_selcurr.training.devices import devices
from keras_selcurr.training.monitor import diverged
from keras_selcurr.workflows.gallery import collect_gallery
from keras_selcurr.workflows.publish import Outcome, publish

_PACKAGES = ("keras-selcurr", "tensorflow", "keras", "keras-hub", "numpy", "scikit-learn")


def conclude(run: RunFolder, job: Job, network: Network) -> None:
    config, splits = job.config, job.splits
    roles = divide(splits.validation.groups, config.data.split_seed)
    outputs = _outputs(network, splits.validation, "Validating")
    tuning = tune(outputs.logits[roles["tune"]], splits.validation.labels[roles["tune"]])
    validation = network.predictions(splits.validation, outputs, tuning).with_rows(**roles)
    selector = choose_selector(validation, config.selector)
    goal, refusal = Goal(config.coverage, config.max_risk, config.delta), None
    try:
        decision = decide(validation.ranked_by(validation.scores[selector]), selector, goal)
    except NotCertifiedError as error:
        decision = Decision(selector, None)
        refusal = f"{error} The model is kept: set its threshold with calibrate {run.path}."

    test = network.predictions(splits.test, _outputs(network, splits.test, "Testing"), tuning)
    difficulty = None
    if run.difficulty_file.exists():
        labels = splits.train.label_names(job.facts.classes)
        difficulty = read_difficulty(
            run.difficulty_file, list(splits.train.names), labels
        ).difficulty
    gallery = collect_gallery(splits.test, test, splits.train, difficulty)
    files.write_arrays(run.trained_file, {"hashes": splits.train.hashes})
    files.write_text(run.gallery_file, files.to_json(gallery))
    outcome = Outcome(tuning, decision, validation, test, {"reason": refusal, **provenance()})
    publish(run, network, outcome)
    if refusal:
        raise NotCertifiedError(refusal)


def provenance() -> dict[str, object]:
    return {"versions": {name: version(name) for name in _PACKAGES}, "devices": devices()}


def _outputs(network: Network, examples: Examples, stage: str) -> Outputs:
    outputs = network.outputs(examples, stage)
    if not outputs.are_finite:
        raise diverged("The trained model's outputs are NaN or infinite")
    return outputs
