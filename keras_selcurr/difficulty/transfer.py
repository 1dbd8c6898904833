"""One minus the true label's probability, by a classifier on pretrained features."""

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_LANDMARKS = 1000


def transfer_difficulty(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An RBF kernel as in Hacohen and Weinshall, whose exact SVM would take quadratic time."""
    kernel = Nystroem(n_components=min(_LANDMARKS, len(features)), random_state=0)
    classifier = make_pipeline(StandardScaler(), kernel, LogisticRegression(C=10, max_iter=500))
    probabilities = classifier.fit(features, labels).predict_proba(features)
    own = np.searchsorted(classifier.classes_, labels)
    return 1 - probabilities[np.arange(len(labels)), own].astype(np.float64)
