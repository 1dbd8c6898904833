"""Which columns a model leans on, by permutation."""

from dataclasses import replace
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data.job import Job
from keras_selcurr.data.readers import reader_of
from keras_selcurr.progress import quietly
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.workflows.thresholds import Result

# Rows are shuffled for each column, about this number in all.
_ROWS_IN_ALL = 8000
_MAX_ROWS_PER_COLUMN = 1000
_MIN_ROWS_PER_COLUMN = 32


def column_importances(job: Job, result: Result) -> list[dict[str, Any]]:
    """Shuffle each column among validation rows, and return how much the error and the loss rise.

    The column whose loss rises most comes first. The result chooses nothing about the model.
    """
    places, validation = reader_of(job.facts).places(), job.splits.validation
    if not 1 < len(places) <= limits.MIXED_COLUMNS:
        return []
    if result.validation and result.validation.unasked is not None:
        validation = validation.take(~result.validation.unasked)
    random = np.random.default_rng(0)
    count = np.clip(_ROWS_IN_ALL // len(places), _MIN_ROWS_PER_COLUMN, _MAX_ROWS_PER_COLUMN)
    sample = validation.take(random.permutation(len(validation))[:count])
    rows, others = sample.inputs[:], np.roll(np.arange(len(sample)), 1)
    variants = np.stack([rows] * (1 + len(places)))
    for variant, own in zip(variants[1:], places.values(), strict=True):
        variant[:, own] = rows[others][:, own]
    with quietly():
        model = replace(result.model, decision=Decision(job.target))
        outputs = model.predict(variants.reshape(-1, rows.shape[1]))
    labels, answers = np.concatenate([sample.labels] * len(variants)), outputs[job.target.output]
    errors, losses = (
        values.reshape(len(variants), -1).mean(axis=1, dtype=float)
        for values in (
            job.target.wrong(answers, labels),
            job.target.loss(outputs["probabilities"], answers, labels),
        )
    )
    rises = [
        {"name": name, "error": error - errors[0], "loss": loss - losses[0]}
        for name, error, loss in zip(places, errors[1:].tolist(), losses[1:].tolist(), strict=True)
    ]
    return sorted(rises, key=lambda rise: -rise["loss"])
