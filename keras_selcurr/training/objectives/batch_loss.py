"""What the losses share: targets, cross-entropy, and means over the global batch."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError

SmoothingValues = float | Sequence[float] | np.ndarray


class BatchLoss(keras.losses.Loss):
    """A loss that is one number for the global batch, not a value for each example.

    Sample weights give a weighted mean. An example of weight 0 is masked out, and a batch with
    nothing else costs 0.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, dtype="float32")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        outputs = ops.cast(ops.convert_to_tensor(y_pred), "float32")
        if len(outputs.shape) != 2:
            raise InputError(f"The logits must be [batch, classes], got shape {outputs.shape}.")
        weights = ops.ones_like(outputs[:, 0])
        if sample_weight is not None:
            weights *= ops.reshape(ops.cast(ops.convert_to_tensor(sample_weight), "float32"), [-1])
        return replica_share(self.batch_loss(ops.convert_to_tensor(y_true), outputs, weights))

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name}


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean over all replicas, or 0 where the weights sum to 0."""
    sums = sum_across_replicas(ops.stack([ops.sum(values * weights), ops.sum(weights)]))
    # The floor keeps the gradient finite when every weight is 0 or nearly so.
    return sums[0] / ops.maximum(sums[1], 1e-12)


def checked_smoothing(smoothing: SmoothingValues) -> float | list[float]:
    values = np.asarray(smoothing, float)
    if values.ndim > 1 or not ((values >= 0) & (values <= 1)).all():
        raise InputError(
            f"smoothing must be from 0 to 1, as one number or one for each class, got {smoothing}."
        )
    return values.tolist()


def smoothed_targets(y_true: Tensor, classes: int, smoothing: float | list[float] = 0.0) -> Tensor:
    """Smooth class indices or one-hot rows to `y * (1 - a) + a / classes`, over its sum."""
    if classes < 2:
        raise InputError(
            f"The loss needs a logit for each of at least 2 classes, got {classes}. Give two "
            "classes two logits, and SelectiveLoss one more for the selection head."
        )
    if isinstance(smoothing, list) and len(smoothing) != classes:
        raise InputError(f"smoothing has {len(smoothing)} values for {classes} classes.")
    labels = ops.cast(y_true, "float32")
    if len(labels.shape) == 2 and labels.shape[1] != 1:
        if labels.shape[1] not in (None, classes):
            raise InputError(f"The labels have {labels.shape[1]} columns for {classes} classes.")
        hard = labels
    else:
        hard = ops.cast(
            ops.reshape(labels, [-1, 1]) == ops.arange(classes, dtype="float32"), "float32"
        )
    hard = _only_valid(hard)
    share = ops.convert_to_tensor(smoothing, "float32")
    soft = hard * (1 - share) + share / classes
    return soft / ops.sum(soft, axis=-1, keepdims=True)


def _only_valid(hard: Tensor) -> Tensor:
    """Refuse a row with no class or, where compiled code cannot raise, make it NaN."""
    valid = ops.logical_and(ops.max(hard, axis=-1) > 0, ops.min(hard, axis=-1) >= 0)
    problem = f"Each label must be a class index from 0 to {hard.shape[-1] - 1}, or a one-hot row."
    try:
        if not bool(ops.all(valid)):
            raise InputError(problem)
    except TypeError:  # a traced tensor has no value yet
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            tf.debugging.Assert(ops.all(valid), [problem])
    return ops.where(valid[:, None], hard, np.nan)


def cross_entropy(wanted: Tensor, logits: Tensor) -> Tensor:
    return -ops.sum(wanted * ops.log_softmax(logits), axis=-1)


def entropy_term(logits: Tensor, weights: Tensor, beta: float) -> Tensor:
    """Return β · H(p), averaged over the batch (Feng et al., arXiv 2206.09034)."""
    return (
        beta * weighted_mean(cross_entropy(ops.softmax(logits), logits), weights) if beta else 0.0
    )


def _context() -> Any:
    if keras.backend.backend() != "tensorflow":
        return None
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    return context if context is not None and context.num_replicas_in_sync > 1 else None


def sum_across_replicas(value: Tensor) -> Tensor:
    context = _context()
    return value if context is None else context.all_reduce("SUM", value)


def rows_of_all_replicas(value: Tensor) -> Tensor:
    context = _context()
    return value if context is None else context.all_gather(value, axis=0)


def replica_share(value: Tensor) -> Tensor:
    """Return this replica's part of a value that all computed, as gradients are summed."""
    context = _context()
    return value if context is None else value / context.num_replicas_in_sync
