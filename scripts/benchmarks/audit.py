"""How many changed labels come first in the audit, beside cleanlab's ranking on the same features.

Usage: audit SOURCE [LABEL_COLUMN]

The source has texts or photographs. It needs `pip install cleanlab`. cleanlab gets the out-of-fold
probabilities of a 5-fold logistic regression, and counts with the best of its settings each time.
"""

import dataclasses
import sys
from typing import Any
from unittest import mock

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from keras_selcurr.arrays import unit
from keras_selcurr.data.sources import list_source
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.workflows import audit as auditing

NOISE = 0.05
DRAWS = 3


def cleanlabs(features: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    folds, orders = StratifiedKFold(5, shuffle=True, random_state=0), {}
    for strength in (1, 10, 100):
        model = LogisticRegression(C=strength, max_iter=300)
        p = cross_val_predict(model, unit(features), labels, cv=folds, method="predict_proba")
        for method in ("self_confidence", "normalized_margin"):
            scores = get_label_quality_scores(labels, p, method=method)
            orders[f"C={strength}, {method}"] = np.argsort(scores)
    return orders


def main(source: str, label_column: str = "label") -> None:
    config = load_config(None, {"data": source, "label_column": label_column})
    clean = list_source(config.data.source, config.data)
    count, classes = len(clean.labels), len(clean.classes)
    for draw in range(DRAWS):
        random, labels = np.random.default_rng(draw), clean.labels.copy()
        changed = random.permutation(count)[: round(NOISE * count)]
        labels[changed] = (labels[changed] + random.integers(1, classes, len(changed))) % classes
        with mock.patch.object(auditing, "fit_blend", wraps=auditing.fit_blend) as fit:
            found = auditing.audit(config, dataclasses.replace(clean, labels=labels))
        orders = {"audit": found.order} | cleanlabs(fit.call_args.args[0].features, labels)
        hits = {name: np.isin(o[: len(changed)], changed).sum() for name, o in orders.items()}
        ours, best = hits.pop("audit"), max(hits, key=hits.__getitem__)
        mended = np.mean(found.suggested[changed] == clean.labels[changed])
        print(
            f"Of the first {len(changed)} rows, changed: audit {ours} ({ours / len(changed):.1%}), "
            f"cleanlab {hits[best]} ({best}). Suggestions that restore the label: {mended:.1%}."
        )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
