"""Train one network, from its checkpoint if there is one."""

import functools
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.data.job import NetworkJob, SplitInputs
from keras_selcurr.data.score_files import ExampleScores
from keras_selcurr.environment import on_stop
from keras_selcurr.models.encoder import pretrained_encoder
from keras_selcurr.models.encodings import Encoding
from keras_selcurr.models.network import Network
from keras_selcurr.models.speed.fit_hooks import own_noise
from keras_selcurr.models.speed.layers import ByLength, TrimPadding, Warp
from keras_selcurr.models.speed.trainer import QuickTrainer, Trainer
from keras_selcurr.progress import Progress, warn
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.folder import History
from keras_selcurr.training import devices
from keras_selcurr.training.confidence import class_smoothing
from keras_selcurr.training.curricula import Batches
from keras_selcurr.training.feeds import (
    TrainingFeed,
    ValidationFeed,
    build_curriculum,
    easy_examples,
)
from keras_selcurr.training.monitor import Checkpoint, TrainingCallback
from keras_selcurr.training.objectives.base import build_objective
from keras_selcurr.training.optimizers import WeightAverage, build_optimizer


def new_network(
    job: NetworkJob, encoding: Encoding, frozen_body: keras.Model | None = None
) -> Network:
    """Build an untrained network on the devices that will train it. This fetches any weights."""
    if job.config.model.frozen and frozen_body is None:
        frozen_body = pretrained_encoder(job.config, encoding).body
    with devices.strategy().scope():
        return Network.untrained(job.config, encoding, frozen_body)


def speed_of(network: Network) -> devices.SpeedChoices:
    config = network.config
    exact = config.model.frozen or network.encoding.needs_float32
    return devices.choose(config.speed, config.body, exact)


def fit(
    job: NetworkJob,
    network: Network,
    inputs: SplitInputs,
    scores: ExampleScores,
    checkpoint_file: Path | None = None,
    on_epoch: Callable[[History], None] = lambda _: None,
    stage: str = "Training",
    on_scores: Callable[[ExampleScores], None] = lambda _: None,
) -> History:
    """Train the network, from its checkpoint if there is one, and return its history.

    `on_scores` gets each example's difficulty, where the objective has learnt it.
    """
    config, train = job.config, job.splits.train
    objective = build_objective(config, len(job.facts.classes), job.facts.scale)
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
        optimizer = build_optimizer(
            config.training, steps, per_epoch, tuned, objective.max_gradient
        )
        trainer.compile(optimizer, losses.loss, losses.loss_weights, losses.metrics)
        trainer.build_from(feed()[0])
        average = WeightAverage(trainer, steps, config.training.averaging)
        # A model's variables include the states of its dropout layers.
        state = [*trainer.variables, *optimizer.variables, *losses.state, *average.sums]
        checkpoint = Checkpoint(checkpoint_file, state)
        position = checkpoint.restore()
    with (
        devices.applied(speed_of(network), network.classifier),
        own_noise(trainer),
        Progress(stage, steps, position.step) as progress,
    ):
        monitor = TrainingCallback(
            position, steps, batches, checkpoint, progress, average.after, on_epoch
        )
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


def _batches(
    job: NetworkJob, x: Any, difficulty: np.ndarray | None
) -> tuple[Batches, np.ndarray | None]:
    """Return the curriculum and, where g is taught, which examples are easy."""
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
    if difficulty is None or not config.is_taught:
        return batches, None
    within = labels if config.curriculum.balanced else None
    return batches, easy_examples(difficulty, within, config.coverage, config.seed)


def build_trainer(network: Network, frozen: bool, augmented: bool, tuned: bool) -> Trainer:
    """Put the classifier behind the preprocessing that runs on the training device.

    With a `frozen` body, only the heads are in it, and they read stored features.
    """
    from_input = network.heads if frozen else network.body
    like, tuned_for_cpu = from_input.inputs[0], tuned and not devices.on_gpu()
    x = keras.Input(like.shape[1:], dtype=like.dtype, name="input")
    inputs = {"input": x}
    if augmented:
        inputs["transform"] = keras.Input((8,), name="transform")
        warp = Warp() if tuned_for_cpu else partial(ops.image.affine_transform, fill_mode="nearest")
        x = warp(x, inputs["transform"])
    if frozen:
        features = x
    elif network.encoding.is_padded:
        features = ByLength(network.body)(x) if tuned_for_cpu else network.body(TrimPadding()(x))
    else:
        features = network.body(x)
    kind = QuickTrainer if tuned else Trainer
    return kind(inputs, network.heads(features), across_machines=cluster().workers > 1)
