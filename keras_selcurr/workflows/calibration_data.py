"""The data of `calibrate --data`: is it unseen, and is it a fair sample?"""

import contextlib
import os
from typing import Any

import numpy as np

from keras_selcurr.data.examples import Examples
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.stats import eligibility
from keras_selcurr.stats.eligibility import Marks
from keras_selcurr.stats.metrics import coverage_drifted, evaluate
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.workflows.new_data import read_new_data

# A sample is lopsided if it has less than this part of the accepted, or abstained, share expected.
_LOPSIDED = 0.15


def read_unseen(
    run: RunFolder, source: str | os.PathLike[str], skip_trained: bool
) -> tuple[Examples, eligibility.Rows]:
    """The examples that the model did not train on, with their marks and roles."""
    trained, validation = run.trained(), run.predictions("validation")
    tuned = Marks.of(validation.rows).take(validation.rows["tune"]) if validation else trained
    examples = read_new_data(run, source, "validation")
    has_groups, marks = examples.group_hashes.any(), examples.marks()
    if validation is None:
        warn(f"{run.path} was imported without data, so it cannot tell what it trained on.")
    elif has_groups and "group_hashes" not in validation.rows:
        trained, tuned = _with_groups(run, trained, tuned)
    elif trained.group_hashes.any() and not has_groups:
        warn(
            f"The run was trained on groups, and {source} names none. Its examples are taken to "
            "be independent, and from groups that the model has not seen."
        )
    seen = trained.include(marks, examples.groups)
    if seen.all() or (seen.any() and not skip_trained):
        own = np.isin(marks.hashes, trained.hashes)
        related = f"the groups of {(seen & ~own).sum():,}"
        counts = [f"{own.sum():,}"] * bool(own.any()) + [related] * bool((seen & ~own).any())
        raise InputError(
            "Calibration needs examples and groups that the model has not seen, but it trained on "
            f"{' and on '.join(counts)} of these {len(examples):,} "
            f"({listed(examples.names[seen], 3)}). Give held-out data, or add --skip-trained to "
            "leave those out."
        )
    examples, marks = examples.take(~seen), marks.take(~seen)
    roles = eligibility.calibration_roles(marks, examples.groups, trained + tuned)
    return examples, vars(marks) | roles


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


def lopsided(metrics: dict[str, Any], new: Predictions) -> str | None:
    """A sentence, if the run's present threshold seems to have picked these examples."""
    expected = metrics["calibration"] or metrics["validation"]
    if expected is None or metrics["threshold"] is None:
        return None
    seen = evaluate(new.ranked_by(new.scores[metrics["selector"]]), metrics["threshold"])
    for verb, share, usual in (
        ("abstained on", 1 - seen["coverage"], 1 - expected["coverage"]),
        ("accepted", seen["coverage"], expected["coverage"]),
    ):
        if 1 - share < _LOPSIDED * (1 - usual) and coverage_drifted(expected, seen):
            return (
                f"Nearly all of these examples were {verb} by the run ({share:.0%}, where "
                f"{usual:.0%} is usual). If they were picked for that, they are no fair sample, "
                "and a threshold from them means nothing. Label a random sample of all inputs."
            )
    return None
