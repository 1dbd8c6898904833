"""Examples that only train, such as the abstentions that people have answered.

They are a biased sample, so they join the training split after all splits have been cut.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import names, tables
from keras_selcurr.config.schema import Data
from keras_selcurr.data.examples import Examples, Splits
from keras_selcurr.data.listing import Listing
from keras_selcurr.data.reviewed import list_reviewed
from keras_selcurr.data.sources import list_beside
from keras_selcurr.errors import listed, nearest
from keras_selcurr.progress import warn
from keras_selcurr.runs.facts import Extra


def list_extra(
    sources: Sequence[Any], settings: Data, own: Listing
) -> tuple[Listing, list[Listing]]:
    """The run's `own` listing, with any new classes at its end, and the sources' listings."""
    features = own.content.names if own.kind == "vector" else None
    # Its splits are not read, and the columns that --data has beside its input need not be there.
    lenient: dict[str, Any] = {"split_column": "split"} | (
        {} if features else {"ignore_columns": ()}
    )
    listings = []
    for source in sources:
        if isinstance(source, str) and tables.is_table(source) and Path(source).is_file():
            source = list_reviewed(Path(source), settings, own.kind, features)
        listing = list_beside(source, settings.model_copy(update=lenient), own)
        own = replace(own, classes=listing.classes)
        listings.append(replace(listing, splits=None))
    names.check_class_count("the data with --extra-data", len(own.classes))
    return own, listings


def with_extra(
    splits: Splits, extras: Sequence[Examples], classes: list[str]
) -> tuple[Splits, Extra]:
    """They stand at the end of the training split, as `extra-1:NAME`, `extra-2:NAME` and so on."""
    held_out, parts = splits.validation.marks() + splits.test.marks(), [splits.train]
    for number, extra in enumerate(extras, 1):
        marks = extra.marks()
        leaks = held_out.include(marks, extra.groups) | np.isin(marks.looks, held_out.looks)
        extra = replace(extra, names=f"extra-{number}:" + extra.names)
        if leaks.any():
            warn(
                f"{leaks.sum():,} extra examples are left out ({listed(extra.names[leaks], 3)}): "
                "they are copies of validation or test examples, or share a group with them."
            )
        if held_out.group_hashes.any() and not extra.group_hashes.any():
            warn(
                f"The data has groups, and extra source {number} names none. Check yourself that "
                "none of its examples is from a group in validation or test."
            )
        parts.append(extra.take(~leaks))
    train = Examples.joined(parts, len(classes))
    known = np.unique(np.concatenate([part.labels for part in vars(splits).values()]))
    sizes = np.bincount(train.labels)
    new = {classes[label]: int(sizes[label]) for label in np.setdiff1d(train.labels, known)}
    _warn_of_new_classes(new, [classes[label] for label in known])
    added = Extra(examples=len(train) - len(splits.train), new_classes=list(new))
    return replace(splits, train=train), added


def _warn_of_new_classes(new: dict[str, int], known: Sequence[str]) -> None:
    if new:
        alike = {name: nearest(name, known, 0.85) for name in new}
        counted = (
            f"{name} ({count:,}{f'; or is it {alike[name]}?' if alike[name] else ''})"
            for name, count in new.items()
        )
        warn(
            f"--extra-data brings new classes: {listed(counted, 20)}. The model learns them, but "
            "validation and test have none, so no figure and no certificate covers inputs of these "
            "classes. To measure them, add a random sample of recent inputs to --data."
        )
