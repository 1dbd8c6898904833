"""From a config to splits, and to the settings that depend on them.

All that can be refused without pixels is refused first: only decoding pictures needs TensorFlow.
"""

import contextlib
import functools
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_selcurr.config import recipes
from keras_selcurr.config.load import IN_MEMORY
from keras_selcurr.config.schema import Config, Data
from keras_selcurr.data.copies import with_copies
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
from keras_selcurr.pipeline.choosing import chosen, is_open, with_revisions
from keras_selcurr.pipeline.sizing import sized
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.eligibility import tuning_count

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
    if begun:
        config = _split_as(config, begun.settings.split_version)
    try:
        return _prepare(config, given, begun, loaded)
    except checks.UnscoredError:
        with contextlib.suppress(InputError):
            job = _prepare(_split_as(config, 1), given, begun, loaded)
            say("The difficulty file is of data.split_version 1, so the splits are cut that way.")
            return job
        raise


def _split_as(config: Config, version: int) -> Config:
    """The config with that way of cutting splits, unless it names one itself."""
    if "split_version" in config.data.model_fields_set:
        return config
    return config.model_copy(
        update={"data": config.data.model_copy(update={"split_version": version})}
    )


def _prepare(config: Config, given: Sources, begun: Begun | None, loaded: Datasets) -> Job:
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
            config, listing(), _tunes(config), cuts_test, begun.settings if begun else None
        )
    key = (
        config.data,
        config.body,
        recipes.is_frozen(config),
        config.model.min_side,
        _tunes(config),
    )
    if key not in loaded:
        if len(loaded) >= _MOST_LOADED:
            loaded.clear()
        loaded[key] = _load(config, *listings(), given, begun)
    data = loaded[key]
    certifying = data.validation_rows["certify"].sum() if config.max_risk else 0
    job = _checked(config, data, certifying, begun)
    return job if begun and begun.is_fitted else replace(job, config=with_revisions(job.config))


def dataset(facts: Facts, splits: Splits, split_seed: int, tunes: bool = True) -> Dataset:
    """With the size and the fingerprint of each split among its facts."""
    parts = vars(splits)
    counted = {
        "examples": {name: len(part) for name, part in parts.items()},
        "fingerprints": {name: part.fingerprint(facts.classes) for name, part in parts.items()},
    }
    return Dataset(facts.model_copy(update=counted), splits, split_seed, tunes)


def _checked(config: Config, data: Dataset, certifying: int, begun: Begun | None) -> Job:
    facts, splits = data.facts, data.splits
    checks.check_splits(splits, facts.classes, config, certifying)
    sizes = len(splits.train), len(facts.classes)
    config = recipes.apply_recipe(config, facts.kind, *sizes, facts.image_shape)
    if begun and begun.is_fitted:  # what only the fit needed may be gone by now
        return Job(config, data)
    checks.check_bodies(config)
    return Job(config, data, checks.given_scores(config, splits, facts.classes))


def _tunes(config: Config) -> bool:
    """Whether some of validation must tune the model. A solved head does that out of fold."""
    return not config.objective.traits.is_solved


def _load(
    config: Config, listing: Listing, extras: list[Listing], sources: Sources, begun: Begun | None
) -> Dataset:
    settings, seed, tunes = config.data, config.data.split_seed, _tunes(config)
    reader = input_of(Facts(kind=listing.kind, classes=listing.classes))
    reader.check_supported()
    body = recipes.choose_body(config, listing.kind)
    reader = reader.measured(listing, config, body)
    other = _test_listing(sources, settings, listing, reader.facts)

    own = [listing, other] if other else [listing]

    def splits_of(examples: Examples, test: Examples | None = None) -> Splits:
        return split(examples, listing.classes, settings, test, sources.tested)

    if reader.is_slow_to_read and not settings.skip_broken:  # a rehearsal
        for source in (*own, *extras):
            reader.check_present(source)
        splits = splits_of(*map(unread, own))
        units = len(np.unique(splits.validation.groups))
        certifying = units - tunes * tuning_count(units)
        if not extras:  # they may bring what the splits lack
            _checked(config, Dataset(reader.facts, splits, seed), certifying, begun)
    read = functools.partial(reader.read, skip_broken=settings.skip_broken)
    splits, extra = splits_of(*with_copies(list(map(read, own)), listing.kind)), None
    checks.warn_of_splits(splits, listing.classes, settings)
    if extras:
        splits, extra = with_extra(splits, list(map(read, extras)), listing.classes, listing.kind)
    facts = reader.standardised(splits.train, body).facts.model_copy(update={"extra": extra})
    return dataset(facts, splits, seed, tunes)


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
