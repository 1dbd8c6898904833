"""Plots, each as a data URI that an <img> can show with no network."""

import base64
import io
import itertools
from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from keras_selcurr.report.views import View
from keras_selcurr.runs.folder import History
from keras_selcurr.selection.targets import Numbers

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
_FLAT = 0.05  # a line that moves by less than this share of its height says nothing


def _axes(x: str, y: str, size: tuple[float, float] = (5.2, 4), rates: str = "") -> Any:
    axes = Figure(size, layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    axes.set_axisbelow(True)
    for name in rates:
        getattr(axes, f"{name}axis").set_major_formatter(
            FuncFormatter(lambda v, _: f"{100 * v:g}%")
        )
    return axes


def _uri(axes: Any, columns: int = 2) -> str:
    legend = axes.figure.legend(
        loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # a $ in a user's name is no formula
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "selcurr"}):
        axes.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _risk_axes(size: tuple[float, float]) -> Any:
    return _axes("Share of examples accepted", "Error among accepted", size, rates="xy")


def risk_coverage(view: View, every_selector: bool = False) -> str:
    axes, figures = _risk_axes((5.2, 3.8)), view.figures
    others, decision = itertools.cycle(_COLOURS[1:]), view.about.decision
    axes.set(xlabel=decision.axis_titles[0], ylabel=decision.axis_titles[1])
    for line in view.selectors:
        if line.name == view.about.selector:
            label = line.name if every_selector else "each threshold"
            axes.plot(line.coverage, line.risk, label=label, color=_COLOURS[0], lw=2.6, zorder=3)
        elif every_selector:
            axes.plot(line.coverage, line.risk, label=line.name, color=next(others), lw=1.1)
    if figures and figures.accepted:
        point = decision.point(figures)
        axes.plot(*point, "ko", markersize=8, zorder=4, clip_on=False, label="this threshold")
    if certificate := view.about.certificate:
        axes.axhline(certificate.max_risk, color="black", linestyle=":", label="the promise")
    axes.set(xlim=(0, 1), ylim=(0, max(axes.get_ylim()[1], 0.001)))
    return _uri(axes, columns=3)


def over_time(view: View, of_errors: bool) -> str:
    """Plot each period's error or accepted share with its interval, in a colour for each split."""
    title = view.about.decision.axis_titles[1] if of_errors else "Share accepted"
    axes, start, ticks = _axes("Period, by its beginning", title, (5.2, 3.6), "y"), 0, []
    for (name, periods), colour in zip(view.periods.items(), _COLOURS, strict=False):
        points: list[Any] = [
            (p.selective_risk, p.selective_risk_interval)
            if of_errors
            else (p.coverage, p.coverage_interval)
            for p in periods
        ]
        values, lows, highs = np.array([[v, *(ends or [v, v])] for v, ends in points], float).T
        places, start = start + np.arange(len(periods)), start + len(periods)
        axes.vlines(places, lows, highs, colour, alpha=0.45, lw=3)
        axes.plot(places, values, "o-", color=colour, label=name)
        ticks += [period.first for period in periods]
    if of_errors and (certificate := view.about.certificate):
        axes.axhline(certificate.max_risk, color="black", linestyle=":", label="the promise")
    axes.set_xticks(range(start), ticks, rotation=40, ha="right", fontsize=8)
    axes.set_ylim(0, None if of_errors else 1.03)
    return _uri(axes, columns=3)


def answers_against_truth(view: View) -> str:
    (truths, answers, accepted), target = view.numbers, view.about.decision.target
    assert isinstance(target, Numbers)
    axes = _axes("Truth", "Answer", (5.2, 5))
    line = np.union1d(
        np.linspace(truths.min(), truths.max()), np.clip(0, truths.min(), truths.max())
    )
    allowed = target.allowed(line)
    axes.fill_between(
        line, line - allowed, line + allowed, color="#dddddd", label="within tolerance"
    )
    for rows, name, colour in ((accepted, "accepted", 0), (~accepted, "passed on", 1)):
        if rows.any():
            axes.scatter(
                truths[rows], answers[rows], 11, _COLOURS[colour], alpha=0.7, lw=0, label=name
            )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    return _uri(axes, columns=3)


def overlaid_curves(curves: Iterable[tuple[str, np.ndarray, np.ndarray]]) -> str:
    axes = _risk_axes((7.5, 4.4))
    styles = itertools.cycle(itertools.product(("-", "--", ":", "-."), _COLOURS))
    for (name, coverage, risk), (dashes, colour) in zip(curves, styles, strict=False):
        # Matplotlib leaves a label that begins with an underscore out of the legend.
        axes.plot(coverage, risk, dashes, color=colour, label=f" {name}")
    axes.set(xlim=(0, 1), ylim=(0, None))
    return _uri(axes)


def reliability(sizes: np.ndarray, claimed: np.ndarray, accuracy: np.ndarray) -> str:
    axes = _axes("Probability that the model gives", "Share that is right", rates="xy")
    axes.plot([0, 1], [0, 1], "--", color="#999999", label="perfect")
    area = 12 + 170 * np.sqrt(sizes / sizes.max())
    axes.scatter(claimed, accuracy, area, _COLOURS[0], alpha=0.8, label="bins, sized by examples")
    axes.set(xlim=(0, 1.03), ylim=(-0.04, 1.05))
    return _uri(axes)


def epochs(history: History, title: str, columns: dict[str, str], rates: bool = False) -> str:
    """Plot those columns of the history that are not flat, or return "" if all are."""
    lines = {label: [row.get(key, 0) for row in history] for key, label in columns.items()}
    if not (lines := {label: v for label, v in lines.items() if np.ptp(v) > _FLAT * max(v)}):
        return ""
    axes, marker = (
        _axes("Epoch", title, rates="y" if rates else ""),
        "o" if len(history) < 16 else None,
    )
    for (label, values), colour in zip(lines.items(), _COLOURS, strict=False):
        axes.plot([r["epoch"] for r in history], values, color=colour, marker=marker, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_ylim(0, 1.03 if rates else None)
    return _uri(axes)
