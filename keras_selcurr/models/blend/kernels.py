"""The kernel views: a ridge regression on how like an input is to each of some centres."""

import functools
import math
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from keras_selcurr.arrays import Tensor, unit
from keras_selcurr.errors import InputError
from keras_selcurr.models.blend.centres import make_centres
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.models.blend.ridge import Ridge, exact_out_of_fold, kernel
from keras_selcurr.models.blend.trees import TreesView
from keras_selcurr.models.blend.view import View
from keras_selcurr.models.blend.weighing import scaled_loss
from keras_selcurr.progress import Progress
from keras_selcurr.runs.config.objectives import SolvedSettings

# The grids of the search. Widths are in units of 1 / mean(1 − cosine).
_WIDTHS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32)
_PENALTIES = (0.006, 0.025, 0.1, 0.4, 1.6, 6.4, 25)
_START = _WIDTHS.index(1), _PENALTIES.index(0.1)
_SEARCHED_ROWS = 2000
_SEARCHED_ROWS_PER_CLASS = 20
# With more rows, the penalty that suited the sample may be too small, and is chosen again.
_RAISED_ABOVE_ROWS = 16_000
_MIN_GAIN = 0.005  # a smaller share of the loss is as likely to be noise
_MIN_SPREAD = 1e-4  # float32 cosines tell nothing finer apart
_MIN_CENTRES = 64

# A score is a float32 sum over the centres, which each runtime, processor and batch size rounds in
# its own way. The kernel multiplies a cosine's rounding error by gamma, and where centres lie close
# together, large coefficients cancel and leave few correct digits. So both are limited.
_MAX_GAMMA = 128.0
_MAX_SCORE_ERROR = 1e-5
# In many dimensions few coefficients cancel, and damping them would cost accuracy.
_MAX_SCORE_ERROR_IN_MANY_DIMENSIONS = 2e-4
# A blend multiplies a class's score by ten or more, but takes a standardised number as it is.
_MAX_NUMBER_ERROR = 1e-4
_DAMPINGS = (0, 1e-3, 1e-2, 0.1, 1, 10, 100, 1e3, 1e4)
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class KernelSettings(NamedTuple):
    """A kernel and a penalty, with the out-of-fold loss that they gave."""

    width: float
    gamma: float
    penalty: float
    loss: float


class KernelView(View):
    """Scores are `exp(gamma · (cosines with the centres − 1)) @ coefficients`."""

    gives_probabilities = True
    max_centres: ClassVar[int]
    # An int8 export rounds the layer named "cosines", so only that of a body has this name.
    layer_name: ClassVar[str]

    def fit(self, problem: Problem) -> None:
        problem, chosen = self._choose(problem)
        usual = min(self.max_centres, max(_MIN_CENTRES, 2 * len(problem)))
        centres = make_centres(problem, self.settings.landmarks or usual)
        with Progress("Fitting the kernel", len(problem)) as progress:
            self._ridge = Ridge(problem, centres, chosen.gamma, progress.advance)
        self.centres, self.gamma = centres, chosen.gamma
        penalty = chosen.penalty
        if not self.settings.ridge and len(problem) > _RAISED_ABOVE_ROWS:
            penalty = self._raised(penalty, problem)
        coefficients = self._steady_solution(penalty)
        order = _summing_order(coefficients)
        self.centres, self.coefficients = centres[order], coefficients[order]
        self.chosen |= {"width": chosen.width, "ridge": penalty, "centres": len(centres)}

    def out_of_fold(self, rows: np.ndarray) -> np.ndarray:
        return self._ridge.out_of_fold(rows)

    def logits(self, x: Tensor, xp: Any) -> Tensor:
        return kernel(unit(x), self.centres, self.gamma) @ self.coefficients

    def layers(self, x: Tensor) -> Tensor:
        from keras import layers

        from keras_selcurr.models.blend.stock import product

        cosines = product(
            layers.UnitNormalization()(x), self.centres.T, self.layer_name + self.layout.stage
        )
        exponents = layers.Rescaling(self.gamma, -self.gamma)(cosines)
        return product(layers.Activation("exponential")(exponents), self.coefficients)

    def _choose(self, problem: Problem) -> tuple[Problem, KernelSettings]:
        """Search on a sample. Any votes stay in the problem only if they beat the labels alone."""
        sample = problem.take(_searched_rows(problem))
        chosen = choose_settings(replace(sample, votes=None), self.settings)
        if problem.votes is None:
            return problem, chosen
        voted = choose_settings(sample, self.settings)
        self.chosen["votes"] = voted.loss < (1 - _MIN_GAIN) * chosen.loss
        return (problem, voted) if self.chosen["votes"] else (replace(problem, votes=None), chosen)

    def _raised(self, penalty: float, problem: Problem) -> float:
        """Raise a penalty that suited a sample as far as that helps on all the examples.

        One that is far too small does nothing, so the loss may be flat before it falls.
        """
        rows = problem.judged[:: 1 + len(problem.judged) // (2 * _SEARCHED_ROWS)]
        sample, best, lowest = problem.take(rows), penalty, math.inf
        for tried in penalty * 4.0 ** np.arange(9):
            self._steady_solution(tried)
            loss = scaled_loss(self.out_of_fold(rows[sample.judged]), sample)
            if loss > (1 + _MIN_GAIN / 5) * lowest:
                break
            if loss < (1 - _MIN_GAIN / 5) * lowest:
                best, lowest = float(tried), loss
        return best

    def _steady_solution(self, penalty: float) -> np.ndarray:
        """Solve with the least damping at which float32 gives the same scores everywhere."""
        measured = self.centres[:: 1 + len(self.centres) // 256]
        squared_kernel = kernel(measured, self.centres, 2 * self.gamma)
        # A term errs through its cosine, its exponential and its addition. The last was measured.
        term_error = 2.0**-24 * (self.gamma + 1 + len(self.centres) ** 0.5 / 16)
        is_flat = _has_few_dimensions(measured)
        limit = _MAX_SCORE_ERROR if is_flat else _MAX_SCORE_ERROR_IN_MANY_DIMENSIONS
        limit = max(limit, _MAX_NUMBER_ERROR) if self._ridge.outputs == 1 else limit
        for damping in _DAMPINGS:
            try:
                coefficients = self._ridge.solve(penalty, damping * penalty)
            except np.linalg.LinAlgError:
                continue
            if term_error * np.max(squared_kernel @ coefficients**2) ** 0.5 <= limit:
                self.chosen["damping"] = damping
                return coefficients
        raise InputError(
            "The kernel cannot be fitted, as the features of the examples hardly differ. Check the "
            "data, or train a network with --method plain."
        )


class BodyView(KernelView):
    """A kernel on the features of a pretrained body, or on embeddings."""

    max_centres = 6000
    layer_name = "cosines"

    def columns(self, problem: Problem) -> slice | None:
        return self.layout.body if self.layout.body_width else None


class SmoothView(KernelView):
    """A kernel on a table's smooth features.

    A kernel cannot ignore a column, so each is first scaled by the trees' gain from it.
    """

    max_centres = 2000
    layer_name = "smooth_cosines"

    def columns(self, problem: Problem) -> slice | None:
        return self.layout.smooth if self.layout.has_columns else None

    def fit(self, problem: Problem) -> None:
        trees, space = self.earlier.get("trees"), self.layout.space
        self.scales = np.ones(problem.features.shape[1], np.float32)
        if space and isinstance(trees, TreesView) and trees.gains.any():
            shares = trees.gains[space.owners] / trees.gains.sum()
            self.scales[:-1] = np.sqrt(shares * space.count)
        super().fit(replace(problem, features=problem.features * self.scales))

    def logits(self, x: Tensor, xp: Any) -> Tensor:
        return super().logits(x * self.scales, xp)

    def layers(self, x: Tensor) -> Tensor:
        from keras import layers

        return super().layers(layers.Rescaling(self.scales.tolist())(x))


def choose_settings(sample: Problem, given: SolvedSettings) -> KernelSettings:
    """Search for the kernel's width and the penalty, by the out-of-fold cross-entropy.

    Those that are not `given` move along their grids while a neighbour is better.
    """
    mean = unit(sample.features).mean(axis=0, dtype=float)
    spread = max(1 - float(mean @ mean), _MIN_SPREAD)

    @functools.cache
    def tried(width: float, penalty: float) -> KernelSettings:
        try:
            loss = scaled_loss(
                exact_out_of_fold(sample, width / spread, penalty)[sample.judged], sample
            )
        except np.linalg.LinAlgError:
            loss = math.inf
        return KernelSettings(width, width / spread, penalty, loss)

    def at(point: tuple[int, int]) -> KernelSettings:
        width = given.width or min(_WIDTHS[point[0]], _MAX_GAMMA * spread)
        return tried(width, given.ridge or _PENALTIES[point[1]])

    best = _START
    while sample.is_predictable.any():
        steps = [(best[0] + a, best[1] + b) for a, b in ((-1, 0), (1, 0), (0, -1), (0, 1))]
        inside = [(a, b) for a, b in steps if 0 <= a < len(_WIDTHS) and 0 <= b < len(_PENALTIES)]
        step = min(inside, key=lambda point: at(point).loss)
        if at(step).loss >= (1 - _MIN_GAIN) * at(best).loss:
            break
        best = step
    return at(best)


def _searched_rows(problem: Problem) -> np.ndarray:
    """Sample the rows to search on. Of very many classes, it takes some with several rows each."""
    random, sizes = np.random.default_rng(problem.seed), np.bincount(problem.strata)
    classes = random.permutation(len(sizes))
    has_room = np.cumsum(np.minimum(sizes[classes], _SEARCHED_ROWS_PER_CLASS)) <= _SEARCHED_ROWS
    rows = np.flatnonzero(np.isin(problem.strata, classes[has_room]))
    return random.permutation(rows)[:_SEARCHED_ROWS]


def _has_few_dimensions(x: np.ndarray) -> bool:
    """Return whether one principal component for every four rows holds 99% of their variance."""
    centred = x - x.mean(axis=0, dtype=float)
    variances = np.linalg.eigvalsh(centred @ centred.T)[::-1]
    return bool(variances[: len(x) // 4].sum() >= 0.99 * variances.sum())


def _summing_order(coefficients: np.ndarray) -> np.ndarray:
    """Order the centres so that like coefficients are spread evenly, and partial sums stay small.

    Steps of the golden ratio also do that for a runtime that sums every eighth or sixteenth term.
    """
    ranked = np.lexsort((coefficients.max(axis=1), coefficients.argmax(axis=1)))
    return ranked[np.argsort(np.arange(len(ranked)) * _GOLDEN_RATIO % 1)]
