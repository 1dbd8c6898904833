"""Keep a kernel machine's scores the same in every runtime, on every processor and in any batch.

A score is a float32 sum over the centres, which each of those rounds in its own way. Where centres
lie close together, as in a table of few columns, a ridge gives them large coefficients that cancel,
and the sum keeps few correct digits.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve

from keras_selcurr.models.solving.ridge import Problem, Ridge, cholesky, to_kernel

# The kernel multiplies a cosine's rounding error by gamma, whatever the coefficients are.
MOST_GAMMA = 128.0
# Errors of the worst input's logits. Damping costs less accuracy than a larger penalty does.
_DAMPED_ABOVE, _UNSTEADY_ABOVE = 1e-4, 2e-4
_EPSILON = 2.0**-24
_MEASURED_CENTRES = 256
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def steadied(problem: Problem, gamma: float, fit: Ridge, scale: float) -> tuple[Ridge, bool]:
    """Damp the fit's coefficients if they need it, and return whether its logits are steady then.

    The logits are the scores times `scale`. In many dimensions, as a pretrained body has, few
    coefficients cancel. Damping would there cost accuracy and gain little, so the fit stays.
    """
    centres = problem.directions(fit.centres)
    sample = np.random.default_rng(0).permutation(len(centres))[:_MEASURED_CENTRES]
    if not _has_few_dimensions(centres[sample]):
        return fit, True
    squared_kernel = to_kernel(centres[sample] @ centres.T, 2 * gamma)
    # A term errs through its cosine, its exponential and its addition. The last part was measured.
    term_error = _EPSILON * (gamma + 1 + len(centres) ** 0.5 / 16)

    def error(coefficients: np.ndarray) -> float:
        """Estimate the largest error of a logit, if its terms err independently."""
        return scale * term_error * float(np.max(squared_kernel @ coefficients**2)) ** 0.5

    if error(fit.coefficients) <= _DAMPED_ABOVE:
        return fit, True
    # The eigenvalues of a kernel grow in proportion to its examples.
    damped = _damped(centres, gamma, fit.coefficients, fit.penalty * len(centres) / len(problem))
    return replace(fit, coefficients=damped), error(damped) <= _UNSTEADY_ABOVE


def _has_few_dimensions(x: np.ndarray) -> bool:
    """Return whether one principal component for every four rows holds 99% of their variance."""
    centred = x - x.mean(axis=0, dtype=float)
    variances = np.linalg.eigvalsh(centred @ centred.T)[::-1]
    return bool(variances[: len(x) // 4].sum() >= 0.99 * variances.sum())


def _damped(
    centres: np.ndarray, gamma: float, coefficients: np.ndarray, ridge: float
) -> np.ndarray:
    """Return much smaller coefficients that give nearly the same scores.

    The part along an eigenvector of the centres' kernel is multiplied by 1 − (ridge / (ridge +
    eigenvalue))². That removes the parts with tiny eigenvalues, which add nothing to a score.
    """
    kernel = to_kernel(centres @ centres.T, gamma)
    kernel[np.diag_indices(len(centres))] += ridge
    factor, cancelling = (cholesky(kernel.T), True), coefficients
    for _ in range(2):
        cancelling = ridge * cho_solve(factor, cancelling, check_finite=False)
    return coefficients - cancelling


def summing_order(coefficients: np.ndarray) -> np.ndarray:
    """Order the centres so that like coefficients are spread evenly, and partial sums stay small.

    Steps of the golden ratio also do that for a runtime that sums every eighth or sixteenth term.
    """
    ranked = np.lexsort((coefficients.max(axis=1), coefficients.argmax(axis=1)))
    return ranked[np.argsort(np.arange(len(ranked)) * _GOLDEN_RATIO % 1)]
