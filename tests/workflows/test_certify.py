import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from keras_selcurr import InputError, NotCertifiedError, certify
from tests.helpers import cli_json


def drawn(count, seed=0):
    """A calibrated model's probabilities of three classes, and the labels."""
    random = np.random.default_rng(seed)
    odds = np.exp(random.normal(0, 5, (count, 3)))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    return probabilities, (np.log(odds) + random.gumbel(size=odds.shape)).argmax(axis=1)


P, LABELS = drawn(2000)
NAMES = np.array(["z", "a", "m"])


def test_it_gives_the_threshold_of_the_command(tmp_path):
    np.savez(tmp_path / "p.npz", probabilities=P, labels=LABELS)
    theirs = cli_json("calibrate", "--predictions", tmp_path / "p.npz", "--max-risk", 0.05)
    ours = certify(P, LABELS, max_risk=0.05)
    assert (ours.threshold, ours.coverage) == (theirs["threshold"], theirs["coverage"])


@pytest.mark.parametrize("kind", [np.float64, np.float32, lambda p: p.round(2)])
def test_the_threshold_divides_the_callers_own_numbers(kind):
    certificate = certify(kind(P), LABELS, 0.05)
    accepted, wrong = kind(P).max(axis=1) >= certificate.threshold, kind(P).argmax(1) != LABELS
    assert (accepted.mean(), wrong[accepted].mean()) == (
        certificate.coverage,
        certificate.selective_risk,
    )
    assert np.array_equal(certificate.accept(kind(P)), accepted)
    new, truth = drawn(200_000, seed=2)
    assert 0.025 < (new.argmax(1) != truth)[certificate.accept(kind(new))].mean() < 0.05


@pytest.mark.parametrize(
    "probabilities, labels, classes",
    [
        (P.tolist(), LABELS.tolist(), None),
        (tf.constant(P), tf.constant(LABELS), None),
        (P, np.eye(3)[LABELS], None),
        (P, LABELS[:, None], None),
        (P, NAMES[LABELS], NAMES),
        (P, 10 * LABELS + 10, [10, 20, 30]),
        (
            pd.DataFrame(P, columns=NAMES),
            pd.Series(NAMES[LABELS], range(2000, 0, -1), "category"),
            None,
        ),
    ],
)
def test_every_form_gives_the_same_certificate(probabilities, labels, classes):
    assert certify(probabilities, labels, 0.05, classes=classes) == certify(P, LABELS, 0.05)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"max_risk": 2}, "For 2%, write 0.02"),
        ({"delta": 0}, "delta must be above 0"),
        ({"probabilities": np.log(P)}, "must lie from 0 to 1"),
        ({"probabilities": P[:, 0]}, r"must be \[examples, classes\]"),
        ({"probabilities": [[1, 0], [1]]}, "all of one length"),
        ({"probabilities": np.where(P > 0.999, np.nan, P)}, "must be finite"),
        ({"labels": LABELS[1:]}, "must have length 2,000"),
        ({"labels": LABELS + 1}, "the label 3 is unknown"),
        ({"labels": [None, *LABELS[1:]]}, "row 0: the label is missing"),
        ({"labels": NAMES[LABELS]}, "Give classes"),
    ],
)
def test_a_wrong_argument_is_named(change, message):
    with pytest.raises(InputError, match=message):
        certify(**{"probabilities": P, "labels": LABELS, "max_risk": 0.05} | change)


def test_too_few_examples_certify_nothing():
    with pytest.raises(NotCertifiedError, match="from 100 examples"):
        certify(P[:100], LABELS[:100], 0.01)
