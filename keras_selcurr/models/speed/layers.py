"""Faster TensorFlow kernels for stock layers, used only while a model trains.

Each class adds no state to its parent, so a layer can change into it and back. What is saved
therefore holds stock layers alone, and pretrained and users' bodies gain too.
"""

import contextlib
import itertools
from collections.abc import Iterator

import keras
import tensorflow as tf
from keras import layers, ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.speed.winograd import winograd

_TINY_MAP = 16
# With fewer channels, many small operations cost more than the slow gradient does.
_WIDE = 256
# On a map narrower than its kernel, oneDNN's gradient can be a hundred times slower, with any
# number of channels. The limit keeps the graph small, as each pixel adds operations.
_NARROW_MAP = 64
# On larger or thinner maps, mixing the pixels costs what Winograd's algorithm saves.
_WINOGRAD_SIDES = range(2, 17)
_WINOGRAD_CHANNELS = 64


class FusedBatchNormalization(layers.BatchNormalization):
    """One kernel in place of a dozen passes over the feature map."""

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        plain = self.scale and self.center and not (self.renorm or self.synchronized)
        if not plain or mask is not None or len(inputs.shape) != 4 or self.axis not in (-1, 3):
            return super().call(inputs, training=training, mask=mask)
        learning = bool(training and self.trainable)
        stored = [] if learning else [self.moving_mean.value, self.moving_variance.value]
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs,
            self.gamma.value,
            self.beta.value,
            *stored,
            epsilon=self.epsilon,
            is_training=learning,
        )
        if learning:
            # The kernel returns the unbiased variance, and Keras tracks the biased one.
            count = tf.cast(tf.reduce_prod(tf.shape(inputs)[:3]), tf.float32)
            seen = (self.moving_mean, mean), (self.moving_variance, variance * (count - 1) / count)
            for moving, value in seen:
                moving.assign(moving * self.momentum + value * (1 - self.momentum))
        return outputs


class SmallMapConv2D(layers.Conv2D):
    """On small maps, matrix products: Winograd's, or else one for each kernel position.

    The CPU's convolution gradients run many times slower than a matmul on tiny or narrow maps.
    """

    def call(self, inputs: Tensor) -> Tensor:
        if self.data_format != "channels_last":
            return super().call(inputs)
        kernel = tf.cast(self.kernel, inputs.dtype)
        quick = _suits_winograd(self, inputs)
        outputs = winograd(inputs, kernel) if quick else convolution(self, inputs, kernel)
        if self.use_bias:
            outputs = tf.nn.bias_add(outputs, tf.cast(self.bias, outputs.dtype))
        return self.activation(outputs)


def _is_usual(layer: layers.Conv2D) -> bool:
    dense = layer.strides == layer.dilation_rate == (1, 1) and layer.groups == 1
    return bool(dense and layer.padding == "same")


def _suits_winograd(layer: layers.Conv2D, inputs: Tensor) -> bool:
    _, height, width, channels = inputs.shape
    small = height == width and height in _WINOGRAD_SIDES
    wide = min(channels, layer.filters) >= _WINOGRAD_CHANNELS
    exact = inputs.dtype == tf.float32
    return _is_usual(layer) and layer.kernel_size == (3, 3) and small and wide and exact


def convolution(layer: layers.Conv2D, inputs: Tensor, kernel: Tensor) -> Tensor:
    _, height, width, channels = inputs.shape
    if not (_is_usual(layer) and height and width):
        return layer.convolution_op(inputs, kernel)
    tiny = height * width <= _TINY_MAP and channels >= _WIDE
    narrow = height * width <= _NARROW_MAP and width < layer.kernel_size[1]
    return (_matmul_convolution if tiny or narrow else layer.convolution_op)(inputs, kernel)


def _matmul_convolution(inputs: Tensor, kernel: Tensor) -> Tensor:
    """Convolve with one matmul for each kernel position.

    It sums by segment, also in the gradient, as AddN's order and so its rounding vary by call.
    """
    _, height, width, channels = inputs.shape
    rows, columns, _, filters = kernel.shape
    places = list(itertools.product(range(height), range(width)))
    sources, targets, counts = [], [], []
    for row, column in itertools.product(range(rows), range(columns)):
        down, right = row - (rows - 1) // 2, column - (columns - 1) // 2
        reached = [(y, x) for y, x in places if 0 <= y + down < height and 0 <= x + right < width]
        sources += [(y + down) * width + x + right for y, x in reached]
        targets += [y * width + x for y, x in reached]
        counts.append(len(reached))
    pixels = tf.transpose(tf.reshape(inputs, [-1, len(places), channels]), [1, 0, 2])
    reads = tf.split(tf.gather(pixels, sources), counts)
    taps = tf.unstack(tf.reshape(kernel, [-1, channels, filters]))
    products = [
        tf.reshape(tf.reshape(read, [-1, channels]) @ tap, [count, -1, filters])
        for read, tap, count in zip(reads, taps, counts, strict=True)
        if count
    ]
    outputs = tf.math.unsorted_segment_sum(tf.concat(products, axis=0), targets, len(places))
    return tf.reshape(tf.transpose(outputs, [1, 0, 2]), [-1, height, width, filters])


class ByteDropout(layers.Dropout):
    """Dropout from one random byte a value instead of four; the rate is rounded to 1/256."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or self.noise_shape is not None or not 0.05 <= self.rate <= 0.95:
            return super().call(inputs, training=training)
        dropped, size = round(self.rate * 256), tf.size(inputs)
        seed = tf.cast(self.seed_generator.next(), tf.int64)
        words = tf.random.stateless_uniform([(size + 3) // 4], seed, None, None, tf.int32)
        noise = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size], tf.shape(inputs))
        return inputs * (tf.cast(noise >= dropped, inputs.dtype) * (256 / (256 - dropped)))


def _replacements(gpu: bool) -> dict[type, type]:
    fused: dict[type, type] = {layers.BatchNormalization: FusedBatchNormalization}
    return fused if gpu else fused | {layers.Conv2D: SmallMapConv2D, layers.Dropout: ByteDropout}


@contextlib.contextmanager
def tuned_layers(model: keras.Model, gpu: bool = False) -> Iterator[None]:
    """Run the model's stock layers as their tuned versions inside the block."""
    replacements = _replacements(gpu)
    stock = [
        (layer, type(layer)) for layer in model._flatten_layers() if type(layer) in replacements
    ]
    for layer, kind in stock:
        object.__setattr__(layer, "__class__", replacements[kind])
    try:
        yield
    finally:
        for layer, kind in stock:
            object.__setattr__(layer, "__class__", kind)


class Warp(keras.layers.Layer):
    """Keras's `affine_transform` with `fill_mode="nearest"` as one kernel, with no perspective.

    TensorFlow's own finds a pixel's source again for each channel, and is several times slower.
    """

    def call(self, images: Tensor, transforms: Tensor) -> Tensor:
        return _warp(images, transforms)

    def compute_output_shape(self, images_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return images_shape


@tf.function(jit_compile=True, autograph=False)
def _warp(images: Tensor, transforms: Tensor) -> Tensor:
    _, height, width, channels = images.shape
    columns, rows = tf.range(width, dtype=tf.float32), tf.range(height, dtype=tf.float32)[:, None]

    def sources(coefficients: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the pixels on either side along one axis, and the weight of the second."""
        a, b, c = tf.unstack(coefficients[:, :, None, None], num=3, axis=1)
        place = tf.clip_by_value(a * columns + b * rows + c, 0, side - 1)
        before = tf.cast(place, tf.int32)
        return before, tf.minimum(before + 1, side - 1), (place - tf.floor(place))[..., None]

    left, right, across = sources(transforms[:, :3], width)
    top, bottom, down = sources(transforms[:, 3:6], height)
    pixels = tf.reshape(images, [-1, channels])
    first_rows = height * tf.range(tf.shape(images)[0])[:, None, None]

    def along(row: Tensor) -> Tensor:
        a, b = (tf.gather(pixels, (first_rows + row) * width + x) for x in (left, right))
        return a + (b - a) * across

    upper = along(top)
    return upper + (along(bottom) - upper) * down


class TrimPadding(keras.layers.Layer):
    """Cuts a batch of token ids to the length of its longest text."""

    def call(self, tokens: Tensor) -> Tensor:
        longest = ops.max(ops.sum(ops.cast(tokens >= 0, "int32"), axis=1), initial=1)
        return tokens[:, :longest]

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], None


class ByLength(keras.layers.Layer):
    """A text body that reads the longest quarter of a batch apart, so the rest needs less padding.

    The batch, and so the gradient, stays the same.
    """

    def __init__(self, body: keras.Model) -> None:
        super().__init__()
        self.body, self.trim = body, TrimPadding()

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        order = ops.argsort(ops.sum(ops.cast(tokens >= 0, "int32"), axis=1))
        ranked, cut = ops.take(tokens, order, axis=0), ops.shape(tokens)[0] * 3 // 4
        # A replica may get a single text, and the body is then spared an empty batch.
        parts = ranked[: ops.maximum(cut, 1)], ranked[cut:]
        short, long = (self.body(self.trim(part), training=training) for part in parts)
        return ops.take(ops.concatenate([short[:cut], long]), ops.argsort(order), axis=0)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], self.body.output.shape[-1]
