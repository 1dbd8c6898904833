"""Train one network, from its checkpoint if there is one."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_selcurr import forecast
from keras_selcurr.config.resolved import Resolved
from keras_selcurr.curricula.batches import Batches
from keras_selcurr.data.job import Job
from keras_selcurr.inputs.base import Input
from keras_selcurr.predictors.network import Network, pretrained_encoder
from keras_selcurr.progress import Progress, warn
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.folder import History
from keras_selcurr.signals import on_stop
from keras_selcurr.speed.noise import own_noise
from keras_selcurr.training import devices, hardware
from keras_selcurr.training.averaging import WeightAverage
from keras_selcurr.training.checkpoint import Checkpoint
from keras_selcurr.training.confidence import class_smoothing
from keras_selcurr.training.feeds import (
    TrainingFeed,
    ValidationFeed,
    build_curriculum,
    easy_examples,
)
from keras_selcurr.training.inputs import Inputs
from keras_selcurr.training.monitor import STEP_PASSES, Monitor
from keras_selcurr.training.optimizers import build_optimizer
from keras_selcurr.training.trainer import build_trainer


def new_network(job: Job, reader: Input, frozen_body: keras.Model | None = None) -> Network:
    """Untrained, on the devices that will train it. This fetches any pretrained weights."""
    if job.config.model.frozen and frozen_body is None:
        frozen_body = pretrained_encoder(job.config, reader).body
    with devices.strategy().scope():
        return Network.untrained(job.config, reader, frozen_body)


def speed_of(config: Resolved, reader: Input) -> hardware.Choices:
    return hardware.choose(config.speed, config.body, config.model.frozen or reader.needs_float32)


def fit(
    job: Job,
    network: Network,
    inputs: Inputs,
    scores: Scores,
    checkpoint_file: Path | None = None,
    on_epoch: Callable[[History], None] = lambda _: None,
    stage: str = "Training",
    on_scores: Callable[[Scores], None] = lambda _: None,
) -> History:
    """`on_scores` gets each example's difficulty, where the objective has learnt it."""
    config, train, objective = job.config, job.splits.train, network.objective
    steps, tuned, augmented = job.steps, config.speed.tuned_layers, config.augmentation.is_on
    batches, easy = _batches(job, inputs.train, scores.difficulty)
    feed = functools.partial(
        TrainingFeed, batches, objective, config.augmentation, steps, easy, features=scores.features
    )
    per_epoch, validation = len(batches), {}
    if inputs.validation is not None:
        labels = job.splits.validation.labels
        held_out = ValidationFeed(
            inputs.validation, labels, objective, config.batch_size, augmented
        )
        validation = {
            "validation_data": devices.prefetched(held_out),
            "validation_steps": len(held_out),
        }
    smoothing = class_smoothing(config.smoothing, train, objective.classes, scores.model_confidence)
    with devices.strategy().scope():
        trainer = build_trainer(network, config.model.frozen, augmented, tuned)
        losses = objective.losses(smoothing, len(train))
        optimizer = build_optimizer(config.training, steps, per_epoch, tuned)
        trainer.compile(optimizer, losses.loss, losses.loss_weights, losses.metrics)
        trainer.build_from(feed()[0])
        average = WeightAverage(trainer, steps, config.training.averaging)
        # A model's variables include the states of its dropout layers.
        state = [*trainer.variables, *optimizer.variables, *losses.state, *average.sums]
        checkpoint = Checkpoint(checkpoint_file, state)
        position = checkpoint.restore()
    forecast.spare(position.step * STEP_PASSES * config.batch_size)
    with (
        hardware.applied(speed_of(config, network.reader), network.classifier),
        own_noise(trainer),
        Progress(stage, steps, position.step) as progress,
    ):
        monitor = Monitor(position, steps, batches, checkpoint, progress, average.after, on_epoch)
        with on_stop(monitor.stop_soon):
            while position.step < steps:
                # A checkpoint from within an epoch takes one call to finish that epoch.
                begun = position.step % per_epoch
                trainer.fit(
                    devices.prefetched(feed(first_step=position.step)),
                    steps_per_epoch=per_epoch - begun,
                    epochs=1 if begun else math.ceil((steps - position.step) / per_epoch),
                    callbacks=[monitor],
                    shuffle=False,
                    verbose=0,
                    **validation,
                )
    if losses.scores:
        on_scores(losses.scores())
    return position.history


def _batches(job: Job, x: Any, difficulty: np.ndarray | None) -> tuple[Batches, np.ndarray | None]:
    """The curriculum, and where g is taught, which examples are easy."""
    config, labels, steps = job.config, job.splits.train.labels, job.steps
    uniform = Batches(x, labels, batch_size=config.batch_size, seed=config.seed)
    is_cut_short = steps == config.training.max_steps
    batches = build_curriculum(
        config.curriculum, uniform, difficulty, config.coverage, steps, is_cut_short
    )
    if (reached := batches.share_in_play(steps - 1)) < 1:
        warn(
            f"The run ends after {steps:,} steps with only {reached:.1%} of the training data in "
            "play. Train for longer, or lower curriculum.step_length or curriculum.mask_epochs."
        )
    if difficulty is None or not config.objective.teaching:
        return batches, None
    within = labels if config.curriculum.balanced else None
    return batches, easy_examples(difficulty, within, config.coverage, config.seed)
