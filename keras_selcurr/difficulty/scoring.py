"""The scores that a config needs, each computed once."""

import numpy as np

from keras_selcurr import forecast
from keras_selcurr.config.bodies import is_dinov2
from keras_selcurr.config.presets import BY_REFERENCE, HUMAN, MODEL
from keras_selcurr.data.job import Job
from keras_selcurr.difficulty.mcd import mcd_difficulty, project
from keras_selcurr.difficulty.reference import reference_key, reference_outputs
from keras_selcurr.difficulty.transfer import transfer_difficulty
from keras_selcurr.inputs import input_of
from keras_selcurr.predictors.encoder import Encoder
from keras_selcurr.predictors.frozen import Encoded, frozen_features
from keras_selcurr.predictors.network import Network, pretrained_encoder
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.store import Store
from keras_selcurr.solving.ridge import Problem
from keras_selcurr.solving.solution import solve
from keras_selcurr.training.confidence import human_confidence
from keras_selcurr.training.inputs import Inputs


class Scorer:
    """Making one fetches any weights, so mistakes show early."""

    def __init__(self, job: Job) -> None:
        config = job.config
        self.job, self.given, self.kind = job, job.given, config.scored_by
        transfer = config.difficulty.transfer_body if self.kind == "transfer" else None
        teacher = config.objective.teacher if config.objective.distillation else None
        self._transfer = _frozen(job, transfer) if transfer else None
        self._teacher = _frozen(job, teacher) if teacher else None

    def score(self, network: Network, inputs: Inputs, store: Store) -> Scores:
        job, train = self.job, self.job.splits.train
        difficulty, confidence, stages = self.given.difficulty, self.given.model_confidence, []
        smoothed = job.config.smoothing.kind == MODEL and confidence is None
        if smoothed or self.kind in BY_REFERENCE:
            stages.append(reference_outputs(job, network, inputs, store))
            confidence = stages[0]["confidence"]
        if self.kind == "mcd":
            settings = (job.config.difficulty.dimensions, job.config.seed)
            stages.append(
                store.once(
                    "mcd",
                    reference_key(job),
                    lambda: {
                        "scores": mcd_difficulty(stages[0]["features"], train.labels, *settings)
                    },
                )
            )
            difficulty = stages[-1]["scores"]
        elif self.kind == "out-of-fold":
            classes = np.ones(len(job.facts.classes))
            problem = Problem(stages[0]["features"], train.labels, job.data.related, classes)
            solution = solve(problem, job.config.objective, job.config.seed)
            stages.append({"seconds": np.array(solution.seconds)})
            difficulty = 1 - solution.confidence
        elif self._transfer:
            encoded = _encoded(job, self._transfer)
            stages.append({"seconds": np.array(encoded.seconds)})
            difficulty = transfer_difficulty(encoded.features, train.labels)
        elif self.kind == "transfer":  # vectors are features already
            difficulty = transfer_difficulty(train.inputs[:], train.labels)
        elif self.kind == HUMAN:
            assert train.votes is not None
            difficulty = 1 - human_confidence(train.votes)
        elif difficulty is None and confidence is not None:
            difficulty = 1 - confidence
        seconds, lessons = sum(float(stage["seconds"]) for stage in stages), None
        if self._teacher:
            encoded = _encoded(job, self._teacher)
            lessons = _lessons(encoded.features, job.config.objective.distilled_features)
            seconds += encoded.seconds
        return Scores(difficulty, confidence, seconds, lessons)


def _frozen(job: Job, body: str) -> Encoder:
    side = max(job.config.model.min_side or 0, 224 if is_dinov2(body) else 128)
    other = job.config.updated({"body": body, "model.pretrained": True, "model.min_side": side})
    reader = input_of(job.facts).fetched(other.at_revision(body), other.model.max_tokens)
    return pretrained_encoder(other, reader)


def _encoded(job: Job, encoder: Encoder) -> Encoded:
    prepared = encoder.reader.prepared(job.splits.train.inputs)
    with forecast.following(None):  # this body's speed is not that of the run's
        return frozen_features(encoder, [prepared], "Computing features")[0]


def _lessons(features: np.ndarray, count: int) -> np.ndarray:
    """So many principal components, with a mean square of 1."""
    main = project(features, count)
    main = np.pad(main, ((0, 0), (0, count - main.shape[1])))
    return (main / (np.sqrt(np.mean(main**2)) or 1)).astype(np.float32)
