"""A frozen transformer whose layers run in ONNX Runtime, with int8 products.

TensorFlow's own int8 kernels are slower than its float32. All else in the body stays with it.
"""

import functools
from typing import Any

import keras
import onnxruntime
import tensorflow as tf
from onnx import TensorProto, helper

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.speed.folding import Calls
from keras_selcurr.models.speed.lowering import Block, parts_of
from keras_selcurr.models.speed.onnx_parts import WITH_ATTENTION, Builder

_INPUTS = {"x": TensorProto.FLOAT, "is_real": TensorProto.INT32}


def int8_calls(body: keras.Model) -> Calls:
    """Return a call for each of the body's transformer layers, if it has any."""
    blocks = {layer: part for layer, part in parts_of(body).items() if isinstance(part, Block)}
    return {layer: functools.partial(_call, block) for layer, block in blocks.items()}


def _call(block: Block, x: Tensor, padding_mask: Tensor = None, **_: Any) -> Tensor:
    inputs = [x] if padding_mask is None else [x, tf.cast(padding_mask, tf.int32)]
    session = _session(block, names := list(_INPUTS)[: len(inputs)])

    def run(*values: Any) -> Any:
        return session.run(None, dict(zip(names, values, strict=True)))[0]

    return tf.ensure_shape(tf.numpy_function(run, inputs, tf.float32), x.shape)


def _session(block: Block, names: list[str]) -> onnxruntime.InferenceSession:
    builder, shape = Builder(int8=True), ("batch", "tokens", len(block.merge.bias))
    inputs = [
        helper.make_tensor_value_info(name, _INPUTS[name], shape[: 3 - place])
        for place, name in enumerate(names)
    ]
    output = helper.make_empty_tensor_value_info(builder.block(block, *names))
    graph = helper.make_graph(builder.nodes, "layer", inputs, [output], builder.constants)
    model = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", WITH_ATTENTION)]
    )
    return onnxruntime.InferenceSession(
        model.SerializeToString(), _options(), ["CPUExecutionProvider"]
    )


@functools.cache
def _options() -> onnxruntime.SessionOptions:
    """Give each layer one thread, as each core runs a batch, and all layers one arena of memory."""
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.use_env_allocators", "1")
    return options
