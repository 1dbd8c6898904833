"""A gate from ordinary examples alone."""

import math
from dataclasses import replace

import numpy as np

from keras_selcurr.selection.gating.distance import Distance
from keras_selcurr.selection.gating.gate import Gate, gated, top_logit
from keras_selcurr.selection.outputs import Outputs
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve

# Each statistic of the raw input may refuse this part of the gate's share.
_STATISTIC_PART = 0.1
# As many inputs again lie near the gate, but no more than this share.
_MOST_NEAR = 0.02
# The distance finds the most foreign inputs, but also refuses right answers. The top logit gets the
# least of these weights with which the AURC rises by no more than the cost.
_TOP_WEIGHTS, _COST = (0, 0.5, 1, 2, 4, 8), 0.08
_LEAST_EXAMPLES, _ROUNDING = 10, 1e-4


def fit_gate(
    share: float,
    distance: Distance,
    statistics: np.ndarray | None,
    held_out: Outputs,
    distances: np.ndarray,
    ranked: Predictions,
) -> Gate:
    """`statistics` are those of training examples.

    The examples `held_out` never certify, were seen by neither the model nor the `distances`, and
    are `ranked` by their best selector.
    """
    columns = np.empty((0, 0)) if statistics is None else statistics.T
    limits = np.array(
        [_limit(np.asarray(column), _STATISTIC_PART * share) for column in columns], np.float32
    )
    gate = Gate(share, distance, np.zeros(3), limits + _ROUNDING)
    if len(ranked) < _LEAST_EXAMPLES:
        return gate
    signals = np.column_stack([distances, -top_logit(held_out)]).astype(float)
    shares = (
        share * (1 - _STATISTIC_PART * len(limits)),
        share + min(share, _MOST_NEAR),
    )
    gates = [replace(gate, weights=_weights(signals, top, *shares)) for top in _TOP_WEIGHTS]

    def aurc(confidence: np.ndarray) -> float:
        return Curve.of(confidence, ranked.wrong).aurc

    costs = [aurc(gated(ranked.confidence, g.weighed(distances, held_out), np)) for g in gates]
    enough = max(min(costs), (1 + _COST) * aurc(ranked.confidence))
    return next(gate for gate, cost in zip(gates, costs, strict=True) if cost <= enough)


def loosened(gate: Gate, strangeness: np.ndarray) -> Gate:
    """So that it refuses no more than its share of the certifying examples. It sees no label.

    Out-of-fold examples can be more like the training data than new ones are. The shift depends on
    one order statistic alone, which is refused itself. Given that, the examples below it are still
    an independent sample of what the gate lets through, so they may certify.
    """
    most = math.floor((len(strangeness) + 1) * gate.share)
    if not most or not 1 < (last := np.sort(strangeness)[-most]) < np.inf:
        return gate
    return replace(gate, weights=gate.weights - [0, 0, last - 1 - _ROUNDING])


def _weights(signals: np.ndarray, top: float, foreign: float, near: float) -> np.ndarray:
    """With which those shares of new inputs lie above 1 and above 0."""
    mix = np.array([1, top]) / np.maximum(signals.std(axis=0), 1e-3)
    high, low = (_limit(signals @ mix, share) for share in (foreign, near))
    # Examples that tie at the limit stay below it, however they are rounded.
    high = max(high, low + 0.02) + 0.01
    return np.array([mix[0], -mix[1], -low - 0.01]) / (high - low - 0.01)


def _limit(values: np.ndarray, share: float) -> float:
    """A new value lies above it with a chance of at most `share`.

    Too few values cannot show that, and are then taken to have an exponential tail.
    """
    rank = math.ceil((len(values) + 1) * (1 - share))
    if rank <= len(values):
        return float(np.partition(values, rank - 1)[rank - 1])
    return float(values.max() - values.std() * math.log((len(values) + 1) * share))
