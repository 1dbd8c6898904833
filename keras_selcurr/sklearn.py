"""The selective model as a scikit-learn classifier."""

import contextlib
import numbers
import random
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d, validate_data

from keras_selcurr.arrays import whole_labels
from keras_selcurr.data.examples import Listing, row_names
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.sources.memory import frame_context, frame_fields
from keras_selcurr.data.sources.table import Inputs
from keras_selcurr.data.vectors import array_vectors
from keras_selcurr.errors import InputError, NotCertifiedError, check_rate
from keras_selcurr.models.estimator import check_estimator_suits
from keras_selcurr.names import group_identity
from keras_selcurr.progress import quietly
from keras_selcurr.runs import migrations
from keras_selcurr.runs.config.cluster import require_one_machine
from keras_selcurr.runs.config.load import layer, load_config
from keras_selcurr.runs.config.schema import Config
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.goal_change import NONE, GoalChange, removes
from keras_selcurr.selection.rules.rule import DELTA
from keras_selcurr.selection.selectors import AUTO, needs_labels
from keras_selcurr.selection.targets import (
    Tags,
)
from keras_selcurr.selection.targets.classes import LABEL_INDEX
from keras_selcurr.tag_sets import array_tags
from keras_selcurr.workflows.estimator import (
    RowContext,
    around_estimator,
    from_plain_state,
    plain_state,
)
from keras_selcurr.workflows.finish import train_in_memory
from keras_selcurr.workflows.prepare import Sources, held_out_share, prepare
from keras_selcurr.workflows.thresholds import Result, calibrated

_GOALS = (
    "coverage",
    "max_risk",
    "class_risk",
    "max_miss",
    "review_cost",
    "mistake_cost",
    "delta",
)
_ROLES = ("time_column", "group_column", "segment_column")
_FOR_ESTIMATORS = (*_GOALS, "selector", "task", "seed", "data.split_seed")


class SelectiveClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that also says which of its answers to use.

    `fit` holds some rows out, trains on the others, and sets a threshold on those held out.
    `predict` answers every row, and `accept` says which answers clear the threshold.

    Args:
        estimator: Any classifier with `predict_proba` or `decision_function`. One that is fitted
            already goes in a `FrozenEstimator`, and every row given to `fit` is then held out.
            With None, a network is trained, which needs TensorFlow. It takes rows of numbers, a
            data frame with columns of any kind, or a list of texts.
        coverage: The share of the inputs to accept.
        max_risk: If given, accept as much as can be certified at this error instead.
        class_risk: With `max_risk`, the error among the rows accepted as each of some classes, as
            in `{"fraud": 0.005}`. A class with 0 is never accepted.
        max_miss: With `max_risk`, the share of each of some classes that may be accepted as
            another, as in `{"fraud": 0.01}`.
        review_cost: What a review costs. Answers and abstentions are then chosen by cost.
        mistake_cost: What a mistake costs, 1 by default, or a mapping from `(truth, answer)` to
            that mistake's cost, in which "*" stands for all others.
        delta: The chance that the certificate is false.
        selector: The score that ranks answers. By default `softmax` for an estimator, and for the
            network `auto`, which chooses on some of the held-out rows.
        validation_share: The share to hold out. By default a fifth, or with `max_risk` as much as
            that risk calls for, up to a half.
        time_column: A column of a data frame that says when each row arose, or "none". The latest
            rows are held out. For the network, one is looked for by default.
        group_column: A column that takes the place of `fit`'s `groups`, or "none". Likewise.
        segment_column: A column within each of whose values the promise holds. An estimator still
            gets all three columns.
        method: The network's preset, as in `keras_selcurr.train`. By default it suits the data.
        epochs: The length of its training, for a method that trains by steps.
        batch_size: The rows in one of those steps.
        settings: Any of its other settings, as in `{"gate.share": 0}`.
        random_state: Decides the rows held out, and seeds a model that has no seed of its own.
        verbose: Show the network's progress.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        estimator_: The fitted estimator, if one was given.
        selector_: The name of the selector in use.
        threshold_: The least `confidence` that is accepted, but for the classes of `class_risk`.
        certificate_: With `max_risk`, its `max_risk`, `delta` and number of `examples`.

    Example:
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> x, y = load_digits(return_X_y=True)
    >>> model = SelectiveClassifier(MultinomialNB(), coverage=0.7).fit(x[::2], y[::2])
    >>> right, accepted = model.predict(x[1::2]) == y[1::2], model.accept(x[1::2])
    >>> bool(right[accepted].mean() > right.mean() + 0.05)
    True
    >>> model.predict_proba(x[:5]).shape, model.confidence(x[:5]).shape, model.foreign(x[:5]).shape
    ((5, 10), (5,), (5,))
    >>> model.calibrate(max_risk=0.1).certificate_["max_risk"]
    0.1
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        coverage: float = 0.8,
        max_risk: float | None = None,
        class_risk: Mapping[Any, float] | None = None,
        max_miss: Mapping[Any, float] | None = None,
        review_cost: float | None = None,
        mistake_cost: float | Mapping[Any, float] | None = None,
        delta: float = DELTA,
        selector: str | None = None,
        validation_share: float | None = None,
        time_column: str | None = None,
        group_column: str | None = None,
        segment_column: str | None = None,
        method: str = AUTO,
        epochs: int | None = None,
        batch_size: int | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.coverage = coverage
        self.max_risk = max_risk
        self.class_risk = class_risk
        self.max_miss = max_miss
        self.review_cost = review_cost
        self.mistake_cost = mistake_cost
        self.delta = delta
        self.selector = selector
        self.validation_share = validation_share
        self.time_column = time_column
        self.group_column = group_column
        self.segment_column = segment_column
        self.method = method
        self.epochs = epochs
        self.batch_size = batch_size
        self.settings = settings
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None, **metadata: Any) -> Self:
        """Train, and set the threshold.

        Args:
            X: The rows, in any form that the estimator takes.
            y: Their classes.
            groups: An identifier for each row. The rows of a group all train, or are all held out.
                An estimator that asks for groups, as a search over `GroupKFold` does, gets them.
            metadata: For the estimator's `fit`, such as `sample_weight`. The threshold and the
                certificate count every row the same.

        Raises:
            NotCertifiedError: `max_risk` cannot be certified. The model is fitted all the same,
                and accepts nothing until `calibrate` gives it a threshold.
        """
        config = self._config()
        target = Tags() if _are_tags(y) else config.target
        fix = "Use keras_selcurr.train, or certify for your own model."
        target.require_one_class("SelectiveClassifier", fix)
        target.require_flat("SelectiveClassifier", "Use keras_selcurr.train.")
        X, y, groups = self._checked(X, y, groups)
        with contextlib.nullcontext() if self.verbose else quietly():
            if self.estimator is not None:
                result = self._fit_estimator(config, X, y, groups, metadata)
            elif metadata:
                raise TypeError(f"The network's fit takes no {', '.join(metadata)}.")
            else:
                result = self._fit_network(config, X, y, groups)
        self.model_, self._held_out = result.model, result.validation
        if result.refusal:
            raise NotCertifiedError(result.refusal)
        return self

    def calibrate(
        self,
        *,
        coverage: float | None = None,
        max_risk: float | str | None = None,
        class_risk: Mapping[Any, float | str] | None = None,
        max_miss: Mapping[Any, float | str] | None = None,
        review_cost: float | str | None = None,
        mistake_cost: float | Mapping[Any, float | str] | None = None,
        delta: float | None = None,
    ) -> Self:
        """Set a new threshold from the same held-out rows, with no training.

        What you do not name stays. The value "none" removes it, as in `{"fraud": "none"}`.

        Args:
            coverage: The share of the inputs to accept.
            max_risk: In place of `coverage`, the error among accepted answers to certify.
            class_risk: With `max_risk`, the error among the rows accepted as each of some classes.
            max_miss: With `max_risk`, the share of some classes that may be accepted as another.
            review_cost: What a review costs.
            mistake_cost: What a mistake costs, or each of some `(truth, answer)`.
            delta: The chance that the certificate is false.
        """
        check_is_fitted(self)
        assert self._held_out is not None
        change = GoalChange(
            coverage, max_risk, delta, class_risk, max_miss, review_cost, mistake_cost, flags=False
        )
        earlier = self.model_.rule.goal or self._config().goal
        goal = change.applied(earlier if change else None, self._held_out.classes)
        self.model_ = calibrated(self.model_, self._held_out, goal)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the estimator's or the network's answer for every row, accepted or not.

        Args:
            X: Rows like those given to `fit`.
        """
        places = self._answers(X)[LABEL_INDEX]
        return self.classes_[places]

    @available_if(lambda self: self.estimator is None or hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return an estimator's own probabilities, or the network's after temperature scaling.

        Args:
            X: Rows like those given to `fit`.
        """
        if self.estimator is None:
            return self._answers(X)["probabilities"]
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def accept(self, X: Any) -> np.ndarray:
        """Return whether each row's answer may be used.

        Args:
            X: Rows like those given to `fit`.
        """
        return self._answers(X)["accept"]

    def foreign(self, X: Any) -> np.ndarray:
        """Return whether the network's gate refuses each row. An estimator has no gate.

        Args:
            X: Rows like those given to `fit`.
        """
        return self._answers(X)["foreign"]

    def confidence(self, X: Any) -> np.ndarray:
        """Return the selector's score of each row; larger is surer. It is no probability.

        Args:
            X: Rows like those given to `fit`.
        """
        return self._answers(X)["confidence"]

    @property
    def selector_(self) -> str:
        return self.model_.selector

    @property
    def threshold_(self) -> float | None:
        return self.model_.rule.threshold

    @property
    def certificate_(self) -> dict[str, Any] | None:
        promise = self.model_.rule.certificate
        return promise.as_json() if promise else None

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn that `fit` takes `groups`, and passes metadata to the estimator."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self.estimator is None:
            return router
        to_fit = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=self.estimator, method_mapping=to_fit)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "model_" not in state:
            return state
        return state | {
            "model_": plain_state(self.model_),
            "_held_out": state["_held_out"].arrays(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrations.upgraded_estimator(state)
        if "model_" in state:
            model, arrays = from_plain_state(state["model_"]), state["_held_out"]
            held_out = Predictions.from_logits(
                model.predictor.classes,
                arrays["labels"],
                arrays["logits"],
                decision=model.decision,
                temperature=model.temperature,
            )
            state = state | {"model_": model, "_held_out": held_out.with_arrays(arrays)}
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            theirs = get_tags(self.estimator)
            tags.input_tags, tags.non_deterministic = theirs.input_tags, theirs.non_deterministic
        else:
            tags.input_tags.allow_nan = True
        return tags

    def _answers(self, X: Any) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        if self.estimator is None:
            network = self.model_.predictor
            if network.facts.kind == "vector" and not network.facts.features.names:
                X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
            reader = reader_of(network.facts)
            X = reader.for_signature(reader.from_python(X, lambda: network.config.data))
            X = X if isinstance(X, np.ndarray) else np.array(list(X), object)
        with quietly():
            return self.model_.predict(X)

    def _config(self) -> Config:
        seed = self.random_state
        if self.estimator is not None:
            self._check_no_network()
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        own = (*_GOALS, *_ROLES, "method", "epochs", "batch_size")
        settings = {name: value for name in own if (value := getattr(self, name)) is not None} | {
            "selector": self.selector or (AUTO if self.estimator is None else "softmax"),
            "seed": int(seed) % 2**31,
            "data.split_seed": int(seed) % 2**31,
        }
        return load_config(settings=settings | dict(self.settings or {}))

    def _check_no_network(self) -> None:
        given = {name: getattr(self, name) for name in ("epochs", "batch_size")}
        given["method"] = None if self.method == AUTO else self.method
        given |= {k: v for k, v in layer(self.settings or {}).items() if k not in _FOR_ESTIMATORS}
        if unread := [name for name, value in given.items() if value is not None]:
            raise InputError(
                f"{unread[0]} is a setting of the network, and an estimator is given. Leave one of "
                "them out."
            )

    @property
    def _names_roles(self) -> bool:
        return any(name and not removes(name) for name in map(vars(self).get, _ROLES))

    def _checked(self, X: Any, y: Any, groups: Any) -> tuple[Any, np.ndarray, np.ndarray | None]:
        if self._names_roles and not (hasattr(X, "iloc") and X.ndim == 2):
            raise InputError("A column for the time, the group or the segment needs a data frame.")
        if self.estimator is None and not (_has_words(X) or self._names_roles):
            X, y = validate_data(self, X, y, ensure_min_samples=2, ensure_all_finite="allow-nan")
        else:
            validate_data(self, X, y, skip_check_array=True)
            assert_all_finite(y := column_or_1d(y, warn=True), input_name="y")
        X, y, groups = indexable(X, y, groups)
        check_classification_targets(y)
        if self.estimator is not None:
            check_estimator_suits(self.estimator, len(np.unique(y)))
        if groups is None:
            return X, y, None
        return X, y, np.unique(whole_labels("groups", groups), return_inverse=True)[1]

    def _held_out_share(self, config: Config, y: np.ndarray, groups: np.ndarray | None) -> float:
        """Return the share of the rows that an estimator does not train on."""
        _check_enough(y)
        if self.validation_share is not None:
            return check_rate(self.validation_share, "validation_share")
        if not config.max_risk:
            return config.data.validation_share
        classes, sizes = np.unique(y, return_counts=True)
        shares = dict(zip(map(str, classes), sizes / len(y), strict=True))
        units, goal = len(y) if groups is None else groups.max() + 1, config.goal.among([*shares])
        needed = held_out_share(goal, shares, units, needs_labels(config.selector))
        return max(config.data.validation_share, needed)

    def _fit_network(
        self, config: Config, X: Any, y: np.ndarray, groups: np.ndarray | None
    ) -> Result:
        _check_enough(y)
        if self.validation_share is not None:
            share = check_rate(self.validation_share, "validation_share")
            sizes = {"data.validation_share": share, "data.max_validation": len(y)}
            config = config.updated(sizes, only_set=True)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if hasattr(X, "iloc") and X.ndim == 2:
            settings = config.data if groups is None else config.data.with_columns({"group": NONE})
            fields = frame_fields("X", X, settings)
            config = config.model_copy(update={"data": config.data.with_columns(fields["found"])})
        else:
            fields = vars(_inputs(X))
        if groups is not None:
            fields["groups"] = list(map(str, groups))
        listing = Listing("X", **fields, classes=list(map(str, self.classes_)), labels=labels)
        require_one_machine("SelectiveClassifier")
        job = prepare(config, Sources(listing, tested=False))
        with _keeping_global_seeds():
            return train_in_memory(job)

    def _fit_estimator(
        self,
        config: Config,
        X: Any,
        y: np.ndarray,
        groups: np.ndarray | None,
        metadata: Mapping[str, Any],
    ) -> Result:
        is_fitted = isinstance(self.estimator, FrozenEstimator)
        context = frame_context("X", X, config.data) if self._names_roles else {}
        if groups is None and context.get("groups") and self.group_column:
            groups = np.unique(list(map(group_identity, context["groups"])), return_inverse=True)[1]
        share = 1 if is_fitted else self._held_out_share(config, y, groups)
        rows = RowContext(groups, context.get("times"), context.get("segments"))
        result = around_estimator(self.estimator, X, y, rows, share, config, metadata)
        self.estimator_ = result.model.predictor.head.estimator
        self.classes_ = self.estimator_.classes_
        return result


def _check_enough(y: np.ndarray) -> None:
    if not 2 <= (classes := len(np.unique(y))) < len(y):
        raise InputError(
            "A classifier needs at least 2 classes, and rows to spare for a threshold, got "
            f"{classes} class(es) in n_samples={len(y)}."
        )


def _are_tags(y: Any) -> bool:
    return is_multilabel(y) or (isinstance(y, list) and array_tags("y", y, None) is not None)


def _has_words(X: Any) -> bool:
    """Return whether X is texts, or a data frame with a column of anything but numbers."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return any(dtype.kind not in "fiub" for dtype in X.dtypes)
    is_flat = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    return is_flat and isinstance(next(iter(X), None), str)


def _inputs(X: Any) -> Inputs:
    if _has_words(X):
        return Inputs("text", list(X), row_names(len(X)))
    return Inputs("vector", array_vectors("X", X), row_names(len(X)))


@contextlib.contextmanager
def _keeping_global_seeds() -> Iterator[None]:
    """Restore Python's and NumPy's generators after the block, as Keras seeds them too."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
