"""Tighten a certified threshold while checked mistakes exceed the promise, and give it back after.

Checked answers that were accepted run up a *debt* of mistakes. The larger it is, the smaller the
share of answers that is accepted, and past a limit none is. Checks of the answers that are withheld
then earn a *credit* against the debt. docs/monitoring.md has the guarantee and its proof.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from keras_selcurr.selection.monitoring import Stream
from keras_selcurr.selection.ranking import ACCEPT_NONE

# Each checked answer pays off this share of the promised risk, so the error settles below that.
AIM = 0.9
# Debts are in mistakes. Chance alone runs up a small one, which therefore costs nothing.
FREE_DEBT = 2
DEBT_SCALE = 5  # each further debt of this size divides the accepted share by e
MAX_DEBT = 12
RECENT_ROWS = 1000


@dataclass(frozen=True)
class Account:
    """A `debt`, and the `credit` against it, which is at most the debt at the `last_stop`."""

    debt: float = 0
    credit: float = 0
    last_stop: float = 0

    @property
    def due(self) -> float:
        return self.debt - self.credit

    def after_accepted(self, excess: float) -> "Account":
        """Enter an accepted answer, whose mistake is this far above the aim."""
        debt = max(0, self.debt + excess)
        if excess > 0 and debt - self.credit > MAX_DEBT:
            return Account(debt, 0, debt)
        return Account(debt, min(self.credit, debt), self.last_stop) if debt else Account()

    def after_withheld(self, excess: float) -> "Account":
        return replace(self, credit=min(max(0, self.credit - excess), self.last_stop, self.debt))


def debt_due(stream: Stream, is_certified: np.ndarray, max_risk: float) -> float:
    """Go through the checks in order, and return the debt that no credit covers.

    `is_certified` says which answers the certified threshold accepts. A marked answer that has been
    passed over counts as wrong. While one still waits, later checks can only add to the result.
    """
    account, when_waiting, overdue = Account(), None, stream.overdue
    for row in np.flatnonzero(
        (stream.checked | stream.unchecked) & (stream.accepted | is_certified)
    ):
        if not (stream.accepted[row] or account.last_stop):
            continue
        if not (stream.checked[row] or overdue[row]):
            when_waiting = account.due if when_waiting is None else when_waiting
            continue
        excess = float(overdue[row] or stream.wrong[row]) - AIM * max_risk
        enter = account.after_accepted if stream.accepted[row] else account.after_withheld
        account = enter(excess)
    return max(account.due, when_waiting or 0)


def share_kept(due: float) -> float:
    """Return the share of the certified answers that is still accepted with this debt."""
    return 0 if due > MAX_DEBT else math.exp(-max(0, due - FREE_DEBT) / DEBT_SCALE)


def steered_threshold(scores: np.ndarray, due: float) -> float:
    """Return the lowest score to accept, given those of the certified answers, oldest first."""
    if (share := share_kept(due)) == 1:
        return -math.inf
    recent = np.sort(scores[-RECENT_ROWS:]).astype(np.float32)
    if not (kept := int(share * len(recent))):
        return ACCEPT_NONE
    return float(np.nextafter(recent[-kept - 1], np.float32(np.inf)))


def steer(
    stream: Stream,
    confidence: np.ndarray,
    is_certified: np.ndarray,
    max_risk: float,
    segments: list[str],
) -> tuple[float, float]:
    """Return the strictest threshold that all rows, or a segment's, call for, with that debt."""
    parts = [np.ones(len(confidence), bool), *filter(np.any, map(stream.in_segment, segments))]
    found = []
    for rows in parts:
        due = debt_due(stream.take(rows), is_certified[rows], max_risk)
        found.append((steered_threshold(confidence[rows & is_certified], due), due))
    return max(found)
