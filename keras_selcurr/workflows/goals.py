"""The flags that say where the cut should be."""

from typing import Any, get_args

from keras_selcurr.config.schema import Selector, check_rate
from keras_selcurr.errors import InputError, suggestion
from keras_selcurr.stats.decision import Goal


def parse_goal(coverage: float | None, max_risk: float | None, delta: float | None) -> Goal | None:
    if coverage is not None and max_risk is not None:
        raise InputError(
            "A threshold follows from --coverage or from --max-risk. Give one of them."
        )
    if max_risk is not None:
        level = Goal.delta if delta is None else check_rate(delta, "--delta")
        return Goal(None, check_rate(max_risk, "--max-risk"), level)
    if delta is not None:
        raise InputError("--delta is the chance that a certificate fails, so it needs --max-risk.")
    return None if coverage is None else Goal(check_rate(coverage, "--coverage", one_allowed=True))


def check_selector(selector: str | None) -> str | None:
    known = get_args(Selector)
    if selector is not None and selector.lower() not in known:
        raise InputError(f"There is no selector {selector}. {suggestion(selector, known)}")
    return selector and selector.lower()


def stored_goal(metrics: dict[str, Any]) -> Goal | None:
    if certificate := metrics["certificate"]:
        return Goal(None, certificate["max_risk"], certificate["delta"])
    return metrics["target_coverage"] and Goal(metrics["target_coverage"])


def require_goal(goal: Goal | None) -> Goal:
    if goal is None:
        raise InputError("Say where to cut: give --coverage 0.8, for example, or --max-risk 0.01.")
    return goal
