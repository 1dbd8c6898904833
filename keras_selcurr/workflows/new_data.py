"""Labelled examples for a finished run, and whether they are unseen and a fair sample."""

import contextlib
import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_selcurr.arrays import find_rows
from keras_selcurr.data.copies import with_copies
from keras_selcurr.data.examples import Examples
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.sources import declared_or_all, list_matching
from keras_selcurr.data.sources.reviewed import Use
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import quietly, say, warn
from keras_selcurr.runs import migrations
from keras_selcurr.runs.config.load import IN_MEMORY, source_name
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.metrics import coverage_drifted
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.records import Metrics
from keras_selcurr.selection.roles import NO_HASHES, NO_SAMPLE, ExampleHashes, Roles, one_of_each
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.workflows.checks import check_sample
from keras_selcurr.workflows.thresholds import predicted

# A sample is lopsided if it has less than this part of the accepted, or abstained, share expected.
_LOPSIDED = 0.15
# Up to this share of a later sample, or half the risk, may repeat picked examples by chance.
_STRAY_SHARE = 0.01
_CHANCE = 0.001
_NO_SOURCE = (
    "Note: The run's own data is not at hand, so only exact copies of its training examples are "
    "kept from certifying. Check yourself that there are no edited ones."
)


@dataclass(frozen=True)
class NewSample:
    """New examples to calibrate on, with the model's predictions for them.

    `test` is the run's test split, with any of these examples marked as spent.
    """

    examples: Examples
    predictions: Predictions
    test: Predictions | None


def name_of(data: Any) -> str:
    return source_name(data) if isinstance(data, str | os.PathLike) else IN_MEMORY


def read_new_data(
    run: RunFolder, data: Any, split: str = "all", segment_column: str | None = None
) -> Examples:
    """Read a source's `split` where it declares one, and otherwise every row."""
    settings = run.config().data.with_columns({"segment": segment_column})
    return read_labelled(run.facts(), settings, data, split)


def read_labelled(facts: Facts, settings: DataSettings, data: Any, split: str) -> Examples:
    """Read examples as `read_new_data` does, for any model with these facts and settings."""
    source = source_name(data) if isinstance(data, str | os.PathLike) else data
    listing = list_matching(source, settings, facts)
    return declared_or_all(reader_of(facts).read(listing, settings.skip_broken), split)


def new_sample(
    run: RunFolder, model: SelectiveModel[Any], data: Any, goal: Goal, skip_trained: bool | None
) -> NewSample:
    """Read, check and predict new data. `skip_trained` is None for a command with no such flag."""
    examples, roles = read_unseen(run, data, goal, skip_trained, model.segment_column)
    predictions, test = predicted(model, examples, roles), run.predictions("test")
    test = test and _spending(test, predictions)
    if not examples.marked:
        check_not_lopsided(model, run.record().held_out, predictions)
    if skip_trained:
        _check_overlap_is_random(run, model.ranked(predictions))
    return NewSample(examples, predictions, test)


def stored_sample(run: RunFolder, source: str | None) -> Predictions | None:
    """Read the stored predictions of the calibration data `source`, or else of validation."""

    def search(hashes: ExampleHashes) -> tuple[ExampleHashes, ExampleHashes]:
        used = run.trained() + _tuning_hashes(run)
        if not (own := _own_examples(run, used + hashes, source)):
            say(_NO_SOURCE)
            return hashes, NO_HASHES
        own = with_copies(own, reader_of(run.facts()).similarity)
        return _as_found_in(own, hashes), _as_found_in(own, used)

    stored = run.predictions("calibration" if source else "validation")
    return stored and migrations.with_near_copies(stored, search)


def read_unseen(
    run: RunFolder, data: Any, goal: Goal, skip_trained: bool | None, segment_column: str | None
) -> tuple[Examples, Roles]:
    """Read examples to calibrate on, and give them their roles."""
    trained, tuning = run.trained(), _tuning_hashes(run)
    examples = read_new_data(run, data, "validation", segment_column)
    check_sample(examples, name_of(data))
    has_groups, own = examples.group_hashes.any(), _own_examples(run, trained + tuning)
    *own, examples = with_copies([*own, examples], reader_of(run.facts()).similarity)
    if not run.facts().examples:
        warn(f"{run.path} was imported without data, so it cannot tell what it trained on.")
    elif own:
        trained, tuning = _as_found_in(own, trained), _as_found_in(own, tuning)
    elif has_groups and migrations.lacks_groups(trained):
        warn(
            f"{run.path} does not record its groups, and its data is no longer as it was. Check "
            "yourself that these examples are from other groups than those that trained the model."
        )
    else:
        say(_NO_SOURCE)
    if trained.groups.any() and not has_groups:
        raise InputError(
            f"The run was trained on groups, and {name_of(data)} names none, so its examples "
            "could be related, or from groups that trained the model. Give a table with the column "
            f"{run.config().data.group_column}. An example that is alone in its group needs a name "
            "of its own there."
        )
    picked = picked_to_train(run, trained, examples.all_hashes)
    if examples.marked:  # chance has marked them, so one that trained is an input that came again
        picked &= trained.share_group(examples.all_hashes)
        skip_trained = True
    count = len(np.unique(examples.all_hashes.copy_sets[picked]))
    if count > min(_STRAY_SHARE, (goal.max_risk or 1) / 2) * len(examples):
        raise InputError(
            f"{picked.sum():,} of these {len(examples):,} examples were picked to train the model, "
            "as extra data or as a project's questions. What is left without them is no random "
            "sample. Give a random sample of inputs that came later than those."
        )
    return unseen(examples, trained, tuning, skip_trained)


def picked_to_train(run: RunFolder, trained: ExampleHashes, hashes: ExampleHashes) -> np.ndarray:
    """Return which of some examples are like those that trained the run by choice, not by chance.

    Those are its extra data, and all that taught a labelling project.
    """
    validation = run.predictions("validation")
    if validation is None:
        return np.zeros(len(hashes.content), bool)
    drawn = run.facts().sampled if validation.unasked is None else 0
    is_drawn = np.arange(len(trained.content)) < drawn
    picked = trained.take(~is_drawn)
    is_like = picked.resemble(hashes) | picked.share_group(hashes)
    return is_like & ~trained.take(is_drawn).resemble(hashes)


def _check_overlap_is_random(run: RunFolder, new: Predictions) -> None:
    """Refuse a sample whose hard inputs were added to the run's own data, and are now skipped.

    Some of those fell into its held-out splits, and show it by their low confidence.
    """
    from scipy.stats import mannwhitneyu  # slow to import

    held_out = [p.hashes.content for name in ("validation", "test") if (p := run.predictions(name))]
    is_known = np.isin(new.hashes.content, np.concatenate(held_out or [NO_HASHES.content]))
    first = one_of_each(new.hashes.copy_sets, ~new.roles.surplus, np.arange(len(new)))
    known, others = (new.confidence[first & mask] for mask in (is_known, ~is_known))
    if len(known) and len(others) and mannwhitneyu(known, others, alternative="less")[1] < _CHANCE:
        raise InputError(
            "The examples that the run's own data has too are harder than the others, so they seem "
            "to have been picked for it. What is left without those that trained is no random "
            "sample. Give a random sample of inputs that came later."
        )


def unseen(
    examples: Examples, trained: ExampleHashes, tuning: ExampleHashes, skip_trained: bool | None
) -> tuple[Examples, Roles]:
    """Refuse examples that the model trained on, or leave them out, and give the rest roles."""
    hashes = examples.all_hashes
    seen = trained.include(hashes, examples.groups)
    if seen.all() or (seen.any() and not skip_trained):
        own = np.isin(hashes.content, trained.content)
        counts = [f"{own.sum():,}"] if own.any() else []
        if related := np.sum(seen & ~own):
            counts.append(f"the groups of {related:,}")
        other = "" if skip_trained is None else ", or add --skip-trained to leave those out"
        raise InputError(
            "Calibration needs examples and groups that the model has not seen, but it trained on "
            f"{' and on '.join(counts)} of these {len(examples):,} "
            f"({listed(examples.names[seen], 3)}). Give held-out data{other}."
        )
    # An input that repeats may do so in use too, so a certificate must still hold with it counted.
    repeated = _repeats(hashes.content, hashes.content) | _repeats(hashes.content, trained.content)
    kept = ~seen | (repeated & ~trained.share_group(hashes))
    examples = examples if kept.all() else examples.take(kept)
    return examples, replace(examples.roles(trained + tuning), surplus=seen[kept])


def check_not_lopsided(
    model: SelectiveModel[Any], expected: Metrics | None, new: Predictions
) -> None:
    """Refuse examples that seem to have been picked by the model's own threshold."""
    seen = None if model.rule.threshold is None else model.measure(new)
    if not (expected and seen) or expected.coverage is None or seen.coverage is None:
        return
    for verb, share, usual in (
        ("abstained on", 1 - seen.coverage, 1 - expected.coverage),
        ("accepted", seen.coverage, expected.coverage),
    ):
        if 1 - share < _LOPSIDED * (1 - usual) and coverage_drifted(expected, seen):
            raise InputError(
                f"Nearly all of these examples were {verb} by the run ({share:.0%}, where "
                f"{usual:.0%} is usual), so they are no fair sample to set a threshold by. "
                f"{NO_SAMPLE} If the inputs have really changed so much, train again with them."
            )


def _repeats(hashes: np.ndarray, among: np.ndarray) -> np.ndarray:
    values, counts = np.unique(among, return_counts=True)
    return np.isin(hashes, values[counts > 1])


def _spending(test: Predictions, calibrating: Predictions) -> Predictions:
    """Mark the test examples that help to set the threshold, so that they stop counting."""
    used = np.isin(test.hashes.content, calibrating.hashes.content)
    if not used.any():
        return test
    warn(f"{used.sum():,} of these are in the run's test split, and now leave its test figures.")
    return replace(test, spent=used if test.spent is None else used | test.spent)


def _tuning_hashes(run: RunFolder) -> ExampleHashes:
    validation = run.predictions("validation")
    return validation.hashes.take(validation.roles.tune) if validation else NO_HASHES


def _own_examples(run: RunFolder, wanted: ExampleHashes, more: str | None = None) -> list[Examples]:
    """Read the run's sources and any `more`, if they still hold all the examples `wanted`."""
    facts, settings = run.facts(), run.config().data
    purposes: dict[str, Use] = dict.fromkeys(settings.extra_sources, "learnt")
    purposes |= dict.fromkeys(
        filter(None, (settings.source, settings.validation_source, more)), "split"
    )
    with contextlib.suppress(InputError), quietly(), warnings.catch_warnings(action="ignore"):
        parts = [
            reader_of(facts).read(list_matching(source, settings, facts, use), settings.skip_broken)
            for source, use in purposes.items()
        ]
        if parts and np.isin(wanted.content, np.concatenate([p.hashes for p in parts])).all():
            return parts
    return []


def _as_found_in(parts: list[Examples], hashes: ExampleHashes) -> ExampleHashes:
    """Add to the hashes the near copies, and any unknown groups, that `parts` show."""
    content, copies, groups = (
        np.concatenate([getattr(part, key) for part in parts])
        for key in ("hashes", "copies", "group_hashes")
    )
    rows = find_rows(hashes.content, content)
    groups = hashes.groups if hashes.groups.any() else groups[rows]
    return replace(hashes, copies=copies[rows], groups=groups)
