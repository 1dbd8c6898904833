"""Which gaps and unknown categories would mislead a model, so that its gate must know of them."""

import itertools
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.arrays import concatenated
from keras_selcurr.data.job import Job
from keras_selcurr.data.readers import reader_of
from keras_selcurr.progress import quietly
from keras_selcurr.selection.gate import Blank
from keras_selcurr.selection.model import SelectiveModel

# Each kind of blank is tried on some training rows, about this number in all.
_ROWS_IN_ALL = 6000
_MAX_ROWS = 300
_MIN_ROWS = 32
# The model leans on a column if a blank there raises its log loss by this share, and by this much.
_LEANING_SHARE = 0.03
_LEANING_NATS = 0.002


def misleading_blanks(job: Job, model: SelectiveModel[Any], first: int) -> tuple[Blank, ...]:
    """Put each of the reader's blanks into some rows, and return those that change the answers.

    The loss is against the model's own outputs for the whole rows, so no label is read.
    `first` is the place of the first blank among the gate's statistics.
    """
    blanks, train = reader_of(job.facts).blanks, job.splits.train
    if not 0 < len(blanks) <= 2 * limits.MIXED_COLUMNS:
        return ()
    every = [
        Blank(column=b.column, kind=b.kind, statistic=at) for at, b in enumerate(blanks, first)
    ]
    if job.facts.features and not np.isnan(train.inputs[:]).any():
        return tuple(every)  # nothing has taught it what a gap means
    count = np.clip(_ROWS_IN_ALL // len(blanks), _MIN_ROWS, _MAX_ROWS)
    rows = train.inputs[np.sort(np.random.default_rng(0).permutation(len(train))[:count])]
    variants = np.stack([rows] * (1 + len(blanks)))
    for variant, blank in zip(variants[1:], blanks, strict=True):
        variant[:, blank.place] = blank.value
    with quietly():
        outputs = model.predictor.outputs(variants.reshape(-1, rows.shape[1]), "Predicting")
        logits = concatenated({"": model.tempered(o).logits} for o in outputs)[""]
    wanted = np.tile(logits[: len(rows)], (len(variants), 1))
    whole, *losses = model.target.loss_against(logits, wanted).reshape(-1, len(rows)).mean(1)
    is_leaning = np.array(losses) - whole > _LEANING_SHARE * whole + _LEANING_NATS
    return tuple(itertools.compress(every, is_leaning))
