"""Examples that only train, such as the abstentions that people have answered.

They are a biased sample, so they join the training split after all splits have been cut.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keras_selcurr import names
from keras_selcurr.data.copies import Measure, with_copies
from keras_selcurr.data.examples import Examples, Listing, Splits
from keras_selcurr.data.sources import list_beside
from keras_selcurr.errors import InputError, listed, nearest
from keras_selcurr.progress import warn
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Extra


def list_extra(
    sources: Sequence[Any], settings: DataSettings, own: Listing
) -> tuple[Listing, list[Listing]]:
    """List the extra sources, and add any new classes of theirs to the run's `own` listing."""
    listings = []
    for source in sources:
        listing = list_beside(source, settings, own, "learnt")
        own = replace(own, classes=listing.classes)
        listings.append(replace(listing, splits=None))
    names.check_class_count("the data with --extra-data", count := len(own.classes))
    return replace(own, labels=own.target.renumbered(own.labels, np.arange(count), count)), listings


def with_extra(
    splits: Splits, extras: Sequence[Examples], classes: list[str], measure: Measure
) -> tuple[Splits, Extra]:
    """Add extra examples to the training split, but for those that leak held-out ones.

    They stand at its end, as `extra-1:NAME`, `extra-2:NAME` and so on.
    """
    own, validation, test, *extras = with_copies([*vars(splits).values(), *extras], measure)
    held_out, parts = validation.all_hashes + test.all_hashes, [own]
    for number, extra in enumerate(extras, 1):
        leaks = held_out.give_away(extra.all_hashes, extra.groups)
        extra = replace(extra, names=f"extra-{number}:" + extra.names)
        if leaks.any():
            warn(
                f"{leaks.sum():,} extra examples are left out ({listed(extra.names[leaks], 3)}): "
                "they are copies of validation or test examples, or share a group with them."
            )
        if held_out.groups.any() and not extra.group_hashes.any():
            raise InputError(
                f"The data has groups, and extra source {number} names none, so it may hold "
                "groups of validation or test. Add their column, which predict --keep copies."
            )
        # A later source may have brought more classes.
        labels = extra.target.renumbered(extra.labels, np.arange(len(classes)), len(classes))
        parts.append(replace(extra, labels=labels).take(~leaks))
    train = Examples.joined(parts, len(classes))
    known = np.concatenate([part.present_classes for part in vars(splits).values()])
    sizes, present = train.target.sizes(train.labels), train.present_classes
    new = {classes[label]: int(sizes[label]) for label in np.setdiff1d(present, known)}
    _warn_of_new_classes(new, [classes[label] for label in known])
    added = Extra(examples=len(train) - len(splits.train), new_classes=list(new))
    return Splits(train, validation, test), added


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
