"""Splits as earlier releases made them, for the configs that those stored."""

from dataclasses import replace

import numpy as np

from keras_selcurr.arrays import ceil_share
from keras_selcurr.data import splitting
from keras_selcurr.data.examples import Examples, Splits
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.migrations import BY_POSITION, COPIES_APART


def split_as_stored(
    examples: Examples,
    classes: list[str],
    settings: DataSettings,
    test: Examples | None,
    tested: bool,
    validation: Examples | None,
    by_content: bool,
) -> Splits:
    """Call `splitting.split` so that it gives a migrated config its own splits."""
    if COPIES_APART in settings.migrated:
        cuts = {"test": tested and test is None, "validation": validation is None}
        for name in (name for name, is_cut in cuts.items() if is_cut):
            examples = _declaring(examples, name, settings)
    by_content = by_content and BY_POSITION not in settings.migrated
    return splitting.split(examples, classes, settings, test, tested, validation, by_content)


def _declaring(examples: Examples, name: str, settings: DataSettings) -> Examples:
    """Mark the rows of a split that the source lacks, with no regard to copies."""
    rows = np.flatnonzero(np.isin(examples.declared, ("", "train")))
    if name in examples.declared or not len(rows):
        return examples
    count = splitting.validation_count(len(rows), settings)
    count = ceil_share(len(rows), settings.test_share) if name == "test" else count
    columns = examples.target.strata(examples.labels[rows]), examples.groups[rows]
    taken = rows[splitting.set_aside(*columns, count, settings.split_seed)]
    is_taken = np.isin(np.arange(len(examples)), taken)
    return replace(examples, declared=np.where(is_taken, name, examples.declared))
