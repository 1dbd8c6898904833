"""What the curriculum, the augmentation and MCD cost.

The first two are timed by themselves, since the difference of two steps' times is mostly noise.
"""

import itertools
from functools import partial

import numpy as np
from common import contestants
from common.rounds import Report, race, show

ROUNDS = 5


def batches(report: Report) -> None:
    """Seconds an example: drawn from 45,000 by the curriculum, and rotated, shifted and flipped."""
    contestants.start_ours()
    import tensorflow as tf

    from keras_selcurr.models.speed.layers import Warp
    from keras_selcurr.training.curricula import Batches
    from keras_selcurr.training.feeds import TrainingFeed, build_curriculum
    from keras_selcurr.training.objectives.base import build_objective

    job = contestants.image_job({"body": "cnn", "augmentation.rotation": 15}, 45_000)
    train, steps = job.splits.train, itertools.count(1000)
    difficulty = np.random.default_rng(0).random(len(train))
    config, objective = job.config, build_objective(job.config, len(job.facts.classes))
    uniform = Batches(train.inputs, train.labels, batch_size=config.batch_size)
    curriculum = build_curriculum(
        config.curriculum, uniform, difficulty, config.coverage, job.steps
    )
    feed = TrainingFeed(curriculum, objective, config.augmentation, job.steps)

    @tf.function(autograph=False)
    def augment(x: dict[str, tf.Tensor]) -> tf.Tensor:
        return Warp()(tf.cast(x["input"], tf.float32), x["transform"])

    while True:
        drawing = contestants.timed(lambda: feed[next(steps)], 100)
        augmenting = contestants.timed(partial(augment, feed[0][0]), 100)
        report(np.array([drawing, augmenting]) / job.config.batch_size)


def mcd_seconds() -> np.ndarray:
    """Ten classes of rectified features, whose variance falls off as a trained body's does."""
    from keras_selcurr.training.mcd import mcd_difficulty

    random, labels = np.random.default_rng(0), np.arange(50_000) % 10
    spread = random.standard_t(5, (50_000, 512)) / np.sqrt(np.arange(1, 513))
    mixed = spread @ random.normal(size=(512, 512)) + random.normal(size=(10, 512))[labels]
    features = np.maximum(mixed, 0).astype(np.float32)
    return np.array([contestants.timed(lambda: mcd_difficulty(features, labels)) for _ in range(3)])


if __name__ == "__main__":
    step = partial(contestants.ours, {"body": "cnn"}, 512)
    seconds = race({"step": step, "batches": batches}, ROUNDS)
    show(
        "Curriculum and augmentation, % of a cnn step",
        100 * seconds["batches"].sum(1) / seconds["step"],
    )
    show("Images a second that the host can draw", 1 / seconds["batches"][:, 0], 0)
    show("MCD on 50,000 × 512, seconds", mcd_seconds(), 1)
