"""The scores that a config needs, each computed once."""

import dataclasses

from keras_selcurr.config.presets import HUMAN, MODEL
from keras_selcurr.config.schema import resolved
from keras_selcurr.data.prepare import Job
from keras_selcurr.difficulty.mcd import mcd_difficulty
from keras_selcurr.difficulty.reference import reference_key, reference_outputs
from keras_selcurr.difficulty.transfer import transfer_difficulty
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.store import Store
from keras_selcurr.serving.encoder import Encoder
from keras_selcurr.stats.confidence import human_confidence
from keras_selcurr.training.fit import Inputs
from keras_selcurr.training.inputs import frozen_features


class Scorer:
    """Making one fetches any weights, so mistakes show early."""

    def __init__(self, job: Job) -> None:
        config = job.config
        self.job, self.given, self.kind = job, job.given, config.scored_by
        if self.kind == "transfer":
            frozen = {
                "body": config.difficulty.transfer_body,
                "model.pretrained": True,
                "model.min_side": max(config.model.min_side or 0, 128),
            }
            self._transfer_job = dataclasses.replace(job, config=config.updated(frozen))
            self._transfer_encoder = Encoder.untrained(self._transfer_job.config, job.facts)

    def score(self, inputs: Inputs, store: Store) -> Scores:
        job, train = self.job, self.job.splits.train
        difficulty, confidence, stages = self.given.difficulty, self.given.model_confidence, []
        smoothed = job.config.smoothing.kind == MODEL and confidence is None
        if smoothed or self.kind in ("mcd", MODEL):
            stages.append(reference_outputs(job, inputs, store))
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
        elif self.kind == "transfer":
            features = frozen_features(self._transfer_job, self._transfer_encoder, "train", store)
            stages.append(features)
            difficulty = transfer_difficulty(features["features"], train.labels)
        elif self.kind == HUMAN:
            difficulty = 1 - human_confidence(resolved(train.votes))
        elif difficulty is None and confidence is not None:
            difficulty = 1 - confidence
        return Scores(difficulty, confidence, sum(float(stage["seconds"]) for stage in stages))
