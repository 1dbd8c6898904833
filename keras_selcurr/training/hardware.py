"""How to train fast on this hardware. None of it changes what kind of model is saved."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import keras
import tensorflow as tf

from keras_selcurr.config.bodies import is_custom
from keras_selcurr.config.schema import Speed
from keras_selcurr.speed.autotuning import without_autotuning
from keras_selcurr.speed.layers import tuned
from keras_selcurr.speed.precision import lowered
from keras_selcurr.training import devices

# Smaller bodies spend too little of a step in arithmetic to repay the casts.
_HEAVY_ON_CPU = ("fast", "cnn", "vgg16")
_CPU_INFO = Path("/proc/cpuinfo")


@dataclass(frozen=True)
class Choices:
    precision: str
    tuned_layers: bool
    xla: bool
    onednn: bool


def choose(speed: Speed, body: str, exact: bool) -> Choices:
    """`exact` keeps float32: for a frozen body, and for inputs that fewer bits would blur."""
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" and not devices.on_gpu()
    precision = speed.precision
    if exact:
        precision = "float32"
    elif precision == "auto":
        if devices.on_gpu():
            gains = not is_custom(body) and _gpus_have_bfloat16()
        else:
            gains = body in _HEAVY_ON_CPU and onednn and _cpu_has_bfloat16()
            gains = gains and not bfloat16_is_barred()
        precision = "mixed_bfloat16" if gains else "float32"
    return Choices(precision, speed.tuned_layers, speed.xla, onednn)


def _gpus_have_bfloat16() -> bool:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return all(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in details)


def _cpu_has_bfloat16() -> bool:
    return _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text().split()


def bfloat16_is_barred() -> bool:
    """Whether oneDNN is kept from the processor's bfloat16, on which TensorFlow then crashes."""
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    return _cpu_has_bfloat16() and not re.search("ALL|DEFAULT|BF16|FP16|AMX|AVX10", limit)


@contextlib.contextmanager
def applied(choices: Choices, classifier: keras.Model) -> Iterator[None]:
    """Inside the block, the classifier runs as chosen; after it, as stock float32 layers."""
    with contextlib.ExitStack() as undo:
        if choices.tuned_layers:
            undo.enter_context(tuned(classifier, devices.on_gpu()))
            undo.enter_context(without_autotuning())
        if choices.precision != "float32":
            undo.enter_context(lowered(classifier.get_layer("body"), choices.precision))
        if choices.xla:
            # Keras's jit_compile cannot hold a strategy's step, nor the augmentation's kernel.
            undo.callback(tf.config.optimizer.set_jit, tf.config.optimizer.get_jit())
            tf.config.optimizer.set_jit("autoclustering")
        yield
