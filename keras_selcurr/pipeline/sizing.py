"""A validation split that is large enough for the risks to certify."""

import math

import numpy as np

from keras_selcurr.config.schema import Config, Data
from keras_selcurr.data.listing import Listing
from keras_selcurr.selection.eligibility import tuning_count
from keras_selcurr.selection.rules.procedure import examples_needed
from keras_selcurr.selection.rules.rule import Goal

# Certifying examples for each that would do with no error: most models make a few.
_ROOM, _CLASS_ROOM = 6, 3
_MOST_SHARE = 0.5


def sized(
    config: Config, listing: Listing, tunes: bool, cuts_test: bool, begun: Data | None
) -> Config:
    """Sizes that the user has set stay as they are, and so do those that a run has `begun` with."""
    goal, data = config.goal.among(listing.classes), config.data
    splits = np.array(listing.splits or [""])
    rows = np.flatnonzero(np.resize(splits != "test", len(listing.labels)))
    if "validation" in splits or not len(rows):
        return config
    left = 1 - data.test_share * (cuts_test and "test" not in splits)
    units = len({listing.groups[row] for row in rows.tolist()}) if listing.groups else len(rows)
    shares = np.bincount(listing.labels[rows], minlength=len(listing.classes)) / len(rows)
    share = held_out_share(
        goal, dict(zip(listing.classes, shares, strict=True)), units * left, tunes
    )
    sizes = {
        "validation_share": max(data.validation_share, share),
        "max_validation": max(data.max_validation, math.ceil(share * left * len(rows))),
    }
    chosen = {
        key: (vars(begun) if begun else sizes)[key] for key in sizes.keys() - data.model_fields_set
    }
    return config.model_copy(update={"data": data.model_copy(update=chosen)})


def held_out_share(goal: Goal, class_shares: dict[str, float], units: float, tunes: bool) -> float:
    """The share to hold out of so many examples or groups, with any that must tune the model."""
    assert goal.max_risk is not None
    wanted = [_ROOM * examples_needed(goal.max_risk, goal.delta)]
    for name, risk in goal.tested_risks.items():
        needed = examples_needed(risk, goal.class_delta)
        if needed <= _MOST_SHARE * units * class_shares[name]:  # otherwise no split would do
            wanted.append(math.ceil(_CLASS_ROOM * needed / class_shares[name]))
    count = max(wanted)
    while tunes and count - tuning_count(count) < max(wanted):
        count += 1
    return min(math.ceil(1000 * count / units) / 1000, _MOST_SHARE)
