"""The nodes of scikit-learn's boosted trees, which it has no public way to give."""

from typing import Any

import numpy as np


def tree_nodes(model: Any) -> list[list[np.ndarray]]:
    """Return the nodes of each tree in each round of a fitted HistGradientBoostingClassifier."""
    return [[tree.nodes for tree in trees] for trees in model._predictors]
