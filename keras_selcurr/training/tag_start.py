"""Where a trained head of tags starts.

From random weights, the first hundreds of steps only learn that most tags are absent, and pull a
pretrained body's features together as they do. So the head starts as the best linear one.
"""

from typing import Any

import numpy as np

from keras_selcurr.data.job import NetworkJob
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.models.blend.weighing import fit_weights
from keras_selcurr.models.network import Network
from keras_selcurr.models.speed.layers import TrimPadding
from keras_selcurr.progress import Progress
from keras_selcurr.runs.config.bodies import is_preset
from keras_selcurr.selection.targets import (
    Tags,
)

_EXAMPLES = 4000
_BATCH = 32
# The ridge's penalties, in units of the features' whole variance.
_PENALTIES = (0.1, 0.3, 1, 3, 10)


def start_head(job: NetworkJob, network: Network, inputs: Any) -> None:
    """Set the head's weights from the training `inputs`, which a frozen body has encoded already.

    Above a body that is not pretrained, only each tag's offset is set, to its frequency.
    """
    config, tags = job.config, job.splits.train.labels
    layer = network.heads.get_layer("prediction")
    if not (config.model.frozen or (is_preset(config.body) and config.model.pretrained)):
        layer.bias.assign(job.target.prior_logits(tags.sum(axis=0), len(tags)))
        return
    rows = np.sort(np.random.default_rng(config.seed).permutation(len(tags))[:_EXAMPLES])
    features = inputs[rows] if config.model.frozen else _features(network, inputs, rows)
    kernel, bias = linear_head(features.astype(float), tags[rows])
    layer.kernel.assign(kernel)
    layer.bias.assign(bias)


def _features(network: Network, inputs: Any, rows: np.ndarray) -> np.ndarray:
    parts, trim = [], TrimPadding() if network.encoding.is_padded else np.asarray
    with Progress("Starting the head", len(rows)) as progress:
        for start in range(0, len(rows), _BATCH):
            batch = inputs[rows[start : start + _BATCH]].astype(network.body.inputs[0].dtype)
            parts.append(np.asarray(network.body(trim(batch), training=False)))
            progress.advance(len(batch))
    return np.concatenate(parts)


def linear_head(features: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel and the bias of a ridge whose scores are made logits by leaving one out."""
    centre, shares = features.mean(axis=0), tags.mean(axis=0)
    u, sizes, axes = np.linalg.svd(features - centre, full_matrices=False)
    projected, unit = u.T @ (tags - shares), np.sum(sizes**2) / len(tags) + 1e-12

    def left_out(penalty: float) -> np.ndarray:
        kept = sizes**2 / (sizes**2 + penalty * unit)
        residuals = tags - shares - (u * kept) @ projected
        return tags - residuals / np.maximum(1 - u**2 @ kept - 1 / len(tags), 1e-6)[:, None]

    penalty = min(_PENALTIES, key=lambda each: np.sum((left_out(each) - tags) ** 2))
    rows = np.arange(len(tags))
    problem = Problem(features, tags, tags.shape[1], rows, rows, Tags())
    weights = fit_weights({"ridge": left_out(penalty)[problem.judged]}, problem)
    scale = weights.of_models["ridge"]
    kernel = (axes.T * (sizes / (sizes**2 + penalty * unit))) @ projected
    return scale * kernel, scale * (shares - centre @ kernel) + weights.offsets
