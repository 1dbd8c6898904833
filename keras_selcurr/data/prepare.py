"""From a config to splits, and to the settings that depend on them.

All that can be refused without pixels is refused first: only decoding pictures needs TensorFlow.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keras_selcurr.config import recipes
from keras_selcurr.config.bodies import Kind, is_preset
from keras_selcurr.config.schema import Config, Data
from keras_selcurr.data import checks
from keras_selcurr.data.examples import Examples, Splits
from keras_selcurr.data.listing import Images, Listing, Shape
from keras_selcurr.data.sources import (
    check_present,
    list_matching,
    list_source,
    read_examples,
    unread,
)
from keras_selcurr.data.splitting import split
from keras_selcurr.errors import InputError
from keras_selcurr.names import find_classes
from keras_selcurr.progress import warn
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.stats.eligibility import Marks, validation_roles
from keras_selcurr.stats.tuning import divide

_CHUNK_BYTES = 2**22
_MOST_LOADED = 8  # texts are held in memory


@dataclass(frozen=True)
class Dataset:
    """The data, as a body reads it. Runs with the same data settings and body can share it."""

    facts: Facts
    splits: Splits
    split_seed: int

    @cached_property
    def trained(self) -> Marks:
        return self.splits.train.marks()

    @cached_property
    def validation_rows(self) -> dict[str, np.ndarray]:
        """What is stored beside the validation predictions: their marks and their roles."""
        marks, groups = self.splits.validation.marks(), self.splits.validation.groups
        return vars(marks) | validation_roles(marks, groups, self.trained, self.split_seed)


Datasets = dict[tuple[Data, str | None], Dataset]


@dataclass(frozen=True)
class Job:
    """Everything that a stage needs: resolved settings, the data, and any given difficulty."""

    config: Config
    data: Dataset
    given: Scores = Scores()

    @property
    def facts(self) -> Facts:
        return self.data.facts

    @property
    def splits(self) -> Splits:
        return self.data.splits


def prepare(config: Config, loaded: Datasets | None = None, begun: RunFolder | None = None) -> Job:
    """`loaded` keeps data for other runs. `begun` is the run that is being resumed."""
    loaded, key = {} if loaded is None else loaded, (config.data, config.body)
    if key not in loaded:
        if len(loaded) >= _MOST_LOADED:
            loaded.clear()
        loaded[key] = _load(config, begun)
    data = loaded[key]
    certifying = data.validation_rows["certify"].sum() if config.max_risk else 0
    return _checked(config, data, certifying, begun)


def _checked(config: Config, data: Dataset, certifying: int, begun: RunFolder | None) -> Job:
    facts, splits = data.facts, data.splits
    checks.check_splits(splits, facts.classes, config, certifying)
    sizes = len(splits.train), len(facts.classes)
    config = recipes.apply_recipe(config, facts.kind, *sizes, facts.image_shape)
    if begun and begun.model_file.exists():  # what only the fit needed may be gone by now
        return Job(config, data)
    checks.check_bodies(config)
    return Job(config, data, checks.given_scores(config, splits, facts.classes))


def _load(config: Config, begun: RunFolder | None) -> Dataset:
    settings = config.data
    if settings.source is None:
        raise InputError(
            "There is no data to train on. Give --data SOURCE; to try it, --data digits."
        )
    listing = _spelt_as(list_source(settings.source, settings), begun.facts() if begun else None)
    kind, classes, other = listing.kind, listing.classes, None
    checks.check_kind_is_supported(kind)
    body, shape = recipes.choose_body(config, kind), None
    if settings.test_source is not None:
        other = list_matching(settings.test_source, settings, kind, classes)
        if own := list(listing.splits or ()).count("test"):
            warn(f"The {own:,} test examples of --data give way to those of --test-data.")
    if isinstance(listing.content, Images):
        shape = recipes.choose_image_shape(config, body, listing.content.shapes())
        if not settings.skip_broken:  # a rehearsal, as decoding takes long
            for source in filter(None, (listing, other)):
                check_present(source)
            splits = split(unread(listing), classes, settings, unread(other) if other else None)
            facts = Facts(kind=kind, classes=classes, image_shape=shape)
            certifying = divide(splits.validation.groups, settings.split_seed)["certify"].sum()
            _checked(config, Dataset(facts, splits, settings.split_seed), certifying, begun)
    examples = read_examples(listing, shape, settings.skip_broken)
    test = read_examples(other, shape, settings.skip_broken) if other else None
    splits = split(examples, classes, settings, test)
    checks.warn_of_splits(splits, classes)
    pixels = pixel_statistics(splits.train) if shape and not is_preset(body) else (0.0, 1.0)
    return Dataset(describe(splits, kind, classes, shape, pixels), splits, settings.split_seed)


def _spelt_as(listing: Listing, begun: Facts | None) -> Listing:
    """777e5f5 did not normalise the names in a table, and its runs keep theirs."""
    if begun is None:
        return listing
    places = find_classes(listing.classes, begun.classes)
    if sorted(places) != list(range(len(begun.classes))):
        return listing
    votes = None if listing.votes is None else listing.votes[:, np.argsort(places)]
    labels = places[listing.labels]
    return dataclasses.replace(listing, classes=begun.classes, labels=labels, votes=votes)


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
