"""The decision of `--accept tags`, which gives each sure tag by itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from keras_selcurr.arrays import Tensor, exact_mean
from keras_selcurr.errors import InputError
from keras_selcurr.selection.decisions.likeliest import Decision, Steps
from keras_selcurr.selection.rates import mean_interval, percent, ratio
from keras_selcurr.selection.records import CalibrationResult, Costs, Metrics
from keras_selcurr.selection.targets import Tags, Target
from keras_selcurr.selection.targets.tags import HAS_TAG

EACH = "tags"
# The tags for a person to check, as text and as booleans.
UNSURE = "unsure"
UNSURE_TAG = "unsure_tag"
# A tag that is not given goes to a person if it has at least this probability.
UNSURE_FROM = 0.1


@dataclass(frozen=True)
class SureTags(Decision):
    """Give each tag whose logit reaches the threshold. An input is accepted if it gets any.

    The promise limits the share of an input's given tags that are wrong.
    """

    has_own_score = True
    more_outputs = {UNSURE: "string"}
    can_be_steered = False
    least_threshold = 0
    share_field = "found"
    share_header = "True tags found"
    axis_titles = "Share of true tags found", "Wrong among an input's given tags"
    verb = "Gives tags to"
    accepted_inputs = "of inputs with a tag given"
    never_accepted = "without a likely tag"

    @classmethod
    def if_asked(
        cls, target: Target, classes: Sequence[str], costs: Costs | None, accept: str | None
    ) -> Self | None:
        if accept != EACH:
            return None
        if not isinstance(target, Tags):
            raise InputError("--accept tags is for a model of tags. Train one with --tags.")
        return cls(target)

    @property
    def accept(self) -> str:
        return EACH

    def stored(self) -> dict[str, str]:
        return {"accept": EACH}

    def own_score(self, logits: Tensor, xp: Any = np) -> Tensor:
        return xp.max(logits, axis=-1)

    def outputs(
        self, logits: Tensor, confidence: Tensor, thresholds: Tensor, xp: Any = np
    ) -> dict[str, Tensor]:
        given = _tag_scores(logits, confidence, xp) >= thresholds[0]
        is_possible = logits >= math.log(UNSURE_FROM / (1 - UNSURE_FROM))
        unsure = xp.logical_and(is_possible, xp.logical_not(given))
        return {HAS_TAG: given, UNSURE_TAG: unsure, "accept": confidence >= thresholds[0]}

    def errors(self, given: np.ndarray, labels: np.ndarray, has_unknown: Any = False) -> Any:
        return (given & ~labels).sum(axis=1) / np.maximum(given.sum(axis=1), 1)

    def steps(self, logits: np.ndarray, confidence: np.ndarray, labels: np.ndarray) -> Steps:
        """Count an input once it is given a tag, and judge one of its given tags at random.

        The k-th tag to be given takes the place of the judged one with a chance of 1/k, so at
        every threshold an input is bad with a chance that is the share of its tags that are wrong.
        """
        scores = _tag_scores(logits, confidence, np).astype(confidence.dtype)
        rows, tags = np.nonzero(scores >= 0)
        tags = tags[np.lexsort((-scores[rows, tags], rows))]
        places = np.arange(len(rows))
        turns = 1 + places - np.searchsorted(rows, rows)
        replaces = np.random.default_rng(0).random(len(rows)) * turns < 1
        bad = (~labels[rows, tags])[np.maximum.accumulate(places * replaces)].astype(int)
        return Steps(rows, scores[rows, tags], turns == 1, bad - np.roll(bad, 1) * (turns > 1))

    def input_shares(self, shares: Sequence[float], steps: Any, inputs: Any) -> Sequence[float]:
        if not inputs[-1]:
            return shares
        return (inputs[np.searchsorted(steps, steps[-1] * np.array(shares))] / inputs[-1]).tolist()

    def mistake_scores(self, logits: Any, confidence: Any, labels: np.ndarray) -> np.ndarray:
        """Score an input by its surest wrong tag. A missing tag is no mistake."""
        surest = np.where(labels, -np.inf, _tag_scores(logits, confidence, np)).max(axis=1)
        return np.where(surest >= 0, surest, np.nan)

    def risk_curve(self, logits: Any, confidence: Any, labels: Any, shares: Any) -> Any:
        """Trace the risk against the share of true tags found, as the threshold falls."""
        scores, points = _tag_scores(logits, confidence, np), []
        likely = scores[scores >= 0]
        for threshold in np.quantile(likely, 1 - shares[::4]) if len(likely) else ():
            given = scores >= threshold
            risk = self.errors(given, labels)[given.any(axis=1)].mean()
            points.append((np.sum(given & labels) / max(1, labels.sum()), risk))
        return np.array(points or [(0.0, 0.0)]).T

    def figures(self, outputs: dict[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
        errors = self.errors(outputs[HAS_TAG], labels)[outputs["accept"]]
        return {
            "unsure_found": ratio(int(np.sum(outputs[UNSURE_TAG] & labels)), int(labels.sum())),
            "accepted_errors": round(math.fsum(errors.tolist())),
            "selective_risk": exact_mean(errors) if len(errors) else None,
            "selective_risk_interval": mean_interval(errors, 1),
        }

    @property
    def mistakes(self) -> str:
        return "an input's given tags are wrong, on average over the inputs that get any"

    def describe_threshold(self, threshold: float, selector: str) -> str:
        return f"A tag is given from a probability of {expit(threshold):.6g}."

    def describe_result(self, figures: Metrics, examples: str) -> str:
        if not figures.accepted:
            return f"Gives no tag to any of {examples}."
        return (
            f"Finds {percent(figures.found)} of the true tags of {examples}, and "
            f"{percent(figures.selective_risk, 2)} of an input's given tags are wrong."
        )

    def describe_gain(self, figures: Metrics) -> list[str]:
        return []

    def describe_errors(self, errors: float, checked: int) -> str:
        return f"{percent(errors / checked, 2)} of an input's given tags are wrong"

    def describe_shortfall(self, coverage: float, goal: float, foreign: float) -> list[str]:
        return [f"Only {coverage:.1%} of these examples have a likely tag, so no more can get one."]

    def instructions(self, result: CalibrationResult) -> list[str]:
        return [
            f"That finds {percent(result.found)} of the true tags.",
            f"Give each tag whose probability is at least {float(expit(result.threshold))!r}.",
        ]


def _tag_scores(logits: Tensor, confidence: Tensor, xp: Any) -> Tensor:
    """Return each tag's logit, capped by its input's confidence, which a gate may have lowered."""
    return xp.minimum(logits, xp.expand_dims(confidence, 1))
