"""A selective model around anyone's scikit-learn classifier. No TensorFlow."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from keras_selcurr.config.schema import Config
from keras_selcurr.data.row_marks import row_marks
from keras_selcurr.pipeline.calibrate import first_rule, tuned
from keras_selcurr.pipeline.result import Result
from keras_selcurr.predictors.estimator import Estimator
from keras_selcurr.selection.eligibility import TUNE_SHARE, validation_roles
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.selectors import needs_labels


def fitted_copy(estimator: Any, x: Any, y: np.ndarray, rows: np.ndarray, seed: int) -> Any:
    """Trained on the mask `rows`. Parts that have no `random_state` of their own take `seed`."""
    copy = clone(estimator)
    given = copy.get_params()
    copy.set_params(**{k: seed for k in given if k.endswith("random_state") and given[k] is None})
    copy.fit(_safe_indexing(x, np.flatnonzero(rows)), y[rows])
    return copy


def around_estimator(
    fitted: Any, x: Any, y: np.ndarray, groups: np.ndarray | None, held: np.ndarray, config: Config
) -> Result:
    """The mask `held` has the rows that did not train it. Its probabilities stay as they are."""
    marks, members = row_marks(x, groups), np.arange(len(y)) if groups is None else groups
    tune_share = TUNE_SHARE if needs_labels(config.selector) else 0
    roles = validation_roles(
        marks.take(held), members[held], marks.take(~held), config.data.split_seed, tune_share
    )
    predictor = Estimator(fitted)
    outputs = predictor.outputs(_safe_indexing(x, np.flatnonzero(held)), "Validating")
    labels = predictor.places(y[held])
    model = tuned(SelectiveModel(predictor), outputs, labels, roles["tune"], scale=False)
    validation = model.predictions(outputs, labels).with_rows(**roles)
    model, refusal = first_rule(model, validation, config.selector, config.goal)
    return Result(model, validation, refusal=refusal)
