import numpy as np
import pytest
import tensorflow as tf

from keras_selcurr import ConfidenceAwareLoss, InputError, SelectiveLoss

# Each with the width of its outputs for two classes.
LOSSES = [(ConfidenceAwareLoss(), 2), (ConfidenceAwareLoss(0.1), 2), (SelectiveLoss(), 3)]


@pytest.mark.parametrize("loss, width", LOSSES)
@pytest.mark.parametrize("labels", [[0, 2], [0, -1], [0, 0.5], [[1, 0], [0, 0]]], ids=str)
def test_a_label_that_is_no_class_is_an_error(loss, width, labels):
    y, outputs = tf.constant(labels, tf.float32), tf.zeros((2, width))
    with pytest.raises(InputError, match="class index from 0 to 1"):
        loss(y, outputs)
    with pytest.raises(tf.errors.InvalidArgumentError, match="class index from 0 to 1"):
        tf.function(loss)(y, outputs)


def test_compiled_code_cannot_raise_and_gives_nan():
    loss = tf.function(ConfidenceAwareLoss(0.1), jit_compile=True)
    assert np.isnan(loss(tf.constant([0, 2]), tf.zeros((2, 2))))


@pytest.mark.parametrize("loss, width", LOSSES)
def test_too_few_logits_are_an_error(loss, width):
    with pytest.raises(InputError, match="at least 2 classes, got 1"):
        loss([0, 0], np.zeros((2, width - 1)))
    with pytest.raises(InputError, match="3 columns for 2 classes"):
        loss(np.eye(3), np.zeros((3, width)))
