import contextlib
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, GroupKFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import shuffle
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

from keras_selcurr import InputError, NotCertifiedError
from keras_selcurr.sklearn import SelectiveClassifier
from tests.helpers import python

X, Y = make_classification(
    24_000, 8, n_informative=5, n_classes=3, class_sep=2, flip_y=0, random_state=0
)
# Each check of the network trains up to a dozen of them, so these stand for the rest.
QUICK = {
    "check_estimators_unfitted",
    "check_estimators_empty_data_messages",
    "check_estimator_sparse_array",
    "check_complex_data",
    "check_classifiers_one_label",
    "check_classifiers_regression_target",
    "check_fit1d",
    "check_fit2d_1sample",
    "check_methods_subset_invariance",
    "check_n_features_in_after_fitting",
    "check_requires_y_none",
    "check_supervised_y_no_nan",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), RandomForestClassifier(5), LinearSVC()]
)
def test_the_estimator_checks_around_an_estimator(estimator):
    results = check_estimator(SelectiveClassifier(estimator), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.slow
@parametrize_with_checks([SelectiveClassifier()])
def test_the_estimator_checks_of_the_network(estimator, check):
    if not (check.func.__name__ in QUICK or os.environ.get("SELCURR_THOROUGH")):
        pytest.skip("SELCURR_THOROUGH=1 runs every check")
    check(estimator)


@pytest.mark.slow
def test_a_network_in_a_pipeline_in_a_search_and_in_a_pickle():
    # The table's last rows have another mix of classes, for which no coverage is promised.
    x, y = shuffle(*load_breast_cancer(return_X_y=True, as_frame=True), random_state=0)
    y, state = y.map({0: "malignant", 1: "benign"}), np.random.get_state()[1].copy()
    steps = make_pipeline(StandardScaler(), SelectiveClassifier(method="selectivenet", epochs=5))
    folds = [(np.arange(200), np.arange(200, 400))]
    search = GridSearchCV(
        steps, {"selectiveclassifier__coverage": [0.7]}, cv=folds, error_score="raise"
    )
    best = search.fit(x[:400], y[:400]).best_estimator_
    assert search.best_score_ > 0.9
    assert np.array_equal(np.random.get_state()[1], state)
    new, model = best[:-1].transform(x[400:]), best[-1]
    assert 0.55 < model.accept(new).mean() < 0.85
    twin = pickle.loads(pickle.dumps(model))
    for method in ("predict", "predict_proba", "accept", "confidence"):
        assert np.array_equal(getattr(twin, method)(new), getattr(model, method)(new))
    assert model.calibrate(coverage=1).accept(new).all()


@pytest.mark.slow
def test_around_an_estimator_tensorflow_is_never_imported():
    program = """
import pickle, sys
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from keras_selcurr import certify
from keras_selcurr.sklearn import SelectiveClassifier
x, y = load_digits(return_X_y=True)
model = SelectiveClassifier(RandomForestClassifier(20), max_risk=0.05)
model = GridSearchCV(model, {"estimator__max_depth": [8, 12]}, cv=2).fit(x, y).best_estimator_
assert pickle.loads(pickle.dumps(model)).accept(x).any()
certify(model.predict_proba(x), y, max_risk=0.05)
print(sorted({"tensorflow", "keras"} & set(sys.modules)))
"""
    assert python("-c", program).stdout == "[]\n"


@pytest.mark.parametrize("selector", [None, "auto", "margin"])
def test_the_coverage_holds_on_new_rows_and_abstaining_pays(selector):
    model = SelectiveClassifier(LogisticRegression(), coverage=0.7, selector=selector)
    model.fit(X[:8000], Y[:8000])
    accepted, wrong = model.accept(X[8000:]), model.predict(X[8000:]) != Y[8000:]
    assert accepted.mean() == pytest.approx(0.7, abs=0.03)
    assert wrong[accepted].mean() < wrong.mean() / 2
    assert np.array_equal(accepted, model.confidence(X[8000:]) >= model.threshold_)
    assert np.array_equal(model.predict_proba(X), model.estimator_.predict_proba(X))


def test_a_certified_risk_holds_on_new_rows():
    model = SelectiveClassifier(RandomForestClassifier(30), max_risk=0.02).fit(X[:4000], Y[:4000])
    accepted = model.accept(X[4000:])
    assert accepted.mean() > 0.5
    assert (model.predict(X[4000:]) != Y[4000:])[accepted].mean() <= 0.02
    assert model.certificate_ == {"max_risk": 0.02, "delta": 0.05, "examples": 896}


def test_a_refusal_keeps_the_model_and_accepts_nothing():
    model = SelectiveClassifier(LogisticRegression(), max_risk=0.001)
    with pytest.raises(NotCertifiedError, match="would accept"):
        model.fit(X[:1000], Y[:1000])
    assert not model.accept(X).any()
    assert model.calibrate(max_risk=0.2).accept(X).mean() > 0.5


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix, np.ndarray.tolist])
def test_copies_of_training_rows_never_certify(form):
    """A model that has learnt noise by heart is right on the copies, and on nothing else."""
    rows, labels = np.tile(X[:100], (20, 1)), np.tile(np.arange(100) % 2, 20)
    with pytest.raises(NotCertifiedError, match=r"from \d\d examples"):
        SelectiveClassifier(KNeighborsClassifier(1), max_risk=0.05).fit(form(rows), labels)


def test_a_group_stays_on_one_side_and_certifies_once():
    groups = np.arange(2000) // 5
    rows, labels = X[groups] + np.random.default_rng(0).normal(0, 0.03, (2000, 8)), groups % 2
    model = SelectiveClassifier(KNeighborsClassifier(1), max_risk=0.1)
    assert model.fit(rows, labels).certificate_["examples"] == 400  # falsely, with no groups
    with pytest.raises(NotCertifiedError, match="from 174 examples"):
        model.fit(rows, labels, groups=[f"patient {group}" for group in groups])


def test_rows_that_tune_are_held_out_beside_those_that_certify():
    for selector in ("softmax", "auto"):
        model = SelectiveClassifier(LogisticRegression(), max_risk=0.02, selector=selector)
        with contextlib.suppress(NotCertifiedError):
            model.fit(X[:4000], Y[:4000])
        assert 894 <= model.calibrate(max_risk=0.3).certificate_["examples"] <= 900


def test_an_estimators_own_cut_stands():
    estimator = FixedThresholdClassifier(LogisticRegression(), threshold=0.05)
    model = SelectiveClassifier(estimator, max_risk=0.1).fit(X[:3000], Y[:3000] == 0)
    answers, usual = model.predict(X), model.predict_proba(X).argmax(axis=1)
    assert np.array_equal(answers, model.estimator_.predict(X)) and np.mean(answers != usual) > 0.1
    assert np.mean((answers != (Y == 0))[model.accept(X)]) <= 0.1


@pytest.mark.parametrize("is_routed", [False, True])
def test_groups_and_weights_reach_the_estimator(is_routed):
    groups, weights = np.arange(600) // 3, np.where(Y[:600] == 0, 1e-9, 1)
    search = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=GroupKFold(3))
    with config_context(enable_metadata_routing=is_routed):
        for estimator in (search, make_pipeline(StandardScaler(), search)):
            model = SelectiveClassifier(estimator).fit(X[:600], Y[:600], groups=groups)
            assert model.score(X, Y) > 0.8
        model = SelectiveClassifier(LogisticRegression())
        assert 0 not in model.fit(X[:600], Y[:600], sample_weight=weights).predict(X[:600])


def test_a_fitted_estimator_is_only_given_a_threshold():
    x, y = load_digits(return_X_y=True)
    fitted = MultinomialNB().fit(x[:800], y[:800])
    model = SelectiveClassifier(FrozenEstimator(fitted), max_risk=0.1).fit(x[800:], y[800:])
    assert model.certificate_["examples"] == 997
    assert np.array_equal(model.predict(x), fitted.predict(x))
    with pytest.raises(InputError, match="was not fitted on: 10"):
        model.fit(x, y + 1)


def test_an_estimator_may_read_texts():
    texts = pd.Series(
        [f"{'late refund' if i % 2 else 'lost card'} {i}" for i in range(100)], range(100, 0, -1)
    )
    model = SelectiveClassifier(make_pipeline(CountVectorizer(), MultinomialNB()))
    assert model.fit(texts, ["card", "refund"] * 50).predict(["my card"]).tolist() == ["card"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"coverage": 80}, "For 80%, write 0.8"),
        ({"validation_share": 20}, "validation_share must be above 0"),
        ({"selector": "sofmax"}, "Did you mean softmax"),
        ({"selector": "head"}, "no head score"),
        ({"estimator": LinearRegression()}, "must have predict_proba or decision_function"),
        ({"estimator": SVC(decision_function_shape="ovo")}, "scores pairs of classes"),
        ({"estimator": SVC(kernel="precomputed")}, "takes a precomputed matrix"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises(InputError, match=message):
        SelectiveClassifier(**{"estimator": LogisticRegression()} | options).fit(X[:99], Y[:99])
