"""The original SelectiveNet code's `results/NAME.json`."""

from dataclasses import dataclass
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.errors import InputError


@dataclass(frozen=True)
class OriginalResult:
    target_coverage: float
    coverage: float
    selective_risk: float
    mc_dropout_risk: float | None


def read_original_results(path: Path) -> list[OriginalResult]:
    """Its `lambda` is the target coverage, and its `baseline_risk` is really MC-dropout's."""
    stored = files.read_json(path)
    try:
        results = [
            OriginalResult(
                _rate(entry["lambda"]),
                _rate(reached),
                _rate(entry["selective_risk"]),
                _rate(entry["baseline_risk"]) if "baseline_risk" in entry else None,
            )
            for reached, entry in stored.items()
        ]
    except (AttributeError, KeyError, TypeError, ValueError):
        results = []
    if not results:
        raise InputError(
            f"{path} is no results file of the original code, which looks like "
            '{"0.8123": {"lambda": 0.8, "selective_risk": 0.0101}}. For a run, give its folder.'
        )
    return results


def _rate(value: str | float) -> float:
    if not 0 <= float(value) <= 1:
        raise ValueError(value)
    return float(value)
