"""The statistical test behind a certificate, on counts of accepted and wrong answers.

Thresholds are tried from strict to loose, and share δ as a budget. A fifth of it is released at
each of five coverages, and a test uses all that was released since the last failure. Neither the
thresholds nor the budget depend on the risk, so whatever passes at one risk passes at a higher one.
docs/thresholds.md has the proof and its one assumption.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr, bdtri

# The first start is for models of which only the top tenth is safe.
STARTS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4)
# A labelling project checks only inputs that it expects to accept, so it can start further on.
PLANNED_STARTS = STARTS[2:]
# A risk that is chosen after the examples were seen has a threshold at one of these coverages.
_BOUNDED = (1 / 4, 1 / 2, 3 / 4, 1)
# The place of a part that accepts nothing.
NONE = -1
_SEGMENT_ROOM = 3
# With limits on misses, δ is divided into four shares. The first tests the misses when the
# thresholds of all other answers rise, and the second when only some do.
FOR_MISSES = 0.5
FOR_SOME = 0.05
FOR_RISKS = 0.4  # These test the risks before any threshold has risen, and afterwards.
FOR_RAISED = 0.05


def examples_needed(max_risk: float, delta: float) -> int:
    """Return the fewest accepted examples, all right, that can pass a test at level `delta`."""
    return math.ceil(math.log(delta) / math.log1p(-max_risk))


def segment_size(max_risk: float, delta: float) -> int:
    """Return the fewest certifying examples with which a segment is part of a promise.

    One that could pass only with no mistake and no abstention would cost all others the promise.
    """
    return _SEGMENT_ROOM * examples_needed(max_risk, delta)


def errors_allowed(examples: int, max_risk: float, delta: float) -> int:
    """Return the maximum number of errors that passes a test, or −1 if even 0 would fail."""
    return int(np.sum(bdtr(np.arange(examples), examples, max_risk) <= delta)) - 1


def class_delta(delta: float, classes: int) -> float:
    """Return the level of the test for each of the `classes` that have a risk of their own."""
    return delta / 2 / max(1, classes)


def passing(
    accepted: np.ndarray,
    errors: np.ndarray,
    risk: float,
    delta: float,
    coverages: Sequence[float] = STARTS,
) -> np.ndarray:
    """Return which thresholds are certified. They go from strict to one that accepts all.

    The counts may have a row for each segment below the one for all. Each row must then pass.
    """
    accepted, errors = np.atleast_2d(accepted, errors)
    starts, counted = _places_at(coverages, accepted[0]), _counted(accepted, errors)
    # A threshold that adds only right answers to one that passed needs no test.
    tested = (errors == 0) | (np.diff(errors, prepend=0) > 0)
    tested[:, starts] = True
    p_values = np.zeros(errors.shape)
    p_values[tested] = bdtr(errors[tested], counted[tested], risk)
    passes, shares = np.zeros(errors.shape[1], bool), 0
    for stretch in itertools.starmap(slice, itertools.pairwise([*starts, len(passes)])):
        shares += 1
        is_low = p_values[:, stretch] <= delta * (shares / len(starts))
        # Before the first mistake a test fails only for want of examples, and spends nothing.
        goes_on = np.logical_and.accumulate(np.all(is_low | (errors[:, stretch] == 0), axis=0))
        passes[stretch] = is_low.all(axis=0) & goes_on
        if not goes_on.all():
            shares = 0
    return passes


def risk_bounds(accepted: np.ndarray, errors: np.ndarray, delta: float) -> dict[int, float]:
    """Return an upper bound on the risk at a few thresholds, by their places.

    The counts have a row for each sample. The bounds hold together with probability 1 − δ, and no
    target enters them. So unlike the tests of `passing`, they serve a target that is chosen later.
    """
    places = _places_at(_BOUNDED, accepted[0])
    counted, errors = _counted(accepted, errors)[:, places], errors[:, places]
    bounds = np.where(errors < counted, bdtri(errors, counted, delta / len(_BOUNDED)), 1)
    return dict(zip(places.tolist(), bounds.max(axis=0).tolist(), strict=True))


def _places_at(coverages: Sequence[float], accepted: np.ndarray) -> np.ndarray:
    return np.searchsorted(accepted, np.ceil(np.multiply(coverages, accepted[-1])))


def _counted(accepted: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The least sure example places its threshold, so it may count against it but not for it."""
    return np.column_stack([np.maximum(accepted - 1, errors)[:, :-1], accepted[:, -1]])


def loosest_places(
    counts: np.ndarray,
    max_risk: float,
    class_risks: Sequence[float],
    delta: float,
    starts: Sequence[float] = STARTS,
    end: int | None = None,
) -> np.ndarray:
    """Return the place of each part's loosest certified threshold before `end`, or NONE.

    `counts` is `[samples, parts, 2, thresholds]`: the accepted answers, and the wrong ones among
    them. A threshold must pass on every sample. The first part has the answers with no risk of
    their own, and each other part those of one class in `class_risks`. Any further rows count the
    same answers again by segment, and the overall risk must hold within each of those.
    """
    counts, segments = np.split(counts, [1 + len(class_risks)], axis=1)

    def overall(pool: np.ndarray, level: float) -> np.ndarray:
        rows = np.concatenate([counts[:, pool].sum(axis=1, keepdims=True), segments], axis=1)
        return safe(rows.swapaxes(1, 2), max_risk, level)

    def safe(own: np.ndarray, risk: float, level: float) -> np.ndarray:
        return np.all(
            [passing(accepted, errors, risk, level, starts) for accepted, errors in own], axis=0
        )

    def last(passes: np.ndarray) -> int:
        return int(np.flatnonzero(passes[:end]).max(initial=NONE))

    if not class_risks:
        return np.array([last(overall(np.array([True]), delta))])
    risks, level = np.array([np.inf, *class_risks]), class_delta(delta, len(class_risks))
    own = [safe(counts[:, part], risk, level) for part, risk in enumerate(class_risks, 1)]
    alone = [
        NONE,
        *(last(o) if r <= max_risk else NONE for o, r in zip(own, class_risks, strict=True)),
    ]
    # The overall risk holds if a pool of parts keeps it at one threshold, and so does each other
    # part that is accepted. The pools grow from the loosest class risk to the strictest.
    choices, limits = [], np.unique(risks)[::-1]
    if segments.size:  # they are counted over all classes
        limits = limits[-1:]
    for limit in limits:
        pool = risks >= limit
        pooled = overall(pool, delta / 2 / len(limits))
        common = last(np.all([pooled, *itertools.compress(own, pool[1:])], axis=0))
        choices.append(np.where(pool, common, alone))
    return max(choices, key=lambda places: accepted_at(counts, places))


def accepted_at(counts: np.ndarray, places: np.ndarray) -> int:
    """Count the answers of the first sample that the parts' thresholds accept together."""
    return int(counts[0, np.arange(len(places)), 0, places][places != NONE].sum())
