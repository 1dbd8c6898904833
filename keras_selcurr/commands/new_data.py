"""Labelled examples for a finished run, from a source that has a name or is in memory."""

import contextlib
import os
from typing import Any

import numpy as np

from keras_selcurr.config.load import IN_MEMORY, source_name
from keras_selcurr.data.examples import Examples
from keras_selcurr.data.sources import declared_or_all, list_matching
from keras_selcurr.errors import InputError
from keras_selcurr.inputs import input_of
from keras_selcurr.pipeline.calibrate import unseen
from keras_selcurr.progress import warn
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.eligibility import Marks, Rows


def name_of(data: Any) -> str:
    return source_name(data) if isinstance(data, str | os.PathLike) else IN_MEMORY


def read_new_data(run: RunFolder, data: Any, split: str = "all") -> Examples:
    """The source's `split` where it declares one, and otherwise every row."""
    facts, settings = run.facts(), run.config().data
    source = source_name(data) if isinstance(data, str | os.PathLike) else data
    listing = list_matching(source, settings, facts)
    return declared_or_all(input_of(facts).read(listing, settings.skip_broken), split)


def read_unseen(run: RunFolder, data: Any, skip_trained: bool | None) -> tuple[Examples, Rows]:
    """Examples to calibrate on, with their marks and roles."""
    trained, validation = run.trained(), run.predictions("validation")
    tuned = Marks.of(validation.rows).take(validation.rows["tune"]) if validation else trained
    examples = read_new_data(run, data, "validation")
    has_groups = examples.group_hashes.any()
    if validation is None:
        warn(f"{run.path} was imported without data, so it cannot tell what it trained on.")
    elif has_groups and "group_hashes" not in validation.rows:
        trained, tuned = _with_groups(run, trained, tuned)
    elif trained.group_hashes.any() and not has_groups:
        warn(
            f"The run was trained on groups, and {name_of(data)} names none. Its examples are "
            "taken to be independent, and from groups that the model has not seen."
        )
    return unseen(examples, trained, tuned, skip_trained)


def _with_groups(run: RunFolder, trained: Marks, tuned: Marks) -> tuple[Marks, Marks]:
    """777e5f5 did not store the groups' names, but its data still has them."""
    source = run.config().data.source or ""
    with contextlib.suppress(InputError):
        everything = read_new_data(run, source).marks()
        if np.isin((trained + tuned).hashes, everything.hashes).all():
            was_trained, was_tuned = (
                np.isin(everything.hashes, m.hashes) for m in (trained, tuned)
            )
            return everything.take(was_trained), everything.take(was_tuned)
    warn(
        f"{run.path} does not record its groups, and {source} is no longer as it was. Check "
        "yourself that these examples are from other groups than those that trained the model."
    )
    return trained, tuned
