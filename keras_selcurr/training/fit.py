"""Train one model, from its checkpoint if there is one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from keras_selcurr.config.recipes import total_steps
from keras_selcurr.data.prepare import Job
from keras_selcurr.losses.replicas import own_noise
from keras_selcurr.models.classifier import build_classifier
from keras_selcurr.progress import Progress, warn
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.folder import History
from keras_selcurr.signals import on_stop
from keras_selcurr.training import devices, speed
from keras_selcurr.training.averaging import WeightAverage
from keras_selcurr.training.checkpoint import Checkpoint
from keras_selcurr.training.feeds import (
    TrainingFeed,
    ValidationFeed,
    build_curriculum,
    easy_examples,
)
from keras_selcurr.training.monitor import Monitor
from keras_selcurr.training.objectives import build_objective, class_smoothing
from keras_selcurr.training.optimizers import build_optimizer
from keras_selcurr.training.trainer import build_trainer


@dataclass(frozen=True)
class Inputs:
    """What the trained layers read: pixels, token ids, or a frozen body's features."""

    train: Any
    validation: Any = None
    frozen_body: keras.Model | None = None


def new_classifier(job: Job, frozen_body: keras.Model | None = None) -> keras.Model:
    """Untrained, on the devices that will train it. This fetches any pretrained weights."""
    with devices.strategy().scope():
        return build_classifier(job.config, job.facts, frozen_body)


def fit(
    job: Job,
    inputs: Inputs,
    scores: Scores,
    checkpoint_file: Path,
    stage: str,
    on_epoch: Callable[[History], None] = lambda _: None,
    classifier: keras.Model | None = None,
) -> tuple[keras.Model, History]:
    """`classifier` is the job's `new_classifier`, if that has been built already."""
    config, train = job.config, job.splits.train
    steps = total_steps(config, len(train))
    batches = build_curriculum(config, inputs.train, train.labels, scores.difficulty, steps)
    per_epoch, easy = len(batches), easy_examples(config, train.labels, scores.difficulty)
    if (reached := batches.share_in_play(steps - 1)) < 1:
        warn(
            f"The run ends after {steps:,} steps with only {reached:.1%} of the training data in "
            "play. Train for longer, or lower curriculum.step_length or curriculum.mask_epochs."
        )
    validation = {}
    if inputs.validation is not None:
        feed = ValidationFeed(config, inputs.validation, job.splits.validation.labels)
        validation = {"validation_data": devices.prefetched(feed), "validation_steps": len(feed)}
    classifier = new_classifier(job, inputs.frozen_body) if classifier is None else classifier
    with devices.strategy().scope():
        trainer = build_trainer(classifier, config)
        smoothing = class_smoothing(config, train, len(job.facts.classes), scores)
        objective = build_objective(config, len(train), smoothing)
        optimizer = build_optimizer(config.training, steps, per_epoch, config.speed.tuned_layers)
        trainer.compile(optimizer, objective.loss, objective.loss_weights, objective.metrics)
        trainer.build_from(TrainingFeed(config, batches, steps, 0)[0])
        average = WeightAverage(trainer, steps, config.training.averaging)
        # A model's variables include the states of its dropout layers.
        state = [*trainer.variables, *optimizer.variables, *objective.state, *average.sums]
        checkpoint = Checkpoint(checkpoint_file, state)
        position = checkpoint.restore()
    with (
        speed.applied(speed.choose(config), classifier),
        own_noise(trainer),
        Progress(stage, steps, position.step) as progress,
    ):
        monitor = Monitor(position, steps, batches, checkpoint, progress, average.after, on_epoch)
        with on_stop(monitor.stop_soon), devices.without_autotuning():
            while position.step < steps:
                # A checkpoint from within an epoch takes one call to finish that epoch.
                begun = position.step % per_epoch
                trainer.fit(
                    devices.prefetched(TrainingFeed(config, batches, steps, position.step, easy)),
                    steps_per_epoch=per_epoch - begun,
                    epochs=1 if begun else math.ceil((steps - position.step) / per_epoch),
                    callbacks=[monitor],
                    shuffle=False,
                    verbose=0,
                    **validation,
                )
    return classifier, position.history
