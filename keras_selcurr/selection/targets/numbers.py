"""The target of `--tolerance`: a number, which an answer may miss by so much."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from keras_selcurr.arrays import Tensor, exact_mean, sigmoid
from keras_selcurr.errors import InputError
from keras_selcurr.names import typed_rate
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.records import Metrics
from keras_selcurr.selection.targets.base import Target

NUMBER = "number"
# What the two columns of a model's `probabilities` are the chances of.
OUTCOMES = ("within tolerance", "outside tolerance")
_LOSSES = "keras_selcurr.training.objectives.squared_error"
_MAX_STRATA = 10
_ROWS_PER_STRATUM = 30
# Labels that lie further from their median than this, in robust deviations, are learnt as if here.
_FARTHEST = 8
_MAX_EXPONENT = 80.0  # float32 overflows at 88
# A distance of exactly the tolerance is within it, however the product was rounded.
_SLACK = 1 + 1e-9


class Scale(NamedTuple):
    """The way between numbers and the standardised values that a model learns.

    Above a `knee` that is not 0, the values follow the numbers' logarithm. They are learnt only
    from `low` to `high`. `tolerance` is a typical one, in standardised values. If it `rounds`,
    every answer is a whole number.
    """

    knee: float
    centre: float
    spread: float
    low: float
    high: float
    tolerance: float
    rounds: bool = False

    def standardised(self, numbers: np.ndarray) -> np.ndarray:
        values = np.arcsinh(numbers / self.knee) if self.knee else numbers
        return np.clip((values - self.centre) / self.spread, self.low, self.high)

    def numbers(self, standardised: Tensor, xp: Any = np) -> Tensor:
        values = standardised * self.spread + self.centre
        if not self.knee:
            return values
        values = xp.clip(values, -_MAX_EXPONENT, _MAX_EXPONENT)
        return (xp.exp(values) - xp.exp(-values)) * (self.knee / 2)

    def answers(self, standardised: Tensor, xp: Any = np) -> Tensor:
        numbers = self.numbers(standardised, xp)
        return xp.floor(numbers + 0.5) if self.rounds else numbers


@dataclass(frozen=True)
class Numbers(Target):
    """Each example has a number, and an answer is wrong if it is further off than the `tolerance`.

    That is a distance such as "5", or a share of the truth such as "15%". A model has two logits:
    its answer, and the log-odds that the answer is within the tolerance.
    """

    name: str = NUMBER
    tolerance: str = "1"

    output = "label"
    label_type = "float32"
    selectors = ("softmax", "head")
    network_losses = {
        "cross-entropy": f"{_LOSSES}:SquaredError",
        "selective": f"{_LOSSES}:SelectiveSquaredError",
    }
    plural = "numbers"
    foreign_inputs = "A foreign input is unlike any that the model has learnt from."

    @property
    def mistakes(self) -> str:  # type: ignore[override]
        return f"the accepted answers are {self._too_far}"

    @property
    def _too_far(self) -> str:
        return f"off by more than {self.tolerance}{' of the truth' * self._is_relative}"

    @property
    def _is_relative(self) -> bool:
        return self.tolerance.endswith("%")

    @property
    def _size(self) -> float:
        return float(self.tolerance.replace("%", "e-2"))

    def allowed(self, labels: np.ndarray) -> Any:
        """Return how far off the answer to each of these labels may be."""
        return self._size * np.abs(labels) if self._is_relative else self._size

    def misses(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return how far off each answer is, in tolerances."""
        distances = np.abs(answers.astype(float) - labels)
        return distances / np.maximum(self.allowed(labels), np.finfo(np.float32).tiny)

    def scale(self, labels: np.ndarray) -> Scale:
        """Fit the scale on training labels. It is logarithmic for a share of the truth."""
        knee = 0.0
        if self._is_relative and labels.any():
            knee = 10.0 ** math.floor(math.log10(np.median(np.abs(labels[labels != 0])) / 100))
        values = np.arcsinh(labels / knee) if knee else labels
        low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
        reach = _FARTHEST * ((high - low) / 3.3 or values.std())
        values = np.clip(values, middle - reach, middle + reach)
        centre, spread = float(values.mean()), float(values.std()) or 1
        # The limits come from single labels, so only their whole parts are kept.
        ends = (
            math.floor((middle - reach - centre) / spread),
            math.ceil((middle + reach - centre) / spread),
        )
        # Within 1 of a whole answer lie three whole numbers, and of any other only two.
        rounds = not (labels % 1).any() and (self._is_relative or self._size % 1 <= 0.5)
        size = math.floor(self._size) + 0.5 if rounds and not self._is_relative else self._size
        return Scale(knee, centre, spread, *ends, size / spread, rounds)

    def read(
        self, source: object, cells: Sequence[str], classes: Sequence[str], separator: str
    ) -> tuple[np.ndarray, np.ndarray]:
        values = np.array([typed_rate(cell) for cell in cells], float)
        return np.nan_to_num(values), ~np.isfinite(values)

    def written(self, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        return np.array([str(label).removesuffix(".0") for label in labels], object)

    def parsed(self, written: Sequence[Any], classes: Sequence[str]) -> np.ndarray:
        return np.array(written, float)

    def renumbered(self, labels: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
        return labels

    def caption(self, classes: list[str], label: Any, answer: Any = None) -> dict[str, str]:
        return {"label": f"{label:,.12g}"} | ({} if answer is None else {"answer": amount(answer)})

    def counted(self, classes: int) -> str:
        return "with a number each"

    def sizes(self, labels: np.ndarray, classes: int = 0) -> np.ndarray:
        return np.zeros(classes or 1, int)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Return bands of the numbers, with about as many examples each."""
        count = np.clip(len(labels) // _ROWS_PER_STRATUM, 1, _MAX_STRATA)
        below = np.searchsorted(np.sort(labels), labels)
        return np.unique(below * count // len(labels), return_inverse=True)[1]

    def to_be_learnt(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(len(labels), int)

    def check_splittable(self, labels: np.ndarray, classes: list[str], splits: int) -> None:
        if len(labels) < _ROWS_PER_STRATUM or not np.ptp(labels):
            raise InputError(
                f"Numbers are learnt from at least {_ROWS_PER_STRATUM} examples that differ, but "
                f"the training data has {len(labels):,}, from {labels.min():g} to {labels.max():g}."
            )

    def require_one_class(self, what: str, fix: str = "") -> None:
        raise InputError(
            f"{what} needs classes, and cannot take a number with --tolerance. {fix}".strip()
        )

    def indicators(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return labels[:, None]

    def smoothed(self, wanted: np.ndarray) -> np.ndarray:
        return wanted

    def class_problems(self, labels: np.ndarray, classes: int) -> list[tuple[Any, np.ndarray]]:
        return [(labels, np.arange(1))]

    def prior_logits(self, sizes: np.ndarray, total: float) -> np.ndarray:
        return np.zeros(1)

    def cross_entropy(self, logits: np.ndarray, wanted: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return a pseudo-Huber loss, for which far outliers count less than by their square."""
        unit = np.float32(self._size / 2)
        residuals = (logits - wanted) / unit
        lengths = np.sqrt(1 + residuals**2)
        return lengths[:, 0] - 1, residuals / lengths / unit

    def loss(self, probabilities: np.ndarray, answers: np.ndarray, labels: np.ndarray) -> Any:
        return np.log1p(np.minimum(self.misses(answers, labels), 1e3) ** 2)

    def loss_against(self, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Add the loss of the answer's distance to that of its chance of being right."""
        chances = np.logaddexp(0, logits[:, 1]) - self.probabilities(others)[:, 0] * logits[:, 1]
        return chances + self.loss(logits, self.answers(logits), self.answers(others))

    def tempered(self, outputs: HeadOutputs, temperature: float) -> HeadOutputs:
        logits = outputs.logits / np.array([1, temperature], np.float32)
        return replace(outputs, logits=logits, sureness=logits[:, 1])

    def answers(self, logits: Tensor, xp: Any = np) -> Tensor:
        return logits[:, 0]

    def probabilities(self, logits: Tensor, xp: Any = np) -> Tensor:
        return sigmoid(xp.concatenate([logits[:, 1:], -logits[:, 1:]], axis=1), xp)

    def logits_behind(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        within, outside = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny)).T
        return np.column_stack([answers, within - outside])

    def chance(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return probabilities[:, 0]

    def for_selectors(self, outputs: HeadOutputs) -> HeadOutputs:
        return replace(outputs, logits=outputs.logits[:, 1:], classify=None)

    def thresholds_for(self, answers: Tensor, thresholds: Tensor, xp: Any = np) -> Tensor:
        return thresholds[0]

    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return ~(self.misses(answers, labels) <= _SLACK)

    def log_loss(self, logits: np.ndarray, labels: np.ndarray) -> float:
        log_odds = logits[:, 1].astype(float)
        against = np.where(self.wrong(self.answers(logits), labels), log_odds, -log_odds)
        return exact_mean(np.logaddexp(0, against))

    def figures(
        self,
        classes: list[str],
        labels: np.ndarray,
        answers: np.ndarray,
        given: np.ndarray,
        accept: np.ndarray | None,
    ) -> dict[str, Any]:
        errors = answers.astype(float) - labels
        kept = errors[:0] if accept is None else errors[accept]
        return {
            "mae": exact_mean(np.abs(errors)),
            "mse": exact_mean(errors**2),
            "selective_mse": exact_mean(kept**2) if len(kept) else None,
        }

    def describe_figures(self, figures: Metrics) -> list[str]:
        line = (
            f"An answer is wrong if it is {self._too_far}. With no abstention, the mean absolute "
            f"error is {amount(figures.mae)}, and the mean squared error {amount(figures.mse)}."
        )
        if figures.selective_mse is None:
            return [line]
        return [f"{line} Among the accepted answers, that is {amount(figures.selective_mse)}."]


def amount(value: Any) -> str:
    """Write a number with four significant digits, or with all that stand before its point."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def checked_tolerance(given: Any) -> str:
    """Return a tolerance as it is stored, such as "2.5" or "15%"."""
    typed = re.sub(r"^(±|\+/?-)\s*", "", str(given).strip())
    size, is_relative = typed_rate(typed), typed.endswith("%")
    if isinstance(given, bool) or size is None or not 0 < size < (1 if is_relative else math.inf):
        raise InputError(
            "(--tolerance) must be a distance above 0, such as 5, or a share of the truth below "
            f"100%, such as 15%, got {typed[:40]}."
        )
    return f"{100 * size:.12g}%" if is_relative else f"{size:.12g}"
