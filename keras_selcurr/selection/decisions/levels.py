"""The decision of `--hierarchy`, which answers with the deepest class that is safe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from keras_selcurr.arrays import Tensor, softmax
from keras_selcurr.errors import listed
from keras_selcurr.selection.decisions.likeliest import Decision, Part
from keras_selcurr.selection.ranking import NEAR, Curve
from keras_selcurr.selection.rates import interval, percent, ratio
from keras_selcurr.selection.records import Costs, Interval, LevelRates, Metrics
from keras_selcurr.selection.targets import Paths, Target
from keras_selcurr.selection.targets.paths import Tree

LEVEL = "level"
_MIN_CHANCE = 1e-30  # so that no logarithm is of 0


@dataclass(frozen=True)
class Levels(Decision):
    """Follow the path of the likeliest class, down to its deepest part that reaches its threshold.

    A part's score is the class's own, raised by the log-odds that the part has more. No parent has
    a higher threshold than its children, so whatever passes at one level passes above it too. The
    `confidence` is the score of the answer that is given.
    """

    target: Paths
    classes: Sequence[str] = field(kw_only=True)

    more_outputs = {LEVEL: "int32"}
    can_be_steered = False
    axis_titles = "Share of examples accepted", "Wrong at level 1, among accepted"

    @classmethod
    def if_asked(
        cls, target: Target, classes: Sequence[str], costs: Costs | None, accept: str | None
    ) -> Self | None:
        return cls(target, classes=classes) if isinstance(target, Paths) else None

    @cached_property
    def tree(self) -> Tree:
        return self.target.tree(self.classes)

    @property
    def depth(self) -> int:
        return self.tree.depth

    @property
    def gives_likeliest_class(self) -> bool:
        return False

    @cached_property
    def _steps(self) -> np.ndarray:
        """Each class's path, as `[levels, classes]`. A short one repeats its end."""
        paths = self.tree.paths[: len(self.classes)]
        return np.where(paths < 0, np.arange(len(paths))[:, None], paths).T.astype(np.int32)

    def scores(self, logits: Tensor, confidence: Tensor, xp: Any = np) -> list[tuple[Any, Any]]:
        """Return each level's answer and its score, from the top. `confidence` is the class's."""
        probabilities, likeliest = softmax(logits, xp), self.answers(logits, xp)

        def log_odds(answers: Tensor, owners: np.ndarray) -> Tensor:
            is_below = xp.equal(xp.expand_dims(answers, 1), owners)
            sides = xp.where(is_below, probabilities, 0.0), xp.where(is_below, 0.0, probabilities)
            inside, outside = (xp.log(xp.sum(side, axis=-1) + _MIN_CHANCE) for side in sides)
            return inside - outside

        own = log_odds(likeliest, np.arange(len(self.classes), dtype=np.int32))
        found, score = [], confidence
        for owners in self._steps[::-1]:
            answers = xp.take(owners, likeliest, axis=0)
            raised = xp.maximum(score, confidence + (log_odds(answers, owners) - own))
            # Near the gate, a parent is no safer than its child.
            score = xp.where(confidence > NEAR, raised, confidence)
            found.append((answers, score))
        found.reverse()
        for level in range(1, self.depth):  # a path that has ended keeps its last score
            (above, kept), (answers, score) = found[level - 1 : level + 1]
            found[level] = answers, xp.where(xp.equal(answers, above), kept, score)
        return found

    def outputs(
        self, logits: Tensor, confidence: Tensor, thresholds: Tensor, xp: Any = np
    ) -> dict[str, Tensor]:
        levels = self.scores(logits, confidence, xp)
        (given, shown), accept = levels[-1], xp.zeros_like(confidence, "bool")
        for answers, score in levels:
            passes = score >= xp.take(thresholds, answers, axis=0)
            given, shown = xp.where(passes, answers, given), xp.where(passes, score, shown)
            accept = xp.logical_or(accept, passes)
        level = xp.take(self.tree.levels.astype(np.int32), given, axis=0)
        return {self.target.output: given, LEVEL: level, "confidence": shown, "accept": accept}

    def best_scores(self, logits: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        return self.scores(logits, confidence)[0][1]

    def chance(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        owners = self.tree.paths[: len(self.classes)].T[self.tree.levels[answers] - 1]
        return np.minimum(np.sum(probabilities, axis=1, where=owners == answers[:, None]), 1)

    def selector_scores(self, logits: Any, answers: np.ndarray, confidence: Any) -> np.ndarray:
        gains = np.array([score for _, score in self.scores(logits, np.zeros(len(logits)))])
        own = gains[self.tree.levels[answers] - 1, np.arange(len(answers))]
        return np.where(confidence > NEAR, confidence - own, confidence).astype(confidence.dtype)

    def errors(self, given: np.ndarray, labels: np.ndarray, has_unknown: Any = False) -> Any:
        return has_unknown | (self.tree.shared_levels(given, labels) < self.tree.levels[given])

    def parts(self, given: np.ndarray, labels: np.ndarray, has_unknown: Any = False) -> list[Part]:
        shared = np.where(has_unknown, 0, self.tree.shared_levels(given, labels))
        return [
            Part(self.tree.levels[given] >= level, shared < level)
            for level in range(1, self.depth + 1)
        ]

    def figures(self, outputs: dict[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
        given, accept, levels = outputs[self.target.output], outputs["accept"], []
        wrong = self.errors(given, labels)
        for level, part in enumerate(self.parts(given, labels), 1):
            reached, ends = accept & part.counted, accept & (outputs[LEVEL] == level)
            at_parent = ends & (given >= len(self.classes))
            errors = int(np.sum(reached & part.bad))
            levels.append(
                LevelRates(
                    level=level,
                    accepted=reached.sum(),
                    coverage=reached.mean(),
                    accepted_errors=errors,
                    selective_risk=ratio(errors, int(reached.sum())),
                    selective_risk_interval=interval(errors, reached.sum()),
                    share=ends.mean(),
                    at_parent=at_parent.sum(),
                    at_parent_errors=np.sum(at_parent & wrong),
                )
            )
        errors = int(np.sum(accept & wrong))
        return {
            "levels": levels,
            "accepted_errors": errors,
            "selective_risk": ratio(errors, int(accept.sum())),
            "selective_risk_interval": interval(errors, accept.sum()),
        }

    def risk_curve(self, logits: Any, confidence: Any, labels: Any, shares: Any) -> Any:
        """Trace the top level, which decides whether an input is accepted."""
        wrong = self.parts(self.answers(logits), labels)[0].bad
        return shares, Curve.of(self.best_scores(logits, confidence), wrong).risk_at(shares)

    def point(self, figures: Metrics) -> tuple[float | None, float | None]:
        return figures.coverage, figures.levels[0].selective_risk

    def risk_intervals(self, figures: Metrics) -> list[Interval]:
        return [level.selective_risk_interval for level in figures.levels]

    @property
    def promises(self) -> list[str]:
        names = dict(zip(self.tree.levels[::-1].tolist(), self.tree.names[::-1], strict=True))
        return [f"the accepted answers are wrong at level 1 (such as {names[1]})"] + [
            f"the answers that reach level {level} (such as {names[level]}) are wrong at that level"
            for level in range(2, self.depth + 1)
        ]

    def describe_idle(self, names: list[str]) -> str:
        levels = np.unique(self.tree.levels[np.isin(self.tree.names, names)])
        return f"No accepted answer ends at level {listed(levels)}, as that cannot be certified."

    def describe_result(self, figures: Metrics, examples: str) -> str:
        if not figures.accepted:
            return super().describe_result(figures, examples)
        parents = sum(level.at_parent for level in figures.levels)
        return (
            f"Accepts {percent(figures.coverage)} of {examples}: "
            f"{percent((figures.accepted - parents) / figures.examples)} with a class, and "
            f"{percent(parents / figures.examples)} with only a parent."
        )

    def describe_gain(self, figures: Metrics) -> list[str]:
        if not figures.accepted:
            return []
        parents = sum(level.at_parent for level in figures.levels)
        wrong = sum(level.at_parent_errors for level in figures.levels)
        lines = [
            f"Of all accepted answers, {percent(figures.selective_risk, 2)} are wrong at some "
            f"level. With no abstention, {percent(1 - figures.accuracy, 2)} would be."
        ]
        if parents:
            lines.append(
                f"Of the {parents:,} that stop at a parent, {wrong:,} are wrong "
                f"({percent(wrong / parents)}). These are the hard cases, and no promise is about "
                "them alone."
            )
        return lines
