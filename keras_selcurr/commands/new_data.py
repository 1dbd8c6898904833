"""Labelled examples for a finished run, from a source that has a name or is in memory."""

import contextlib
import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from keras_selcurr.config.load import IN_MEMORY, source_name
from keras_selcurr.data.copies import with_copies
from keras_selcurr.data.examples import Examples
from keras_selcurr.data.reviewed import Use
from keras_selcurr.data.sources import declared_or_all, list_matching
from keras_selcurr.errors import InputError
from keras_selcurr.inputs import input_of
from keras_selcurr.pipeline.calibrate import unseen
from keras_selcurr.pipeline.checks import check_sample, warn_of_picked
from keras_selcurr.progress import quietly, say, warn
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.eligibility import Marks, Rows, without_copies
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.rule import Goal

_NO_SOURCE = (
    "Note: The run's own data is not at hand, so only exact copies of its training examples are "
    "kept from certifying. Check yourself that there are no edited ones."
)


def name_of(data: Any) -> str:
    return source_name(data) if isinstance(data, str | os.PathLike) else IN_MEMORY


def read_new_data(run: RunFolder, data: Any, split: str = "all") -> Examples:
    """The source's `split` where it declares one, and otherwise every row."""
    facts, settings = run.facts(), run.config().data
    source = source_name(data) if isinstance(data, str | os.PathLike) else data
    listing = list_matching(source, settings, facts)
    return declared_or_all(input_of(facts).read(listing, settings.skip_broken), split)


def read_unseen(
    run: RunFolder, data: Any, goal: Goal, skip_trained: bool | None
) -> tuple[Examples, Rows]:
    """Examples to calibrate on, with their marks and roles."""
    trained, validation = run.trained(), run.predictions("validation")
    tuned = Marks.of(validation.rows).take(validation.rows["tune"]) if validation else trained
    examples = read_new_data(run, data, "validation")
    check_sample(examples, name_of(data), goal)
    warn_of_picked(examples)
    has_groups, own = examples.group_hashes.any(), _own_examples(run, trained + tuned)
    *found, examples = with_copies([*own, examples], run.facts().kind)
    if validation is None:
        warn(f"{run.path} was imported without data, so it cannot tell what it trained on.")
    elif found:
        trained, tuned = _marks_in(found, trained), _marks_in(found, tuned)
    elif has_groups and "group_hashes" not in validation.rows:  # 777e5f5 did not store them
        warn(
            f"{run.path} does not record its groups, and its data is no longer as it was. Check "
            "yourself that these examples are from other groups than those that trained the model."
        )
    else:
        say(_NO_SOURCE)
    if trained.group_hashes.any() and not has_groups:
        warn(
            f"The run was trained on groups, and {name_of(data)} names none. Its examples are "
            "taken to be independent, and from groups that the model has not seen."
        )
    return unseen(examples, trained, tuned, skip_trained)


def with_near_copies(run: RunFolder, held_out: Predictions, source: str | None) -> Predictions:
    """Stored predictions of `source`, or of validation, with near copies kept from certifying.

    Releases up to 39711f9 did not look for those, so the run's data is read again.
    """
    if "copies" in held_out.rows:
        return held_out
    used, marks = run.trained(), Marks.of(held_out.rows)
    if validation := run.predictions("validation"):
        used += Marks.of(validation.rows).take(validation.rows["tune"])
    if not (found := _own_examples(run, used + marks, source)):
        say(_NO_SOURCE)
        return held_out
    found = with_copies(found, run.facts().kind)
    marks = _marks_in(found, marks)
    roles = without_copies(held_out.rows, marks, _marks_in(found, used))
    return held_out.with_rows(**roles | {"copies": marks.copies})


def _own_examples(run: RunFolder, wanted: Marks, more: str | None = None) -> list[Examples]:
    """The run's sources and any `more`, if they still hold all the examples `wanted`."""
    facts, settings = run.facts(), run.config().data
    purposes: dict[str, Use] = dict.fromkeys(settings.extra_sources, "learnt")
    purposes |= dict.fromkeys(filter(None, (settings.source, more)), "split")
    with contextlib.suppress(InputError), quietly(), warnings.catch_warnings(action="ignore"):
        parts = [
            input_of(facts).read(list_matching(source, settings, facts, use), settings.skip_broken)
            for source, use in purposes.items()
        ]
        if parts and np.isin(wanted.hashes, np.concatenate([p.hashes for p in parts])).all():
            return parts
    return []


def _marks_in(parts: list[Examples], marks: Marks) -> Marks:
    """The same examples' marks, with the near copies and any unknown groups that `parts` show."""
    hashes, copies, groups = (
        np.concatenate([getattr(part, key) for part in parts])
        for key in ("hashes", "copies", "group_hashes")
    )
    order = np.argsort(hashes)
    rows = order[np.searchsorted(hashes, marks.hashes, sorter=order)]
    groups = marks.group_hashes if marks.group_hashes.any() else groups[rows]
    return replace(marks, copies=copies[rows], group_hashes=groups)
