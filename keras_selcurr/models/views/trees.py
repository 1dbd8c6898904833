"""The trees view: scikit-learn's boosted trees, one set for each fold, as gathers on arrays."""

import importlib.metadata
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from threadpoolctl import threadpool_limits

from keras_selcurr.arrays import Tensor
from keras_selcurr.environment import cores
from keras_selcurr.errors import SelcurrError
from keras_selcurr.models.solving.ridge import FOLDS, Problem
from keras_selcurr.models.speed.boosting import tree_nodes
from keras_selcurr.models.views.columns import (
    LARGEST,
    ColumnSpace,
    codes_in,
    is_finite,
    picked,
    whole,
)
from keras_selcurr.tag_sets import class_sizes, tag_log_odds

# Shallow trees suit noisy labels, and deep ones interactions. The blend weighs the two.
SETTINGS: list[dict[str, Any]] = [
    {"learning_rate": 0.08, "max_depth": 4, "min_samples_leaf": 10, "l2_regularization": 3},
    {"learning_rate": 0.06, "max_depth": 9, "min_samples_leaf": 4, "l2_regularization": 1},
]
_COMMON = {"max_features": 0.3, "max_leaf_nodes": 40, "n_iter_no_change": 15, "tol": 1e-5}
# A fold's trees may take so many seconds for its first rows. A tree takes a fixed time, and some
# for each row and each of its inputs. These figures only size the work, and no clock is read.
_FOLD_SECONDS, _COUNTED_ROWS, _TREE, _ROW, _CELL = 12, 30_000, 4e-3, 1.5e-7, 3e-9
# With time for few rounds, only the deep trees are grown, and with fewer still, none.
_MOST_ROUNDS, _ROUNDS_FOR_BOTH, _LEAST_ROUNDS = 400, 150, 20
# With few rounds, the rate rises until it adds up to this.
_WHOLE_RATE, _MOST_RATE = 12, 0.3
# Of more rows than this, only a category with so large a share gets an indicator.
_MANY_ROWS, _LEAST_SHARE = 10_000, 0.04
_RATED_CLASSES, _PRIOR_ROWS = 8, 10
_BATCH_VALUES = 2**18
# scikit-learn's nodes are private, so each converted forest is compared with its own predictions.
_COMPARED_ROWS = 256
_MOST_DIFFERENCE = 1e-3


@dataclass(frozen=True)
class TreeInputs:
    """A function from prepared cells to what trees compare.

    Those are the `numbers` twice, with a gap below all others and then above, and indicators as in
    a ColumnSpace. Columns with more categories than indicators are `rated`: a code's row of `rates`
    has the shares of the classes in its category, once without each fold.
    """

    numbers: Tensor
    coded: Tensor
    levels: Tensor
    rated: Tensor
    sizes: Tensor
    starts: Tensor
    rates: Tensor

    def __call__(self, cells: Tensor, xp: Any) -> Tensor:
        parts = []
        if self.numbers.shape[0]:
            x = picked(cells, self.numbers, xp)
            parts += [xp.where(is_finite(x, xp), x, end) for end in (-np.inf, np.inf)]
        if self.coded.shape[0]:
            parts.append(xp.array(xp.equal(picked(cells, self.coded, xp), self.levels), "float32"))
        if self.rated.shape[0]:
            rows = whole(codes_in(cells, self.rated, self.sizes, xp) + self.starts, xp)
            width = self.rated.shape[0] * self.rates.shape[1]
            parts.append(xp.reshape(xp.take(self.rates, rows, axis=0), (-1, width)))
        return xp.concatenate(parts, axis=1)


@dataclass(frozen=True)
class Forest:
    """A function from tree inputs to logits: the `baseline`, and each tree's leaf for its class.

    Node n goes on to `children[2n + 1]` if its input is above its threshold, and otherwise to
    `children[2n]`. A leaf is its own child. `owners` is `[trees, classes]`.
    """

    roots: Tensor
    inputs: Tensor
    thresholds: Tensor
    children: Tensor
    values: Tensor
    owners: Tensor
    baseline: Tensor
    depth: int

    def __call__(self, x: Tensor, xp: Any) -> Tensor:
        def of(table: np.ndarray, places: Tensor) -> Tensor:
            return xp.take(table, places, axis=0)

        is_above = picked(x, self.inputs[self.roots], xp) > self.thresholds[self.roots]
        nodes = xp.where(is_above, *(self.children[2 * self.roots + side] for side in (1, 0)))
        for _ in range(self.depth - 1):
            compared = xp.take_along_axis(x, whole(of(self.inputs, nodes), xp), axis=1)
            sides = whole(compared > of(self.thresholds, nodes), xp)
            nodes = whole(of(self.children, sides + nodes * 2), xp)
        return xp.matmul(of(self.values, nodes), self.owners) + self.baseline

    @classmethod
    def summed(cls, forests: Sequence[Self], share: float = 1) -> Self:
        """Return the forest whose logits are the sum of these, times a `share`."""
        starts = np.cumsum([0, *(len(forest.values) for forest in forests[:-1])])

        def joined(name: str, offsets: Any = starts * 0) -> np.ndarray:
            pairs = zip(forests, offsets.tolist(), strict=True)
            return np.concatenate([getattr(forest, name) + offset for forest, offset in pairs])

        return cls(
            joined("roots", starts),
            joined("inputs"),
            joined("thresholds"),
            joined("children", starts),
            joined("values") * np.float32(share),
            joined("owners"),
            sum(forest.baseline for forest in forests) * np.float32(share),
            max(forest.depth for forest in forests),
        )

    @classmethod
    def constant(cls, logits: np.ndarray) -> Self:
        node, nothing = np.zeros(1, np.int32), np.zeros(1, np.float32)
        owners, baseline = np.zeros((1, len(logits)), np.float32), logits.astype(np.float32)
        return cls(node, node, nothing, node.repeat(2), nothing, owners, baseline, 1)

    @classmethod
    def of_tree(cls, nodes: np.ndarray, owner: np.ndarray, places: np.ndarray) -> Self:
        """Convert the nodes of one tree of scikit-learn's, whose leaves add to the class `owner`.

        `places` has each feature's tree input, for a gap that goes right and one that goes left.
        """
        is_leaf, exact = nodes["is_leaf"] > 0, np.minimum(nodes["num_threshold"], LARGEST)
        near = exact.astype(np.float32)  # rounded down, it divides float32 values in the same way
        sides = np.column_stack([nodes["left"], nodes["right"]])
        return cls(
            np.zeros(1, np.int32),
            places[nodes["missing_go_to_left"], nodes["feature_idx"]].astype(np.int32),
            np.where(near > exact, np.nextafter(near, -np.inf), near),
            np.where(is_leaf[:, None], np.arange(len(nodes))[:, None], sides).astype("i4").ravel(),
            nodes["value"].astype(np.float32),
            owner[None],
            np.zeros_like(owner),
            int(nodes["depth"].max()),
        )


class Trees(NamedTuple):
    """The forests of each fold for each setting, and how much each cell `gains` them."""

    inputs: TreeInputs
    forests: list[list[Forest]]
    gains: np.ndarray

    def logits(self, forest: Forest, cells: np.ndarray) -> np.ndarray:
        step = max(1, _BATCH_VALUES // len(forest.roots))
        starts = range(0, max(1, len(cells)), step)
        return np.concatenate([forest(self.inputs(cells[s : s + step], np), np) for s in starts])


class Plan(NamedTuple):
    """The settings of each set of trees that there is time for, and the most `seconds` of all."""

    settings: list[dict[str, Any]]
    seconds: float


def plan_trees(rows: int, space: ColumnSpace, classes: int) -> Plan:
    """Size the boosting, so that its time grows no faster than the rows."""
    inputs = len(space.numbers) + _indicated(rows, space).sum() + len(space.categories)
    trees = classes if classes > 2 else 1

    def seconds(count: int) -> float:
        return trees * (_TREE + count * (_ROW + _CELL * inputs))

    rounds = int(_FOLD_SECONDS / seconds(min(rows, _COUNTED_ROWS)))
    sets = SETTINGS if rounds >= len(SETTINGS) * _ROUNDS_FOR_BOTH else SETTINGS[-1:]
    if (most := min(_MOST_ROUNDS, rounds // len(sets))) < _LEAST_ROUNDS:
        return Plan([], 0)
    least_rate = min(_WHOLE_RATE / most, _MOST_RATE)
    sized: list[dict[str, Any]] = [
        s | {"max_iter": most, "learning_rate": max(s["learning_rate"], least_rate)} for s in sets
    ]
    return Plan(sized, FOLDS * len(sets) * most * seconds(rows))


def _indicated(rows: int, space: ColumnSpace) -> np.ndarray:
    """Return which of the space's indicators the trees get."""
    return space.shares > (_LEAST_SHARE if rows > _MANY_ROWS else 0)


def fit_trees(
    problem: Problem,
    space: ColumnSpace,
    plan: Plan,
    folds: np.ndarray,
    seed: int,
    advance: Callable[[int], None],
) -> Trees:
    """Fit trees on the cells `problem.features`. Each fold stops the set that has not seen it."""
    cells, rating = problem.features, _Rating(problem, space, folds)
    inputs, numbers = rating.inputs, len(rating.inputs.numbers)
    shared = np.column_stack([cells[:, inputs.numbers], cells[:, inputs.coded] == inputs.levels])
    owners = np.concatenate([inputs.numbers, inputs.coded, inputs.rated.repeat(rating.classes)])
    work = list(itertools.product(plan.settings, range(FOLDS)))
    workers = min(cores(), len(work))

    def grown(settings: dict[str, Any], fold: int) -> tuple[Forest, np.ndarray]:
        x, gains = np.column_stack([shared, rating.without(fold)]), np.zeros(cells.shape[1])
        left = np.append(np.arange(numbers), 2 * numbers + rating.places(fold))
        places = np.stack([left + numbers * (left < numbers), left])
        held, parts = folds == fold, [Forest.constant(_log_shares(problem, folds != fold))]
        boosted = _boosted(problem, x, held, settings | {"random_state": seed})
        try:
            for nodes, owner in (pair for each in boosted for pair in each.trees()):
                parts.append(Forest.of_tree(nodes, owner, places))
                splits = nodes[nodes["is_leaf"] == 0]
                np.add.at(gains, owners[splits["feature_idx"]], splits["gain"])
            forest, rows = Forest.summed(parts), np.flatnonzero(held)[:_COMPARED_ROWS]
            ours = forest(inputs(cells[rows], np), np) if boosted else None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise _unreadable_trees() from error
        if ours is not None:
            # Our baseline is our own, so the logits may differ by one constant for each class.
            differences = ours - sum(each.logits(x[rows]) for each in boosted)
            if not np.ptp(differences, axis=0).max() <= _MOST_DIFFERENCE:
                raise _unreadable_trees()
        advance(1)
        return forest, gains

    # A set on each core is quicker than all cores on one set. The limit holds for one thread.
    importlib.import_module("sklearn.ensemble")
    with ThreadPoolExecutor(workers, "", threadpool_limits, (cores() // workers, "openmp")) as pool:
        forests, gains = zip(*pool.map(grown, *zip(*work, strict=True)), strict=True)
    by_setting = [list(forests[start : start + FOLDS]) for start in range(0, len(work), FOLDS)]
    return Trees(inputs, by_setting, np.sum(gains, axis=0))


def _log_shares(problem: Problem, rows: np.ndarray) -> np.ndarray:
    if problem.has_tags:
        return tag_log_odds(problem.truth[rows])
    sizes = np.bincount(problem.labels[rows], minlength=problem.classes) * problem.class_weights
    logits = np.log(np.where(sizes > 0, sizes, 0.5))
    return logits - logits.mean()


def _unreadable_trees() -> SelcurrError:
    return SelcurrError(
        f"The boosted trees of scikit-learn {importlib.metadata.version('scikit-learn')} cannot be "
        "converted to a model that answers as they do. Install an earlier scikit-learn, or train "
        "with --method solved."
    )


class _Boosted(NamedTuple):
    """A model of scikit-learn's. `owners` has the one-hot class of each tree in one round."""

    model: Any
    owners: np.ndarray

    def trees(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each tree's nodes and one-hot class."""
        rounds = tree_nodes(self.model)
        return [pair for trees in rounds for pair in zip(trees, self.owners, strict=True)]

    def logits(self, x: np.ndarray) -> np.ndarray:
        return self.model.decision_function(x).reshape(len(x), -1) @ self.owners


def _boosted(
    problem: Problem, x: np.ndarray, held: np.ndarray, settings: dict[str, Any]
) -> list[_Boosted]:
    """Boost on the rows that are not `held` out, unless they leave nothing to learn or to stop by.

    Each tag is boosted on its own, against its absence.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    if problem.has_tags:
        each = (Problem(x, has.astype(int), problem.groups, np.ones(2)) for has in problem.truth.T)
        pairs = zip(each, np.eye(problem.classes, dtype=np.float32), strict=True)
        return [
            _Boosted(model, owner[None])
            for own, owner in pairs
            for model, _ in _boosted(own, x, held, settings)
        ]
    labels, present = problem.labels, np.unique(problem.labels[~held])
    judged, weights = held & np.isin(labels, present), problem.class_weights[labels]
    if len(present) < 2 or not judged.any():
        return []
    is_weighted = np.ptp(problem.class_weights) > 0
    x = np.where(np.isnan(x[~held]).all(axis=0), 0, x)  # it cannot bin a column of gaps alone
    model = HistGradientBoostingClassifier(early_stopping=True, **_COMMON, **settings).fit(
        x[~held],
        labels[~held],
        weights[~held] if is_weighted else None,
        X_val=x[judged],
        y_val=labels[judged],
        sample_weight_val=weights[judged] if is_weighted else None,
    )
    owners = np.eye(problem.classes, dtype=np.float32)[present if len(present) > 2 else present[1:]]
    return [_Boosted(model, owners)]


class _Rating:
    """The shares of the commonest classes in each category, for columns that lack indicators."""

    def __init__(self, problem: Problem, space: ColumnSpace, folds: np.ndarray) -> None:
        kept = _indicated(len(problem), space)
        coded, levels, shares = space.coded[kept], space.levels[kept], space.shares[kept]
        is_large = np.array(
            [shares[coded == place].sum() < 0.999 for place in space.categories], bool
        )
        rated, sizes = space.categories[is_large], space.sizes[is_large]
        starts, ranked = np.cumsum(sizes) - sizes, np.argsort(-class_sizes(problem.truth))
        self.classes = min(_RATED_CLASSES, len(ranked) - (not problem.has_tags))
        self._rows, self._folds = problem.features[:, rated].astype(int) + starts, folds
        self._counts = np.zeros((FOLDS, sizes.sum(), self.classes + 1))
        top = ranked[: self.classes]
        has = problem.truth[:, top] if problem.has_tags else problem.labels[:, None] == top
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
