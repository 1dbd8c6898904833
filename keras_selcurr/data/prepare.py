"""From a config to splits, and to the settings that depend on them."""

from dataclasses import dataclass

import numpy as np

from keras_selcurr.config import recipes
from keras_selcurr.config.bodies import Kind, is_preset
from keras_selcurr.config.schema import Config
from keras_selcurr.data.checks import check_splits
from keras_selcurr.data.examples import Examples, Splits
from keras_selcurr.data.listing import Images, Shape
from keras_selcurr.data.sources import list_source, read_examples, read_matching
from keras_selcurr.data.splitting import split
from keras_selcurr.errors import InputError
from keras_selcurr.runs.facts import Facts

_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Job:
    """Everything that a stage needs: resolved settings, facts about the data, and the data."""

    config: Config
    facts: Facts
    splits: Splits


def prepare(config: Config) -> Job:
    settings = config.data
    if settings.source is None:
        raise InputError(
            "There is no data to train on. Give --data SOURCE; to try it, --data digits."
        )
    listing = list_source(settings.source, settings)
    kind, classes = listing.kind, listing.classes
    body = recipes.choose_body(config, kind)
    shape = None
    if isinstance(listing.content, Images):
        shape = recipes.choose_image_shape(config, body, listing.content.shapes())
    examples = read_examples(listing, shape, settings.skip_broken)
    test = None
    if settings.test_source is not None:
        test = read_matching(settings.test_source, settings, kind, classes, shape)
    splits = split(examples, classes, settings, test)
    check_splits(splits, classes, config)
    pixels = pixel_statistics(splits.train) if shape and not is_preset(body) else (0.0, 1.0)
    config = recipes.apply_recipe(config, kind, len(splits.train), len(classes), shape)
    return Job(config, describe(splits, kind, classes, shape, pixels), splits)


def describe(
    splits: Splits, kind: Kind, classes: list[str], shape: Shape | None, pixels: tuple[float, float]
) -> Facts:
    return Facts(
        kind=kind,
        classes=classes,
        image_shape=shape,
        pixel_mean=pixels[0],
        pixel_std=pixels[1],
        examples={name: len(part) for name, part in vars(splits).items()},
        fingerprints={name: part.fingerprint(classes) for name, part in vars(splits).items()},
    )


def pixel_statistics(examples: Examples) -> tuple[float, float]:
    """One mean and one standard deviation over all pixels and channels."""
    step = max(1, _CHUNK_BYTES // examples.inputs[0].size)
    counts, values = np.zeros(256), np.arange(256)
    for start in range(0, len(examples), step):
        counts += np.bincount(examples.inputs[start : start + step].ravel(), minlength=256)
    mean = np.average(values, weights=counts)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=counts)))
