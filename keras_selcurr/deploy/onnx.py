"""A selective model as ONNX.

tf2onnx converts all but a transformer's layers and the lookups of trees. Those stand in the trace
as placeholders, and are then written with the operators that runtimes have for them.
"""

import functools
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx
from onnx import numpy_helper

from keras_selcurr.arrays import Tensor
from keras_selcurr.deploy import MODEL_FILES, ONNX, THRESHOLDS, portable
from keras_selcurr.errors import listed
from keras_selcurr.models.network import Network
from keras_selcurr.models.speed.folding import Calls
from keras_selcurr.models.speed.lowering import Block, Part, Pick, lookups_of, lowered, parts_of
from keras_selcurr.models.speed.onnx_parts import WITH_ATTENTION, Builder
from keras_selcurr.selection.model import SelectiveModel

# tf2onnx writes up to opset 18. All that we use means the same in the later one with Attention.
_OPSET = 18
_OURS = "selcurr"
_PLACEHOLDER = "PyFuncStateless"
_MIN_WEIGHTS = 1024


def write(model: SelectiveModel[Network], folder: Path, int8: bool = False) -> None:
    write_function(model, portable.traced(model, model.answer), folder, int8)


def write_function(
    model: SelectiveModel[Network], function: Any, folder: Path, int8: bool = False
) -> None:
    """Write an export whose graph is a function that `portable.traced` has made of the model."""
    os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "FALSE")  # or each of its passes copies the graph
    network = model.predictor
    found = parts_of(network.body) | lookups_of(network.heads)
    parts = list(found.values())
    calls: Calls = {
        layer: functools.partial(_placeholder, i, parts[i]) for i, layer in enumerate(found)
    }
    with portable.converting("ONNX"), lowered(network.classifier, int8, calls):
        ours = dict.fromkeys((_PLACEHOLDER, "Erfc", "SelectV2"), _OURS)
        proto, _ = tf2onnx.convert.from_function(
            function, function.input_signature, opset=_OPSET, custom_ops=ours
        )
        _embed_captures(proto.graph, function.get_concrete_function())
        _complete(proto, parts, int8)
        content = proto.SerializeToString()
        onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    portable.write_beside(model, folder, ONNX, int8)
    (folder / MODEL_FILES[ONNX]).write_bytes(content)


def _placeholder(
    number: int, part: Part, x: Tensor, padding_mask: Tensor = None, **_: Any
) -> Tensor:
    """Stand for a part in the trace. A Pick gets its indices as the `padding_mask`."""
    inputs = [x] if padding_mask is None else [x, tf.cast(padding_mask, tf.int32)]
    if isinstance(part, np.ndarray):
        inputs, shape = [tf.cast(x, tf.int32)], [*x.shape, part.shape[1]]
    else:
        shape = (padding_mask if isinstance(part, Pick) else x).shape
    y = tf.numpy_function(np.copy, inputs, tf.float32, stateful=False, name=f"part/{number}/run")
    return tf.ensure_shape(y, shape)


def _embed_captures(graph: onnx.GraphProto, function: Any) -> None:
    """Turn the function's captured tensors into constants of the graph.

    tf2onnx makes an input of each tensor that a layer holds, as ViT does its positions.
    """
    held = {inner.name: outer for outer, inner in function.graph.captures}
    for value in [value for value in graph.input if value.name in held]:
        graph.initializer.append(numpy_helper.from_array(held[value.name].numpy(), value.name))
        graph.input.remove(value)


def _complete(proto: onnx.ModelProto, parts: list[Part], int8: bool) -> None:
    graph, builder = proto.graph, Builder(int8)
    kinds = {node.op_type for node in graph.node if node.domain != _OURS}
    if unknown := {kind for kind in kinds if not onnx.defs.has(kind, _OPSET)}:
        raise NotImplementedError(f"it has no form of the operations {listed(sorted(unknown))}")
    constants = {each.name: each for each in graph.initializer}
    for node in graph.node:
        if node.domain != _OURS:
            if int8 and re.search(portable.ROUNDED, node.name):
                _shrink(node, constants, builder)
            builder.nodes.append(node)
            continue
        if node.op_type == "Erfc":  # of a GELU
            result = builder.op("Sub", np.float32(1), builder.op("Erf", *node.input))
        elif node.op_type == "SelectV2":  # tf2onnx would multiply by 0 and 1, and turn ∞ into NaN
            result = builder.op("Where", *node.input)
        else:
            result = builder.part(parts[int(node.name.split("/")[-2])], *node.input)
        builder.nodes.append(onnx.helper.make_node("Identity", [result], node.output))
    unused = constants.keys() - _names_read(builder.nodes)
    kept = [each for each in graph.initializer if each.name not in unused]
    for value in (*graph.input, *graph.output):
        if value.name != THRESHOLDS:
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
    opset = WITH_ATTENTION if any(isinstance(part, Block) for part in parts) else _OPSET
    opsets = [onnx.helper.make_opsetid("", opset)]
    whole = onnx.helper.make_graph(
        builder.nodes, "selcurr", graph.input, graph.output, kept + builder.constants
    )
    proto.CopyFrom(
        onnx.helper.make_model_gen_version(
            whole, opset_imports=opsets, producer_name="keras-selcurr"
        )
    )


def _names_read(nodes: Any) -> set[str]:
    inner = (_names_read(a.g.node) for node in nodes for a in node.attribute if a.HasField("g"))
    return {name for node in nodes for name in node.input}.union(*inner)


def _shrink(node: onnx.NodeProto, constants: dict[str, Any], builder: Builder) -> None:
    """Store the node's weights in a byte each, with a scale for each unit."""
    axis = {"Conv": 0, "MatMul": 1, "Gemm": 1}.get(node.op_type)
    if axis is None or node.input[1] not in constants:
        return
    weights = numpy_helper.to_array(constants[node.input[1]])
    if weights.dtype == np.float32 and weights.ndim > 1 and weights.size >= _MIN_WEIGHTS:
        node.input[1] = builder.stored_in_bytes(weights, axis)
