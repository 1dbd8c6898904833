"""What a report shows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_selcurr.runs.folder import History


@dataclass(frozen=True)
class SelectorLine:
    name: str
    coverage: np.ndarray
    risk: np.ndarray
    aurc: float
    risk_at_chosen_coverage: float


@dataclass(frozen=True)
class View:
    """`about` is a run's metrics, or a selector and a Rule; `figures` is like their `test`."""

    title: str
    about: dict[str, Any]
    figures: dict[str, Any] | None = None
    worst_class: str | None = None
    selectors: list[SelectorLine] = field(default_factory=list)
    reliability: tuple[np.ndarray, ...] = ()
    galleries: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    history: History = field(default_factory=list)

    @property
    def is_ranked(self) -> bool:
        """Whether the error changes with the coverage, so that a plot of it says something."""
        return any(np.ptp(line.risk) for line in self.selectors)
