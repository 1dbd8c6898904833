"""The scores that a config needs, each computed once."""

import numpy as np

from keras_selcurr import forecast
from keras_selcurr.config.bodies import is_dinov2
from keras_selcurr.config.presets import HUMAN, MODEL
from keras_selcurr.data.job import Job
from keras_selcurr.difficulty.mcd import mcd_difficulty
from keras_selcurr.difficulty.reference import reference_key, reference_outputs
from keras_selcurr.difficulty.transfer import transfer_difficulty
from keras_selcurr.inputs import input_of
from keras_selcurr.predictors.encoder import Encoder
from keras_selcurr.predictors.frozen import frozen_features
from keras_selcurr.predictors.network import Network, pretrained_encoder
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.store import Store
from keras_selcurr.training.confidence import human_confidence
from keras_selcurr.training.inputs import Inputs


class Scorer:
    """Making one fetches any weights, so mistakes show early."""

    def __init__(self, job: Job) -> None:
        config = job.config
        self.job, self.given, self.kind = job, job.given, config.scored_by
        self._transfer: Encoder | None = None
        if self.kind == "transfer" and (body := config.difficulty.transfer_body):
            frozen = {
                "body": body,
                "model.pretrained": True,
                "model.min_side": max(config.model.min_side or 0, 224 if is_dinov2(body) else 128),
            }
            other = config.updated(frozen)
            reader = input_of(job.facts).fetched(other.body, other.model.max_tokens)
            self._transfer = pretrained_encoder(other, reader)

    def score(self, network: Network, inputs: Inputs, store: Store) -> Scores:
        job, train = self.job, self.job.splits.train
        difficulty, confidence, stages = self.given.difficulty, self.given.model_confidence, []
        smoothed = job.config.smoothing.kind == MODEL and confidence is None
        if smoothed or self.kind in ("mcd", MODEL):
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
        elif self._transfer:
            prepared = self._transfer.reader.prepared(train.inputs)
            with forecast.following(None):  # this body's speed is not that of the run's
                (encoded,) = frozen_features(self._transfer, [prepared], "Computing features")
            stages.append({"seconds": np.array(encoded.seconds)})
            difficulty = transfer_difficulty(encoded.features, train.labels)
        elif self.kind == "transfer":  # vectors are features already
            difficulty = transfer_difficulty(train.inputs[:], train.labels)
        elif self.kind == HUMAN:
            assert train.votes is not None
            difficulty = 1 - human_confidence(train.votes)
        elif difficulty is None and confidence is not None:
            difficulty = 1 - confidence
        return Scores(difficulty, confidence, sum(float(stage["seconds"]) for stage in stages))
