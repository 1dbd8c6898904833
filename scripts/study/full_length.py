"""Train the curriculum paper's CIFAR-10 runs at full length on JAX, with no TensorFlow.

ARCHIVE is a tar file of train/CLASS/PICTURE and test/CLASS/PICTURE. Each call works for some
minutes and stores its state in OUT. Repeat it until it says that all runs have finished. OUT then
has each run's validation and test predictions, for `selcurr-keras evaluate --predictions`, and the
runs' figures are in a new table.
"""

import os

os.environ["KERAS_BACKEND"] = "jax"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the runs share a GPU

import functools
import json
import multiprocessing
import tarfile
import time
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import click
import jax
import keras
import numpy as np
from tables import Outcome

from keras_selcurr import files
from keras_selcurr.arrays import ceil_share
from keras_selcurr.data.pictures import is_picture, read_picture
from keras_selcurr.data.splitting import set_aside
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.models.heads import build_body, build_classifier, heads_for
from keras_selcurr.models.speed.mixed_precision import in_precision
from keras_selcurr.runs.config.load import load_config, parse_assignments
from keras_selcurr.runs.config.recipes import resolve
from keras_selcurr.runs.config.resolved import NetworkConfig
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import History
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.selectors import Softmax
from keras_selcurr.training.curricula import Batches
from keras_selcurr.training.feeds import TrainingFeed, ValidationFeed, build_curriculum
from keras_selcurr.training.mcd import mcd_difficulty
from keras_selcurr.training.monitor import Checkpoint, logged_figures
from keras_selcurr.training.objectives.base import build_objective
from keras_selcurr.training.optimizers import build_optimizer

RECIPE = Path(__file__).parents[2] / "configs/curriculum-cifar10.yaml"
METHODS = ("plain", "selectivenet", "curriculum")
PRECISION = "mixed_bfloat16"
Split = tuple[np.ndarray, np.ndarray]


class OutOfTime(Exception):
    pass


def read(archive: Path) -> tuple[Facts, dict[str, Split]]:
    """Validation is cut from training, as `train` cuts it."""
    found = {}
    with tarfile.open(archive) as pictures:
        for member in pictures:
            if is_picture(member.name) and (stream := pictures.extractfile(member)):
                found[PurePosixPath(member.name).parts[-3:]] = read_picture(stream)
    keys, usual = sorted(found), DataSettings()
    classes, y = np.unique([key[1] for key in keys], return_inverse=True)
    x, tested = np.stack([found[key] for key in keys]), np.array([k[0] == "test" for k in keys])
    rest = np.flatnonzero(~tested)
    count = min(ceil_share(len(rest), usual.validation_share), usual.max_validation)
    held_out = set_aside(y[rest], rest, count, usual.split_seed)
    rows = {"train": rest[~held_out], "validation": rest[held_out], "test": tested}
    counts, values = np.bincount(x[rows["train"]].ravel(), minlength=256), np.arange(256)
    mean = np.average(values, weights=counts)
    facts = Facts(
        kind="image",
        classes=classes.tolist(),
        image_shape=x.shape[1:],
        pixel_mean=mean,
        pixel_std=np.average((values - mean) ** 2, weights=counts) ** 0.5,
    )
    return facts, {name: (x[own], y[own]) for name, own in rows.items()}


@dataclass
class Study:
    facts: Facts
    splits: dict[str, Split]
    out: Path
    deadline: float
    settings: dict[str, Any]

    def config(self, method: str, seed: int) -> NetworkConfig:
        flags = {"method": method, "seed": seed, "selector": "auto"}
        config = load_config(RECIPE, flags, self.settings)
        resolved = resolve(config, self.facts.summary(len(self.splits["train"][1])))
        assert isinstance(resolved, NetworkConfig)
        return resolved

    def trained(
        self, config: NetworkConfig, difficulty: Any = None, share: float = 1
    ) -> tuple[keras.Model, History]:
        """Train from the checkpoint up to a share of the steps, and return each epoch's figures.

        At least one epoch is trained before time runs out.
        """
        keras.utils.set_random_seed(config.seed)
        encoding, (x, y) = encoding_of(self.facts), self.splits["train"]
        objective = build_objective(config, len(self.facts.classes))
        body = build_body(encoding, config)
        classifier = build_classifier(encoding, body, heads_for(config, self.facts), config.model)
        shapes = {"input": x.shape[1:], "transform": (8,)}
        inputs = {key: keras.Input(shape, name=key) for key, shape in shapes.items()}
        moved = keras.ops.image.affine_transform(*inputs.values(), fill_mode="nearest")
        trainer, steps = keras.Model(inputs, classifier(moved)), config.steps(len(y))
        uniform = Batches(x, y, batch_size=config.batch_size, seed=config.seed)
        batches = build_curriculum(config.curriculum, uniform, difficulty, config.coverage, steps)
        feed = functools.partial(TrainingFeed, batches, objective, config.augmentation, steps)
        held_out = ValidationFeed(*self.splits["validation"], objective, config.batch_size, True)
        losses = objective.losses(np.zeros(objective.classes), len(y))
        optimizer = build_optimizer(config.training, steps, len(batches), tuned=False)
        trainer.compile(optimizer, losses.loss, losses.loss_weights, losses.metrics)
        optimizer.build(trainer.trainable_variables)
        state = [*trainer.variables, *optimizer.variables]
        checkpoint = Checkpoint(self.file(config, "state"), state)
        position, last = checkpoint.restore(), ceil_share(steps, share)
        with in_precision(body, PRECISION):
            while position.step < last:
                count = min(len(batches) - position.step % len(batches), last - position.step)
                fitted = trainer.fit(
                    feed(first_step=position.step),
                    steps_per_epoch=count,
                    validation_data=held_out,
                    shuffle=False,
                    verbose=0,
                )
                logs = {key: value for key, (value,) in fitted.history.items()}
                position.step += count
                row = {"step": position.step, "val_loss": logs["val_loss"]}
                position.history.append(row | logged_figures(logs))
                checkpoint.save(position)
                if time.time() > self.deadline and position.step < last:
                    name = f"{config.method}-{config.seed}"
                    raise OutOfTime(f"{name} is at step {position.step:,} of {steps:,}.")
        return classifier, position.history

    def file(self, config: NetworkConfig, part: str, kind: str = "npz") -> Path:
        return self.out / f"{config.method}-{config.seed}-{part}.{kind}"

    def difficulty(self, seed: int) -> np.ndarray:
        """By MCD, on the features that `plain` has part of the way through its run."""
        (x, y), plain = self.splits["train"], self.config("plain", seed)
        if not (file := self.file(plain, "difficulty")).exists():
            reference, _ = self.trained(plain, share=plain.difficulty.reference_share)
            features = reference.get_layer("body").predict(x, 500, verbose=0)
            scores = mcd_difficulty(features, y, plain.difficulty.dimensions, seed)
            files.write_arrays(file, {"difficulty": scores})
        return files.read_arrays(file)["difficulty"]

    def run(self, method: str, seed: int) -> None:
        config = self.config(method, seed)
        if self.file(config, "test").exists():
            return
        difficulty = self.difficulty(seed) if config.scored_by else None
        classifier, history = self.trained(config, difficulty)
        files.write_text(self.file(config, "history", "json"), json.dumps(history))
        for split in ("validation", "test"):
            x, y = self.splits[split]
            with jax.default_matmul_precision("float32"):
                outputs = classifier.predict(x, 500, verbose=0)
            if (both := outputs.get("selective")) is None:
                arrays = {"logits": outputs["prediction"]}
            else:
                arrays = {"logits": both[:, :-1], "confidence": both[:, -1]}
            labelled = {"labels": y, "classes": np.array(self.facts.classes)}
            files.write_arrays(self.file(config, split), arrays | labelled)
        files.remove(self.file(config, "state"))

    def run_all(self, seeds: Sequence[int]) -> list[str]:
        """Train side by side, as one run cannot keep a GPU busy. Return where the rest stand."""
        fresh = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(len(METHODS) * len(seeds), fresh) as pool:
            references = {pool.submit(self.difficulty, seed): seed for seed in seeds}
            runs = [pool.submit(self.run, "selectivenet", seed) for seed in seeds]
            for reference in as_completed(references):
                if not reference.exception():
                    seed = references[reference]
                    runs += [pool.submit(self.run, name, seed) for name in ("plain", "curriculum")]
        jobs: list[Future[Any]] = [*references, *runs]
        unfinished = []
        for job in jobs:
            try:
                job.result()
            except OutOfTime as stop:
                unfinished.append(str(stop))
        return unfinished

    def outcome(self, method: str, seed: int) -> Outcome:
        config = self.config(method, seed)

        def predictions(split: str) -> Predictions:
            stored = files.read_arrays(self.file(config, split))
            labels, logits = stored["labels"], stored["logits"]
            scores = {"softmax": Softmax().score(HeadOutputs(logits))}
            scores |= {"head": stored["confidence"]} if "confidence" in stored else {}
            return Predictions.from_logits(self.facts.classes, labels, logits, scores=scores)

        history = files.read_json(self.file(config, "history", "json"))
        return Outcome(config, PRECISION, history, predictions("validation"), predictions("test"))


@click.command(help=__doc__)
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--minutes", default=8.0, show_default=True, help="It ends with the epoch after that."
)
@click.option("--seed", "seeds", multiple=True, default=[0, 1, 2], show_default=True)
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Keep these fixed.")
@click.option("--table", type=click.Path(path_type=Path), help="By default, OUT/full-length.csv.")
def main(
    archive: Path,
    out: Path,
    minutes: float,
    seeds: tuple[int, ...],
    assignments: tuple[str, ...],
    table: Path | None,
) -> None:
    deadline, table = time.time() + 60 * minutes, table or out / "full-length.csv"
    study = Study(*read(archive), out, deadline, parse_assignments(assignments))
    if unfinished := study.run_all(seeds):
        click.echo("\n".join([*sorted(unfinished), "Run the same command again."]))
        return
    table.unlink(missing_ok=True)
    for seed in seeds:
        for method in METHODS:
            study.outcome(method, seed).add_to(table, detailed=True)
    click.echo(f"All runs have finished. Their figures are in {table}.")


if __name__ == "__main__":
    main()
