"""The gate, which refuses inputs that are unlike the training data, and its fitting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from keras_selcurr.arrays import Arrays, Tensor, group_folds, rank_in_class
from keras_selcurr.privacy import MIN_ROWS, first_of_each, merged_classes
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.ranking import FOREIGN, NEAR, Curve
from keras_selcurr.selection.records import Record

# The covariance keeps this many main directions, is shrunk by this share towards a sphere, and is
# estimated on a sample.
_DIRECTIONS = 64
_SHRINKAGE = 0.9
_SAMPLE = 2000
_FOLDS = 5
_MIN_SQUARE = 1e-4  # the root of a smaller one would magnify float32's rounding
# Each statistic of the raw input may refuse this part of the gate's share.
_STATISTIC_PART = 0.1
# As many inputs again lie near the gate, but no more than this share.
_MAX_NEAR = 0.02
_MARGIN = 1e-4
# With fewer held-out examples, the gate goes by the statistics alone.
_MIN_HELD_OUT = 10
# A network's gate learns from a sample of the training examples, with some of every class.
_SAMPLED_EXAMPLES = 4000
_SAMPLED_PER_CLASS = 20
# A certificate covers a blank that this many of its rows have. With no mistake, so many show 10%.
MIN_BLANKS = 30
GAP = "gap"
UNKNOWN = "unknown"
# Among a Predictions' `ungated` arrays, the outlier score, and the rows with each blank.
_OUTLYING = "outlier_score"
_BLANK = "blank_{}".format


class Blank(Record):
    """A `kind` of cell, "gap" or "unknown", in a `column` that the model leans on.

    The gate's `statistic` at this place shows it. The counts are of the certifying rows that had
    one: in validation, and in any data that has since replaced that.
    """

    column: str
    kind: str
    statistic: int
    in_validation: int = 0
    in_calibration: int | None = None

    @property
    def is_refused(self) -> bool:
        seen = self.in_validation if self.in_calibration is None else self.in_calibration
        return seen < MIN_BLANKS

    def __str__(self) -> str:
        return f"{self.column} is {'empty' if self.kind == GAP else 'an unknown category'}"


class GateRecord(Record):
    """A gate without its weights. New calibration data has loosened it by the `shift`."""

    share: float
    blanks: list[Blank] = []
    shift: float = 0


class Tradeoff(NamedTuple):
    """How a gate weighs the top logit against the distance.

    The distance finds the most foreign inputs, but also refuses right answers. The top logit gets
    the least of the `top_weights` with which the AURC rises by no more than the share `cost`.
    """

    top_weights: tuple[float, ...] = (0, 0.5, 1, 2, 4, 8)
    cost: float = 0.08


# A blend's logits are logarithms of its scores, which say less about how foreign a text is.
FOR_BLENDED_TEXTS = Tradeoff(top_weights=(0, 0.5, 1))
# Among a table's rows, those far from the others are more often rare than foreign.
FOR_BLENDED_COLUMNS = Tradeoff(cost=0.02)


class GateExamples(NamedTuple):
    """The training examples of a gate. `copies` is the same for copies of one input.

    With `hides_rows`, copies count once, and no direction is kept that mostly describes one row.
    A frozen body needs that, as anyone can compute its features and so recognise an input by them.
    """

    features: np.ndarray
    labels: np.ndarray
    copies: np.ndarray
    hides_rows: bool = False


@dataclass(frozen=True)
class Distance:
    """The distance to the nearest class, by Mahalanobis++ (Müller and Hein 2025).

    Features are scaled to length 1, and all classes share one covariance. That is shrunk towards a
    sphere and cut to its main directions, so it suits few examples and any number of features.

    For a direction u, its square is the least of |u|² − |u·basis|² − 2·u·centres + offsets.
    """

    basis: np.ndarray
    centres: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, examples: GateExamples) -> Self:
        return cls._of(_unit(examples.features, np), examples, np.arange(len(examples.labels)))

    @classmethod
    def _of(cls, u: np.ndarray, examples: GateExamples, rows: np.ndarray) -> Self:
        """Fit on some rows of the unit features. Each mean covers five distinct rows or more."""
        # Slow to import, and only fitting needs them.
        from scipy.sparse import csr_array
        from sklearn.utils.extmath import randomized_svd

        if len(firsts := rows[first_of_each(examples.copies[rows])]) < MIN_ROWS:
            nothing = np.zeros((u.shape[1], 1), np.float32)
            return cls(nothing, nothing, np.zeros(1, np.float32))
        rows = firsts if examples.hides_rows else rows
        places = merged_classes(u[rows], examples.labels[rows], examples.copies[rows])
        sizes = np.bincount(places)
        shares = (1 / sizes[places]).astype(np.float32)
        means = csr_array((shares, (places, rows)), (len(sizes), len(u))) @ u
        some = np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]
        rest = (u[rows[some]] - means[places[some]]) / np.float32(np.sqrt(len(some)))
        loadings, deviations, axes = randomized_svd(
            rest, _DIRECTIONS, n_iter=1, power_iteration_normalizer="none", random_state=0
        )
        if examples.hides_rows:
            deviations = deviations * (MIN_ROWS * np.max(loadings**2, axis=0) <= 1)
        own, sphere = (1 - _SHRINKAGE) * deviations**2, _SHRINKAGE * np.sum(rest**2) / u.shape[1]
        basis = (axes.T * np.sqrt(own / (own + sphere + 1e-12))).astype(np.float32)
        centres = means - means @ basis @ basis.T
        return cls(basis, centres.T.copy(), np.sum(means * centres, axis=1))

    def __call__(self, features: Tensor, xp: Any = np) -> Tensor:
        return self._from(_unit(features, xp), xp)

    def _from(self, u: Tensor, xp: Any) -> Tensor:
        own = xp.sum(u * u, axis=-1) - xp.sum(xp.square(xp.matmul(u, self.basis)), axis=-1)
        nearest = xp.min(xp.matmul(u, -2 * self.centres) + self.offsets, axis=-1)
        return xp.sqrt(xp.maximum(own + nearest, _MIN_SQUARE))

    @classmethod
    def out_of_fold(cls, examples: GateExamples, groups: np.ndarray) -> np.ndarray:
        """Return each example's distance as if its group had not been there, given two groups."""
        folds = group_folds(groups, _FOLDS, np.random.default_rng(0))
        u, distances = _unit(examples.features, np), np.zeros(len(groups), np.float32)
        for fold in np.unique(folds) if folds.any() else ():
            others = cls._of(u, examples, np.flatnonzero(folds != fold))
            distances[folds == fold] = others._from(u[folds == fold], np)
        return distances


def _unit(features: Tensor, xp: Any) -> Tensor:
    return features / xp.sqrt(xp.sum(features * features, axis=-1, keepdims=True) + 1e-12)


@dataclass(frozen=True)
class Gate:
    """Refuses inputs by an outlier score: `weights` times the distance, the top logit and 1.

    Above 1 an input is foreign, as it is if one of its statistics is above its limit. From 0 to 1
    it is *near* the gate: not refused, but the last to be accepted. The statistics that follow
    those with `limits` show a row's blanks, and one that too few certifying rows had is refused.
    """

    share: float
    distance: Distance
    weights: np.ndarray
    limits: np.ndarray
    blanks: tuple[Blank, ...] = ()
    shift: float = 0

    def record(self) -> GateRecord:
        own = {"blanks": list(self.blanks), "shift": self.shift}
        return GateRecord(share=self.share, **{key: value for key, value in own.items() if value})

    def with_record(self, record: GateRecord) -> Self:
        return replace(self, blanks=tuple(record.blanks), shift=record.shift)

    def arrays(self) -> dict[str, Any]:
        own = {"share": self.share, "weights": self.weights, "limits": self.limits}
        return own | vars(self.distance)

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        distance = Distance(arrays["basis"], arrays["centres"], arrays["offsets"])
        return cls(float(arrays["share"]), distance, arrays["weights"], arrays["limits"])

    def outlier_score(self, outputs: HeadOutputs) -> Tensor:
        xp, refused = outputs.xp, [blank.statistic for blank in self.blanks if blank.is_refused]
        score = self.weighed(self.distance(outputs.features, xp), outputs) - self.shift
        if not refused:
            return score
        has_blank = xp.max(xp.take(outputs.statistics, np.array(refused), axis=1), axis=1) > 0.5
        return xp.where(has_blank, np.inf, score)

    def signs(self, outputs: HeadOutputs) -> dict[str, Tensor]:
        """Return what `applied` needs of a batch, however the gate is moved."""
        score = self.weighed(self.distance(outputs.features, outputs.xp), outputs)
        blanks = {
            _BLANK(b.statistic): outputs.statistics[:, b.statistic] > 0.5 for b in self.blanks
        }
        return {_OUTLYING: score, **blanks}

    def applied(self, p: Predictions) -> Predictions:
        """Gate predictions whose `ungated` has the selectors' scores and the `signs`."""
        if not p.ungated:  # a release has stored them, with its gate applied for good
            return p
        outlying = np.where(self._has_blank(p.ungated), np.inf, p.ungated[_OUTLYING] - self.shift)
        scores = {name: p.ungated[name] for name in p.scores}
        return behind_gate(replace(p, scores=scores), outlying)

    def _has_blank(self, signs: Arrays) -> np.ndarray:
        refused = [signs[_BLANK(blank.statistic)] for blank in self.blanks if blank.is_refused]
        return np.any([np.zeros(len(signs[_OUTLYING]), bool), *refused], axis=0)

    def for_validation(self, signs: Arrays) -> Self:
        """Suit a new gate to the `signs` of the certifying examples. It sees no label."""
        gate = self._counting(signs, "in_validation")
        return replace(gate, weights=gate.weights - [0, 0, gate._excess(signs)])

    def for_calibration(self, signs: Arrays | None) -> Self:
        """Suit the gate to other certifying examples or, with None, to validation's again."""
        gate = replace(self._counting(signs, "in_calibration"), shift=0)
        return gate if signs is None else replace(gate, shift=gate._excess(signs))

    def _counting(self, signs: Arrays | None, key: str) -> Self:
        counts = (signs and int(signs[_BLANK(blank.statistic)].sum()) for blank in self.blanks)
        blanks = (b.updated(**{key: n}) for b, n in zip(self.blanks, counts, strict=True))
        return replace(self, blanks=tuple(blanks))

    def _excess(self, signs: Arrays) -> float:
        """Return how far the gate must move to refuse no more than its share of some examples.

        Training examples can be more like each other than new ones are. The result depends on one
        order statistic alone, which is refused itself. Given that, the examples below it are still
        an independent sample of what the gate lets through, so they may certify.
        """
        scores = np.sort(signs[_OUTLYING][~self._has_blank(signs)])
        most = math.floor((len(scores) + 1) * self.share)
        if most and not np.isfinite(scores[-most]):  # no move can let those through
            scores = scores[np.isfinite(scores)]
            most = math.floor((len(scores) + 1) * self.share)
        return float(scores[-most] - 1 - _MARGIN) if most and scores[-most] > 1 else 0

    def weighed(self, distance: Tensor, outputs: HeadOutputs) -> Tensor:
        xp, (a, b, c) = outputs.xp, self.weights.tolist()
        if a or b:
            outlier_score = a * distance + b * top_logit(outputs) + c
        else:  # LiteRT's converter would fold that sum into a constant with no rows
            outlier_score = xp.full_like(distance, c)
        if outputs.statistics is None:
            return outlier_score
        is_within = xp.all(outputs.statistics[:, : len(self.limits)] <= self.limits, axis=-1)
        return xp.where(is_within, outlier_score, np.inf)

    def at_boundary(self, outputs: HeadOutputs, margin: float) -> np.ndarray:
        """Return whether a change by the share `margin` could move each input across the gate."""
        outlier_score = np.asarray(self.outlier_score(outputs))
        is_close = np.minimum(np.abs(outlier_score), np.abs(outlier_score - 1)) <= margin
        is_close &= self.weights[:2].any()  # or the score is one exact number for all inputs
        if outputs.statistics is None:
            return is_close
        # A statistic comes from the raw input, so it has passed through far less arithmetic. Most
        # inputs may share the value on which its limit was set, and those are not at the boundary.
        is_at_limit = np.abs(outputs.statistics[:, : len(self.limits)] - self.limits) <= _MARGIN / 2
        return is_close | is_at_limit.any(axis=-1)


def top_logit(outputs: HeadOutputs) -> Tensor:
    if outputs.sureness is not None:
        return outputs.sureness
    return outputs.xp.max(outputs.logits, axis=-1) - outputs.xp.mean(outputs.logits, axis=-1)


def is_foreign(outlier_score: Tensor, xp: Any) -> Tensor:
    return xp.logical_not(outlier_score <= 1)  # as it is where numbers overflow to NaN


def gated(confidence: Tensor, outlier_score: Tensor, xp: Any) -> Tensor:
    confidence = xp.where(outlier_score > 0, NEAR - outlier_score, confidence)
    return xp.where(is_foreign(outlier_score, xp), FOREIGN, confidence)


def behind_gate(p: Predictions, outlier_score: np.ndarray) -> Predictions:
    """Return the predictions with every selector's score as the gate leaves it."""
    return replace(
        p,
        confidence=gated(p.confidence, outlier_score, np),
        scores={name: gated(score, outlier_score, np) for name, score in p.scores.items()},
        refused=is_foreign(outlier_score, np),
        head_accepts=p.scores["head"] >= 0 if "head" in p.scores else None,
    )


def fit_gate(
    share: float,
    distance: Distance,
    statistics: np.ndarray | None,
    held_out: HeadOutputs,
    distances: np.ndarray,
    ranked: Predictions,
    tradeoff: Tradeoff | None = None,
) -> Gate:
    """Fit a gate from ordinary examples alone. `statistics` are those of training examples.

    The examples `held_out` never certify, were seen by neither the model nor the `distances`, and
    are `ranked` by their best selector.
    """
    columns = np.empty((0, 0)) if statistics is None else statistics.T
    limits = np.array(
        [_limit(np.asarray(column), _STATISTIC_PART * share) for column in columns], np.float32
    )
    gate = Gate(share, distance, np.zeros(3), limits + _MARGIN)
    if len(ranked) < _MIN_HELD_OUT:
        return gate
    signals = np.column_stack([distances, -top_logit(held_out)]).astype(float)
    shares = (
        share * (1 - _STATISTIC_PART * len(limits)),
        share + min(share, _MAX_NEAR),
    )
    top_weights, most_cost = tradeoff or Tradeoff()
    gates = [replace(gate, weights=_weights(signals, top, *shares)) for top in top_weights]

    def aurc(confidence: np.ndarray) -> float:
        return Curve.of(confidence, ranked.wrong).aurc

    costs = [aurc(gated(ranked.confidence, g.weighed(distances, held_out), np)) for g in gates]
    enough = max(min(costs), (1 + most_cost) * aurc(ranked.confidence))
    return next(gate for gate, cost in zip(gates, costs, strict=True) if cost <= enough)


def _weights(signals: np.ndarray, top: float, foreign: float, near: float) -> np.ndarray:
    """Find the weights that put the share `foreign` of new inputs above 1, and `near` above 0."""
    mix = np.array([1, top]) / np.maximum(signals.std(axis=0), 1e-3)
    high, low = (_limit(signals @ mix, share) for share in (foreign, near))
    # Examples that tie at the limit stay below it, however they are rounded.
    high = max(high, low + 0.02) + 0.01
    return np.array([mix[0], -mix[1], -low - 0.01]) / (high - low - 0.01)


def _limit(values: np.ndarray, share: float) -> float:
    """Return a limit that a new value passes with a chance of at most `share`.

    Too few values cannot show that, and are then taken to have an exponential tail.
    """
    rank = math.ceil((len(values) + 1) * (1 - share))
    if rank <= len(values):
        return float(np.partition(values, rank - 1)[rank - 1])
    return float(values.max() - values.std() * math.log((len(values) + 1) * share))


def gate_sample(labels: np.ndarray, classes: int) -> np.ndarray:
    """Draw the training examples for a gate at random, but with some of every class."""
    order = np.random.default_rng(0).permutation(len(labels))
    first = np.argsort(rank_in_class(labels[order]) >= _SAMPLED_PER_CLASS, kind="stable")
    return np.sort(order[first[: max(_SAMPLED_EXAMPLES, _SAMPLED_PER_CLASS * classes)]])
