"""The usual decision, which is also the base of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import betainc

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.ranking import ACCEPT_ALL, ACCEPT_NONE, ALL_BUT_FOREIGN
from keras_selcurr.selection.rates import percent
from keras_selcurr.selection.records import CalibrationResult, Costs, Interval, Metrics
from keras_selcurr.selection.targets import Classes, Target

_SIGNIFICANCE = 0.05
_NO_THRESHOLDS = {
    ACCEPT_ALL: "none (accepts everything)",
    ALL_BUT_FOREIGN: "none (accepts all that is not foreign)",
    ACCEPT_NONE: "above every score (accepts nothing)",
}


class Steps(NamedTuple):
    """What changes in a certificate's test as the threshold falls.

    At each of the `scores`, one of the `rows` adds to what is `counted` and to what is `bad`.
    """

    rows: np.ndarray
    scores: np.ndarray
    counted: np.ndarray
    bad: np.ndarray


class Part(NamedTuple):
    """The answers that one part of a promise has `counted` if they are accepted, and the `bad`."""

    counted: np.ndarray
    bad: np.ndarray


@dataclass(frozen=True)
class Decision:
    """Give the likeliest answer, and accept it if a selector's score reaches the threshold.

    Another decision overrides the methods that differ. Those that take `xp` also run inside the
    exports, where `xp` is `keras.ops` instead of NumPy.
    """

    target: Target = Classes()

    # If true, `own_score` ranks the answers instead of a selector.
    has_own_score: ClassVar[bool] = False
    # The outputs that a model has beside `label`, with their types.
    more_outputs: ClassVar[dict[str, str]] = {}
    # Whether the user has said which mistakes matter, so that no class is singled out for them.
    weighs_mistakes: ClassVar[bool] = False
    # Whether a higher threshold only withholds answers and changes none, as steering needs.
    can_be_steered: ClassVar[bool] = True
    # The lowest threshold that a goal may set.
    least_threshold: ClassVar[float] = ACCEPT_ALL
    # The field of Metrics that says how much is automated.
    share_field: ClassVar[str] = "coverage"
    # Words for tables, plots and messages.
    share_header: ClassVar[str] = "Share automated"
    axis_titles: ClassVar[tuple[str, str]] = "Share of examples accepted", "Error among accepted"
    verb: ClassVar[str] = "Accepts"
    accepted_inputs: ClassVar[str] = "accepted"
    never_accepted: ClassVar[str] = "of classes that are never automated"

    @classmethod
    def if_asked(
        cls, target: Target, classes: Sequence[str], costs: Costs | None, accept: str | None
    ) -> Self | None:
        """Return this decision if a goal with these costs and this `--accept` asks for it."""
        return cls(target)

    @property
    def costs(self) -> Costs | None:
        return None

    @property
    def accept(self) -> str | None:
        """The value of `--accept` that is stored with a rule."""
        return self.target.accept

    def stored(self) -> dict[str, str]:
        """Return what a predictions file must hold to restore this decision."""
        return {}

    def check_selector(self, is_chosen: bool) -> None:
        """Refuse a selector that the user has chosen, if the decision would not use it."""
        if is_chosen and self.has_own_score:
            raise InputError(
                "Costs and --accept tags rank the answers by a score of their own, so they take no "
                "selector. Leave it out."
            )

    # Deciding

    def own_score(self, logits: Tensor, xp: Any = np) -> Tensor:
        """Return a score that is below 0 for each answer that is not worth giving."""
        raise NotImplementedError

    def answers(self, logits: Tensor, xp: Any = np) -> Tensor:
        """Return each input's answer with no abstention."""
        return self.target.answers(logits, xp)

    @property
    def gives_likeliest_class(self) -> bool:
        """Whether each answer is simply the class with the highest probability."""
        return isinstance(self.target, Classes) and not self.has_own_score

    def outputs(
        self, logits: Tensor, confidence: Tensor, thresholds: Tensor, xp: Any = np
    ) -> dict[str, Tensor]:
        """Return the outputs that hold the answers, and `accept`, with any other `confidence`.

        There is a threshold for each of the target's `answer_names`.
        """
        answers = self.answers(logits, xp)
        accept = confidence >= self.target.thresholds_for(answers, thresholds, xp)
        return {self.target.output: answers, "accept": accept}

    def best_scores(self, logits: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """Return the highest threshold for all answers at which each input is still accepted."""
        return confidence

    def chance(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Return the probability of each answer that `outputs` gives."""
        return self.target.chance(probabilities, answers)

    def selector_scores(self, logits: Any, answers: np.ndarray, confidence: Any) -> np.ndarray:
        """Return the confidence that `outputs` was given, from the one that a model has shown."""
        return confidence

    # Measuring

    def errors(self, given: np.ndarray, labels: np.ndarray, has_unknown: Any = False) -> Any:
        """Return how wrong each given answer is, from 0 to 1, as the promise counts it.

        A label that `has_unknown` names something that the model lacks.
        """
        return has_unknown | self.target.wrong(given, labels)

    def parts(self, given: np.ndarray, labels: np.ndarray, has_unknown: Any = False) -> list[Part]:
        """Return what each of the `promises` counts."""
        return [Part(np.ones(len(given), bool), self.errors(given, labels, has_unknown))]

    def risk_intervals(self, figures: Metrics) -> list[Interval]:
        """Return the interval of the risk that each of the `promises` limits."""
        return [figures.selective_risk_interval]

    def steps(self, logits: np.ndarray, confidence: np.ndarray, labels: np.ndarray) -> Steps:
        wrong = self.errors(self.answers(logits), labels)
        return Steps(np.arange(len(wrong)), confidence, np.ones(len(wrong), bool), wrong)

    def input_shares(self, shares: Sequence[float], steps: Any, inputs: Any) -> Sequence[float]:
        """Convert shares of all steps to shares of the inputs, given running totals of both."""
        return shares

    def mistake_scores(self, logits: Any, confidence: Any, labels: np.ndarray) -> np.ndarray:
        """Return how sure the model is of each mistake, and NaN where it makes none."""
        return np.where(self.errors(self.answers(logits), labels), confidence, np.nan)

    def risk_curve(self, logits: Any, confidence: Any, labels: Any, shares: Any) -> Any:
        """Return the report's curve as x and y values, if it is not risk against coverage."""
        return None

    def share(self, figures: Any) -> float | None:
        """Return the figure that `share_header` names."""
        return getattr(figures, self.share_field)

    def point(self, figures: Metrics) -> tuple[float | None, float | None]:
        """Return where the threshold lies on the report's curve."""
        return self.share(figures), figures.selective_risk

    def figures(self, outputs: dict[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
        """Return the fields of Metrics that this decision adds or replaces."""
        return {}

    # Wording

    @property
    def mistakes(self) -> str:
        """The words that follow "at most 2% of" in a promise."""
        return self.target.mistakes

    @property
    def promises(self) -> list[str]:
        """Those words for each promise that a certificate makes, with an equal share of δ."""
        return [self.mistakes]

    def describe_aim(self, has_certificate: bool) -> list[str]:
        """Say what the rule aims at, beside any certificate."""
        return []

    def describe_idle(self, names: list[str]) -> str:
        """Say that these answers are never accepted."""
        return f"Nothing is accepted as {listed(names, 20)}."

    def describe_threshold(self, threshold: float, selector: str) -> str:
        shown = _NO_THRESHOLDS.get(threshold, f"{threshold:.6g}")
        return f"Selector {selector}, threshold {shown}."

    def describe_result(self, figures: Metrics, examples: str) -> str:
        """Say what the threshold does on some `examples`, such as "360 test examples"."""
        error = percent(1 - figures.accuracy, 2)
        if not figures.accepted:
            return f"Accepts none of {examples}; with no abstention, {error} would be wrong."
        return (
            f"Accepts {percent(figures.coverage)} of {examples} at "
            f"{percent(figures.selective_risk, 2)} error, against {error} with no abstention."
        )

    def describe_gain(self, figures: Metrics) -> list[str]:
        """Say what abstaining gains."""
        if not figures.accepted:
            return []
        missed = figures.accepted_errors or 0
        passed = figures.examples - figures.accepted
        caught = figures.errors - missed
        if not passed:
            return ["Abstaining buys nothing here: every example is accepted."]
        if not caught:
            return [
                f"Abstaining buys nothing here: it passes on {passed:,}, and prevents no mistake."
            ]
        # This is the binomial approximation to Fisher's one-sided test, and slightly more cautious.
        if betainc(caught, missed + 1, passed / figures.examples) > _SIGNIFICANCE:
            return [
                f"Abstaining buys little here: it passes on {passed:,} and prevents {caught:,} of "
                f"{caught + missed:,} mistakes, which chance could do."
            ]
        some = f"{caught:,} of the model's {caught + missed:,} mistakes"
        return [
            f"Passing the other {passed:,} to a person prevents "
            f"{some if missed else 'every mistake'}."
        ]

    def describe_errors(self, errors: float, checked: int) -> str:
        """Say how wrong some checked answers are, given the sum of their `errors`."""
        return f"{errors:,.0f} are wrong ({percent(errors / checked, 2)})"

    def describe_shortfall(self, coverage: float, goal: float, foreign: float) -> list[str]:
        """Say why the coverage stays below its goal. `foreign` is the share that a gate refuses."""
        if not foreign:
            return []
        return [
            f"The gate refuses {foreign:.1%} of these examples as foreign, so the coverage stays "
            f"below {100 * goal:g}%. A coverage of 1 accepts those too."
        ]

    def instructions(self, result: CalibrationResult) -> list[str]:
        """Tell the owner of a predictions file how to apply the rule."""
        score = result.selector
        if score == "pnorm":
            score += f" with p = {dict(result)['pnorm_power']}"
        return self._accept_where(score, result)

    @staticmethod
    def _accept_where(score: str, result: CalibrationResult) -> list[str]:
        return [f"Accept where {score} is at least {result.threshold!r}."] + [
            f"For the answer {name}, the threshold is {threshold!r}."
            for name, threshold in result.class_thresholds.items()
            if threshold is not None
        ]
