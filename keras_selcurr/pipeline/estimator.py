"""A selective model around anyone's scikit-learn classifier. No TensorFlow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from keras_selcurr.arrays import ceil_share
from keras_selcurr.config.schema import Config
from keras_selcurr.data.row_marks import row_marks
from keras_selcurr.data.splitting import VALIDATION, hold_out
from keras_selcurr.pipeline.calibrate import first_rule, tuned
from keras_selcurr.pipeline.result import Result
from keras_selcurr.predictors.estimator import Estimator
from keras_selcurr.selection.eligibility import FOR_COPIES, assign_roles
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.selectors import needs_labels


def around_estimator(
    estimator: Any,
    x: Any,
    y: np.ndarray,
    groups: np.ndarray | None,
    share: float,
    config: Config,
    metadata: Mapping[str, Any],
) -> Result:
    """Hold out a `share` of the rows, and train a copy of the estimator on any others.

    Its probabilities stay as they are. `metadata` goes to its `fit`.
    """
    marks, members = row_marks(x, groups), np.arange(len(y)) if groups is None else groups
    held, draws, seed = np.ones(len(y), bool), np.full(len(y), FOR_COPIES), config.data.split_seed
    if share < 1:
        labels, count = np.unique(y, return_inverse=True)[1], ceil_share(len(y), share)
        places, draws = hold_out(labels, members, marks.copies, 0, count, seed)
        held = places == VALIDATION
        estimator = _fitted_copy(estimator, x, y, groups, ~held, config.seed, metadata)
    own, tunes = marks.take(held), needs_labels(config.selector)
    roles = assign_roles(own, members[held], marks.take(~held), seed, tunes, draws[held])
    roles |= {"examples": np.flatnonzero(held), "copies": own.copies}
    predictor = Estimator(estimator)
    outputs = predictor.outputs(_safe_indexing(x, np.flatnonzero(held)), "Validating")
    labels = predictor.places(y[held])
    model = tuned(SelectiveModel(predictor), outputs, labels, roles["tune"], scale=False)
    validation = model.predictions(outputs, labels).with_rows(**roles)
    model, refusal = first_rule(model, validation, config.selector, config.goal)
    return Result(model, validation, refusal=refusal)


def _fitted_copy(
    estimator: Any,
    x: Any,
    y: np.ndarray,
    groups: np.ndarray | None,
    mask: np.ndarray,
    seed: int,
    metadata: Mapping[str, Any],
) -> Any:
    """A copy that is trained on some rows. Parts with no `random_state` take the `seed`."""
    copy, rows = clone(estimator), np.flatnonzero(mask)
    given = copy.get_params()
    copy.set_params(**{k: seed for k in given if k.endswith("random_state") and given[k] is None})
    needs_groups = groups is not None and get_routing_for_object(copy).consumes("fit", ["groups"])
    passed = {
        name: _safe_indexing(value, rows) if np.shape(value)[:1] == (len(y),) else value
        for name, value in {**metadata, **({"groups": groups} if needs_groups else {})}.items()
    }
    is_routed = bool(needs_groups) or get_config()["enable_metadata_routing"]
    with config_context(enable_metadata_routing=is_routed):
        copy.fit(_safe_indexing(x, rows), y[rows], **passed)
    return copy
