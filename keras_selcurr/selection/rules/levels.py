"""A certificate for each level of a hierarchy, with an equal share of δ.

A level's test counts the inputs whose score for that level reaches its threshold. Those are exactly
the answers that reach the level, as long as no deeper level has a lower threshold. A level that
stops no answer needs no test: an answer that is wrong there is wrong at the next level too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.decisions.levels import LEVEL, Levels
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.records import Projection
from keras_selcurr.selection.rules.certificate import ThresholdCounts
from keras_selcurr.selection.rules.rule import Goal, Rule


@dataclass(frozen=True)
class LevelCounts:
    """The ThresholdCounts of each level, from the top, with the same methods for all together."""

    held_out: Predictions
    decision: Levels
    goal: Goal
    levels: list[ThresholdCounts]

    @classmethod
    def of(cls, held_out: Predictions, decision: Levels, goal: Goal) -> Self:
        p, own = held_out, replace(goal, delta=goal.delta / decision.depth)
        levels, scores = [], decision.scores(p.logits, p.confidence)
        for part, (_, score) in zip(decision.parts(p.predicted, p.labels), scores, strict=True):
            # To the test, a level is a model that always answers "right".
            flat = replace(
                p,
                decision=Decision(),
                classes=["right", "wrong"],
                logits=np.zeros((len(p), 2)),
                labels=part.bad.astype(int),
                confidence=np.where(part.counted, score, -np.inf),
            )
            levels.append(ThresholdCounts.of(flat, own))
        return cls(p, decision, goal, levels)

    @property
    def examples(self) -> int:
        return self.levels[0].examples

    def certified(self, max_risk: float) -> Rule | None:
        """Return the rule with the deepest answers, among those whose thresholds never fall."""
        loosest = [level.certified(max_risk) for level in self.levels]
        ways = self._without_strict_parents(loosest), list(self._with_stricter_children(max_risk))
        return max((self._rule(way) for way in ways if any(way)), key=self._depth, default=None)

    def projection(self, max_risk: float, rule: Rule | None) -> Projection | None:
        return None

    def advice(self, max_risk: float) -> str:
        return f"That is so for each level, and for the top one: {self.levels[0].advice(max_risk)}"

    def _without_strict_parents(self, rules: list[Rule | None]) -> list[Rule | None]:
        kept, highest = list(rules), np.inf
        for place in reversed(range(len(rules))):
            if (rule := rules[place]) and rule.threshold is not None and rule.threshold <= highest:
                highest = rule.threshold
            else:
                kept[place] = None
        return kept

    def _with_stricter_children(self, max_risk: float) -> Iterator[Rule | None]:
        lowest = -np.inf
        for level in self.levels:
            curve, floor = level.curve, level.held_out.floor
            end = int(np.sum(curve.scores >= lowest))
            end -= bool(end and max(curve.threshold(end - 1), floor) < lowest)
            yield (rule := replace(level, end=end).certified(max_risk))
            lowest = lowest if rule is None or rule.threshold is None else rule.threshold

    def _rule(self, rules: list[Rule | None]) -> Rule:
        """Join the levels' rules. The deepest one's threshold stands for all that are not named."""
        deepest, tree = list(filter(None, rules))[-1], self.decision.tree
        assert deepest.certificate
        cuts = [rule.threshold if rule else None for rule in rules]
        own = {name: cuts[level - 1] for name, level in zip(tree.names, tree.levels, strict=True)}
        return replace(
            deepest,
            certificate=deepest.certificate.updated(delta=self.goal.delta),
            class_thresholds={name: cut for name, cut in own.items() if cut != deepest.threshold},
        )

    def _depth(self, rule: Rule) -> int:
        outputs = rule.outputs(self.held_out)
        return int(np.sum(outputs[LEVEL], where=outputs["accept"] & self.held_out.roles.drawn))
