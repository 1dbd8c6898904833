"""The trees view: scikit-learn's boosted trees, with one forest for each fold."""

import importlib.metadata
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from keras_selcurr.arrays import Tensor
from keras_selcurr.environment import cores
from keras_selcurr.errors import SelcurrError
from keras_selcurr.models.blend.columns import LARGEST, ColumnSpace, codes_in
from keras_selcurr.models.blend.forest import Forest, TreeInputs
from keras_selcurr.models.blend.problem import FOLDS, Problem, chunks
from keras_selcurr.models.blend.view import View
from keras_selcurr.models.blend.weighing import choose_models
from keras_selcurr.models.speed.boosting import tree_nodes
from keras_selcurr.privacy import MIN_ROWS, bin_edges, first_of_each
from keras_selcurr.progress import Progress, say

# Shallow trees suit noisy labels, and deep ones interactions. The view weighs the two.
SETTINGS: list[dict[str, Any]] = [
    {"learning_rate": 0.08, "max_depth": 4, "min_samples_leaf": 10, "l2_regularization": 3},
    {"learning_rate": 0.06, "max_depth": 9, "min_samples_leaf": MIN_ROWS, "l2_regularization": 1},
]
COMMON_SETTINGS = {"max_features": 0.3, "max_leaf_nodes": 40, "n_iter_no_change": 15, "tol": 1e-5}
# The squared error of a fold is noisier than its cross-entropy, so growth stops later.
_FOR_NUMBERS = {"n_iter_no_change": 40}
_MAX_BINS = 255

# The rounds are limited so that a fold takes about this long, for up to this many rows. The
# estimate of a tree's time only sizes the work: no clock is read, so a run can be repeated.
_FOLD_SECONDS = 12
_COUNTED_ROWS = 30_000
_SECONDS_PER_TREE = 4e-3
_SECONDS_PER_ROW = 1.5e-7
_SECONDS_PER_CELL = 3e-9
MAX_ROUNDS = 400
_MIN_ROUNDS_FOR_BOTH = 150  # with time for fewer, only the deep trees are grown
_MIN_ROUNDS = 20  # with time for fewer, there are no trees
# With few rounds, the learning rate rises until the rounds' rates add up to this.
_TOTAL_RATE = 12
_MAX_RATE = 0.3

# In a table of many rows, only a frequent category gets an indicator.
_MANY_ROWS = 10_000
_MIN_INDICATED_SHARE = 0.04
# A category's shares of this many classes are inputs, shrunk to the overall shares by some rows.
_RATED_CLASSES = 8
_PRIOR_ROWS = 10
_BATCH_VALUES = 2**18
# scikit-learn's nodes are private, so each converted forest is compared with its own predictions.
_COMPARED_ROWS = 256
_MAX_DIFFERENCE = 1e-3


class TreesView(View):
    """The mean of five forests, each of which stops growing by the fold that it has not seen.

    The trees see numbers only as bins, and copies of a row as one weighted row, so every threshold
    and every leaf rests on at least five distinct rows. `gains` has each cell's worth to them.
    """

    def columns(self, problem: Problem) -> slice | None:
        if not (self.layout.space and self.layout.has_columns):
            return None
        if not plan_trees(problem, self.layout.space):
            say("There are too many classes or columns for trees, so the blend has none.")
            return None
        return self.layout.cells

    def fit(self, problem: Problem) -> None:
        assert self.layout.space
        self._problem, grower = problem, _Grower(problem, self.layout.space)
        self._inputs = grower.inputs
        work = list(itertools.product(plan_trees(problem, self.layout.space), range(FOLDS)))
        # One forest on each core is quicker than all cores on one. The limit holds for one thread.
        importlib.import_module("sklearn.ensemble")
        workers = min(cores(), len(work))
        with (
            Progress("Growing trees", len(work)) as progress,
            ThreadPoolExecutor(
                workers, "", threadpool_limits, (cores() // workers, "openmp")
            ) as pool,
        ):
            forests, self.gains = [], np.zeros(problem.features.shape[1])
            for forest, gains in pool.map(grower.grow, *zip(*work, strict=True)):
                forests.append(forest)
                self.gains += gains
                progress.advance()
        by_setting = {str(at): forests[at : at + FOLDS] for at in range(0, len(work), FOLDS)}
        self._by_fold = self._weighed(by_setting)
        self._forest = Forest.summed(self._by_fold, [1 / FOLDS] * FOLDS)
        self.batch_size = max(1, _BATCH_VALUES // len(self._forest.roots))

    def out_of_fold(self, rows: np.ndarray) -> np.ndarray:
        return self._left_out(self._by_fold, rows)

    def logits(self, x: Tensor, xp: Any) -> Tensor:
        return self._forest(self._inputs(x, xp), xp)

    def _weighed(self, by_setting: dict[str, list[Forest]]) -> list[Forest]:
        """Join each fold's shallow and deep forests, by their weights out of fold."""
        problem = self._problem
        logits = {name: self._left_out(own, problem.judged) for name, own in by_setting.items()}
        weights = choose_models(logits, problem).of_models
        shares = [weight / (sum(weights.values()) or 1) for weight in weights.values()]
        return [
            Forest.summed([by_setting[name][fold] for name in weights], shares)
            for fold in range(FOLDS)
        ]

    def _left_out(self, by_fold: list[Forest], rows: np.ndarray) -> np.ndarray:
        problem = self._problem
        logits = np.empty((len(rows), problem.classes), np.float32)
        for fold, forest in enumerate(by_fold):
            size = max(1, _BATCH_VALUES // len(forest.roots))
            for places in chunks(np.flatnonzero(problem.folds[rows] == fold), size):
                logits[places] = forest(self._inputs(problem.features[rows[places]], np), np)
        return logits


def plan_trees(problem: Problem, space: ColumnSpace) -> list[dict[str, Any]]:
    """Return the settings of each kind of forest that there is time for."""
    inputs = len(space.numbers) + _indicated(len(problem), space).sum() + len(space.categories)
    parts = problem.target.class_problems(problem.labels[:1], problem.classes)
    trees = sum(len(outputs) if len(outputs) > 2 else 1 for _, outputs in parts)
    per_row = _SECONDS_PER_ROW + _SECONDS_PER_CELL * inputs
    per_round = trees * (_SECONDS_PER_TREE + min(len(problem), _COUNTED_ROWS) * per_row)
    affordable = int(_FOLD_SECONDS / per_round)
    kinds = SETTINGS if affordable >= len(SETTINGS) * _MIN_ROUNDS_FOR_BOTH else SETTINGS[-1:]
    if (rounds := min(MAX_ROUNDS, affordable // len(kinds))) < _MIN_ROUNDS:
        return []
    least_rate = min(_TOTAL_RATE / rounds, _MAX_RATE)
    return [
        kind | {"max_iter": rounds, "learning_rate": max(kind["learning_rate"], least_rate)}
        for kind in kinds
    ]


def _indicated(rows: int, space: ColumnSpace) -> np.ndarray:
    """Return which of the space's indicators the trees get."""
    return space.shares > (_MIN_INDICATED_SHARE if rows > _MANY_ROWS else 0)


class _Boosted(NamedTuple):
    """A model of scikit-learn's. `owners` has the one-hot output of each tree in one round."""

    model: Any
    owners: np.ndarray

    def trees(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each tree's nodes and one-hot output."""
        rounds = tree_nodes(self.model)
        return [pair for trees in rounds for pair in zip(trees, self.owners, strict=True)]

    def logits(self, x: np.ndarray) -> np.ndarray:
        scores = getattr(self.model, "decision_function", self.model.predict)(x)
        return scores.reshape(len(x), -1) @ self.owners


class _Grower:
    """Prepares a table's cells for scikit-learn, and grows one fold's forest at a time."""

    def __init__(self, problem: Problem, space: ColumnSpace) -> None:
        self._problem, self._rating = problem, _Rating(problem, space)
        self.inputs = inputs = self._rating.inputs
        cells, distinct = problem.features, first_of_each(problem.distinct)
        self._edges = np.full((len(inputs.numbers), _MAX_BINS), LARGEST, np.float32)
        bins = np.empty((len(cells), len(inputs.numbers)), np.float32)
        for place, values in enumerate(cells[:, inputs.numbers].T):
            edges = bin_edges(values[distinct], _MAX_BINS)
            self._edges[place, : len(edges)] = edges
            bins[:, place] = np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))
        self._shared = np.column_stack([bins, cells[:, inputs.coded] == inputs.levels])
        rated = inputs.rated.repeat(self._rating.classes)
        self._cell_of_feature = np.concatenate([inputs.numbers, inputs.coded, rated])

    def grow(self, settings: dict[str, Any], fold: int) -> tuple[Forest, np.ndarray]:
        """Return the forest that has not seen this fold, and how much each cell gains it."""
        problem, numbers = self._problem, len(self.inputs.numbers)
        x, held = np.column_stack([self._shared, self._rating.without(fold)]), problem.folds == fold
        parts = problem.target.class_problems(problem.labels, problem.classes)
        boosted = [found for part in parts if (found := self._boost(x, *part, held, settings))]

        gap_left = np.append(np.arange(numbers), 2 * numbers + self._rating.places(fold))
        places = np.stack([gap_left + numbers * (gap_left < numbers), gap_left])
        trees, gains = [Forest.constant(self._prior(~held))], np.zeros(problem.features.shape[1])
        rows = np.flatnonzero(held)[:_COMPARED_ROWS]
        try:
            for nodes, owner in (tree for each in boosted for tree in each.trees()):
                trees.append(Forest.of_tree(nodes, owner, places, self._edges))
                splits = nodes[nodes["is_leaf"] == 0]
                np.add.at(gains, self._cell_of_feature[splits["feature_idx"]], splits["gain"])
            forest = Forest.summed(trees, [1] * len(trees))
            ours = forest(self.inputs(problem.features[rows], np), np) if boosted else None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise _unreadable_trees() from error
        if ours is not None:
            # Our baseline is our own, so the logits may differ by one constant for each class.
            differences = ours - sum(each.logits(x[rows]) for each in boosted)
            if not np.ptp(differences, axis=0).max() <= _MAX_DIFFERENCE:
                raise _unreadable_trees()
            if problem.classes == 1:  # for a number, that constant is part of the answer
                forest = replace(forest, baseline=forest.baseline - np.float32(differences.mean()))
        return forest, gains

    def _prior(self, is_used: np.ndarray) -> np.ndarray:
        problem = self._problem
        sizes = problem.target.sizes(problem.labels[is_used], problem.classes)
        weights = 1 if problem.class_weights is None else problem.class_weights
        return problem.target.prior_logits(sizes * weights, is_used.sum())

    def _boost(
        self,
        x: np.ndarray,
        labels: np.ndarray,
        outputs: np.ndarray,
        held: np.ndarray,
        settings: dict[str, Any],
    ) -> _Boosted | None:
        """Boost on the rows not `held` out, unless that leaves nothing to learn or to stop by."""
        from sklearn import ensemble  # slow to import

        problem, present, is_number = self._problem, np.unique(labels[~held]), len(outputs) == 1
        judged = held & (is_number | np.isin(labels, present))
        if len(present) < 2 or not judged.any():
            return None
        rows = np.flatnonzero(~held)
        keys = problem.distinct[rows] * len(outputs) + (0 if is_number else labels[rows])
        _, firsts, sets, times = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        # The copies of a row stand as one, with the mean of their numbers.
        wanted = np.bincount(sets, labels[rows]) / times if is_number else labels[rows[firsts]]
        rows, weights = rows[firsts], times * problem.weights[rows[firsts]]
        x = np.where(np.isnan(x[rows]).all(axis=0), 0, x)  # it cannot bin a column of gaps alone
        kind = (
            ensemble.HistGradientBoostingRegressor
            if is_number
            else ensemble.HistGradientBoostingClassifier
        )
        settings = COMMON_SETTINGS | settings | (_FOR_NUMBERS if is_number else {})
        model = kind(early_stopping=True, random_state=problem.seed, **settings)
        model.fit(
            x[rows],
            wanted,
            weights if np.ptp(weights) else None,
            X_val=x[judged],
            y_val=labels[judged],
            sample_weight_val=problem.weights[judged],
        )
        # With two classes, there is one tree in each round, and it speaks for the second.
        own = outputs if is_number else outputs[present if len(present) > 2 else present[1:]]
        return _Boosted(model, (own[:, None] == np.arange(problem.classes)).astype(np.float32))


def _unreadable_trees() -> SelcurrError:
    return SelcurrError(
        f"The boosted trees of scikit-learn {importlib.metadata.version('scikit-learn')} cannot be "
        "converted to a model that answers as they do. Install an earlier scikit-learn, or train "
        "with --method solved."
    )


class _Rating:
    """The shares of the commonest classes in each category, for columns that lack indicators."""

    def __init__(self, problem: Problem, space: ColumnSpace) -> None:
        folds, kept = problem.folds, _indicated(len(problem), space)
        coded, levels, shares = space.coded[kept], space.levels[kept], space.shares[kept]
        is_large = np.array(
            [shares[coded == place].sum() < 0.999 for place in space.categories], bool
        )
        rated, sizes = space.categories[is_large], space.sizes[is_large]
        starts, ranked = np.cumsum(sizes) - sizes, np.argsort(-problem.target.sizes(problem.labels))
        self.classes = min(_RATED_CLASSES, len(ranked))
        self._rows = codes_in(problem.features, rated, sizes, np).astype(int) + starts
        self._folds = folds
        self._counts = np.zeros((FOLDS, sizes.sum(), self.classes + 1))
        top = ranked[: self.classes]
        has = np.concatenate([problem.indicators(r)[:, top] for r in chunks(np.arange(len(folds)))])
        has = np.column_stack([has, np.ones(len(has))])  # the last counts all rows
        np.add.at(self._counts, (folds[:, None], self._rows), has[:, None])
        self._prior = has.mean(axis=0)
        rates = np.column_stack([self._rates(fold) for fold in range(FOLDS)])
        # A code is also a number, as it ranks its category by frequency.
        numbers = np.concatenate([space.numbers, rated])
        offsets = sizes.astype(np.float32), starts.astype(np.float32)
        self.inputs = TreeInputs(numbers, coded, levels, rated, *offsets, rates)

    def without(self, fold: int) -> np.ndarray:
        """Return every row's rates, from neither this fold nor the row's own."""
        rates = np.empty((*self._rows.shape, self.classes), np.float32)
        for own in range(FOLDS):
            rates[self._folds == own] = self._rates(fold, own)[self._rows[self._folds == own]]
        return rates.reshape(len(rates), -1)

    def places(self, fold: int) -> np.ndarray:
        """Return where the indicators and a fold's rates stand among the inputs after numbers."""
        indicators, rated = len(self.inputs.coded), len(self.inputs.rated)
        every = np.arange(rated * FOLDS * self.classes).reshape(rated, FOLDS, self.classes)
        return np.append(np.arange(indicators), indicators + every[:, fold])

    def _rates(self, *without: int) -> np.ndarray:
        counts = np.delete(self._counts, without, axis=0).sum(axis=0) + _PRIOR_ROWS * self._prior
        return (counts[:, :-1] / counts[:, -1:]).astype(np.float32)
