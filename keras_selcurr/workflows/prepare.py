"""Read and split a config's data, and resolve the settings that depend on it.

All that can be refused without pixels is refused first: only decoding pictures needs TensorFlow.
"""

import functools
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.data.columns.roles import has_usual_name
from keras_selcurr.data.copies import with_copies
from keras_selcurr.data.examples import Examples, Listing, Splits, unread_examples
from keras_selcurr.data.extra import list_extra, with_extra
from keras_selcurr.data.job import Dataset, Job
from keras_selcurr.data.migrations import split_as_stored
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.score_files import read_difficulty
from keras_selcurr.data.sources import list_matching, list_source
from keras_selcurr.data.sources.reviewed import Purpose
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.runs import migrations
from keras_selcurr.runs.config import recipes
from keras_selcurr.runs.config.load import IN_MEMORY, validate
from keras_selcurr.runs.config.resolved import Resolved
from keras_selcurr.runs.config.schema import Config, DataSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.roles import tuning_count
from keras_selcurr.selection.rules.procedure import examples_needed, segment_size
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.selection.targets import (
    Numbers,
    Target,
)
from keras_selcurr.workflows import checks
from keras_selcurr.workflows.choose import chosen, is_open, with_revisions

_MAX_LOADED = 8  # texts and vectors are held in memory
Datasets = dict[tuple[Hashable, ...], Dataset]
# Certifying examples for each that would do with no error: most models make a few.
_ROOM = 6
_CLASS_ROOM = 3
# Trees lose little with fewer rows, and a table's error is often close to the target.
_ROOM_FOR_COLUMNS = 50
_MAX_SHARE = 0.5


@dataclass(frozen=True)
class Sources:
    """Data in memory, in place of the config's. Without `tested`, no test split is cut.

    `extra_data` has one item for each of the config's extra sources that is in memory. A command
    that cannot take tags names itself in `one_label_for`.
    """

    data: Any = None
    test_data: Any = None
    tested: bool = True
    extra_data: tuple[Any, ...] = ()
    validation_data: Any = None
    one_label_for: str | None = None


@dataclass(frozen=True)
class ResumeState:
    """What is known of a run that is being resumed."""

    facts: Facts
    settings: DataSettings
    is_fitted: bool


def prepare(
    config: Config,
    sources: Sources | None = None,
    resumed: ResumeState | None = None,
    loaded: Datasets | None = None,
) -> Job:
    """Read and split the data, and resolve the settings. `loaded` keeps data for other runs."""
    given, loaded = sources or Sources(), {} if loaded is None else loaded

    if resumed:  # it goes on with the columns that it found
        left_open = (role for role in ("time", "group") if has_usual_name(config.data, role))
        config = _with_columns(
            config, {r: vars(resumed.settings)[f"{r}_column"] for r in left_open}
        )

    @functools.cache
    def listings(settings: DataSettings = config.data) -> tuple[Listing, list[Listing]]:
        if resumed:  # lists are tags only if they were when it began
            settings = settings.model_copy(
                update={"tags": settings.tags or bool(resumed.settings.tags)}
            )
        # It goes on with the mixed columns that were fitted when it began.
        is_mixed = resumed and resumed.facts.kind in ("table", "text-table")
        purpose = Purpose(columns=resumed.facts.columns if resumed and is_mixed else ())
        own = list_source(_own_source(given, settings), settings, purpose)
        own = migrations.with_stored_classes(own, resumed.facts.classes) if resumed else own
        return list_extra(_extra_sources(given, settings), settings, own)

    def listing() -> Listing:
        return listings()[0]

    is_read = any(settings == config.data for settings, *_ in loaded)
    if not is_read:
        if given.one_label_for:
            listing().target.require_one_class(given.one_label_for)
        config = _with_columns(with_target(config, listing().target), listing().found)
        checks.check_roles(listing(), config.data)
        if not resumed:
            checks.check_labels(listing(), config, takes_numbers=not given.one_label_for)
    if is_open(config):
        config = chosen(config, listing())
    if config.max_risk and _held_out_source(given, config.data, "validation") is None:
        cuts_test = given.tested and given.test_data is None and not config.data.test_source
        config = sized(
            config,
            listing(),
            not config.is_blend,
            cuts_test,
            resumed.settings if resumed else None,
        )
    key = (
        config.data,
        config.body,
        config.is_frozen,
        config.model.min_side,
        not config.is_blend,
    )
    if key not in loaded:
        if len(loaded) >= _MAX_LOADED:
            loaded.clear()
        loaded[key] = _load(config, *listings(), given, resumed)
    data = loaded[key]
    certifying = data.validation_roles.certify.sum() if config.max_risk else 0
    filled = _checked(config, data, certifying, resumed)
    checks.check_segments(data, config.goal)
    if resumed and resumed.is_fitted:
        return Job(filled, data)
    scores = checks.given_scores(config, data.splits, data.facts.classes)
    return Job(with_revisions(filled), data, scores)


def _with_columns(config: Config, found: Mapping[str, str | None]) -> Config:
    return config.model_copy(update={"data": config.data.with_columns(found)})


def with_target(config: Config, found: Target) -> Config:
    """Return the config for the target that the labels have shown, or refuse that target."""
    return validate(Config, config.given() | found.settings) if found.settings else config


def dataset(facts: Facts, splits: Splits, split_seed: int, tunes: bool = True) -> Dataset:
    """Make a Dataset with the size and the fingerprint of each split among its facts."""
    parts = {name: part for name, part in vars(splits).items() if len(part)}
    counted = {
        "examples": {name: len(part) for name, part in parts.items()},
        "fingerprints": {name: part.fingerprint(facts.classes) for name, part in parts.items()},
    }
    return Dataset(facts.model_copy(update=counted), splits, split_seed, tunes)


def _checked(
    config: Config, data: Dataset, certifying: int, resumed: ResumeState | None
) -> Resolved:
    facts, splits = data.facts, data.splits
    checks.check_splits(splits, facts.classes, config, certifying)
    resolved = recipes.resolve(config, facts.summary(len(splits.train)))
    if not (resumed and resumed.is_fitted):  # what only the fit needed may be gone by then
        checks.check_bodies(resolved)
    return resolved


def _load(
    config: Config,
    listing: Listing,
    extras: list[Listing],
    sources: Sources,
    resumed: ResumeState | None,
) -> Dataset:
    settings, seed, tunes = config.data, config.data.split_seed, not config.is_blend
    reader = reader_of(Facts(kind=listing.kind, classes=listing.classes))
    reader.check_supported()
    body = recipes.choose_body(config, listing.kind)
    reader = reader.measured(listing, config, body)
    others = _held_out_listings(sources, settings, listing, reader.facts)
    own = [listing, *others.values()]

    def splits_of(examples: Examples, *held_out: Examples) -> Splits:
        given = dict(zip(others, held_out, strict=True))
        return split_as_stored(
            examples,
            listing.classes,
            settings,
            given.get("test"),
            sources.tested,
            given.get("validation"),
            listing.is_split_by_content,
        )

    if reader.is_slow_to_read and not settings.skip_broken:  # a rehearsal
        for source in (*own, *extras):
            reader.check_present(source)
        splits = splits_of(*map(unread_examples, own))
        units = len(np.unique(splits.validation.groups))
        certifying = units - tunes * tuning_count(units)
        if config.difficulty.file and not (resumed and resumed.is_fitted):
            read_difficulty(Path(config.difficulty.file), [], [])  # its examples are not known yet
        if not extras:  # they may bring what the splits lack
            _checked(config, Dataset(reader.facts, splits, seed), certifying, resumed)
    read = functools.partial(reader.read, skip_broken=settings.skip_broken)
    splits, extra = splits_of(*with_copies(list(map(read, own)), reader.similarity)), None
    checks.warn_of_splits(splits, listing.classes, settings)
    if extras:
        splits, extra = with_extra(
            splits, list(map(read, extras)), listing.classes, reader.similarity
        )
    reader = reader.standardised(splits.train, body)
    if resumed:  # it goes on with the categories and statistics that it has stored
        reader = reader_of(reader.facts.standardised_like(resumed.facts))
    checks.warn_of_leaks(reader, splits.train)
    facts = reader.facts.model_copy(update={"extra": extra})
    if isinstance(target := config.target, Numbers):
        facts = facts.model_copy(update={"scale": target.scale(splits.train.labels)})
    return dataset(facts, splits, seed, tunes)


def _extra_sources(sources: Sources, settings: DataSettings) -> list[Any]:
    in_memory = iter(sources.extra_data)
    return [next(in_memory, s) if s == IN_MEMORY else s for s in settings.extra_sources]


def _own_source(sources: Sources, settings: DataSettings) -> Any:
    if sources.data is None and settings.source is None:
        raise InputError(
            "There is no data to train on. Give --data SOURCE; to try it, --data digits."
        )
    return settings.source if sources.data is None else sources.data


def _held_out_source(sources: Sources, settings: DataSettings, split: str) -> Any:
    in_memory = getattr(sources, f"{split}_data")
    return getattr(settings, f"{split}_source") if in_memory is None else in_memory


def _held_out_listings(
    sources: Sources, settings: DataSettings, own: Listing, facts: Facts
) -> dict[str, Listing]:
    """List the sources that are given for validation and test."""
    listings = {}
    for name in ("validation", "test"):
        if (source := _held_out_source(sources, settings, name)) is not None:
            listings[name] = list_matching(source, settings, facts)
            if name == "validation" and own.groups and not listings[name].groups:
                raise InputError(
                    f"The data has groups, and {listings[name].source} names none, so it may hold "
                    f"groups that train. Add the column {settings.group_column}."
                )
            if count := list(own.splits or ()).count(name):
                warn(f"The {count:,} {name} examples of --data give way to those of --{name}-data.")
    return listings


def sized(
    config: Config, listing: Listing, tunes: bool, cuts_test: bool, resumed: DataSettings | None
) -> Config:
    """Enlarge validation enough for the risks to certify.

    Sizes that the user has set stay as they are, and so do those of a `resumed` run.
    """
    goal, data = config.goal.among(listing.classes), config.data
    splits = np.array(listing.splits or [""])
    rows = np.flatnonzero(np.resize(splits != "test", len(listing.labels)))
    if "validation" in splits or not len(rows):
        return config
    left = 1 - data.test_share * (cuts_test and "test" not in splits)
    units = len({listing.groups[row] for row in rows.tolist()}) if listing.groups else len(rows)
    shares = listing.target.sizes(listing.labels[rows], len(listing.classes)) / len(rows)
    room = _ROOM_FOR_COLUMNS if recipes.blends_columns(config, listing.kind) else _ROOM
    class_shares = dict(zip(listing.classes, shares, strict=True))
    segments = () if listing.segments is None else listing.segments[rows]
    segment_shares = np.unique(segments, return_counts=True)[1] / len(rows)
    share = held_out_share(goal, class_shares, units * left, tunes, room, segment_shares)
    sizes = {
        "validation_share": max(data.validation_share, share),
        "max_validation": max(data.max_validation, math.ceil(share * left * len(rows))),
    }
    chosen = {
        key: (vars(resumed) if resumed else sizes)[key]
        for key in sizes.keys() - data.model_fields_set
    }
    return config.model_copy(update={"data": data.model_copy(update=chosen)})


def held_out_share(
    goal: Goal,
    class_shares: dict[str, float],
    units: float,
    tunes: bool,
    room: int = _ROOM,
    segment_shares: Iterable[float] = (),
) -> float:
    """Return the share of `units` examples or groups to hold out, with any that must tune."""
    assert goal.max_risk is not None
    wanted = [room * examples_needed(goal.max_risk, goal.risk_delta)]
    by_class = [(n, examples_needed(r, goal.class_delta)) for n, r in goal.tested_risks.items()]
    for name, needed in [*by_class, *goal.members_needed.items()]:
        if needed <= _MAX_SHARE * units * class_shares[name]:  # otherwise no split would do
            wanted.append(math.ceil(_CLASS_ROOM * needed / class_shares[name]))
    least = segment_size(goal.max_risk, goal.risk_delta)
    wanted += [math.ceil(wanted[0] / s) for s in segment_shares if least <= _MAX_SHARE * units * s]
    count = max(wanted)
    while tunes and count - tuning_count(count) < max(wanted):
        count += 1
    return min(math.ceil(1000 * count / units) / 1000, _MAX_SHARE)
