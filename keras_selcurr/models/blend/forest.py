"""Boosted trees as arrays, which run in NumPy and as Keras layers through gathers alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.blend.columns import LARGEST, codes_in, is_finite, picked, whole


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
    def summed(cls, forests: Sequence[Self], shares: Sequence[float]) -> Self:
        """Return the forest whose logits are the sum of these, each times its share."""
        weighted = list(zip(forests, shares, strict=True))
        starts = np.cumsum([0, *(len(forest.values) for forest in forests[:-1])])

        def joined(name: str, offsets: Any = starts * 0) -> np.ndarray:
            pairs = zip(forests, offsets.tolist(), strict=True)
            return np.concatenate([getattr(forest, name) + offset for forest, offset in pairs])

        return cls(
            joined("roots", starts),
            joined("inputs"),
            joined("thresholds"),
            joined("children", starts),
            np.concatenate([forest.values * np.float32(share) for forest, share in weighted]),
            joined("owners"),
            sum(forest.baseline * np.float32(share) for forest, share in weighted),
            max(forest.depth for forest in forests),
        )

    @classmethod
    def constant(cls, logits: np.ndarray) -> Self:
        node, nothing = np.zeros(1, np.int32), np.zeros(1, np.float32)
        owners, baseline = np.zeros((1, len(logits)), np.float32), logits.astype(np.float32)
        return cls(node, node, nothing, node.repeat(2), nothing, owners, baseline, 1)

    @classmethod
    def of_tree(
        cls, nodes: np.ndarray, owner: np.ndarray, places: np.ndarray, edges: np.ndarray
    ) -> Self:
        """Convert the nodes of one tree of scikit-learn's, whose leaves add to the class `owner`.

        `places` has each feature's tree input, for a gap that goes right and one that goes left.
        The tree saw its first features as bin numbers, and `edges` has the top of each such bin.
        """
        is_leaf, exact = nodes["is_leaf"] > 0, np.minimum(nodes["num_threshold"], LARGEST)
        near = exact.astype(np.float32)  # rounded down, it divides float32 values in the same way
        thresholds = np.where(near > exact, np.nextafter(near, -np.inf), near)
        is_binned = ~is_leaf & (nodes["feature_idx"] < len(edges))
        bins = np.minimum(exact[is_binned], edges.shape[1] - 1).astype(int)
        thresholds[is_binned] = edges[nodes["feature_idx"][is_binned], bins]
        sides = np.column_stack([nodes["left"], nodes["right"]])
        return cls(
            np.zeros(1, np.int32),
            places[nodes["missing_go_to_left"], nodes["feature_idx"]].astype(np.int32),
            thresholds,
            np.where(is_leaf[:, None], np.arange(len(nodes))[:, None], sides).astype("i4").ravel(),
            nodes["value"].astype(np.float32),
            owner[None],
            np.zeros_like(owner),
            int(nodes["depth"].max()),
        )
