"""Statistics over repeats with different seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit


def spread(values: Sequence[float]) -> dict[str, Any]:
    """The mean and the sample standard deviation, which one value does not have."""
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {
        "mean": float(np.mean(values)) if values else None,
        "deviation": deviation,
        "n": len(values),
    }


def paired_difference(ours: dict[Any, float], theirs: dict[Any, float]) -> dict[str, Any] | None:
    """The mean difference over the seeds that both have, with Student's 95% interval."""
    differences = [value - theirs[seed] for seed, value in ours.items() if seed in theirs]
    if not differences:
        return None
    summary, interval = spread(differences), None
    if summary["deviation"] is not None:
        half = stdtrit(len(differences) - 1, 0.975) * summary["deviation"] / len(differences) ** 0.5
        interval = [summary["mean"] - float(half), summary["mean"] + float(half)]
    return {"mean": summary["mean"], "interval": interval, "pairs": len(differences)}
