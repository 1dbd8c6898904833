"""From a config to splits, and to the settings that depend on them.

All that can be refused without pixels is refused first: only decoding pictures needs TensorFlow.
"""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_selcurr.config import recipes
from keras_selcurr.config.load import IN_MEMORY
from keras_selcurr.config.schema import Config, Data
from keras_selcurr.data.examples import Examples, Splits
from keras_selcurr.data.extra import list_extra, with_extra
from keras_selcurr.data.job import Dataset, Job
from keras_selcurr.data.listing import Listing
from keras_selcurr.data.sources import list_matching, list_source, unread
from keras_selcurr.data.splitting import split
from keras_selcurr.errors import InputError
from keras_selcurr.inputs import input_of
from keras_selcurr.names import find_classes
from keras_selcurr.pipeline import checks
from keras_selcurr.pipeline.choosing import chosen, is_open
from keras_selcurr.pipeline.sizing import sized
from keras_selcurr.progress import warn
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.eligibility import TUNE_SHARE, divide

_MOST_LOADED = 8  # texts and vectors are held in memory
Datasets = dict[Hashable, Dataset]


@dataclass(frozen=True)
class Sources:
    """Data in memory, in place of the config's. Without `tested`, no test split is cut.

    `extra_data` has one item for each of the config's extra sources that is in memory.
    """

    data: Any = None
    test_data: Any = None
    tested: bool = True
    extra_data: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Begun:
    """What is known of a run that is being resumed."""

    classes: list[str]
    settings: Data
    is_fitted: bool


def prepare(
    config: Config,
    sources: Sources | None = None,
    begun: Begun | None = None,
    loaded: Datasets | None = None,
) -> Job:
    """`loaded` keeps data for other runs."""
    given, loaded = sources or Sources(), {} if loaded is None else loaded

    @functools.cache
    def listings(settings: Data = config.data) -> tuple[Listing, list[Listing]]:
        own = _spelt_as(list_source(_own_source(given, settings), settings), begun)
        return list_extra(_extra_sources(given, settings), settings, own)

    def listing() -> Listing:
        return listings()[0]

    if is_open(config):
        config = chosen(config, listing())
    if config.max_risk:
        cuts_test = given.tested and given.test_data is None and not config.data.test_source
        config = sized(
            config, listing(), _tune_share(config), cuts_test, begun.settings if begun else None
        )
    key = (
        config.data,
        config.body,
        recipes.is_frozen(config),
        config.model.min_side,
        _tune_share(config),
    )
    if key not in loaded:
        if len(loaded) >= _MOST_LOADED:
            loaded.clear()
        loaded[key] = _load(config, *listings(), given, begun)
    data = loaded[key]
    certifying = data.validation_rows["certify"].sum() if config.max_risk else 0
    return _checked(config, data, certifying, begun)


def dataset(
    facts: Facts, splits: Splits, split_seed: int, tune_share: float = TUNE_SHARE
) -> Dataset:
    """With the size and the fingerprint of each split among its facts."""
    parts = vars(splits)
    counted = {
        "examples": {name: len(part) for name, part in parts.items()},
        "fingerprints": {name: part.fingerprint(facts.classes) for name, part in parts.items()},
    }
    return Dataset(facts.model_copy(update=counted), splits, split_seed, tune_share)


def _checked(config: Config, data: Dataset, certifying: int, begun: Begun | None) -> Job:
    facts, splits = data.facts, data.splits
    checks.check_splits(splits, facts.classes, config, certifying)
    sizes = len(splits.train), len(facts.classes)
    config = recipes.apply_recipe(config, facts.kind, *sizes, facts.image_shape)
    if begun and begun.is_fitted:  # what only the fit needed may be gone by now
        return Job(config, data)
    checks.check_bodies(config)
    return Job(config, data, checks.given_scores(config, splits, facts.classes))


def _tune_share(config: Config) -> float:
    return 0 if config.objective.traits.is_solved else TUNE_SHARE


def _load(
    config: Config, listing: Listing, extras: list[Listing], sources: Sources, begun: Begun | None
) -> Dataset:
    settings, seed, tune_share = config.data, config.data.split_seed, _tune_share(config)
    reader = input_of(Facts(kind=listing.kind, classes=listing.classes))
    reader.check_supported()
    body = recipes.choose_body(config, listing.kind)
    reader = reader.measured(listing, config, body)
    other = _test_listing(sources, settings, listing, reader.facts)

    def splits_by(read: Callable[[Listing], Examples]) -> Splits:
        examples, test = read(listing), read(other) if other else None
        return split(examples, listing.classes, settings, test, sources.tested)

    if reader.is_slow_to_read and not settings.skip_broken:  # a rehearsal
        for source in filter(None, (listing, other, *extras)):
            reader.check_present(source)
        splits = splits_by(unread)
        certifying = divide(splits.validation.groups, seed, tune_share)["certify"].sum()
        if not extras:  # they may bring what the splits lack
            _checked(config, Dataset(reader.facts, splits, seed), certifying, begun)
    read = functools.partial(reader.read, skip_broken=settings.skip_broken)
    splits, extra = splits_by(read), None
    checks.warn_of_splits(splits, listing.classes)
    if extras:
        splits, extra = with_extra(splits, list(map(read, extras)), listing.classes)
    facts = reader.standardised(splits.train, body).facts.model_copy(update={"extra": extra})
    return dataset(facts, splits, seed, tune_share)


def _extra_sources(sources: Sources, settings: Data) -> list[Any]:
    in_memory = iter(sources.extra_data)
    return [next(in_memory, s) if s == IN_MEMORY else s for s in settings.extra_sources]


def _own_source(sources: Sources, settings: Data) -> Any:
    if sources.data is None and settings.source is None:
        raise InputError(
            "There is no data to train on. Give --data SOURCE; to try it, --data digits."
        )
    return settings.source if sources.data is None else sources.data


def _test_listing(sources: Sources, settings: Data, own: Listing, facts: Facts) -> Listing | None:
    source = settings.test_source if sources.test_data is None else sources.test_data
    if source is None:
        return None
    listing = list_matching(source, settings, facts)
    if count := list(own.splits or ()).count("test"):
        warn(f"The {count:,} test examples of --data give way to those of --test-data.")
    return listing


def _spelt_as(listing: Listing, begun: Begun | None) -> Listing:
    """777e5f5 did not normalise the names in a table, and its runs keep theirs."""
    if begun is None:
        return listing
    places = find_classes(listing.classes, begun.classes)
    if sorted(places) != list(range(len(begun.classes))):
        return listing
    votes = None if listing.votes is None else listing.votes[:, np.argsort(places)]
    return replace(listing, classes=begun.classes, labels=places[listing.labels], votes=votes)
