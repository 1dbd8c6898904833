"""How hard each training example is, by a reference model, transfer or votes."""

import dataclasses
import time
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from keras_selcurr.arrays import Arrays, ceil_share
from keras_selcurr.data.job import NetworkJob, SplitInputs
from keras_selcurr.data.score_files import ExampleScores
from keras_selcurr.errors import diverged
from keras_selcurr.models.blend.fitting import fit_blend
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.models.encoder import BodyEncoder, frozen_features, pretrained_encoder
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.models.network import Network
from keras_selcurr.models.passes import Encoded
from keras_selcurr.runs import migrations
from keras_selcurr.runs.changes import Store
from keras_selcurr.runs.config.bodies import is_dinov2
from keras_selcurr.runs.config.objectives import RankedSettings
from keras_selcurr.runs.config.presets import BY_REFERENCE, HUMAN, METHODS, MODEL
from keras_selcurr.training.confidence import human_confidence
from keras_selcurr.training.fit import fit, new_network
from keras_selcurr.training.mcd import mcd_difficulty, project

_DEPENDS_ON = ("body", "batch_size", "seed", "model", "training", "augmentation", "speed")
_LANDMARKS = 1000


class Scorer:
    """Computes the scores that a config needs. Making one fetches any weights."""

    def __init__(self, job: NetworkJob) -> None:
        config = job.config
        self.job, self.given, self.kind = job, job.given, config.scored_by
        transfer = config.bodies.get("transfer")
        teacher = config.bodies.get("teacher")
        self._transfer = _frozen_encoder(job, transfer) if transfer else None
        self._teacher = _frozen_encoder(job, teacher) if teacher else None

    def score(self, network: Network, inputs: SplitInputs, store: Store) -> ExampleScores:
        job, train = self.job, self.job.splits.train
        difficulty, confidence, stages = self.given.difficulty, self.given.model_confidence, []
        smoothed = job.config.smoothing.kind == MODEL and confidence is None
        if smoothed or self.kind in BY_REFERENCE:
            stages.append(reference_outputs(job, network, inputs, store))
            confidence = stages[0]["confidence"]
        strata = job.target.strata(train.labels)
        if self.kind == "mcd":
            settings = (job.config.difficulty.dimensions, job.config.seed)
            stages.append(
                store.once(
                    "mcd",
                    reference_key(job),
                    lambda: {"scores": mcd_difficulty(stages[0]["features"], strata, *settings)},
                )
            )
            difficulty = stages[-1]["scores"]
        elif self.kind == "out-of-fold":
            began, classes = time.perf_counter(), len(job.facts.classes)
            related = job.data.related, train.copies
            problem = Problem(
                stages[0]["features"], train.labels, classes, *related, seed=job.config.seed
            )
            difficulty = 1 - fit_blend(problem).suspects["confidence"]
            stages.append({"seconds": np.array(time.perf_counter() - began)})
        elif self._transfer:
            encoded = _encoded(job, self._transfer)
            stages.append({"seconds": np.array(encoded.seconds)})
            difficulty = transfer_difficulty(encoded.features, strata)
        elif self.kind == "transfer":  # columns are features already
            cells = network.encoding.prepared(train.inputs)[:]
            is_plain = job.facts.features and not job.facts.features.has_gaps
            if (space := network.encoding.space) and not is_plain:
                cells = space.smooth(cells)
            difficulty = transfer_difficulty(cells, strata)
        elif self.kind == HUMAN:
            assert train.votes is not None
            difficulty = 1 - human_confidence(train.votes)
        elif difficulty is None and confidence is not None:
            difficulty = 1 - confidence
        seconds, targets = sum(float(stage["seconds"]) for stage in stages), None
        if self._teacher and isinstance(objective := job.config.objective, RankedSettings):
            encoded = _encoded(job, self._teacher)
            targets = _teacher_targets(encoded.features, objective.distilled_features)
            seconds += encoded.seconds
        return ExampleScores(difficulty, confidence, seconds, targets)


def _frozen_encoder(job: NetworkJob, body: str) -> BodyEncoder:
    side = max(job.config.model.min_side or 0, 224 if is_dinov2(body) else 128)
    model = {"model.pretrained": True, "model.frozen": True, "model.min_side": side}
    model["inference.flips"] = False
    other = job.config.updated({"body": body} | model)
    encoding = encoding_of(job.facts).fetched(other)
    return pretrained_encoder(other, encoding)


def _encoded(job: NetworkJob, encoder: BodyEncoder) -> Encoded:
    prepared = encoder.encoding.prepared(job.splits.train.inputs)
    return frozen_features(encoder, [prepared], "Computing features")[0]


def _teacher_targets(features: np.ndarray, count: int) -> np.ndarray:
    """Return `count` principal components of a teacher's features, with a mean square of 1."""
    main = project(features, count)
    main = np.pad(main, ((0, 0), (0, count - main.shape[1])))
    return (main / (np.sqrt(np.mean(main**2)) or 1)).astype(np.float32)


def reference_job(job: NetworkJob) -> NetworkJob:
    """Return the job with the same body and recipe, but plain and with fewer steps."""
    config = job.config
    plain: dict[str, Any] = {
        "selector": "auto",
        "model.head": "paper",
        "objective.entropy": 0,
        "objective.teaching": 0,
        "objective.distillation": 0,
        "curriculum.delay": 0,
        "training.averaging": 0,
        "inference.flips": False,
        "training.max_steps": ceil_share(job.steps, config.difficulty.reference_share),
    }
    return dataclasses.replace(job, config=config.updated(METHODS["plain"] | plain))


def reference_key(job: NetworkJob) -> Any:
    """Return all that the reference model's outputs depend on, so not the method or coverage."""
    config = reference_job(job).config
    settings = config.model_dump(mode="json", include=set(_DEPENDS_ON))
    settings["body"] = config.at_revision(config.body)
    rest = [config.objective.class_weights, config.difficulty.dimensions]
    return migrations.stage_inputs(
        settings, rest, job.facts.model_copy(update={"header": []}).stored()
    )


def reference_outputs(job: NetworkJob, like: Network, inputs: SplitInputs, store: Store) -> Arrays:
    """Train the reference model, and return its `features` and each label's `confidence`.

    It reads its inputs as `like` does, and shares its body if that is frozen.
    """
    key = reference_key(job)
    checkpoint = store.file("checkpoint", key)

    def compute() -> Arrays:
        target = job.target
        plain, frozen, features = reference_job(job), job.config.model.frozen, inputs.train
        network = new_network(plain, like.encoding, like.body if frozen else None)
        history = fit(
            plain,
            network,
            SplitInputs(features),
            ExampleScores(),
            checkpoint,
            stage="Reference model",
        )
        if not frozen:
            features = network.encoder.encode(features, "Scoring examples")
        starts = range(0, len(features), size := network.head.batch_size)
        parts = [network.head.outputs(features[at : at + size]).logits for at in starts]
        logits = np.concatenate(parts).astype(np.float64)
        if not np.isfinite(logits).all():
            raise diverged("The reference model's outputs are not finite")
        return {
            "features": project(features, job.config.difficulty.dimensions).astype(np.float32),
            "confidence": target.chance(target.probabilities(logits), job.splits.train.labels),
            "seconds": np.array(sum(row["seconds"] for row in history)),
        }

    outputs = store.once("reference", key, compute)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return outputs


def transfer_difficulty(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return one minus each label's probability, by a classifier on pretrained features.

    It has an RBF kernel as in Hacohen and Weinshall, whose exact SVM would take quadratic time.
    """
    kernel = Nystroem(n_components=min(_LANDMARKS, len(features)), random_state=0)
    classifier = make_pipeline(StandardScaler(), kernel, LogisticRegression(C=10, max_iter=500))
    probabilities = classifier.fit(features, labels).predict_proba(features)
    own = np.searchsorted(classifier.classes_, labels)
    return 1 - probabilities[np.arange(len(labels)), own].astype(np.float64)
