"""Fit the views that suit an input, and weigh them by their out-of-fold predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from keras_selcurr.arrays import Tensor, group_folds, softmax
from keras_selcurr.models.solving.doubt import doubt_of
from keras_selcurr.models.solving.heads import Blend, cross_entropy
from keras_selcurr.models.solving.ridge import FOLDS, Problem
from keras_selcurr.models.solving.selection_head import SelectionProblem, sides, signals
from keras_selcurr.models.solving.solution import Solution
from keras_selcurr.models.views import trees, words
from keras_selcurr.models.views.columns import ColumnSpace, asinh
from keras_selcurr.models.views.guesses import GuessCells, fit_guesses
from keras_selcurr.models.views.trees import Forest
from keras_selcurr.progress import Progress, say
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.tasks import Tags, Task, rivals

BODY, WORDS, TREES, SMOOTH, GUESS = "body", "words", "trees", "smooth", "guess"
# A view stays if it lowers the summed cross-entropy by so much, and by so large a share.
_LEAST_GAIN, _LEAST_SHARE = 2, 0.001
_SMALL_SCORE = 0.1  # below it, a score is mostly noise, and counts as it is
_JUDGED_VALUES, _BESIDE_GUESS = 2**19, 0.1
Solver = Callable[[Problem], Solution]


class FeatureParts(NamedTuple):
    """What a blend's features hold, in order.

    First come a text `body`'s features and the smooth ones of a column `space`, which are called
    dense. The prepared input follows: its `cells`, and its `tokens`. Any part may be empty.
    Some of the cells may hold a `guess` at the class.
    """

    body: int
    space: ColumnSpace | None
    cells: int
    tokens: int
    guess: GuessCells | None = None

    @property
    def dense(self) -> int:
        return self.body + (len(self.space.owners) + 1 if self.space else 0)

    @property
    def has_only_guesses(self) -> bool:
        """Whether the guess view reads all the cells, in which others would find only noise."""
        return bool(
            self.body and self.guess and self.cells == 1 + (self.guess.confidence is not None)
        )


@dataclass(frozen=True)
class Kernel:
    """A solved head on features that are first multiplied by `scales`."""

    solution: Solution
    scales: np.ndarray | None = None


@dataclass(frozen=True)
class Logarithm:
    """A function from a ridge's logits to about the logarithm of its scores.

    A ridge's score estimates a probability, so that 0.01 and 0.1 are as far apart as 0.1 and 1.
    """

    factor: Tensor
    offsets: Tensor

    def __call__(self, logits: Tensor, xp: Any) -> Tensor:
        return asinh(logits * self.factor + self.offsets, xp)


@dataclass(frozen=True)
class View:
    """A model of some `columns` of the features: a Kernel, or functions that follow one another.

    `logits` runs the latter on any number of rows. `out_of_fold` is for the rows that are kept.
    The model's logits may pass through a `logarithm`.
    """

    name: str
    columns: slice
    model: Kernel | Sequence[Any]
    out_of_fold: np.ndarray
    logits: Callable[[np.ndarray], np.ndarray] | None = None
    logarithm: Logarithm | None = None

    batch_size = None

    def scores(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the logits and, for a Kernel, the cosine with each class's nearest centre."""
        if isinstance(self.model, Kernel):
            scales = 1 if self.model.scales is None else self.model.scales
            logits, nearest = self.model.solution.scores(features * scales)
        else:
            assert self.logits is not None
            logits, nearest = self.logits(features), None
        return self.logarithm(logits, np) if self.logarithm else logits, nearest

    def of_ridge(self, labels: np.ndarray, scale: float, shares: Any = 0) -> "View":
        """Add the logarithm if it is likelier out of fold. Logits are `scale`·(score − share)."""
        offsets = np.zeros(self.out_of_fold.shape[1], np.float32) + shares / _SMALL_SCORE
        logarithm = Logarithm(np.array([1 / (scale * _SMALL_SCORE)], np.float32), offsets)
        other = replace(self, out_of_fold=logarithm(self.out_of_fold, np), logarithm=logarithm)

        return min(self, other, key=lambda view: _loss([view], labels))

    def outputs(self, features: np.ndarray) -> HeadOutputs:
        return HeadOutputs(self.scores(features)[0])


def blend_signals(
    logits: Tensor,
    answered: Tensor,
    each: Sequence[Tensor],
    near: Sequence[Tensor],
    has_tags: bool,
    xp: Any,
) -> Tensor:
    """Return what g reads of a blend: each view's lead for the one-hot answer, and cosines.

    Of tags it reads the likeliest one's logit in place of the leads.
    """
    if has_tags:
        return signals(rivals(logits, xp), [xp.max(logits, axis=-1), *near], xp)
    leads = [own - other for own, other in (sides(view, answered, xp) for view in each)]
    return signals(logits, [*leads, *near], xp)


@dataclass(frozen=True)
class Blended:
    """Views with their weights, and what a Solution has out of fold, for the rows `kept`.

    `weights` has each view's share of the logits by name, with 0 for one that was dropped.
    `confidence`, `doubt` and `suggested` are for every row. `settings` are those that were chosen.
    A blend that `has_tags` has none of those three.
    """

    views: list[View]
    blend: Blend
    parts: FeatureParts
    weights: dict[str, float]
    settings: dict[str, float]
    kept: np.ndarray
    folds: np.ndarray
    logits: np.ndarray
    signals: np.ndarray
    confidence: np.ndarray
    doubt: np.ndarray
    suggested: np.ndarray
    has_tags: bool

    @property
    def signalled(self) -> np.ndarray:
        return self.kept

    @property
    def chosen(self) -> dict[str, Any]:
        return self.settings | {"views": self.weights}

    @property
    def answers(self) -> np.ndarray:
        return (Tags() if self.has_tags else Task()).answers(self.logits)

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits of new inputs, and their signals for g."""
        scores = [view.scores(features[:, view.columns]) for view in self.views]
        return _combined(self.blend, scores, self.has_tags)

    def selection_problem(self, labels: np.ndarray, task: Task) -> SelectionProblem:
        right = ~task.wrong(self.answers, labels[self.kept])
        return SelectionProblem(self.signals, right, np.ones(len(right), bool), self.folds)


def fit_blend(
    problem: Problem, parts: FeatureParts, solver: Solver, seed: int, trusted: int | None = None
) -> Blended:
    """Fit every view of the features' `parts`. `solver` solves a head on some of them.

    If only the first so many labels are `trusted`, those alone weigh the views.
    """
    folds = group_folds(problem.groups, FOLDS, np.random.default_rng(seed))
    fitted, settings = _fit_views(problem, parts, solver, folds, seed, trusted)
    first = next(view.model.solution for view in fitted if isinstance(view.model, Kernel))
    kept, labels = first.kept, problem.truth[first.kept]
    views = fitted if first.predictable.any() else [_as_solved(fitted[0], first)]
    judged = labels[: _trusted_count(kept, trusted)]
    while True:
        each = [view.out_of_fold for view in views]
        columns, own = [view.columns for view in views], [part[: len(judged)] for part in each]
        # Guesses come with few labels, and their view is calibrated already.
        is_guess = np.array([view.name == GUESS for view in views])
        expected = np.where(is_guess, 1, _BESIDE_GUESS) if is_guess.any() else None
        counts = problem.class_weights[problem.labels[kept[: len(judged)]]]
        blend = Blend.fit(views, columns, own, judged, counts, expected)
        shares = blend.weights * [_spread(logits) for logits in each]
        others = [view for place, view in enumerate(views) if place != shares.argmin()]
        if not others or (is_guess.any() and shares.all()) or _is_better(views, others, judged):
            break
        views = others
    if not first.predictable.any():  # nothing was predicted out of fold, so nothing is weighed
        offsets = np.full_like(blend.offsets, -first.scale / 2 if problem.has_tags else 0)
        blend = replace(blend, weights=np.ones(1, np.float32), offsets=offsets)
    weights = dict.fromkeys((view.name for view in fitted), 0.0)
    for view, share in zip(views, shares if shares.any() else [1], strict=True):
        weights[view.name] += share / (shares.sum() or 1)
    nearest = [v.model.solution.nearest if isinstance(v.model, Kernel) else None for v in views]
    logits, given = _combined(blend, list(zip(each, nearest, strict=True)), problem.has_tags)
    confidence, doubt, suggested = first.confidence.copy(), first.doubt, first.suggested
    if not problem.has_tags:
        probabilities = softmax(logits.astype(float))
        confidence[kept] = probabilities[np.arange(len(kept)), labels]
        if parts.space:  # no one kernel has seen all that speaks for a label
            doubt, suggested = doubt.copy(), suggested.copy()
            doubt[kept], suggested[kept] = doubt_of(probabilities, labels), logits.argmax(axis=1)
    rounded = {name: round(float(weight), 3) for name, weight in weights.items()}
    held_out = kept, folds[kept], logits, given, confidence, doubt, suggested
    return Blended(views, blend, parts, rounded, settings, *held_out, problem.has_tags)


def _trusted_count(kept: np.ndarray, trusted: int | None) -> int:
    return int(np.searchsorted(kept, trusted or 0)) or len(kept)


def _as_solved(view: View, solution: Solution) -> View:
    return replace(view, out_of_fold=solution.logits, logarithm=None)


def _is_better(views: list[View], others: list[View], labels: np.ndarray) -> bool:
    loss = _loss(views, labels)
    return _loss(others, labels) - loss > max(_LEAST_GAIN, _LEAST_SHARE * loss)


def _loss(views: list[View], labels: np.ndarray) -> float:
    """Return the summed cross-entropy of the best blend of these views, on a sample.

    The labels are those of the first rows out of fold.
    """
    values = len(labels) * views[0].out_of_fold.shape[1]
    rows = slice(None, len(labels), 1 + values // _JUDGED_VALUES)
    each, labels = [view.out_of_fold[rows] for view in views], labels[rows]
    logits = Blend.fit([], [], each, labels).combine(each).astype(float)
    return float(np.sum(cross_entropy(logits, labels)[0]))


def _spread(logits: np.ndarray) -> float:
    """Measure how much logits vary between inputs, leaving aside what all classes share."""
    return float(np.sqrt(np.mean(np.var(logits - logits.mean(axis=1, keepdims=True), axis=0))))


def _combined(
    blend: Blend, scores: Sequence[tuple[np.ndarray, np.ndarray | None]], has_tags: bool
) -> tuple[np.ndarray, np.ndarray]:
    logits = blend.combine(each := [own for own, _ in scores])
    answered = (np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]).astype(np.float32)
    cosines = (nearest for _, nearest in scores if nearest is not None)
    near = [np.maximum(side, -1) for nearest in cosines for side in sides(nearest, answered, np)]
    return logits, blend_signals(logits, answered, each, near, has_tags, np)


def _fit_views(
    problem: Problem,
    parts: FeatureParts,
    solver: Solver,
    folds: np.ndarray,
    seed: int,
    trusted: int | None,
) -> tuple[list[View], dict[str, float]]:
    ends = np.cumsum([0, parts.body, parts.dense - parts.body, parts.cells, parts.tokens]).tolist()
    body, smooth, cells, tokens = map(slice, ends[:-1], ends[1:])
    views, settings, forests = [], {}, None

    def on(columns: slice, scales: np.ndarray | None = None) -> Problem:
        own = problem.features[:, columns]
        return replace(problem, features=own if scales is None else own * scales)

    def add_kernel(name: str, columns: slice, scales: np.ndarray | None = None) -> Solution:
        solution = solver(on(columns, scales))
        view = View(name, columns, Kernel(solution, scales), solution.logits)
        views.append(view.of_ridge(problem.truth[solution.kept], solution.scale))
        settings.update({f"{name}_{key}": value for key, value in solution.chosen.items()})
        return solution

    if parts.body:
        solution = add_kernel(BODY, body)
    if (space := parts.space) and not parts.has_only_guesses:
        if (
            plan := trees.plan_trees(len(problem), space, problem.classes + problem.has_tags)
        ).settings:
            with Progress("Growing trees", FOLDS * len(plan.settings)) as progress:
                forests = trees.fit_trees(on(cells), space, plan, folds, seed, progress.advance)
        else:
            say("There are too many classes or columns for trees, so the blend has none.")
        solution = add_kernel(SMOOTH, smooth, _importance(space, forests))
    kept = solution.kept
    if forests:
        own = problem.features[kept, cells]
        views += [_tree_view(forests, each, cells, own, folds[kept]) for each in forests.forests]
    if parts.guess:
        own, judged = (
            problem.features[kept, cells],
            problem.labels[kept][: _trusted_count(kept, trusted)],
        )
        guesses = fit_guesses(own[: len(judged)], parts.guess, judged, problem.classes)
        views.append(View(GUESS, cells, [guesses], guesses(own, np), lambda x: guesses(x, np)))
    if parts.tokens and len(problem) * problem.classes > words.MOST_SCORES:
        say("There are too many examples and classes for the words view, so the blend has none.")
    elif parts.tokens:
        has_shares = solution.from_votes or problem.has_tags
        learnt = replace(on(tokens), shares=problem.shares if has_shares else None)
        with Progress("Weighing words", words.SOLVES) as progress:
            fit = words.fit_words(learnt, folds, progress.advance)
        view = View(WORDS, tokens, [fit.words], fit.out_of_fold[kept], fit.words.logits)
        views.append(view.of_ridge(problem.truth[kept], fit.scale, fit.shares))
        settings[f"{WORDS}_ridge"] = fit.ridge
    return views, settings | {f"{v.name}_logarithm": True for v in views if v.logarithm}


def _importance(space: ColumnSpace, forests: trees.Trees | None) -> np.ndarray | None:
    """Scale each smooth feature by the trees' gain from its cell, as a kernel cannot ignore any."""
    if forests is None or not forests.gains.any():
        return None
    shares = forests.gains[space.owners] / forests.gains.sum()
    return np.sqrt(np.append(shares * space.count, 1), dtype=np.float32)


def _tree_view(
    fitted: trees.Trees, by_fold: list[Forest], columns: slice, cells: np.ndarray, folds: np.ndarray
) -> View:
    out_of_fold = np.empty((len(cells), len(by_fold[0].baseline)), np.float32)
    for fold, forest in enumerate(by_fold):
        out_of_fold[folds == fold] = fitted.logits(forest, cells[folds == fold])
    mean = Forest.summed(by_fold, 1 / FOLDS)
    return View(
        TREES, columns, [fitted.inputs, mean], out_of_fold, lambda x: fitted.logits(mean, x)
    )
