"""The selectors: scores by which a model's answers are ranked, where larger is surer."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from keras_selcurr.arrays import Tensor, softmax
from keras_selcurr.errors import InputError, suggestion
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.ranking import Curve

_POWERS = range(1, 11)
_DROPOUT_PASSES = 100
_DROP_RATE = 0.5
AUTO = "auto"


@dataclass(frozen=True)
class Selector(ABC):
    """A score by which answers are ranked. Larger is surer.

    A subclass's fields are what it fits, and are stored in JSON under their own names.

    A score must not saturate in float32 the way a probability does at 1: the ties would spoil the
    coverage.
    """

    automatic: ClassVar[bool] = True  # whether `auto` may choose it

    @classmethod
    def fit(cls, outputs: HeadOutputs, wrong: np.ndarray) -> Self:
        """Fit on the scaled logits of examples that never certify, some of them `wrong`."""
        return cls()

    def suits(self, outputs: HeadOutputs) -> bool:
        """Return whether the predictor gives all that `score` reads."""
        return True

    @abstractmethod
    def score(self, outputs: HeadOutputs) -> Tensor:
        """Return one number for each input, computed with `outputs.xp` alone."""

    def plain_score(self, outputs: HeadOutputs, probabilities: np.ndarray) -> np.ndarray:
        """Return the same ranking in units that the owner of a predictions file would compute."""
        return self.score(outputs)


class Softmax(Selector):
    """The log-odds of the largest probability. A single logit is the answer's log-odds already."""

    def score(self, outputs: HeadOutputs) -> Tensor:
        if outputs.logits.shape[-1] == 1:
            return outputs.logits[:, 0]
        return -_log_sum(_below_top(outputs), outputs.xp)

    def plain_score(self, outputs: HeadOutputs, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.max(axis=1)


class Entropy(Selector):
    """Minus the entropy."""

    def score(self, outputs: HeadOutputs) -> Tensor:
        below, xp = _below_top(outputs), outputs.xp
        odds = xp.exp(below)
        rest = xp.sum(odds, axis=-1)
        return xp.sum(odds * below, axis=-1) / (1 + rest) - xp.log1p(rest)


class Margin(Selector):
    """−log(1 − gap), for the gap between the two largest probabilities."""

    def score(self, outputs: HeadOutputs) -> Tensor:
        below, xp = _below_top(outputs), outputs.xp
        return xp.log1p(xp.sum(xp.exp(below), axis=-1)) - _log_sum(below, xp, extra=1)

    def plain_score(self, outputs: HeadOutputs, probabilities: np.ndarray) -> np.ndarray:
        second, first = np.sort(probabilities, axis=1)[:, -2:].T
        return first - second


def _below_top(outputs: HeadOutputs) -> Tensor:
    """Return the other logits less the largest, in rising order."""
    ranked = outputs.xp.sort(outputs.logits, axis=-1)
    return ranked[:, :-1] - ranked[:, -1:]


def _log_sum(rising: Tensor, xp: Any, extra: float = 0) -> Tensor:
    return rising[:, -1] + xp.log(extra + xp.sum(xp.exp(rising - rising[:, -1:]), axis=-1))


@dataclass(frozen=True)
class PNorm(Selector):
    """The largest centred logit over their p-norm (Cattelan and Silva).

    With no power, it is the softmax score.
    """

    pnorm_power: int | None = None

    @classmethod
    def fit(cls, outputs: HeadOutputs, wrong: np.ndarray) -> Self:
        """Choose the power with the lowest AURC, or none where none beats softmax."""
        # With two classes the centred logits are ±z, and the score is the same for every example.
        powers = (None, *_POWERS) if outputs.logits.shape[1] > 2 else (None,)
        return min(map(cls, powers), key=lambda each: Curve.of(each.score(outputs), wrong).aurc)

    def score(self, outputs: HeadOutputs) -> Tensor:
        logits, xp, power = outputs.logits, outputs.xp, self.pnorm_power
        if power is None:
            return Softmax().score(outputs)
        centred = logits - xp.mean(logits, axis=-1, keepdims=True)
        unit = centred / (xp.max(xp.abs(centred), axis=-1, keepdims=True) + 1e-30)
        norm = xp.sum(xp.abs(unit) ** power, axis=-1) ** (1 / power)
        return xp.max(unit, axis=-1) / (norm + 1e-30)

    def plain_score(self, outputs: HeadOutputs, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.max(axis=1) if self.pnorm_power is None else self.score(outputs)


class SelectionHead(Selector):
    """The logit of g, or of 1 − p_abstain."""

    def suits(self, outputs: HeadOutputs) -> bool:
        return outputs.select is not None

    def score(self, outputs: HeadOutputs) -> Tensor:
        assert outputs.select is not None
        return outputs.select(outputs.features)


class McDropout(Selector):
    """Minus the variance of the probabilities over the passes, averaged over classes."""

    automatic = False  # an answer would cost a hundred times the head

    def suits(self, outputs: HeadOutputs) -> bool:
        return outputs.classify is not None

    def score(self, outputs: HeadOutputs) -> Tensor:
        assert outputs.classify is not None
        features, xp = outputs.features, outputs.xp
        # The masks are fixed, so an input's score does not depend on the call or on its batch.
        # RandomState, unlike Generator, promises the same stream in every version of NumPy.
        kept = (
            np.random.RandomState(0).random_sample((_DROPOUT_PASSES, features.shape[-1]))
            >= _DROP_RATE
        )
        masks = (kept / (1 - _DROP_RATE)).astype(np.float32)
        passes = softmax(outputs.classify(features[:, None, :] * masks), xp)
        return -xp.mean(xp.var(passes, axis=1), axis=-1)


# In order of preference where held-out AURC cannot tell them apart.
SELECTORS: dict[str, type[Selector]] = {
    "softmax": Softmax,
    "entropy": Entropy,
    "margin": Margin,
    "pnorm": PNorm,
    "head": SelectionHead,
    "mc-dropout": McDropout,
}


def selector_named(name: str) -> str:
    """Return the table's spelling of a name that a user gave."""
    known = [AUTO, *SELECTORS]
    if name.lower() not in known:
        raise InputError(f"There is no selector {name}. {suggestion(name, known)}")
    return name.lower()


def needs_labels(name: str) -> bool:
    """Return whether a selector is chosen or fitted on examples, which then cannot certify."""
    return name == AUTO or bool(dataclasses.fields(SELECTORS[name]))


def fit_selectors(outputs: HeadOutputs, wrong: np.ndarray) -> dict[str, Selector]:
    return {name: kind.fit(outputs, wrong) for name, kind in SELECTORS.items()}


def restore_selectors(stored: Mapping[str, Any]) -> dict[str, Selector]:
    """Rebuild the selectors that need no fitted values, and those whose values are `stored`."""
    fields = {name: [f.name for f in dataclasses.fields(kind)] for name, kind in SELECTORS.items()}
    return {
        name: SELECTORS[name](**{key: stored[key] for key in keys})
        for name, keys in fields.items()
        if all(key in stored for key in keys)
    }


def best_selector(scores: dict[str, np.ndarray], wrong: np.ndarray) -> str:
    """Return the selector with the lowest AURC, of those that `auto` may choose."""
    choices = [name for name, kind in SELECTORS.items() if kind.automatic and name in scores]
    return min(choices, key=lambda name: Curve.of(scores[name], wrong).aurc)


def fitted_values(selectors: Mapping[str, Selector]) -> dict[str, Any]:
    """Return the selectors' fitted values, as `restore_selectors` reads them."""
    return {key: value for each in selectors.values() for key, value in vars(each).items()}
