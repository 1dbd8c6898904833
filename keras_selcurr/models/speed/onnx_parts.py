"""Transformer layers and tables in ONNX's own operators, with float32 or int8 products."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from keras_selcurr.models.speed.lowering import Block, Dense, Norm, Part, Pick, in_steps

WITH_ATTENTION = 23  # the first opset that has it
# Without VNNI, x86 adds two products of bytes in 16 bits. With larger weights that sum could
# saturate, and an export would answer differently from one processor to the next.
_WEIGHT_STEPS = 64
_INPUT_STEPS = 127
_ZERO_POINT = np.uint8(128)


class Builder:
    """Collects the nodes and constants of an ONNX graph.

    Each method adds nodes, and returns the name of their result.
    """

    def __init__(self, int8: bool) -> None:
        self.int8, self.nodes, self.constants = int8, list[Any](), list[Any]()
        self._flat_tables: dict[int, str] = {}

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add one operator. An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = f"{kind}_selcurr_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def _constant(self, value: Any) -> str:
        name = f"constant_selcurr_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def part(self, part: Part, *inputs: str) -> str:
        if isinstance(part, Block):
            return self.block(part, *inputs)
        if isinstance(part, Pick):
            return self.op("GatherElements", *inputs, axis=1)
        return self.norm(part, *inputs) if isinstance(part, Norm) else self.look_up(part, *inputs)

    def look_up(self, table: np.ndarray, ids: str) -> str:
        if table.shape[1] == 1:  # never rounded, as it may hold indices
            if id(table) not in self._flat_tables:
                self._flat_tables[id(table)] = self._constant(table.ravel())
            flat = self.op("Reshape", ids, [-1])
            found = self.op("GatherElements", self._flat_tables[id(table)], flat)
            return self.op("Reshape", found, self.op("Concat", self.op("Shape", ids), [1], axis=0))
        if not self.int8:
            return self.op("Gather", table, ids)
        whole, steps = (self.op("Gather", each, ids) for each in in_steps(table, 0))
        return self.op("Mul", self.op("Cast", whole, to=TensorProto.FLOAT), steps)

    def norm(self, norm: Norm, x: str) -> str:
        return self.op("LayerNormalization", x, norm.gamma, norm.beta, epsilon=norm.epsilon)

    def block(self, block: Block, padded: str, is_real: str | None = None) -> str:
        """Add a transformer layer.

        Only attention sees the padding, so a text costs little more beside a longer one.
        """
        op, width = self.op, len(block.merge.bias)
        shape = op("Concat", op("Shape", padded, end=2), [-1], axis=0)
        if is_real:
            marks = op("Reshape", is_real, [-1])
            real = op("Reshape", op("NonZero", op("Cast", marks, to=TensorProto.BOOL)), [-1])
            # Padding takes the values of the last real token, which the mask then hides.
            places = op(
                "Reshape", op("Sub", op("CumSum", marks, 0), np.int32(1)), op("Shape", is_real)
            )
            hidden = op("Cast", op("Sub", np.int32(1), is_real), to=TensorProto.FLOAT)
            square = op("Concat", [1, 1], op("Shape", is_real, start=1), [1], axis=0)
            mask = op("Unsqueeze", op("Mul", hidden, np.float32(-1e9)), [1, 2])
            masks = [op("Expand", mask, square)]

        def packed(x: str) -> str:
            rows = op("Reshape", x, [-1, width])
            return op("Gather", rows, real) if is_real else rows

        def unpacked(x: str) -> str:
            return op("Gather", x, places) if is_real else op("Reshape", x, shape)

        def attend(x: str) -> str:
            inputs = map(unpacked, self.dense(x, *block.query_key_value))
            heads = {"q_num_heads": block.heads, "kv_num_heads": block.heads}
            attended = op("Attention", *inputs, *(masks if is_real else []), **heads)
            return self.dense(packed(attended), block.merge)[0]

        def feed(x: str) -> str:
            form = "tanh" if block.approximate else "none"
            wide = op("Gelu", self.dense(x, block.widen)[0], approximate=form)
            return self.dense(wide, block.narrow)[0]

        x = packed(padded)
        for half, norm in zip((attend, feed), block.norms, strict=True):
            if block.norm_first:
                x = op("Add", x, half(self.norm(norm, x)))
            else:
                x = self.norm(norm, op("Add", x, half(x)))
        return unpacked(x)

    def dense(self, x: str, *layers: Dense) -> list[str]:
        """Add dense layers that read the same input.

        In int8 each token has a scale of its own, so no answer depends on its batch.
        """
        op = self.op
        if not self.int8:
            return [op("Gemm", x, each.kernel, each.bias) for each in layers]
        largest = op("Max", op("ReduceMax", op("Abs", x), [1]), np.float32(1e-20))
        step = np.float32(1 / _INPUT_STEPS)
        whole = op("QuantizeLinear", op("Div", x, largest), step, _ZERO_POINT)
        results = []
        for each in layers:
            kernel, steps = in_steps(each.kernel, 1, _WEIGHT_STEPS)
            sums = op("Cast", op("MatMulInteger", whole, kernel, _ZERO_POINT), to=TensorProto.FLOAT)
            product = op("Mul", op("Mul", sums, steps.ravel() * step), largest)
            results.append(op("Add", product, each.bias))
        return results

    def stored_in_bytes(self, weights: np.ndarray, axis: int) -> str:
        """Add weights as bytes, which the runtime turns back into floats as it loads."""
        whole, steps = in_steps(weights, axis)
        return self.op("Mul", self.op("Cast", whole, to=TensorProto.FLOAT), steps)
