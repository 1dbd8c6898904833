"""Train the curriculum paper's CIFAR-10 runs at full length on JAX, with no TensorFlow.

ARCHIVE is a tar file of train/CLASS/PICTURE and test/CLASS/PICTURE. Each call works for some
minutes and stores its state in OUT. Repeat it until it says that all runs have finished. OUT then
has each run's validation and test predictions, for `selcurr-keras evaluate --predictions`.
"""

import os

os.environ["KERAS_BACKEND"] = "jax"

import functools
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import click
import keras
import numpy as np

from keras_selcurr import files
from keras_selcurr.arrays import ceil_share
from keras_selcurr.data.pictures import is_picture, read_picture
from keras_selcurr.data.splitting import set_aside
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.models.heads import build_body, build_classifier, heads_for
from keras_selcurr.runs.config.load import load_config, parse_assignments
from keras_selcurr.runs.config.recipes import resolve
from keras_selcurr.runs.config.resolved import NetworkConfig
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.training.curricula import Batches
from keras_selcurr.training.feeds import TrainingFeed, build_curriculum
from keras_selcurr.training.mcd import mcd_difficulty
from keras_selcurr.training.objectives.base import build_objective
from keras_selcurr.training.optimizers import build_optimizer

RECIPE = Path(__file__).parents[2] / "configs/curriculum-cifar10.yaml"
METHODS = ("plain", "selectivenet", "curriculum")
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

    def trained(self, config: NetworkConfig, name: str, difficulty: Any = None) -> keras.Model:
        """From its checkpoint on. At least one epoch is trained before time runs out."""
        keras.utils.set_random_seed(config.seed)
        encoding, (x, y) = encoding_of(self.facts), self.splits["train"]
        objective, heads = (
            build_objective(config, len(self.facts.classes)),
            heads_for(config, self.facts),
        )
        body = build_body(encoding, config)
        classifier = build_classifier(encoding, body, heads, config.model)
        shapes = {"input": x.shape[1:], "transform": (8,)}
        inputs = {key: keras.Input(shape, name=key) for key, shape in shapes.items()}
        moved = keras.ops.image.affine_transform(*inputs.values(), fill_mode="nearest")
        trainer, steps = keras.Model(inputs, classifier(moved)), config.steps(len(y))
        uniform = Batches(x, y, batch_size=config.batch_size, seed=config.seed)
        batches = build_curriculum(config.curriculum, uniform, difficulty, config.coverage, steps)
        feed = functools.partial(TrainingFeed, batches, objective, config.augmentation, steps)
        losses = objective.losses(np.zeros(objective.classes), len(y))
        optimizer = build_optimizer(config.training, steps, len(batches), tuned=False)
        trainer.compile(optimizer, losses.loss, losses.loss_weights)
        optimizer.build(trainer.trainable_variables)
        state, file = [*trainer.variables, *optimizer.variables], self.out / f"{name}-state.npz"
        for place, values in files.read_arrays(file).items() if file.exists() else ():
            state[int(place)].assign(values)
        while (step := int(optimizer.iterations)) < steps:
            count = min(len(batches), steps - step)
            trainer.fit(feed(first_step=step), steps_per_epoch=count, shuffle=False, verbose=0)
            files.write_arrays(file, {str(i): np.asarray(v) for i, v in enumerate(state)})
            if time.monotonic() > self.deadline and step + count < steps:
                raise OutOfTime(f"{name} is at step {step + count:,} of {steps:,}.")
        return classifier

    def difficulty(self, seed: int) -> np.ndarray:
        """By MCD, on the features of a plain run of half the steps."""
        (x, y), file = self.splits["train"], self.out / f"difficulty-{seed}.npz"
        if not file.exists():
            plain, name = self.config("plain", seed), f"reference-{seed}"
            steps = ceil_share(plain.steps(len(y)), plain.difficulty.reference_share)
            reference = self.trained(plain.updated({"training.max_steps": steps}), name)
            features = reference.get_layer("body").predict(x, 500, verbose=0)
            scores = mcd_difficulty(features, y, plain.difficulty.dimensions, seed)
            files.write_arrays(file, {"difficulty": scores})
            files.remove(self.out / f"{name}-state.npz")
        return files.read_arrays(file)["difficulty"]

    def run(self, method: str, seed: int) -> None:
        name, config = f"{method}-{seed}", self.config(method, seed)
        if (self.out / f"{name}-test.npz").exists():
            return
        classifier = self.trained(config, name, self.difficulty(seed) if config.scored_by else None)
        for split in ("validation", "test"):
            x, y = self.splits[split]
            outputs = classifier.predict(x, 500, verbose=0)
            if (both := outputs.get("selective")) is None:
                arrays = {"logits": outputs["prediction"]}
            else:
                arrays = {"logits": both[:, :-1], "confidence": both[:, -1]}
            labelled = {"labels": y, "classes": np.array(self.facts.classes)}
            files.write_arrays(self.out / f"{name}-{split}.npz", arrays | labelled)
        files.remove(self.out / f"{name}-state.npz")


@click.command(help=__doc__)
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--minutes", default=8.0, show_default=True, help="It ends with the epoch after that."
)
@click.option("--seed", "seeds", multiple=True, default=[0], show_default=True)
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Keep these fixed.")
def main(
    archive: Path, out: Path, minutes: float, seeds: tuple[int, ...], assignments: tuple[str, ...]
) -> None:
    deadline = time.monotonic() + 60 * minutes
    study = Study(*read(archive), out, deadline, parse_assignments(assignments))
    try:
        for seed in seeds:
            for method in METHODS:
                study.run(method, seed)
    except OutOfTime as stop:
        click.echo(f"{stop} Run the same command again.")
    else:
        click.echo("All runs have finished.")


if __name__ == "__main__":
    main()
