"""Fit a blend: every view that suits the features, and then weights for those that help."""

import pkgutil
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from keras_selcurr.arrays import Arrays, Tensor, concatenated
from keras_selcurr.errors import InputError
from keras_selcurr.models.blend.parents import ParentWeights
from keras_selcurr.models.blend.problem import Problem, chunks
from keras_selcurr.models.blend.selection_head import SelectionHead, fit_selection_head, signals
from keras_selcurr.models.blend.view import Layout, View
from keras_selcurr.models.blend.weighing import (
    Weights,
    choose_models,
    influence,
    logarithm,
    prefers_logarithm,
)
from keras_selcurr.progress import warn
from keras_selcurr.runs.config.objectives import SolvedSettings
from keras_selcurr.runs.config.views import VIEWS
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs, Predictor
from keras_selcurr.selection.roles import Roles

# Where nothing can be predicted out of fold, a ridge's scores from 0 to 1 become these logits.
_UNCALIBRATED_RANGE = 10.0


@dataclass(frozen=True)
class Member:
    """A fitted view with the columns that it reads, and whether its logarithm is blended."""

    view: View
    columns: slice
    takes_logarithm: bool = False

    def transformed(self, scores: Tensor, xp: Any = np) -> Tensor:
        return logarithm(scores, xp) if self.takes_logarithm else scores


@dataclass(frozen=True)
class Blend:
    """A fitted model, whose logits are the weighted sum of its members' and an offset.

    `judged_logits` are out of fold, for the rows `problem.judged`. `chosen` has what the run
    records: each view's settings, and under "views" its share of the logits, or 0 if it was
    dropped. In a hierarchy, each of the `levels` then corrects the logits.
    """

    problem: Problem
    members: dict[str, Member]
    weights: Weights
    judged_logits: np.ndarray
    selection_head: SelectionHead | None
    chosen: dict[str, Any]
    levels: tuple[ParentWeights, ...]

    batch_size = None  # as a Predictor's head, it takes any number of rows

    def blended(self, features: Tensor, xp: Any = np) -> tuple[Tensor, list[Tensor]]:
        """Return the logits, and each member's. With another `xp` than NumPy, those are layers."""
        scores = {
            name: (m.view.scores if xp is np else m.view.layers)(features[:, m.columns])
            for name, m in self.members.items()
        }
        return self.combined(scores, xp)

    def combined(self, scores: dict[str, Tensor], xp: Any = np) -> tuple[Tensor, list[Tensor]]:
        """Return the same from the scores of each member's view."""
        of_views = {name: m.transformed(scores[name], xp) for name, m in self.members.items()}
        logits = self.weights.combine(of_views)
        for level in self.levels:
            logits = level(logits, self.ridges(scores), xp)
        return logits, list(of_views.values())

    def ridges(self, scores: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: scores[name] for name, m in self.members.items() if m.view.gives_probabilities
        }

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Return the logits for new rows of features."""
        return self.blended(features)[0]

    def outputs(self, features: np.ndarray) -> HeadOutputs:
        return HeadOutputs(self.scores(features), features)

    def layers(self, features: Tensor) -> dict[str, Tensor]:
        """Apply the blend to a Keras tensor of features, as stock layers, and name its outputs."""
        from keras import layers, ops

        from keras_selcurr.models.blend.stock import as_layers

        if self.problem.is_throwaway:
            raise ValueError("A throwaway blend holds training rows, so it must not be stored.")
        logits, of_views = as_layers(self.blended, features)
        outputs = {"prediction": layers.Identity(name="prediction")(logits)}
        if self.selection_head:
            read = signals(self.problem.target, outputs["prediction"], of_views, ops)
            outputs["selection"] = as_layers(self.selection_head, read)
        return outputs

    def out_of_fold(self, rows: np.ndarray) -> np.ndarray:
        """Return the logits for training rows, from views that have not seen their groups."""
        judged = self.problem.judged
        is_judged = np.isin(rows, judged)
        logits = np.empty((len(rows), self.problem.classes), np.float32)
        logits[is_judged] = self.judged_logits[np.searchsorted(judged, rows[is_judged])]
        if len(others := rows[~is_judged]):
            scores = {name: m.view.out_of_fold(others) for name, m in self.members.items()}
            logits[~is_judged] = self.combined(scores)[0]
        return logits

    @cached_property
    def suspects(self) -> Arrays:
        """The target's judgement of every training label, as `Target.suspects` describes it."""
        problem = self.problem
        order = np.argsort(problem.groups, kind="stable")  # so that few groups are left out twice
        found = concatenated(
            problem.target.suspects(self.out_of_fold(rows), problem.labels[rows])
            for rows in chunks(order, len(problem.judged) + 2048)
        )
        return {name: values[np.argsort(order)] for name, values in found.items()}

    def predictions(self, classes: list[str], names: np.ndarray, sampled: int) -> Predictions:
        """Return out-of-fold predictions, on which selectors and a gate can be tuned.

        They are of the first `sampled` examples, as any later ones are no random sample of inputs.
        """
        problem = self.problem
        is_used = problem.judged < sampled
        is_used = is_used if is_used.any() else problem.judged < len(names)
        rows, head = problem.judged[is_used], self.selection_head
        select = None if head is None else lambda _: head.out_of_fold[is_used]
        outputs = HeadOutputs(self.judged_logits[is_used], select=select)
        labels = problem.labels[rows]
        model = SelectiveModel(Predictor(self, classes), decision=Decision(problem.target))
        suspects = problem.target.suspects(outputs.logits, labels)
        return replace(
            model.tuned(outputs, labels, scale=False).predictions([outputs], labels),
            roles=Roles.from_arrays({"tune": np.ones(len(rows), bool)}, len(rows)),
            names=names[rows].astype(str),
            training_rows=rows,
            doubt=suspects.get("doubt"),
            suggested=suspects.get("suggested"),
        )


def fit_blend(
    problem: Problem, layout: Layout | None = None, settings: SolvedSettings | None = None
) -> Blend:
    """Fit the default model. Without a `layout`, all the features are taken for a body's."""
    layout = layout or Layout(problem.features.shape[1])
    blend, logits = blend_views(problem, layout, settings or SolvedSettings())
    target, labels, blended = problem.target, problem.labels[problem.judged], blend.judged_logits
    read = signals(target, blended, (logits[name] for name in blend.members), np)
    head = fit_selection_head(read, ~target.wrong(target.answers(blended), labels), problem)
    return replace(blend, selection_head=head, chosen=blend.chosen | {"selection_head": bool(head)})


def blend_views(problem: Problem, layout: Layout, settings: SolvedSettings) -> tuple[Blend, Arrays]:
    """Return a blend with no selection head, and each view's logits for the judged rows."""
    if not np.isfinite(problem.features[:, : layout.dense_width].sum(dtype=float)):
        raise InputError("The body gives features that are NaN or infinite. Choose another --body.")
    members, scores = _fit_views(problem, layout, settings)
    logits = {name: member.transformed(scores[name]) for name, member in members.items()}
    if problem.is_predictable.any():
        calibrated = [name for name, member in members.items() if member.view.is_calibrated]
        weights = choose_models(logits, problem, calibrated)
    else:
        warn(
            "No class has two training examples in different groups, so nothing can be chosen out "
            "of fold, and the probabilities are not calibrated."
        )
        name = next(name for name, member in members.items() if member.view.gives_probabilities)
        offsets = np.full(problem.classes, -_UNCALIBRATED_RANGE / 2, np.float32)
        weights = Weights({name: _UNCALIBRATED_RANGE}, offsets, np.empty(0))
    shares = influence(weights, logits)
    chosen = {
        f"{name}_{key}": value
        for name, member in members.items()
        for key, value in (member.view.chosen | {"logarithm": member.takes_logarithm}).items()
    }
    chosen["views"] = {name: round(shares.get(name, 0.0), 3) for name in members}
    kept = {name: members[name] for name in weights.of_models}
    blend = Blend(problem, kept, weights, weights.combine(logits), None, chosen, ())
    for parents in problem.parents if problem.is_predictable.any() else ():
        level = ParentWeights.fit(parents, blend.judged_logits, blend.ridges(scores), problem)
        corrected = level(blend.judged_logits, blend.ridges(scores), np)
        blend = replace(blend, judged_logits=corrected, levels=(*blend.levels, level))
    return blend, logits


def _fit_views(
    problem: Problem, layout: Layout, settings: SolvedSettings
) -> tuple[dict[str, Member], Arrays]:
    """Fit each view that applies. Return them with their out-of-fold scores for the judged rows."""
    members, found, views = {}, {}, dict[str, View]()
    for name, entry in VIEWS.items():
        view: View = pkgutil.resolve_name(entry.estimator)(layout, settings, dict(views))
        if (columns := view.columns(problem)) is None:
            continue
        view.fit(replace(problem, features=problem.features[:, columns]))
        scores = view.out_of_fold(problem.judged)
        are_shares = view.gives_probabilities and problem.classes > 1
        may_take_logarithm = are_shares and problem.is_predictable.any()
        takes_logarithm = bool(may_take_logarithm and prefers_logarithm(scores, problem))
        views[name], members[name] = view, Member(view, columns, takes_logarithm)
        found[name] = scores
    return members, found
